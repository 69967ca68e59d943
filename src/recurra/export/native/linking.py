"""From a module to a WebAssembly module or a C library, with the linkers that Zig brings."""

import os
import subprocess
import sys
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from recurra.errors import ExportError, needing
from recurra.kernels.cpu.emit import Code, Module
from recurra.kernels.cpu.objects import object_file
from recurra.kernels.cpu.target import Target

_WASM_STACK = 2**18


def link(module: Module, exports: Mapping[str, Code], suffix: str, name: str) -> bytes:
    """The file called `name`, such as libbot.so, in which only `exports` are visible.

    The module's target comes from `targets.resolve`. The same module gives the same bytes.
    """
    expect_linker()
    file = Path(name if name.lower().endswith(suffix) else name + suffix).name
    command = _COMMANDS[suffix](module.target, exports, file)
    return _zig([*command, "recurra.o"], {"recurra.o": object_file(module, exports)}, file)


def import_library(target: Target, exports: Collection[str], name: str) -> bytes:
    """The .lib with which Microsoft's linker finds `exports` in the DLL called `name`."""
    expect_linker()
    definition = "\n".join([f'LIBRARY "{name}"', "EXPORTS", *exports]).encode()
    machine = "i386:x86-64" if target.is_x86 else "arm64"
    command = ["dlltool", "-m", machine, "-d", "recurra.def", "-l", "recurra.lib"]
    return _zig(command, {"recurra.def": definition}, "recurra.lib")


def _wasm(_target: Target, exports: Collection[str], file: str) -> list[str]:
    # With the stack first, one that overflows traps and does not overwrite the constants.
    options = ["--no-entry", "--stack-first", "-z", f"stack-size={_WASM_STACK}", "--strip-all"]
    names = (f"--export={name}" for name in (*exports, "__heap_base"))
    return ["wasm-ld", *options, "--compress-relocations", *names, "-o", f"./{file}"]


def _elf(_target: Target, _exports: Collection[str], file: str) -> list[str]:
    # Android and some Arm systems have pages of 16 or 64 kB.
    options = ["-z", "defs", "-z", "noexecstack", "-z", "now", "-z", "max-page-size=65536"]
    options += ["-Bsymbolic", "--hash-style=both", "--eh-frame-hdr", "--build-id"]
    return ["ld.lld", "-shared", f"--soname={file}", *options, "-o", f"./{file}"]


def _archive(target: Target, _exports: Collection[str], file: str) -> list[str]:
    return ["ar", f"--format={'darwin' if target.is_apple else 'gnu'}", "rcsD", f"./{file}"]


def _mach_o(target: Target, _exports: Collection[str], file: str) -> list[str]:
    system = f"{target.triple.partition('-')[0]}-macos.11.0"
    options = [
        "-target",
        system,
        "-fno-compiler-rt",
        "-fno-ubsan-rt",
        "-fstrip",
        "-install_name",
        f"@rpath/{file}",
    ]
    return ["build-lib", "-dynamic", *options, f"-femit-bin={file}"]


def _dll(_target: Target, exports: Collection[str], file: str) -> list[str]:
    options = ["-dll", "-noentry", "-nodefaultlib", "-noimplib", "-Brepro"]
    return ["lld-link", *options, *(f"-export:{name}" for name in exports), f"-out:{file}"]


_COMMANDS: Mapping[str, Callable[[Target, Collection[str], str], list[str]]] = {
    ".wasm": _wasm,
    ".so": _elf,
    ".a": _archive,
    ".dylib": _mach_o,
    ".dll": _dll,
}


def expect_linker() -> None:
    with needing("native", "Exporting to WebAssembly or a C library"):
        import ziglang  # noqa: F401


def _zig(arguments: list[str], inputs: Mapping[str, bytes], output: str) -> bytes:
    """Zig runs in a temporary folder, and gets no path that it could store."""
    with TemporaryDirectory() as folder:
        for name, content in inputs.items():
            Path(folder, name).write_bytes(content)
        caches = dict.fromkeys(("ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"), f"{folder}/cache")
        result = subprocess.run(
            [sys.executable, "-m", "ziglang", *arguments],
            cwd=folder,
            env=os.environ | caches,
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
        if result.returncode:
            raise ExportError(f"The linker failed: {result.stderr.strip()}")
        return Path(folder, output).read_bytes()
