"""The export of a model that answers texts: its loader, types and header, and its check."""

import json
from collections.abc import Iterator, Mapping, Sequence
from ctypes import CDLL, byref, c_char_p, c_size_t, c_void_p, create_string_buffer
from typing import Any

from recurra.export.int8 import rounded
from recurra.export.native import predictor
from recurra.export.native.job import Job, Output
from recurra.export.native.python.machine import Status
from recurra.kernels.cpu.emit import Code, Module
from recurra.tasks.base import Model

TOLERANCE = 0.001

_MEANINGS = {
    Status.OK: "The answer is in json.",
    Status.TEXT_TOO_LONG: "The text has more than {PREFIX}_MAX_CHARACTERS code points.",
    Status.INVALID_UTF8: "The text or a name is not UTF-8, or ends within a character.",
    Status.WORKSPACE_TOO_SMALL: "See {prefix}_workspace_size.",
    Status.OUTPUT_TOO_SMALL: "json_capacity must be at least *json_bytes + 1.",
    Status.UNKNOWN_SLOT: "A name in asked is none of the model's slots.",
    Status.INVALID_ARGUMENT: "A pointer is NULL where data is needed.",
    Status.FAILED: "The network's numbers overflowed.",
}


class ModelJob(Job):
    interface = "model 1"
    node_probe = "(model, samples) => samples.map(([text, asked]) => model.predict(text, {asked}))"

    def __init__(self, output: Output, model: Model, int8: bool) -> None:
        super().__init__(output)
        if int8:
            model.standalone()  # To refuse what it has beyond its file, which rounding would drop.
            model = rounded(model)
        self._model, self._standalone = model, model.standalone()
        self.warnings = self._standalone.warnings

    def emit(self, module: Module) -> Mapping[str, Code]:
        longest = self._model.max_characters
        self._emitted = predictor.emit(module, self._standalone, longest, self.output.prefix)
        return self._emitted.exports

    def about(self) -> dict[str, Any]:
        return {
            "intents": self._model.export_metadata()["intents"],
            "slots": self._standalone.askable,
            "max_characters": self._model.max_characters,
            "warnings": self.warnings,
        }

    def companions(self) -> Mapping[str, str]:
        if not self.output.is_wasm:
            return {".h": self._header()}
        about = self.about()
        unions = {name: _union(about[name]) for name in ("intents", "slots")}
        return {
            ".mjs": self.filled("model.mjs", **{status.name: status.value for status in Status}),
            ".d.mts": self.filled("model.d.mts", **unions),
        }

    def samples(self) -> Any:
        return self._standalone.samples

    @staticmethod
    def library_probe(library: CDLL, prefix: str, samples: Any) -> list[Any]:
        workspace_size, predict = entry_points(library, prefix)
        answers = []
        for text, asked in samples:
            encoded, length = text.encode(), c_size_t()
            names = (c_char_p * len(asked))(*map(str.encode, asked))
            workspace = create_string_buffer(workspace_size(len(encoded)))
            given = encoded, len(encoded), names, len(names), workspace, len(workspace)
            output = create_string_buffer(4096)
            status = predict(*given, output, len(output), byref(length))
            if status == Status.OUTPUT_TOO_SMALL:
                output = create_string_buffer(length.value + 1)
                status = predict(*given, output, len(output), None)
            answers.append(Status(status).name if status else json.loads(output.value))
        return answers

    def difference(self, results: Any) -> str | None:
        for (text, asked), found in zip(self.samples(), results, strict=True):
            for difference in differences(self._standalone.answer(text, list(asked)), found):
                return f"for {text[:100]!r}, {difference}."
        return None

    def _header(self) -> str:
        """Names of intents and slots are in the library, where no C can be made of them."""
        prefix, capitals = self.output.prefix, self.output.prefix.upper()
        statuses = [
            f"    {f'{capitals}_{status.name} = {status.value},':<{len(capitals) + 26}} // "
            + _MEANINGS[status].format(prefix=prefix, PREFIX=capitals)
            for status in Status
        ]
        return self.filled(
            "model.h",
            statuses="\n".join(statuses),
            max_characters=self._model.max_characters,
            workspace_fixed=self._emitted.workspace[0],
            workspace_per_byte=self._emitted.workspace[1],
            json_fixed=self._emitted.json[0],
            json_per_byte=self._emitted.json[1],
        )


def entry_points(library: CDLL, prefix: str) -> tuple[Any, Any]:
    """`workspace_size` and `predict`, with the types that the header gives them."""
    workspace_size, predict = library[f"{prefix}_workspace_size"], library[f"{prefix}_predict"]
    workspace_size.argtypes, workspace_size.restype = [c_size_t], c_size_t
    buffer: list[Any] = [c_void_p, c_size_t]
    predict.argtypes = [*buffer * 4, c_void_p]
    return workspace_size, predict


def differences(expected: Any, found: Any, where: str = "the answer") -> Iterator[str]:
    """Where two answers differ by more than rounding, which may swap intents that nearly tie."""
    if isinstance(expected, dict) and isinstance(found, dict) and expected.keys() == found.keys():
        if "ranking" in expected:
            found = _with_ties_as(expected, found)
        for key, value in expected.items():
            yield from differences(value, found[key], f"{where}'s {key}")
    elif isinstance(expected, list) and isinstance(found, list) and len(expected) == len(found):
        for own, other in zip(expected, found, strict=True):
            yield from differences(own, other, where)
    elif not _is_close(expected, found):
        yield f"{where} should be {expected!r}, but is {found!r}"


def _is_close(expected: Any, found: Any) -> bool:
    if isinstance(expected, float) and type(found) in (int, float):
        return bool(abs(expected - found) <= TOLERANCE)
    return type(expected) is type(found) and bool(expected == found)


def _with_ties_as(expected: dict[str, Any], found: dict[str, Any]) -> dict[str, Any]:
    """`found`, with the expected intent in each place of its ranking for which that one ties."""
    ranking = expected["ranking"]
    if not ranking or len(ranking) != len(found["ranking"]):
        return found
    chances = {each["intent"]: each["confidence"] for each in ranking}

    def settled(own: dict[str, Any], other: dict[str, Any]) -> dict[str, Any]:
        chance = chances.get(other["intent"], ranking[-1]["confidence"])
        return other | {"intent": own["intent"]} if _is_close(own["confidence"], chance) else other

    return settled(expected, found) | {"ranking": list(map(settled, ranking, found["ranking"]))}


def _union(names: Sequence[str]) -> str:
    """A TypeScript type. JSON's strings in ASCII are TypeScript's too."""
    return " | ".join(map(json.dumps, names)) or "never"
