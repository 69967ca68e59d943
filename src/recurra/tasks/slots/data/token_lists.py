"""Lists of tokens that have no list of tags: each is paired with its tag, or spans count them."""

from collections.abc import Mapping

from recurra.tasks.slots.data.collector import Collector, align
from recurra.tasks.slots.data.dataset import DataError, Span
from recurra.tasks.slots.data.documents import Fields
from recurra.tasks.slots.data.named_values import NAME_KEYS
from recurra.tasks.slots.data.tags import is_tag, join_tagged
from recurra.text.files import quote

_WORD_KEYS = ("token", "text", "word", "orth", "form")
_TAG_KEYS = ("ner", "label", "slot", "entity", "tag")  # Beside another, `tag` is a part of speech.


def unzip(value: object) -> tuple[list[str], list[str]] | None:
    """The tokens and tags in `[["to", "O"], ...]`, in a list of such objects, or in `to/O ...`."""
    if isinstance(value, str) and "/" in value:
        value = [word.rsplit("/", 1) for word in value.split()]
        if not all(is_tag(pair[-1]) for pair in value):
            return None
    tokens, tags = [], []
    for item in value if isinstance(value, list | tuple) else ():
        parts = item
        if isinstance(item, Mapping):
            parts = [next(filter(None, map(item.get, k)), None) for k in (_WORD_KEYS, _TAG_KEYS)]
        if not isinstance(parts, list | tuple) or len(parts) < 2:
            return None
        # A part of speech may stand between the two.
        if not all(isinstance(part, str) for part in parts):
            return None
        tokens.append(parts[0])
        tags.append(parts[-1])
    # With offsets and no O, these are spans whose names happen to look like tags.
    if "O" not in tags and tags and isinstance(item, Mapping) and "start" in item:
        return None
    sure = "O" in tags or all(is_tag(tag) and tag[0].isupper() for tag in tags)
    return (tokens, tags) if tags and sure else None


def ranges(value: object, source: str) -> list[Span]:
    """The spans in a list of `[start, end, name]` or of such objects. Any other value has none."""
    spans = []
    for item in value if isinstance(value, list) else ():
        given = item
        if isinstance(item, list) and len(item) == 3:
            given = dict(zip(("start", "end", "label"), item, strict=True))
        if not isinstance(given, Mapping) or not isinstance(given.get("start"), int):
            return []
        fields = Fields(given, "a span", source)
        name = next(filter(None, map(fields.label, NAME_KEYS)), "")
        spans.append(Span(name, fields.integer("start"), fields.integer("end")))
    return spans


def spanned(
    tokens: list[str], key: str, spans: list[Span], source: str, collector: Collector
) -> tuple[str, list[Span]]:
    """The sentence and its slots, from the spans under `key`, which count tokens.

    The other way of counting the end soon gives a span that is empty or runs past the tokens.
    """
    inclusive = key == "ner"  # as in GLiNER and DyGIE; SpERT's `entities` are exclusive
    how = f"{quote(key)} is read as counting tokens from 0, with the end "
    how += "included" if inclusive else "excluded"
    tags = ["O"] * len(tokens)
    for span in spans:
        start, end = span.start, span.end + inclusive
        where = f"{source}: slot {quote(span.slot)}, from {span.start} to {span.end},"
        if not 0 <= start < end <= len(tokens):
            other = "entities" if inclusive else "ner"
            raise DataError(
                f"{where} does not fit the {len(tokens)} tokens. {how}. For the other way, rename "
                f"it {quote(other)}. If it counts characters, give the sentence as 'text'."
            )
        if set(tags[start:end]) != {"O"}:
            raise DataError(f"{where} overlaps another. Remove or shorten one of them.")
        tags[start:end] = [f"B-{span.slot}", *[f"I-{span.slot}"] * (end - start - 1)]
    text, slots = join_tagged(tokens, tags, source)
    if slots:
        collector.note(source, how, quote(text[slots[0].start : slots[0].end]))
    return text, slots


def refuse_unclear(text: str, tokens: list[str], spans: list[Span], source: str) -> None:
    """Beside a sentence, offsets count its characters. These look as if they counted tokens."""
    if any(span.end > len(tokens) for span in spans):
        return
    joined, each = join_tagged(tokens, ["S-token"] * len(tokens), source)
    placed = align(joined, each, text) or []
    starts, ends = {span.start for span in placed}, {span.end for span in placed}
    for span in spans:
        if placed and (span.start not in starts or span.end not in ends):
            raise DataError(
                f"{source}: slot {quote(span.slot)} would be {quote(text[span.start : span.end])}, "
                "which is not whole tokens. If the offsets count tokens, name the list of tokens "
                "with --text-column."
            )
