"""From a model or a layer to a checked module or library, with its companions."""

import json
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from recurra import modelfile
from recurra.errors import ExportError
from recurra.export.native import SUFFIXES, Written, linking, targets
from recurra.export.native.check import check
from recurra.export.native.job import BANNER, Job, Output
from recurra.export.native.model import ModelJob
from recurra.export.native.stream import stream_job
from recurra.kernels.cpu.emit import Code, Module, Size
from recurra.modelfile.atomic import StrPath
from recurra.tasks.base import Model

_KIND = "an earlier export of this kind"


def write(source: Any, path: StrPath, *, target: str | None, int8: bool) -> Written:
    """See `recurra.export.to_native`."""
    output = Output(Path(path))
    if output.suffix not in SUFFIXES:
        raise ExportError(f"Expected a name that ends in {', '.join(SUFFIXES)}, but got {path}.")
    module = Module(targets.resolve(output.suffix, target))
    _check_replaceable(path, output)
    linking.expect_linker()
    job = _job(source, output, int8)
    exports = {**job.emit(module), f"{output.prefix}_about": _about(module, job)}

    @cache
    def linked(suffix: str) -> bytes:
        return linking.link(module, exports, suffix, output.path.name)

    contents = {output.path: linked(output.suffix)}
    for suffix, text in job.companions().items():
        contents[output.companion(suffix)] = (BANNER + text).encode()
    if output.suffix == ".dll":
        imports = linking.import_library(module.target, exports, output.path.name)
        contents[output.companion(".lib")] = imports
    unchecked = check(job, module.target, linked)
    _check_replaceable(path, output)  # Again, since compiling takes a while.
    _write_together(contents)
    return Written(
        list(contents), output.prefix, module.target.triple, unchecked, list(job.warnings)
    )


def _job(source: Any, output: Output, int8: bool) -> Job:
    if isinstance(source, Model):
        return ModelJob(output, source, int8)
    if job := stream_job(source, output, int8):
        return job
    raise ExportError(
        "Expected a slot model from recurra.load, a layer of recurra.nn or a NumpyLayer, but "
        f"got {type(source).__module__}.{type(source).__name__}."
    )


def _about(module: Module, job: Job) -> Code:
    """`const char *PREFIX_about(void)`, a JSON object that starts with the export's signature."""
    facts = {"version": version("recurra"), "interface": job.interface, **job.about()}
    text = _signature(job.output) + json.dumps(facts, separators=(",", ":")).encode()[1:]
    with module.function("about", result=Size) as code:
        code.result = code.address(module.data(text + b"\0")).as_integer()
    return code


def _signature(output: Output) -> bytes:
    """With the suffix, lest a user's own library that links an exported archive pass for one."""
    return f'{{"recurra_export":"{output.suffix}",'.encode()


def _check_replaceable(path: StrPath, output: Output) -> None:
    modelfile.check_replaceable(path, is_own=partial(_holds, [_signature(output)]), kind=_KIND)
    for suffix in (".mjs", ".d.mts") if output.is_wasm else (".h",):
        modelfile.check_replaceable(output.companion(suffix), is_own=_is_companion, kind=_KIND)
    if output.suffix == ".dll":
        is_own = partial(_holds, [b"__IMPORT_DESCRIPTOR_", f"__imp_{output.prefix}_about".encode()])
        modelfile.check_replaceable(output.companion(".lib"), is_own=is_own, kind=_KIND)


def _holds(signatures: Sequence[bytes], path: Path) -> bool:
    content = path.read_bytes()
    return all(signature in content for signature in signatures)


def _is_companion(path: Path) -> bool:
    with path.open(encoding="utf-8", errors="replace") as stream:  # Git may change line ends.
        return stream.read(len(BANNER)) == BANNER


def _write_together(contents: Mapping[Path, bytes]) -> None:
    """No file is replaced until the disk has taken all of them."""
    with ExitStack() as stack:
        for path, content in contents.items():
            stream = stack.enter_context(modelfile.replacing(path))
            stream.write(content)
            stream.flush()
