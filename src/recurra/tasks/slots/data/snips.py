"""Snips NLU's data sets in JSON and YAML, and the files of its benchmark."""

import re
from collections.abc import Iterator, Mapping
from itertools import cycle
from typing import cast

from recurra.tasks.slots.data.collector import Collector
from recurra.tasks.slots.data.dataset import DataError
from recurra.tasks.slots.data.documents import Fields, JsonDocument, YamlNode, fields_of, parse_yaml
from recurra.tasks.slots.data.entities import add_value, set_entity
from recurra.tasks.slots.data.offsets import join_parts
from recurra.text.files import TextFile, quote

#: The start of a line that only Snips' YAML has.
YAML_MARK = r"""(?i:type *: *["']?(?:intent|entity)\b)"""

_SLOT = re.compile(r"\[([^\[\]:]++)(?::([^\[\]]++))?\](?:\(([^)\[]*+)\)|(?!\())")


# JSON


def is_dataset(document: JsonDocument) -> bool:
    return isinstance(document.fields.get("intents"), Mapping)


def read_dataset(document: JsonDocument, collector: Collector) -> None:
    data = document.fields
    for name, value in data.mapping("intents").items():
        with collector.recovering():
            intent = fields_of(value, "an intent", data.source)
            _utterances(name, intent.items("utterances"), intent.source, collector)
    for name, value in data.mapping("entities").items():
        with collector.recovering():
            entity = fields_of(value, "an entity", data.source)
            if entity.get("automatically_extensible") is False:
                collector.close_entity(name)
            for item in entity.objects("data", "an entity's value"):
                text = (item.label("value") or item.string("value")).strip()
                canonical = None if entity.get("use_synonyms") is False else text
                add_value(
                    name, canonical, [text, *item.strings("synonyms")], item.source, collector
                )


def is_benchmark(document: JsonDocument) -> bool:
    """Whether the file has nothing but a list of utterances under each intent."""
    if not isinstance(root := document.root, Mapping):
        return False
    lists = [value for value in root.values() if isinstance(value, list)]
    parts = (item.get("data") for items in lists for item in items if isinstance(item, Mapping))
    return len(lists) == len(root) and any(isinstance(each, list) for each in parts)


def read_benchmark(document: JsonDocument, collector: Collector) -> None:
    for name, utterances in cast(Mapping[str, list[object]], document.root).items():
        _utterances(name, utterances, document.source, collector)


def _utterances(intent: str, utterances: list[object], outer: str, collector: Collector) -> None:
    for utterance in utterances:
        with collector.recovering():
            fields = fields_of(utterance, "an utterance", outer)
            chunks = fields.objects("data", "a part of an utterance")
            text, spans = join_parts((c.string("text"), _slot(c, collector)) for c in chunks)
            collector.add(text, intent, spans, fields.source)


def _slot(chunk: Fields, collector: Collector) -> str | None:
    slot, entity = chunk.label("slot_name"), chunk.label("entity")
    if slot and entity:
        set_entity(slot, entity, chunk.source, collector)
    return slot or entity  # The benchmark's files call the slot's name `entity`.


# YAML


def read_yaml(file: TextFile, collector: Collector) -> None:
    reader = _YamlReader(file.name, collector)
    documents = [root for root in parse_yaml(file) if root.value]
    # Entities first, since their values fill the slots that have no text.
    for root in sorted(documents, key=lambda root: root.find("type").text.lower() != "entity"):
        with collector.recovering():
            reader.document(root)


class _YamlReader:
    def __init__(self, name: str, collector: Collector) -> None:
        self._name, self._collector = name, collector
        self._values: dict[str, Iterator[str]] = {}

    def document(self, root: YamlNode) -> None:
        kind, name = root.find("type").text.lower(), root.find("name").text.strip()
        key = {"intent": "utterances", "entity": "values"}.get(kind)
        if not key or not name or (kind == "intent" and not root.find(key).items):
            raise DataError(
                f"{self._at(root)}: expected a Snips intent, with `type: intent`, a `name:` and a "
                "list of `utterances:`, or an entity, with `type: entity` and a `name:`."
            )
        (self._intent if kind == "intent" else self._entity)(name, root)

    def _entity(self, name: str, root: YamlNode) -> None:
        def is_on(option: str) -> bool:
            return root.find(option).text.lower() not in ("false", "no", "off")

        if not is_on("automatically_extensible"):
            self._collector.close_entity(name)
        for item in root.find("values").items:
            texts = [self._string(node) for node in item.items or [item]]
            canonical = texts[0] if is_on("use_synonyms") else None
            add_value(name, canonical, texts, self._at(item), self._collector)

    def _intent(self, name: str, root: YamlNode) -> None:
        entities = {s.find("name").text: s.find("entity").text for s in root.find("slots").items}
        nodes = root.find("utterances").items
        shown: dict[str, list[str]] = {}
        for mark in (mark for node in nodes for mark in _SLOT.finditer(node.text)):
            if mark[2]:
                entities.setdefault(mark[1], mark[2])
            if mark[3]:
                shown.setdefault(mark[1], []).append(mark[3])
        for node in nodes:
            with self._collector.recovering():
                self._utterance(name, node, entities, shown)

    def _utterance(
        self, intent: str, node: YamlNode, entities: dict[str, str], shown: dict[str, list[str]]
    ) -> None:
        source, pieces = self._at(node), _SLOT.split(self._string(node))
        if broken := next((piece for piece in pieces[::4] if "[" in piece), None):
            raise DataError(
                f"{source}: expected [slot:entity](text), [slot](text) or [slot], but got "
                f"{quote(broken[broken.index('[') :])}."
            )
        parts: list[tuple[str, str | None]] = [(pieces[0], None)]
        for slot, named, text, after in zip(*(pieces[n::4] for n in (1, 2, 3, 4)), strict=True):
            entity = named or entities.get(slot) or slot
            set_entity(slot, entity, source, self._collector)
            if not (text := text or self._next_value(entity, shown.get(slot, []))):
                what = "skipped an utterance whose slot has no text, and no value to fill it with"
                self._collector.note(source, what, quote(slot))
                return
            parts += [(text, slot), (after, None)]
        sentence, spans = join_parts(parts)
        self._collector.add(sentence, intent, spans, source)

    def _next_value(self, entity: str, shown: list[str]) -> str:
        """Snips takes the entity's values in turn."""
        if entity not in self._values and (values := self._collector.values_of(entity) or shown):
            self._values[entity] = cycle(values)
        return next(self._values[entity]) if entity in self._values else ""

    def _string(self, node: YamlNode) -> str:
        if not isinstance(node.value, str):
            raise DataError(
                f"{self._at(node)}: expected text, but got {quote(node.value)}. Put quotes around "
                "text that starts with a bracket or holds a colon."
            )
        return node.value.strip()

    def _at(self, node: YamlNode) -> str:
        return f"{self._name}:{node.line}"
