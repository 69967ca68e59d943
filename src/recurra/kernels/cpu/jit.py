"""From a module to machine code in this process."""

import ctypes
import os
import threading
from collections.abc import Callable

import llvmlite.binding as llvm

from recurra.kernels.cpu.emit import Module

# LLVM's shared context serves one thread at a time, and a fork must not copy it half-changed.
lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )


def _optimised(module: Module, level: int = 2) -> tuple[llvm.ModuleRef, llvm.TargetMachine]:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = module.target
    machine = llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=target.features, opt=level, jit=True
    )
    parsed = llvm.parse_assembly(str(module.ir))
    parsed.data_layout = str(machine.target_data)
    parsed.verify()
    # The code arrives vectorised and unrolled. It only needs its variables put in registers.
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.run(parsed, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return parsed, machine


def assembly(module: Module) -> str:
    """The module's assembly code, for any target."""
    with lock:
        parsed, machine = _optimised(module)
        return str(machine.emit_assembly(parsed))


def object_code(module: Module) -> bytes:
    """The module as an object file, for any target."""
    with lock:
        parsed, machine = _optimised(module)
        return bytes(machine.emit_object(parsed))


class Library:
    """A module's machine code, which lives as long as this object. `level` is LLVM's -O."""

    def __init__(self, module: Module, level: int = 2) -> None:
        with lock:
            self._engine = llvm.create_mcjit_compiler(*_optimised(module, level))
            self._engine.finalize_object()
        self._arity = {function.name: len(function.args) for function in module.ir.functions}

    def function(self, name: str) -> Callable[..., None]:
        """A function to call with integers and addresses. It runs without the GIL."""
        with lock:
            address = self._engine.get_function_address(name)
        function = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * self._arity[name])(address)
        vars(function).update(address=address, library=self)  # which keeps the code alive
        return function
