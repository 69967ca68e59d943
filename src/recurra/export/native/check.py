"""Running an export in another process, before it is written, and comparing its results."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from recurra.errors import ExportError
from recurra.export.native import targets
from recurra.export.native.job import Job
from recurra.kernels.cpu.target import Target

# The status with which a probe says that this machine cannot load the export, whatever it holds.
_CANNOT_RUN = 77
_SHARED_SUFFIX = {"win32": ".dll", "darwin": ".dylib"}.get(sys.platform, ".so")

_NODE = f"""
import {{ readFileSync }} from "node:fs";
if (parseInt(process.versions.node) < 18) process.exit({_CANNOT_RUN});
const {{ default: load }} = await import("./loader.mjs");
const loaded = await load(readFileSync(new URL("./module.wasm", import.meta.url)));
let samples = "";
for await (const part of process.stdin) samples += part;
console.log(JSON.stringify(await probe(loaded, JSON.parse(samples))));
"""
_PYTHON = """
import ctypes, json, pkgutil, sys
probe, library, prefix = sys.argv[1:]
results = pkgutil.resolve_name(probe)(ctypes.CDLL(library), prefix, json.load(sys.stdin))
json.dump(results, sys.stdout)
"""


def check(job: Job, target: Target, linked: Callable[[str], bytes]) -> str | None:
    """Raise `ExportError` if the export, `linked` for a suffix, does not do what its source does.

    Gives the reason if it cannot be run here.
    """
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if job.output.is_wasm:
            if not (node := shutil.which("node")):
                return "Node is not on PATH"
            (folder / "module.wasm").write_bytes(linked(".wasm"))
            (folder / "loader.mjs").write_text(job.companions()[".mjs"], "utf-8")
            (folder / "check.mjs").write_text(f"const probe = {job.node_probe};{_NODE}", "utf-8")
            done = _run([node, folder / "check.mjs"], job.samples())
            if done.returncode == _CANNOT_RUN:
                return "Node is older than version 18"
        else:
            if obstacle := _obstacle(target, folder):
                return obstacle
            # An archive cannot be loaded, but a shared library of the same code can.
            library = folder / f"library{_SHARED_SUFFIX}"
            library.write_bytes(linked(_SHARED_SUFFIX))
            probe = f"{job.library_probe.__module__}:{job.library_probe.__qualname__}"
            command = [sys.executable, "-P", "-c", _PYTHON, probe, library, job.output.prefix]
            done = _run(command, job.samples())
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip()[-1000:]
        raise _failure(f"it ended with status {done.returncode}. {said}".strip())
    if difference := job.difference(json.loads(done.stdout.splitlines()[-1])):
        raise _failure(difference)
    return None


def _obstacle(target: Target, folder: Path) -> str | None:
    if not _is_for_this_machine(target):
        return f"this machine cannot run code for {target.triple}"
    if sys.platform == "linux" and os.statvfs(folder).f_flag & os.ST_NOEXEC:
        return f"no code may run from {folder.parent}. Set TMPDIR to another folder"
    return None


def _is_for_this_machine(target: Target) -> bool:
    try:
        return target.triple == targets.resolve(_SHARED_SUFFIX).triple
    except ExportError:  # Nothing can be built for it.
        return False


def _run(command: list[Any], samples: Any) -> subprocess.CompletedProcess[bytes]:
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    given = json.dumps(samples).encode()
    return subprocess.run(command, input=given, env=variables, capture_output=True, check=False)


def _failure(reason: str) -> ExportError:
    return ExportError(
        f"The export failed its check, so nothing was written: {reason}\n"
        "This is a fault in Recurra. Please report it."
    )
