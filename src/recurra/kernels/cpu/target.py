"""The processor that code is generated for, and the numbers that its products multiply."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

import llvmlite.binding as llvm

PER_WORD = {"float32": 1, "bfloat16": 2, "int8": 4}
"""The types of a product's factors, and how many of each fill 32 bits."""


@dataclass(frozen=True)
class Target:
    """A processor, and the vector shape that plans assume of it.

    LLVM splits or widens vectors to fit, so any `lanes` runs on any processor. So does any `dtype`,
    to which both factors of every matrix product are rounded. All else stays in float32.
    Unless it `fuses` products with sums, its arithmetic has the same bits on every processor.

    Code for an `embedded` target holds its own constants, calls no library, and takes one sequence
    on one thread. If it `dispatches`, it also has variants for newer processors, and picks one.
    """

    triple: str
    cpu: str
    features: str
    lanes: int
    registers: int
    dtype: str = "float32"
    fuses: bool = True
    embedded: bool = False
    dispatches: bool = False

    def with_lanes(self, lanes: int) -> "Target":
        """This processor, running the plan of a NEON (4), AVX2 (8) or AVX-512 (16) one."""
        return replace(self, lanes=lanes, registers=16 if lanes == 8 else 32)

    @cached_property
    def extensions(self) -> frozenset[str]:
        """The optional instruction sets that it has, by LLVM's names."""
        return frozenset(name[1:] for name in self.features.split(",") if name.startswith("+"))

    @property
    def per_word(self) -> int:
        return PER_WORD[self.dtype]

    @property
    def pointer_bits(self) -> int:
        return 64 if "64" in self.triple.partition("-")[0] else 32

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def is_wasm(self) -> bool:
        return self.triple.startswith("wasm")

    @property
    def is_apple(self) -> bool:
        return "apple" in self.triple

    @property
    def is_windows(self) -> bool:
        return "windows" in self.triple

    @property
    def is_posix(self) -> bool:
        return any(system in self.triple for system in ("linux", "apple", "bsd"))

    @property
    def is_arm(self) -> bool:
        return self.triple.startswith(("aarch64", "arm64"))


AVX512 = Target("x86_64-unknown-linux-gnu", "x86-64-v4", "", lanes=16, registers=32)
NEON = Target("aarch64-unknown-linux-gnu", "generic", "+neon", lanes=4, registers=32)


@cache
def host(dtype: str = "float32") -> Target:
    """The processor that this program runs on."""
    if dtype not in PER_WORD:
        raise ValueError(f"expected a dtype of {', '.join(PER_WORD)}, got {dtype!r}")
    triple = llvm.get_process_triple()
    try:
        features = llvm.get_host_cpu_features()
    except RuntimeError:  # LLVM cannot list them on every system; the processor's name then serves
        features = llvm.FeatureMap()
    if features.get("avx512f"):
        lanes, registers = 16, 32
    elif features.get("avx"):
        lanes, registers = 8, 16
    else:
        lanes, registers = 4, 16 if triple.startswith("x86_64") else 32
    target = Target(triple, llvm.get_host_cpu_name(), features.flatten(), lanes, registers, dtype)
    if target.is_arm:
        listed = [target.features, *arm_dot_products(triple)]
        return replace(target, features=",".join(filter(None, listed)))
    return target


def arm_dot_products(triple: str, cpuinfo: Path = Path("/proc/cpuinfo")) -> list[str]:
    """Features of an Arm host that LLVM's own list may leave out."""
    if "apple" in triple:
        return ["+dotprod"]
    try:
        flags = cpuinfo.read_text(errors="replace").split()
    except OSError:
        return []
    return [name for flag, name in (("asimddp", "+dotprod"), ("bf16", "+bf16")) if flag in flags]
