"""The processor that code is generated for."""

from dataclasses import dataclass, replace
from functools import cache

import llvmlite.binding as llvm


@dataclass(frozen=True)
class Target:
    """A processor, and the vector shape that plans assume of it.

    LLVM splits or widens vectors to fit, so any `lanes` runs on any processor.
    """

    triple: str
    cpu: str
    features: str
    lanes: int
    registers: int

    def with_lanes(self, lanes: int) -> "Target":
        """This processor, running the plan of a NEON (4), AVX2 (8) or AVX-512 (16) one."""
        return replace(self, lanes=lanes, registers=16 if lanes == 8 else 32)

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def is_arm(self) -> bool:
        return self.triple.startswith(("aarch64", "arm64"))


AVX512 = Target("x86_64-unknown-linux-gnu", "x86-64-v4", "", lanes=16, registers=32)
NEON = Target("aarch64-unknown-linux-gnu", "generic", "+neon", lanes=4, registers=32)


@cache
def host() -> Target:
    """The processor that this program runs on."""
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
    return Target(triple, llvm.get_host_cpu_name(), features.flatten(), lanes, registers)
