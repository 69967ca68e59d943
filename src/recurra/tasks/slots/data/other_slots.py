"""Finding the slots of a JSON record that does not have them in Recurra's own layout."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress

from recurra.tasks.slots.data import huggingface, layouts, named_values, token_lists
from recurra.tasks.slots.data.collector import Collector, align
from recurra.tasks.slots.data.dataset import DataError, Span
from recurra.tasks.slots.data.documents import Fields
from recurra.tasks.slots.data.huggingface import ClassNames
from recurra.tasks.slots.data.markup import LINK_MARK, has_markup, parse_colon_markup, parse_markup
from recurra.text.files import quote

# A text, its slots, and the keys that were taken for them.
_Found = tuple[str, list[Span], set[str]]

# An intent or a topic such as `alarm` often stands in its sentence too.
_NO_SLOT = (*layouts.INTENT_KEYS, "domain", "scenario", "topic", "class", "source")


def find(fields: Fields, text_key: str, names: ClassNames, collector: Collector) -> _Found | None:
    raw = fields.get(text_key)
    typed = raw if isinstance(raw, str) else None
    if found := _token_spans(fields, typed, collector):
        return found
    paired = _paired(fields, text_key)
    if read := {k: layout for k, layout in layouts.slot_layouts(fields).items() if k not in paired}:
        return _laid_out(fields, fields.string(text_key), read, collector)
    for key, (tokens, marks) in paired.items():
        unzipped = Fields({"tokens": tokens, "tags": marks}, "an example", fields.source)
        typed = None if key == text_key else typed
        return *huggingface.tagged(unzipped, "tags", typed, names, collector), {key}
    if tags := huggingface.tags_key(fields, text_key, collector):
        text, spans = huggingface.tagged(fields, tags, typed, names, collector)
        return text, spans, {tags, *huggingface.TOKEN_KEYS}
    if typed is None:
        return None
    if read := layouts.value_layouts(fields, typed, collector):
        return _laid_out(fields, typed, read, collector)
    return _marked(fields, text_key, collector)


def _paired(fields: Fields, text_key: str) -> dict[str, tuple[list[str], list[str]]]:
    """The keys that pair each token with its tag. A lone word such as `I/O` does so by chance."""
    found = {}
    for key in fields:
        value = fields.get(key)
        if (both := token_lists.unzip(value)) and (
            not isinstance(value, str) or len(both[0]) > 1 or both[0] == [fields.get(text_key)]
        ):
            found[key] = both
    return found


def _laid_out(
    fields: Fields, text: str, found: dict[str, layouts.Layout], collector: Collector
) -> _Found:
    spans = [span for key, read in found.items() for span in read(fields, key, text, collector)]
    return text, spans, set(found)


def _token_spans(fields: Fields, typed: str | None, collector: Collector) -> _Found | None:
    """Spans count tokens where there is no sentence, or the user names the tokens as that."""
    named = (collector.options.get("text_column") or "").lower()
    lists = (
        key
        for key in (named, *huggingface.TOKEN_KEYS, *layouts.TEXT_KEYS)
        if _are_words(fields, key)
    )
    if (listed := next(lists, None)) is None:
        return None
    tokens, source = fields.strings(listed), fields.source
    given = {key: fields.get(key) for key in ("ner", *layouts.SLOT_KEYS) if fields.has(key)}
    counted = typed is None or listed == named
    for key, value in given.items():
        if spans := token_lists.ranges(value, source):
            if typed is None or counted:
                text, spans = token_lists.spanned(tokens, key, spans, source, collector)
                if typed:
                    text, spans = collector.onto_raw(text, spans, typed, source)
                return text, spans, {key, listed}
            if not all(isinstance(item, Mapping) and "text" in item for item in fields.items(key)):
                token_lists.refuse_unclear(typed, tokens, spans, source)
    empty = [key for key in ("ner", "entities", "spans") if given.get(key) == []]
    if counted and empty and not huggingface.tags_key(fields, "text", collector):
        text, _ = token_lists.spanned(tokens, empty[0], [], source, collector)
        return typed or text, [], {*empty, listed}
    return None


def _are_words(fields: Fields, key: str) -> bool:
    value = fields.get(key)
    return isinstance(value, list) and bool(value) and all(isinstance(v, str) for v in value)


def _marked(fields: Fields, text_key: str, collector: Collector) -> _Found | None:
    """Slots marked in the text, or in a copy of it, as SLURP's are."""
    text, source = fields.string(text_key), fields.source
    for key in fields:
        if key != text_key and isinstance(line := fields.get(key), str) and has_markup(line):
            parse = parse_markup if LINK_MARK.search(line) else parse_colon_markup
            with suppress(DataError):  # Any other string may have brackets too.
                if spans := align(*parse(line, source, Collector()), text):
                    return text, spans, {key, "entities", "tokens"}
    if fields.has("intent") and not fields.has("slots") and LINK_MARK.search(text):
        collector.note(source, 'read [text](slot) as a slot. To keep it as text, add "slots": []')
        return *parse_markup(text, source, collector), {text_key}
    return None


def refuse_slot_keys(records: list[tuple[Fields, str]], collector: Collector) -> None:
    """A table with a column for each slot, saved as JSON, has a key for each."""
    tried, found, first = Counter[str](), Counter[str](), dict[str, str]()
    ignored = (*_NO_SLOT, (collector.options.get("intent_column") or "").lower())
    for fields, text_key in records:
        text = fields.get(text_key)
        for key in fields:
            value = fields.get(key)
            if key not in ignored and isinstance(text, str) and isinstance(value, str) and value:
                tried[key] += 1
                if named_values.quote_from({key: value}, text):
                    found[key] += 1
                    first.setdefault(key, fields.source)
    if keys := [key for key in found if 2 * found[key] > tried[key]]:
        raise DataError(
            f"{first[keys[0]]}: the values of {', '.join(map(quote, keys[:20]))} stand in their "
            "texts, so they seem to be slots. Name each with --slot-column. If they are not, "
            'remove them, or add "slots": [].'
        )
