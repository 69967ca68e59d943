"""Running functions of the Python subset as compiled code, in this process."""

import ctypes
import json

import numpy as np

from recurra.export.native.python import json as compiled_json
from recurra.export.native.python import machine
from recurra.export.native.python.compiler import Compiler
from recurra.kernels.cpu.emit import Module
from recurra.kernels.cpu.jit import Library
from recurra.kernels.cpu.target import host


def _case(function, cases, number, start, end):
    return compiled_json.write(function(*cases[number]), start, end)


def run_compiled(function, cases, workspace_bytes=2**26):
    """The result of `function(*case)` for each case, as JSON has it, or else its `Status`.

    The compiler does not see the cases' values, so it can work nothing out beforehand.
    """
    module = Module(host())
    code = Compiler(module, {}, {}).compile(machine.machine(_case), function, cases, words=3)
    library = Library(module, level=0)
    address = library.function(code.function.name).address
    call = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 5)(address)
    workspace, output = np.empty(workspace_bytes // 8, np.int64), np.empty(2**24, np.uint8)
    start, results = output.ctypes.data, []
    for number in range(len(cases)):
        workspace[:4] = 0, machine.HEAP + machine.STATE_SIZE, machine.HEAP + workspace_bytes, 2**31
        end = call(workspace.ctypes.data, number, start, start + len(output))
        status = machine.Status(workspace[0])
        results.append(status or json.loads(output[: end - start].tobytes()))
    return results


def as_json(value):
    """A result of CPython in the form that `run_compiled` gives."""
    return json.loads(json.dumps(value, default=list))
