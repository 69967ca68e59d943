"""Targets, and the files that are linked for them."""

import ctypes
import platform
import shutil
import subprocess
import sys

import numpy as np
import pytest
from llvmlite import ir

from recurra.errors import ExportError, RecurraError
from recurra.export.native.linking import import_library, link
from recurra.export.native.targets import resolve
from recurra.kernels.cpu import processor
from recurra.kernels.cpu.emit import CInt, Module, Size
from recurra.kernels.cpu.target import host
from recurra.kernels.cpu.values import Pointer, intrinsic
from support.emulation import Arena

pytest.importorskip("ziglang")
on_linux = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("cc"), reason="needs Linux with a C compiler"
)


def library(suffix, target=None, prefix="bot", answer=7):
    """With a constant, a call of `memmove` and a frame that is larger than a page."""
    module = Module(resolve(suffix, target))
    with module.function("inner", Pointer, Pointer, Size, result=CInt) as code:
        to, source, size = code.arguments
        frame = Pointer(code.builder, code.stack_slot(ir.ArrayType(ir.IntType(8), 9000)))
        frame.clear(size + 1)
        arguments = to.value, source.value, size.value, ir.IntType(1)(0)
        intrinsic(code.builder, "llvm.memmove.p0.p0.i64", ir.VoidType(), *arguments)
        constant = code.address(module.data(bytes([answer, *range(255)])))
        frame.set_byte(to.unsigned(0, 8) + 1, code.integer(0))
        code.result = constant.unsigned(frame.unsigned(size, 8), 8)
    return link(module, {f"{prefix}_move": code}, suffix, f"lib{prefix}{suffix}")


def output(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize(
    ("suffix", "given", "triple"),
    [
        (".wasm", None, "wasm32-unknown-unknown"),
        (".wasm", "wasm32-unknown-unknown", "wasm32-unknown-unknown"),
        (".so", "ARM64-unknown-linux-musl", "aarch64-unknown-linux-gnu"),
        (".so", "aarch64-linux-android21", "aarch64-unknown-linux-android"),
        (".dylib", "arm64-apple-darwin23.1.0", "aarch64-apple-macosx11.0"),
        (".a", "arm64-apple-ios17.0-simulator", "aarch64-apple-ios14.0-simulator"),
        (".dll", "x86_64-w64-mingw32", "x86_64-pc-windows-gnu"),
        (".a", "thumbv7em-none-eabihf", "thumbv7em-unknown-none-eabihf"),
    ],
)
def test_triples_as_toolchains_spell_them(suffix, given, triple):
    assert resolve(suffix, given).triple == triple


@pytest.mark.parametrize(
    ("suffix", "given", "message"),
    [
        (".so", "x86_64-windows", "is Windows, which takes .dll or .a, but the output ends in .so"),
        (".wasm", "native", "but the output ends in .wasm"),
        (".so", "armv7-linux-gnueabihf", "which takes .a,"),
        (".so", "aarch64", "cannot build for the target 'aarch64'"),
        (".a", "mips-linux-gnu", "cannot build for the target 'mips-linux-gnu'"),
        (".lib", None, "but got '.lib'"),
    ],
)
def test_targets_that_are_refused(suffix, given, message):
    with pytest.raises(ExportError, match=message):
        resolve(suffix, given)


@pytest.mark.parametrize(
    ("suffix", "target", "magic"),
    [
        (".wasm", None, b"\0asm"),
        (".so", "riscv64-linux", b"\x7fELF"),
        (".dylib", "aarch64-macos", b"\xcf\xfa\xed\xfe"),
        (".dll", "x86_64-windows", b"MZ"),
        (".dll", "aarch64-windows", b"MZ"),
        (".a", "thumbv7em-none-eabihf", b"!<arch>"),
    ],
)
def test_each_format_links_to_the_same_bytes_twice(suffix, target, magic):
    linked = library(suffix, target)
    assert linked.startswith(magic)
    assert b"bot_move" in linked
    assert linked == library(suffix, target)


def test_an_import_library_names_its_dll():
    linked = import_library(resolve(".dll", "x86_64-windows"), ["bot_move"], "bot.dll")
    assert b"bot_move\0bot.dll" in linked


@on_linux
def test_a_shared_library_stands_alone(tmp_path):
    path = tmp_path / "libbot.so"
    path.write_bytes(library(".so"))
    assert output("nm", "-Dj", path).split() == ["bot_move"]
    described = output("readelf", "-dlW", path)
    assert "[libbot.so]" in described
    assert "NEEDED" not in described
    assert next(line for line in described.splitlines() if "GNU_STACK" in line).split()[6] == "RW"

    move = ctypes.CDLL(str(path)).bot_move
    move.argtypes = ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t
    for size in (0, 5, 32, 101):
        for to, source in ((0, 3), (3, 0), (40, 0), (0, 110)):
            found, expected = np.arange(2 * 256, dtype=np.uint8).reshape(2, -1)
            expected[to : to + size] = found[source : source + size]
            assert move(found.ctypes.data + to, found.ctypes.data + source, size) == 7
            np.testing.assert_array_equal(found, expected)


@on_linux
def test_two_archives_go_into_one_program(tmp_path):
    paths = [tmp_path / name for name in ("main.c", "liba.a", "libb.a")]
    paths[0].write_text(
        "#include <stddef.h>\n"
        "int a_move(char *, char *, size_t), b_move(char *, char *, size_t);\n"
        "int main(void) { char c = 0; return 10 * a_move(&c, &c, 1) + b_move(&c, &c, 1); }\n"
    )
    paths[1].write_bytes(library(".a", prefix="a", answer=4))
    paths[2].write_bytes(library(".a", prefix="b", answer=2))
    output("cc", "-fPIE", "-pie", "-Wl,--fatal-warnings", *paths, "-o", tmp_path / "main")
    assert subprocess.run([tmp_path / "main"], check=False).returncode == 42


@on_linux
def test_the_best_variant_is_found(tmp_path):
    module, arena = Module(resolve(".a", "x86_64-linux")), Arena(tmp_path / "arena")
    with module.function("ask", Pointer) as code:
        for number in range(2):  # The second answer is the kept one.
            code.arguments[0].set_integer(number, code.call(module.once(processor.best_variant)))
    found = arena.put([-1, -1])
    if platform.machine() == "x86_64":
        (tmp_path / "ask.so").write_bytes(link(module, {"ask": code}, ".so", "ask.so"))
        ctypes.CDLL(str(tmp_path / "ask.so")).ask(ctypes.c_void_p(found.ctypes.data))
        assert (found == len(host().extensions & {"avx2", "avx512vnni"})).all()
    archive = link(module, {"ask": code}, ".a", "ask.a")
    for cpu, best in {"Nehalem": 0, "Haswell,-fma": 0, "Haswell,-xsave": 0, "Haswell": 1}.items():
        arena.emulate(module, [("ask", found)], cpu, archive)
        assert (found == best).all()


def test_without_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "ziglang", None)
    with pytest.raises(RecurraError, match=r'needs ziglang.*pip install "\.\[native\]"'):
        library(".wasm")
