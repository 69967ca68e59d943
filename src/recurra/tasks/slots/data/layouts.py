"""The layouts in which other tools' JSON holds a sentence's slots and its intent.

A layout is told by its value, since the key differs between versions, and in Label Studio is the
user's own. Labels in no known layout are an error: to pass over them would train without them.
"""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any

from recurra.tasks.slots.data import label_studio, luis
from recurra.tasks.slots.data.collector import Collector
from recurra.tasks.slots.data.dataset import DataError, Span
from recurra.tasks.slots.data.documents import Fields
from recurra.tasks.slots.data.offsets import free_places, likely_utf16, locate
from recurra.text.files import quote
from recurra.text.tokens import MAX_CHARACTERS

SLOT_KEYS = ("slots", "entities", "spans", "label", "labels", "annotations")
INTENT_KEYS = ("intent", "intents", "intent_name", "cats", "label", "labels", "category")

_OTHER_SLOT_KEYS = ("slot", "tags", "entity", "ner", "ents", "mentions")
_NOT_SLOTS = ("tokens", "relations", "comments", "meta", "metadata", "predictions")
_OFFSET_KEY = re.compile("start|begin|offset|span", re.IGNORECASE)
_JSON_TEXT = re.compile(r"""\s*+(?:\[\s*+[\[{("']|\{\s*+["'])""")
_MAX_VALUES = 200

Layout = Callable[[Fields, str, str, Collector], list[Span]]


def slot_layouts(fields: Fields) -> dict[str, Layout]:
    """Each key that holds slots, with the function that reads them."""
    found = {key: _layout(fields, key) for key in fields}
    return {key: layout for key, layout in found.items() if layout}


def _layout(fields: Fields, key: str) -> Layout | None:
    value = fields.get(key)
    if isinstance(value, Mapping) and value:
        if key in SLOT_KEYS and all(isinstance(each, Mapping) for each in value.values()):
            return _cluener
        return _values if key in ("slots", "entities") else None
    first = value[0] if isinstance(value, list | tuple) and value else None
    if isinstance(first, list | tuple):
        return _triples if key in SLOT_KEYS else None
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
    return _objects if label.has("start", "end") else None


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
    """Prodigy's, Rasa's and Wit's, each with `start`, `end` and a name."""
    spans = []
    for item in fields.objects(key, "a label"):
        names = list(filter(None, map(item.label, ("label", "slot", "type", "entity", "name"))))
        stated = item.label("text") or item.label("body") or item.label("word")
        # Beside a list of words, the offsets may count those.
        counts_words = any(isinstance(token, str) for token in fields.items("tokens"))
        if not names or (counts_words and not stated):
            raise _unknown(fields, key)
        if item.has("type", "entity") and item.string("entity") in text:
            stated = item.string("entity")
        # Wit's value is what the text meant on that day, and was once JSON.
        value = item.get("value") if "body" not in item else None
        value = value if isinstance(value, str) and not value.startswith('"') else None
        span = Span(names[0], item.integer("start"), item.integer("end"), value, item.label("role"))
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
    values = [
        (slot, value)
        for slot, given in fields.mapping(key).items()
        for value in (given if isinstance(given, list) else [given])
        if value not in (None, "")
    ]
    if not all(type(value) in (str, int) for _, value in values):
        raise _unknown(fields, key)
    if len(values) > _MAX_VALUES or len(text) > MAX_CHARACTERS:
        raise DataError(
            f"{fields.source}: expected at most {_MAX_VALUES} values in {MAX_CHARACTERS:,} "
            "characters. Split the text into sentences."
        )
    spans: list[Span] = []
    # The longest first, so that 北京 is not placed inside 北京西站.
    for slot, value in sorted(values, key=lambda pair: -len(str(pair[1]))):
        places = free_places(text, slot, str(value), spans)
        where = f"{quote(value)} in {quote(text)}"
        if not places:
            raise UnplacedError(where)
        if len(places) > 1:
            what = "a value stands twice in its text, and the first free place is taken"
            collector.note(fields.source, what, where)
        spans.append(places[0])
    return spans


class UnplacedError(Exception):
    """A value that has no offsets is not in its text."""


def refuse_unread(fields: Fields, used: set[str]) -> None:
    """Stop at a key that is left over, and seems to hold slots."""
    for key in fields:
        value = fields.get(key)
        if key not in used and key not in _NOT_SLOTS and value:
            named = key in (*SLOT_KEYS, *_OTHER_SLOT_KEYS) and not fields.has_key("slots")
            is_class = key in INTENT_KEYS and isinstance(value, str | int)
            if (named and not is_class) or _has_offsets(value):
                raise _unknown(fields, key)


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


def intent(fields: Fields, key: str) -> str | None:
    """A name, a list of names, spaCy's scores, or the choices of doccano or Label Studio."""
    value = fields.get(key)
    if isinstance(value, str) and not _JSON_TEXT.match(value):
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
