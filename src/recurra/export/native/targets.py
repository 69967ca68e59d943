"""The processors and systems that an export can be built for."""

import re
from dataclasses import replace
from typing import NamedTuple

from recurra.errors import ExportError
from recurra.kernels.cpu.target import Target, host

NATIVE = "native"
"""Stands for this machine with all that its processor can do."""

# What Safari 16.4, the first with SIMD, can run.
_WASM_FEATURES = "+simd128,+bulk-memory,+sign-ext,+nontrapping-fptoint,+mutable-globals"

# The oldest processors in common use. Each triple here is only an architecture.
_PROCESSORS = {
    "wasm32": Target("wasm32", "mvp", _WASM_FEATURES, lanes=4, registers=16),
    "x86_64": Target("x86_64", "x86-64", "", lanes=8, registers=16, dispatches=True),
    "aarch64": Target("aarch64", "generic", "+neon", lanes=4, registers=32),
    "riscv64": Target("riscv64", "generic-rv64", "+m,+a,+f,+d,+c", lanes=4, registers=8),
    "armv7": Target("armv7", "generic", "+neon", lanes=4, registers=16),
    "thumbv7em": Target("thumbv7em", "cortex-m4", "", lanes=4, registers=8),
    "thumbv8m.main": Target("thumbv8m.main", "cortex-m33", "-dsp", lanes=4, registers=8),
}
_OTHER_NAMES = {"amd64": "x86_64", "arm64": "aarch64", "riscv64gc": "riscv64"}
_OTHER_NAMES |= dict.fromkeys(("armv7a", "armv7l", "thumbv7neon"), "armv7")


class _System(NamedTuple):
    name: str
    spellings: str  # of what follows the architecture and any vendor
    ending: str  # of the triple that LLVM is given
    suffixes: tuple[str, ...]
    architectures: tuple[str, ...] = ("x86_64", "aarch64")


# An export calls no C library, so it does not matter which one a system has.
_SYSTEMS = (
    _System(
        "Linux",
        "linux(-gnu|-musl)?",
        "unknown-linux-gnu",
        (".so", ".a"),
        ("x86_64", "aarch64", "riscv64"),
    ),
    _System("Android", "linux-android", "unknown-linux-android", (".so", ".a")),
    _System("macOS", "darwin|macosx?", "apple-macosx11.0", (".dylib", ".a")),
    _System("iOS", "ios", "apple-ios14.0", (".a",), ("aarch64",)),
    _System("the iOS simulator", "ios-sim(ulator)?", "apple-ios14.0-simulator", (".a",)),
    _System("Windows", "windows(-gnu|-msvc)?|mingw", "pc-windows-gnu", (".dll", ".a")),
    # 32-bit Arm divides with routines of the compiler's, which only the user's own link can add.
    _System(
        "32-bit Linux", "linux-(gnu|musl)eabihf", "unknown-linux-gnueabihf", (".a",), ("armv7",)
    ),
    _System(
        "32-bit Android", "linux-androideabi", "unknown-linux-androideabi", (".a",), ("armv7",)
    ),
    _System(
        "Cortex-M", "none-eabihf", "unknown-none-eabihf", (".a",), ("thumbv7em", "thumbv8m.main")
    ),
    _System("WebAssembly", "(unknown|freestanding)?", "unknown-unknown", (".wasm",), ("wasm32",)),
)
_VENDOR = re.compile("^(unknown|pc|apple|w64|redhat|suse|conda|alpine)-")
_VERSION = re.compile(r"[\d.]+(?=-|$)")


def resolve(suffix: str, target: str | None = None) -> Target:
    """What a file with this suffix is built for. `target` is a triple, or "native".

    Without one it is any processor of this machine's architecture, under this machine's system or
    else the one that the suffix stands for.
    """
    usual = [system for system in _SYSTEMS if suffix in system.suffixes]
    if not usual:
        raise ExportError(f"Expected .wasm, .so, .a, .dylib or .dll, but got {suffix!r}.")
    if not target and suffix == ".wasm":
        target = "wasm32"
    architecture, system = _parse(target if target and target != NATIVE else host().triple)
    if not target and system not in usual:
        system = usual[0]
    if system not in usual:
        raise ExportError(
            f"The target {target} is {system.name}, which takes {' or '.join(system.suffixes)}, "
            f"but the output ends in {suffix}. Change one of the two."
        )
    processor = host() if target == NATIVE else _PROCESSORS[architecture]
    found = replace(processor, triple=f"{architecture}-{system.ending}", embedded=True)
    if found.is_arm and system.name == "macOS" and target != NATIVE:
        return replace(found, cpu="apple-m1", features="+dotprod")
    return found


def _parse(triple: str) -> tuple[str, _System]:
    architecture, _, rest = triple.strip().lower().partition("-")
    architecture = _OTHER_NAMES.get(architecture, architecture)
    rest = _VERSION.sub("", _VENDOR.sub("", rest))
    for system in _SYSTEMS:
        if re.fullmatch(system.spellings, rest) and architecture in system.architectures:
            return architecture, system
    raise ExportError(
        f"Recurra cannot build for the target {triple!r}. Expected {NATIVE}, or a triple such as "
        "aarch64-linux-gnu, aarch64-linux-android, aarch64-apple-darwin, aarch64-apple-ios or "
        "x86_64-windows-msvc. Besides x86_64 and aarch64, it builds for riscv64-linux-gnu, "
        "armv7-linux-gnueabihf, armv7-linux-androideabi, thumbv7em-none-eabihf and "
        "thumbv8m.main-none-eabihf."
    )
