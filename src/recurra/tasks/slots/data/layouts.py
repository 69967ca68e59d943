"""The layouts in which other tools' JSON holds a sentence's slots and its intent.

A layout is told by its value, since the key differs between versions, and in Label Studio is the
user's own. Labels in no known layout are an error: to pass over them would train without them.
"""

import json
import math
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeGuard

from recurra.tasks.slots.data import label_studio, luis, named_values
from recurra.tasks.slots.data.collector import Collector
from recurra.tasks.slots.data.dataset import DataError, Span
from recurra.tasks.slots.data.documents import Fields
from recurra.tasks.slots.data.offsets import free_places, likely_utf16, locate
from recurra.text.files import quote
from recurra.text.tokens import MAX_CHARACTERS

# doccano had `data` for a while.
TEXT_KEYS = ("text", "data", "sentence", "utterance", "query", "content")
SLOT_KEYS = ("slots", "entities", "spans", "label", "labels", "annotations")
INTENT_KEYS = ("intent", "intents", "intent_name", "cats", "label", "labels", "category")

_OTHER_SLOT_KEYS = ("slot", "tags", "entity", "ner", "ents", "mentions")
_NOT_SLOTS = {"tokens", "relations", "comments", "meta", "metadata", "predictions", "options"}
_NOT_SLOTS |= {"asked"}
_VALUE_KEYS = ("slots", "entities", "parameters", "params", "arguments")
_OFFSET_KEY = re.compile("start|begin|offset|span", re.IGNORECASE)
_JSON_TEXT = re.compile(r"""\s*+(?:\[\s*+[\[{("']|\{\s*+["'])""")
_MAX_VALUES = 200

Layout = Callable[[Fields, str, str, Collector], list[Span]]


def slot_layouts(fields: Fields) -> dict[str, Layout]:
    """Each key that holds slots, with the function that reads them."""
    found = {key: _layout(fields, key) for key in fields}
    return {key: layout for key, layout in found.items() if layout}


def value_layouts(fields: Fields, text: str, collector: Collector) -> dict[str, Layout]:
    """The same for names with values, which are sought only where there are no offsets."""
    chosen = [name.lower() for name in collector.options.get("slot_columns") or ()]
    if own := [key for key in chosen if fields.has_key(key)]:
        return dict.fromkeys(own, _values)
    for key in _VALUE_KEYS:
        given = [] if _has_offsets(fields.get(key)) else named_values.pairs(fields.get(key), text)
        # Numbers alone, which the text lacks, are some program's settings.
        if any(value in text or any(map(str.isalpha, value)) for _, value in given):
            return {key: _values}
    return {}


def _layout(fields: Fields, key: str) -> Layout | None:
    value = fields.get(key)
    if isinstance(value, Mapping) and value:
        if key in SLOT_KEYS and all(isinstance(each, Mapping) for each in value.values()):
            return _cluener
        return _values if key in ("slots", "entities") else None
    first = value[0] if isinstance(value, list | tuple) and value else None
    if isinstance(first, list | tuple):
        is_named_value = key in _VALUE_KEYS and list(map(type, first)) == [str, str]
        return _triples if key in SLOT_KEYS and not is_named_value else None
    if not isinstance(first, Mapping) or key in _NOT_SLOTS:
        return None
    label = fields.objects(key, "a label")[0]
    if label_studio.is_region(label):
        return _regions
    if key not in SLOT_KEYS:
        return None
    if label.has("start_offset"):
        return _doccano
    if luis.is_label(label):
        return _microsoft
    has_text = label.has("start_idx", "end_idx", "type", "entity")  # CBLUE's ends are inclusive.
    return _objects if label.has("start", "end") or has_text else None


def _triples(fields: Fields, key: str, text: str, collector: Collector) -> list[Span]:
    """doccano's and spaCy's `[start, end, label]`."""
    spans = []
    for item in fields.items(key):
        if not isinstance(item, list | tuple) or len(item) not in (3, 4):
            raise _unknown(fields, key)
        parts = dict(zip(("start", "end", "label", "text"), item, strict=False))
        triple = Fields(parts, "[start, end, label]", fields.source)
        span = Span(triple.label("label") or "", triple.integer("start"), triple.integer("end"))
        stated = parts.get("text") if isinstance(parts.get("text"), str) else None
        spans.append(locate(text, span, stated, fields.source, collector))
    # spaCy counts code points, and so did doccano while its key was `doc_id`.
    from_doccano = fields.has("id") or key in ("label", "labels")
    return likely_utf16(text, spans, fields.source, collector) if from_doccano else spans


def _doccano(fields: Fields, key: str, text: str, collector: Collector) -> list[Span]:
    spans = []
    for item in fields.objects(key, "a label"):
        if not isinstance(item.get("label"), str):
            what = "the labels are doccano's numbers. To keep their names, export JSONL(Text label)"
            collector.note(item.source, what)
        start, end = item.integer("start_offset"), item.integer("end_offset")
        spans.append(Span(item.label("label") or "", start, end))
    return likely_utf16(text, spans, fields.source, collector)


def _objects(fields: Fields, key: str, text: str, collector: Collector) -> list[Span]:
    """Prodigy's, Rasa's, Wit's and CBLUE's, each with `start`, `end` and a name."""
    spans = []
    for item in fields.objects(key, "a label"):
        names = list(filter(None, map(item.label, named_values.NAME_KEYS)))
        stated = item.label("text") or item.label("body") or item.label("word")
        if not names:
            raise _unknown(fields, key)
        if item.has("type", "entity") and item.string("entity") in text:
            stated = item.string("entity")
        # Wit's value is what the text meant on that day, and was once JSON.
        value = item.get("value") if "body" not in item else None
        value = value if isinstance(value, str) and not value.startswith('"') else None
        ends = ("start", "end") if item.has("start") else ("start_idx", "end_idx")
        start, end = map(item.integer, ends)
        span = Span(names[0], start, end, value, item.label("role"))
        spans.append(locate(text, span, stated, item.source, collector))
    return spans


def _regions(fields: Fields, key: str, text: str, collector: Collector) -> list[Span]:
    return label_studio.spans(fields.items(key), text, fields.source, collector)


def _microsoft(fields: Fields, key: str, text: str, collector: Collector) -> list[Span]:
    return luis.spans(fields.objects(key, "an entity"), text, collector)


def _cluener(fields: Fields, key: str, text: str, collector: Collector) -> list[Span]:
    """`{slot: {text: [[start, last]]}}`."""
    spans = []
    for slot, texts in fields.mapping(key).items():
        for stated, places in texts.items() if isinstance(texts, Mapping) else ():
            for place in places if isinstance(places, list) else [None]:
                if not isinstance(place, list) or len(place) != 2:
                    raise _unknown(fields, key)
                pair = Fields({"start": place[0], "end": place[1]}, "[start, end]", fields.source)
                span = Span(slot, pair.integer("start"), pair.integer("end") + 1)
                spans.append(locate(text, span, stated, fields.source, collector))
    return spans


def _values(fields: Fields, key: str, text: str, collector: Collector) -> list[Span]:
    """SMP's `{slot: value}`, with no offsets. A slot may have a list of values."""
    held = fields.get(key)
    if key not in _VALUE_KEYS and (not held or isinstance(held, str | int | float)):
        held = {key: held}  # One slot's value, under a key that the user named.
    if not (given := named_values.pairs(held, text)) and not _is_empty(held):
        raise _unknown(fields, key)
    values = [(slot, value) for slot, value in given if value]
    if len(values) > _MAX_VALUES or len(text) > MAX_CHARACTERS:
        raise DataError(
            f"{fields.source}: expected at most {_MAX_VALUES} values in {MAX_CHARACTERS:,} "
            "characters. Split the text into sentences."
        )
    spans: list[Span] = []
    # The longest first, so that 北京 is not placed inside 北京西站.
    for slot, value in sorted(values, key=lambda pair: -len(pair[1])):
        places = free_places(text, slot, value, spans)
        where = f"{quote(value)} in {quote(text)}"
        if not places:
            raise UnplacedError(where)
        if len(places) > 1:
            what = "a value stands twice in its text, and the first free place is taken"
            collector.note(fields.source, what, where)
        spans.append(places[0])
    return spans


def _is_empty(value: object) -> bool:
    return not value or (isinstance(value, Mapping) and all(each == [] for each in value.values()))


class UnplacedError(Exception):
    """A value that has no offsets is not in its text."""


def refuse_unread(fields: Fields, text: str, used: set[str], *, stated: bool) -> None:
    """Stop at a key that is left over, and seems to hold slots. `stated` is whether any does."""
    for key in fields:
        value = fields.get(key)
        if key not in used and key not in _NOT_SLOTS and value:
            named = key in (*SLOT_KEYS, *_OTHER_SLOT_KEYS) and not fields.has_key("slots")
            is_class = key in INTENT_KEYS and isinstance(value, str | int)
            # Beside its tags, WikiANN repeats the slots as strings.
            repeats = stated and isinstance(value, list) and isinstance(value[0], str)
            if (named and not is_class and not repeats) or _has_offsets(value):
                raise _unknown(fields, key)
            if not stated and named_values.quote_from(_nested(value), text):
                raise DataError(
                    f"{fields.source}: {quote(key)} seems to hold slots, since it names a part of "
                    'the text. Write them as "slots": {"city": "Oslo"}. If it holds none, remove '
                    'it, or add "slots": [].'
                )


def _nested(value: object) -> object:
    """A list or object, also one written as JSON inside a string. Prose is neither."""
    if not isinstance(value, str):
        return value
    with suppress(ValueError, RecursionError):
        return json.loads(value) if _JSON_TEXT.match(value) else None
    return None


def _has_offsets(value: Any) -> bool:
    if isinstance(value, str):
        return bool(_JSON_TEXT.match(value) and re.search(r"start|\d, *\d", value))
    first = value[0] if isinstance(value, list) and value else None
    if isinstance(first, Mapping):
        return any(_OFFSET_KEY.search(str(key)) for key in first)
    return isinstance(first, list) and {int, str} <= set(map(type, first))


def _unknown(fields: Fields, key: str) -> DataError:
    return DataError(
        f"{fields.source}: {quote(key)} seems to hold slots, in a layout that Recurra does not "
        'read. Write them as "slots": [{"slot": "city", "start": 3, "end": 7}].'
    )


def is_plain_name(value: object) -> TypeGuard[str]:
    """Whether it is a string, and not JSON in one."""
    return isinstance(value, str) and not _JSON_TEXT.match(value)


def intent(fields: Fields, key: str) -> str | None:
    """A name, a list of names, spaCy's scores, or the choices of doccano or Label Studio."""
    value = fields.get(key)
    if is_plain_name(value):
        return value or None
    if isinstance(value, float) and math.isnan(value):  # pandas' empty cell, also in SMP's files
        return None
    if isinstance(value, Mapping) and "choices" in value:
        names = fields.part(key).strings("choices")
    elif isinstance(value, Mapping) and all(isinstance(n, int | float) for n in value.values()):
        names = [name for name, score in value.items() if score >= 0.5]
    elif isinstance(value, list) and value and isinstance(value[0], Mapping):
        items = fields.objects(key, "a label")
        names = [item.label("label") or item.string("name") for item in items]
    else:
        names = fields.strings(key) if isinstance(value, list) else [fields.label(key) or ""]
    repeated = isinstance(value, list) and len(set(map(str, value))) < len(value)  # so, tags
    if repeated or any(map(_JSON_TEXT.match, names)):
        raise _unknown(fields, key)
    return label_studio.one_intent(names, fields.source)
