"""Which of several x86-64 processors embedded code runs on, as the code itself finds out."""

from dataclasses import replace

from llvmlite import ir

from recurra.kernels.cpu.emit import Code, Module
from recurra.kernels.cpu.target import Target
from recurra.kernels.cpu.values import I32, I64, POINTER, Condition, Int, Pointer, intrinsic

# Only what is asked for below. The rest of the levels v3 and v4 gains nothing here.
_AVX2 = "+avx2,+fma,-bmi,-bmi2,-lzcnt,-movbe"
_AVX512 = f"{_AVX2},+avx512f,+avx512vnni,-prefer-256-bit"

# Bits by Intel's manual, volume 1, chapters 14 and 15, with all that LLVM takes each set to imply.
_LEAF_1_ECX = (0, 9, 12, 19, 20, 23, 27, 28, 29)  # SSE3 to 4.2, FMA, POPCNT, OSXSAVE, AVX, F16C
_AVX2_EBX = (5,)  # of leaf 7, as are the next two
_AVX512_EBX = (16, 17, 28, 30, 31)  # F, DQ, CD, BW and VL
_VNNI_ECX = (11,)
_AVX2_STATE, _AVX512_STATE = (1, 2), (5, 6, 7)  # XCR0: the registers that the system saves

# push rbx; mov eax, edi; xor ecx, ecx; cpuid; mov edx, ebx; pop rbx; ret
_CPUID = "53 89f8 31c9 0fa2 89da 5b c3"


def variants(target: Target) -> list[Target]:
    """The target, and if it `dispatches`, the same with AVX2 and with AVX-512.

    The first two have one vector shape, so they read the same packed weights.
    """
    if not target.dispatches:
        return [target]
    avx2 = replace(target, cpu="x86-64-v3", features=_AVX2, dispatches=False)
    return [target, avx2, replace(avx2.with_lanes(16), cpu="x86-64-v4", features=_AVX512)]


def best_variant(module: Module) -> Code:
    """A function that gives the number of the last of `variants` that can run."""
    # A virtual machine takes microseconds for `cpuid`, so the answer is kept, plus one.
    variable = ir.GlobalVariable(module.ir, I64, module.ir.get_unique_name("processor"))
    variable.initializer, variable.type, variable.linkage = I64(0), POINTER, "internal"
    variable.align = 8
    with module.function("best_variant", result=Int) as code:
        kept = Pointer(code.builder, variable)
        with code.when(kept.published(0).equals(0)):
            best = code.variable(code.integer(0))
            with code.when((_cpuid(code, 0)[0] > 6) & _has(_cpuid(code, 1)[2], _LEAF_1_ECX)):
                state = Int(code.builder, intrinsic(code.builder, "llvm.x86.xgetbv", I64, I32(0)))
                _, ebx, ecx = _cpuid(code, 7)
                wide = _has(state, _AVX512_STATE) & _has(ebx, _AVX512_EBX) & _has(ecx, _VNNI_ECX)
                with code.when(_has(state, _AVX2_STATE) & _has(ebx, _AVX2_EBX)):
                    best.set(wide.select(code.integer(2), 1))
            kept.publish(0, best.get() + 1)
        code.result = kept.published(0) - 1
    return code


def _has(register: Int, bits: tuple[int, ...]) -> Condition:
    mask = sum(1 << bit for bit in bits)
    return (register & mask).equals(mask)


def _cpuid(code: Code, leaf: int) -> list[Int]:
    """EAX, EBX and ECX."""
    builder = code.builder
    results = builder.call(code.module.once(_cpuid_function), [I32(leaf)])
    return [Int(builder, builder.zext(builder.extract_value(results, n), I64)) for n in range(3)]


def _cpuid_function(module: Module) -> ir.Function:
    """LLVM takes three results from EAX, EDX and ECX."""
    signature = ir.FunctionType(ir.LiteralStructType([I32] * 3), [I32])
    function = module.machine_code("cpuid", signature, _CPUID)
    function.calling_convention = "x86_64_sysvcc"  # on Windows too
    return function
