"""From a module to an optimised object file that needs no library."""

from collections.abc import Mapping

import llvmlite.binding as llvm
from llvmlite import ir

from recurra.kernels.cpu import jit
from recurra.kernels.cpu.emit import CInt, Code, Module, Size, set_attribute
from recurra.kernels.cpu.target import Target
from recurra.kernels.cpu.values import I8, POINTER, Int, Pointer

# Windows grows a stack a page at a time, so LLVM calls these before it takes a large frame. They
# get its size in RAX as bytes, or in X15 in units of 16, and may change only flags, X16 and X17.
_X86_PROBE = (
    "51 50 488d4c2418"  # push rcx; push rax; lea rcx, [rsp + 24]
    "483d00100000 7211"  # 1: cmp rax, 4096; jb 2
    "4881e900100000 8501 482d00100000 ebe7"  # sub rcx, 4096; test [rcx], eax; sub rax, 4096; jmp 1
    "4829c1 8501 58 59 c3"  # 2: sub rcx, rax; test [rcx], eax; pop rax; pop rcx; ret
)
_ARM_PROBE = (
    "f0ed7cd3 f1030091"  # lsl x16, x15, 4; mov x17, sp
    "310640d1 3f0240f9"  # 1: sub x17, x17, 4096; ldr xzr, [x17]
    "100640f1 acffff54 c0035fd6"  # subs x16, x16, 4096; b.gt 1; ret
)


def object_file(module: Module, exports: Mapping[str, Code]) -> bytes:
    """What `exports` need of the module. They are its only visible symbols, under these names."""
    target = module.target
    with jit.lock:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        machine = llvm.Target.from_triple(target.triple).create_target_machine(
            cpu=target.cpu,
            features=target.features,
            reloc="static" if target.is_wasm or "-none-" in target.triple else "pic",
            codemodel="default",
            abiname="lp64d" if target.triple.startswith("riscv64") else "",
        )
        parsed = _parsed(module, machine)
        if not target.is_wasm:  # which has instructions for all of these
            parsed.link_in(_parsed(_support(target), machine))
        _keep_only(parsed, exports)
        parsed.verify()
        # Kernels arrive vectorised and unrolled, and other code would only grow.
        tuning = llvm.create_pipeline_tuning_options(speed_level=2)
        tuning.loop_unrolling = tuning.loop_interleaving = False
        tuning.loop_vectorization = tuning.slp_vectorization = False
        passes = llvm.create_pass_builder(machine, tuning)
        passes.getModulePassManager().run(parsed, passes)
        # Strength reduction would lose the offsets that WebAssembly's loads can add for nothing.
        llvm.set_option("", f"-disable-lsr={int(target.is_wasm)}")
        try:
            return bytes(machine.emit_object(parsed))
        finally:
            llvm.set_option("", "-disable-lsr=0")


def _parsed(module: Module, machine: llvm.TargetMachine) -> llvm.ModuleRef:
    module.ir.data_layout = str(machine.target_data)
    for function in module.ir.functions:
        if not function.is_declaration and "naked" not in function.attributes:
            set_attribute(function, "no-builtins")  # or loops would become calls of the C library
            if module.target.pointer_bits == 64:
                function.attributes.add("uwtable")  # for debuggers and crash reports
    return llvm.parse_assembly(str(module.ir))


def _keep_only(parsed: llvm.ModuleRef, exports: Mapping[str, Code]) -> None:
    visible = {name: parsed.get_function(code.function.name) for name, code in exports.items()}
    for value in (*parsed.functions, *parsed.global_variables):
        if value.linkage == llvm.Linkage.external and not value.is_declaration:
            value.linkage = llvm.Linkage.internal
        if value.name in exports:
            value.name += ".inner"
    for name, function in visible.items():
        function.name, function.linkage = name, llvm.Linkage.external


def _support(target: Target) -> Module:
    """The functions that LLVM's own code may call."""
    module = Module(target)
    with module.function("memmove", Pointer, Pointer, Size, result=Pointer) as move:
        _emit_move(move)
    with module.function("memcpy", Pointer, Pointer, Size, result=Pointer) as code:
        code.result = code.call(move, *code.arguments)
    with module.function("memset", Pointer, CInt, Size, result=Pointer) as fill:
        _emit_fill(fill)
    if target.is_apple:
        with module.function("__bzero" if target.is_x86 else "bzero", Pointer, Size) as code:
            code.call(fill, code.arguments[0], 0, code.arguments[1])
    if target.is_windows:
        name, digits = ("___chkstk_ms", _X86_PROBE) if target.is_x86 else ("__chkstk", _ARM_PROBE)
        module.machine_code(name, ir.FunctionType(ir.VoidType(), []), digits)
    # Those calls appear only after the optimiser has dropped all that is unused.
    functions = module.ir.functions
    kind = ir.ArrayType(POINTER, len(functions))
    used = ir.GlobalVariable(module.ir, kind, "llvm.compiler.used")
    listed = ", ".join(f"ptr {function.get_reference()}" for function in functions)
    used.initializer, used.linkage = ir.FormattedConstant(kind, f"[{listed}]"), "appending"
    used.section = "llvm.metadata"
    return module


def _emit_move(code: Code) -> None:
    target, source, size = code.arguments
    lanes = code.target.lanes
    whole = size - size % (4 * lanes)

    def move_vectors(start: Int | int, stop: Int | int, step: int) -> None:
        with code.loop(start, stop, step * 4 * lanes) as place:
            target.after_bytes(place).store(source.after_bytes(place).load(lanes))

    def move_bytes(start: Int, stop: Int, step: int) -> None:
        with code.loop(start, stop, step) as place:
            target.set_byte(place, source.unsigned(place, 8))

    is_downwards = target.as_integer() < source.as_integer()
    with code.when(is_downwards):
        move_vectors(0, whole, 1)
        move_bytes(whole, size, 1)
    with code.when(~is_downwards):
        move_bytes(size - 1, whole - 1, -1)
        move_vectors(whole - 4 * lanes, -1, -1)
    code.result = target.as_integer()


def _emit_fill(code: Code) -> None:
    target, byte, size = code.arguments
    width = 4 * code.target.lanes
    whole, builder = size - size % width, code.builder
    one = builder.bitcast(builder.trunc(byte.value, I8), ir.VectorType(I8, 1))
    with code.loop(0, whole, width) as place:
        target.after_bytes(place).store(Int(builder, one).shuffle([0] * width).bits_as_float())
    with code.loop(whole, size) as place:
        target.set_byte(place, byte)
    code.result = target.as_integer()
