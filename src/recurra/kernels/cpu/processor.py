"""Generated code that asks an x86-64 processor what it can do."""

from llvmlite import ir

from recurra.kernels.cpu.emit import Code, Module
from recurra.kernels.cpu.values import I32, I64, POINTER, Int, Pointer, intrinsic

# From Intel's manual, volume 1, section 14.7.1. Leaf 1 has these in ECX: SSE3, SSSE3, FMA, SSE4.1,
# SSE4.2, POPCNT, the system's use of XSAVE, and AVX. LLVM takes AVX2 to imply them.
_BASIC = sum(1 << bit for bit in (0, 9, 12, 19, 20, 23, 27, 28))
_AVX2 = 1 << 5  # leaf 7, EBX
_SAVES_VECTORS = 0b110  # XCR0: the system saves both halves of the vector registers
_CPUID = (
    "53 89f8 31c9 0fa2"  # push rbx; mov eax, edi; xor ecx, ecx; cpuid
    "8906 895e04 894e08 5b c3"  # store eax, ebx and ecx at rsi; pop rbx; ret
)


def has_avx2(module: Module) -> Code:
    """A function that gives 1 if AVX2 and FMA can be used, or else 0."""
    # A virtual machine takes microseconds for `cpuid`, so the answer is kept, plus one.
    variable = ir.GlobalVariable(module.ir, I64, module.ir.get_unique_name("processor"))
    variable.initializer, variable.type, variable.linkage = I64(0), POINTER, "internal"
    variable.align = 8
    with module.function("has_avx2", result=Int) as code:
        kept = Pointer(code.builder, variable)
        with code.when(kept.published(0).equals(0)):
            found = code.variable(code.integer(1))
            has_basics = (_cpuid(code, 1)[2] & _BASIC).equals(_BASIC)
            with code.when((_cpuid(code, 0)[0] > 6) & has_basics):
                saved = Int(code.builder, intrinsic(code.builder, "llvm.x86.xgetbv", I64, I32(0)))
                usable = (saved & _SAVES_VECTORS).equals(_SAVES_VECTORS)
                found.set((usable & ((_cpuid(code, 7)[1] & _AVX2) > 0)).select(2, found.get()))
            kept.publish(0, found.get())
        code.result = kept.published(0) - 1
    return code


def _cpuid(code: Code, leaf: int) -> list[Int]:
    """EAX, EBX and ECX."""
    registers = code.array([0, 0])
    code.builder.call(code.module.once(_cpuid_function), [I32(leaf), registers.value])
    return [registers.unsigned(number, 32) for number in range(3)]


def _cpuid_function(module: Module) -> ir.Function:
    function = module.machine_code("cpuid", ir.FunctionType(ir.VoidType(), [I32, POINTER]), _CPUID)
    function.calling_convention = "x86_64_sysvcc"  # on Windows too
    return function
