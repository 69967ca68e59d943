"""From tokens with one tag each to a sentence and its spans, whichever format holds them."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, chain

import regex

from recurra.tasks.slots.data.dataset import DataError, Span
from recurra.text.files import quote

OUTSIDE = ("O", "o")

# No two schemes give a letter different meanings, so none has to be detected: in BIO, IOB1,
# BIOES, BILOU and BMES alike, a tag carries on the slot before it or it starts a new one.
_TAG = re.compile(r"([BIMELSU])[-_](.+)", re.IGNORECASE)
_LETTER_LAST = re.compile(r"(.+)[-_]([BIMELSU])")
_CARRIES_ON = "IMEL"
_ENDS = "ELSU"

# Chinese and Japanese, with their punctuation and full-width forms.
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}ー\u3000-\u303f\uff00-\uff65]")
_CHARACTER = regex.compile(r"\X?")
_NAMED_SPACE = re.compile(r"[<\[](?:space|spc?|blank)[>\]]|space|[▁␣]", re.IGNORECASE)
_FEWEST_CHARACTERS = 20  # Fewer could be words of one letter.


@lru_cache(4096)  # A file has few tags, and each is asked about several times a line.
def is_tag(cell: str) -> bool:
    return cell in OUTSIDE or bool(_TAG.fullmatch(cell) or _LETTER_LAST.fullmatch(cell))


def are_bare(tags: Sequence[str]) -> bool:
    """Whether a file's tags are slots' names, with no B- or I-."""
    return not any(is_tag(name) or len(name) < 2 for name in set(tags).difference(OUTSIDE))


def standard_tag(tag: str, token: str, source: str, *, bare: bool = False) -> str:
    """The tag with its letter first."""
    if tag in OUTSIDE or _TAG.fullmatch(tag):
        return tag
    if turned := _LETTER_LAST.fullmatch(tag):
        return f"{turned[2]}-{turned[1]}"
    if bare:
        return f"I-{tag}"
    raise DataError(
        f"{source}: expected a tag such as O, B-city or I-city for {quote(token)}, but got "
        f"{quote(tag)}. A slot's name follows one of B-, I-, M-, E-, L-, S- and U-."
    )


def plain_tokens(sentences: list[list[str]]) -> tuple[list[list[str]], bool]:
    """A whole file's tokens as they stand in the text, and whether they are single characters."""
    count = sum(map(len, sentences))
    # No word is a character, with or without its position, and most files are of words.
    distinct = Counter(chain.from_iterable(sentences))
    if sum(n for token, n in distinct.items() if _is_word(token)) > 0.1 * count + 1:
        return sentences, False
    unnumbered = [list(map(_without_position, ["", *tokens], tokens)) for tokens in sentences]
    changed = [
        new
        for before, after in zip(sentences, unnumbered, strict=True)
        for old, new in zip(before, after, strict=True)
        if new != old and _is_character(new)
    ]
    if len(changed) >= 0.9 * count and not all(map(str.isdecimal, changed)):
        return unnumbered, True
    spaced = [[" " if _NAMED_SPACE.fullmatch(t) else t for t in tokens] for tokens in sentences]
    singles = [token for tokens in spaced for token in tokens if _is_character(token)]
    if len(singles) >= 0.9 * count and (count >= _FEWEST_CHARACTERS or _are_cut_up(singles)):
        return spaced, True
    return sentences, False


def _is_word(token: str) -> bool:
    return not (_is_character(token.rstrip("0123456789")) or _NAMED_SPACE.fullmatch(token))


def _without_position(previous: str, token: str) -> str:
    """Weibo NER puts after each character its place in its word: `北0`, `京1`."""
    place = previous[1:]
    following = str(int(place) + 1) if place.isdecimal() and len(place) < 4 else "1"
    return token.removesuffix(following if token[1:].endswith(following) else "0") or token


def _is_character(token: str) -> bool:
    return len(token) <= 1 or (not token.isascii() and _CHARACTER.fullmatch(token) is not None)


def _are_cut_up(characters: Sequence[str]) -> bool:
    """Only text that is cut into characters has a space, or a lone Chinese one, among them."""
    return any(not token.strip() or _UNSPACED.match(token) for token in characters)


def join_tagged(
    tokens: Sequence[str], tags: Sequence[str], source: str, *, by_character: bool = False
) -> tuple[str, list[Span]]:
    """The sentence that the tokens make, and the spans that the tags mark in it."""
    by_character = all(map(_is_character, tokens)) and (by_character or _are_cut_up(tokens))
    text, starts = _join(tokens, by_character)
    spans: list[Span] = []
    unfinished = None
    for token, start, given in zip(tokens, starts, tags, strict=True):
        if given in OUTSIDE:
            unfinished = None
            continue
        tag = standard_tag(given, token, source)
        end = start + len(token) if token.strip() else start
        letter, slot = tag[0].upper(), tag[2:]
        if letter in _CARRIES_ON and slot == unfinished:
            spans[-1] = Span(slot, spans[-1].start, end)
        else:
            spans.append(Span(slot, start, end))
        unfinished = None if letter in _ENDS else slot
    return text, [span for given in spans if (span := _without_blanks(given, text))]


def _without_blanks(span: Span, text: str) -> Span | None:
    """A blank token carries a slot on, but cannot be either end of it."""
    covered = text[span.start : span.end]
    start = span.end - len(covered.lstrip())
    return Span(span.slot, start, start + len(covered.strip())) if covered.strip() else None


def _join(tokens: Sequence[str], by_character: bool) -> tuple[str, list[int]]:
    """Put one space between words, but none beside Chinese. Also give each token's offset."""
    text = " ".join(tokens)
    if not by_character and all(map(str.strip, tokens)) and not _UNSPACED.search(text):
        return text, list(accumulate((len(token) + 1 for token in tokens), initial=0))[:-1]
    pieces: list[str] = []
    starts: list[int] = []
    length = 0
    blank = ""  # what a blank token puts before the next one
    for token in tokens:
        if not token.strip():
            starts.append(length)
            blank = token or " "
            continue
        joined = not pieces or by_character or _UNSPACED.search(pieces[-1][-1] + token[0])
        gap = (pieces and blank) or ("" if joined else " ")
        starts.append(length + len(gap))
        pieces.append(gap + token)
        length, blank = length + len(pieces[-1]), ""
    return "".join(pieces), starts
