"""Cutting a paragraph into sentences, in a language that the model does not know by name."""

from collections.abc import Iterable
from itertools import pairwise

import regex
import sentencex  # type: ignore[import-untyped]

# The languages whose abbreviations are known, beside English.
_LANGUAGES = ("de", "es", "fr", "it", "nl", "pl", "pt", "ru")
_CONTEXT = 40  # The characters before a boundary that are looked at.

_SURROGATE = regex.compile(r"\p{Cs}")  # The library takes only what UTF-8 can hold.
_FULL_STOP = regex.compile(r"(\w[\w'’]*)\.\s+\Z")
# No abbreviation of another language comes before these words.
_OPENER = regex.compile(
    r"(?:[Ii]|You|He|She|It|We|They|The|This|That|There|My|What|Where|When|Who|Why|How|But)\b"
)
# After a bare stop they open a sentence in small letters too, as people type in a chat.
_SMALL_OPENER = regex.compile(rf"{_OPENER.pattern}|(?:Then|Please|Thanks?|Can)\b", regex.IGNORECASE)
_BARE_STOP = regex.compile(r"\w\w[.?!]\s+\Z")
# The rules of English take these for Maine and for initials.
_MISSED = regex.compile(rf"(?:\bme|\bTV|\w['’]\w|\b[ap]\.m)\.\s+(?={_OPENER.pattern})|\bme\.\s+")
# Other languages abbreviate to many English words, such as `car.` and `Tom.`
_ENGLISH = regex.compile(r"\b(?i:the|you|she|it|they|this|that|what|with|and|have|my)\b")
_UNLISTED = ("approx", "excl", "incl", "exkl", "inkl", "zzgl")
# A list's item is written `3. Stir`, and a German ordinal `im 3. Stock` or `3. Mai`.
_ITEM_OR_ORDINAL = regex.compile(
    r"(?:^|[.:!?]\s|\b(?i:am|im|vom|zum|zur|beim|ins|de[mnrs]|die|das"
    r"|(?:[msd]?ein|ihr|unser|jed)(?:e[mnrs]?)?)\s)\s*\d{1,3}\.\s+\Z"
)
_MONTH = regex.compile(r"(?:Januar|Februar|März|April|Mai|Ju[nl]i|August|\w+[mt]o?ber)\b")
_UNSPACED_END = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\u3000-\u303f！-･]\p{P}*\Z")
_ATTRIBUTION = regex.compile(r"\w{1,12}[说說道问問答喊叫][。，]")
_WORD = regex.compile(r"&#?\w+;(*SKIP)(*FAIL)|\w")  # Tokenisers write a quote as `&quot;`.


def split_sentences(text: str) -> list[str]:
    """The sentences, which add up to `text`. Where a boundary is in doubt there is none."""
    pieces = sentencex.get_sentence_boundaries("en", _SURROGATE.sub(" ", text))
    starts = {piece["start_index"] for piece in pieces}
    starts.update(match.end() for match in _MISSED.finditer(text))
    # Capitals show where sentences start. In tokenised text, a detached stop shows their ends.
    unmarked = text.islower() and " ." not in text
    languages = () if _ENGLISH.search(text) else _LANGUAGES
    cuts = [0]
    for start, end in pairwise(sorted({*starts, len(text)})):
        before, after = text[max(cuts[-1], start - _CONTEXT) : start], text[start:end]
        has_words = _WORD.search(before) and _WORD.search(after)
        if has_words and _is_boundary(before, after, unmarked, languages):
            cuts.append(start)
    return [text[start:end] for start, end in pairwise([*cuts, len(text)])]


def join_sentences(sentences: Iterable[str]) -> str:
    """One text, with spaces between the sentences unless they are Chinese or Japanese."""
    spaced = (each if _UNSPACED_END.search(each) else f"{each} " for each in sentences if each)
    return "".join(spaced).removesuffix(" ")


def _is_boundary(before: str, after: str, unmarked: bool, languages: Iterable[str]) -> bool:
    """Whether what the rules of English take for a boundary is one, also in `languages`."""
    if before[-1] in "”」" and _ATTRIBUTION.match(after):
        return False
    if not before[-1].isspace():
        return bool(_UNSPACED_END.search(before))
    if before.rstrip()[-2:-1].isspace() or before.endswith("\n\n"):
        return True  # A detached stop, or a blank line.
    stop = _FULL_STOP.search(before)
    if _OPENER.match(after):
        return not (stop and stop.start() == 0 and stop[1].isdigit())
    typed = _BARE_STOP.search(before) and _SMALL_OPENER.match(after)
    if after[0].islower() and not (unmarked or typed):
        return False
    if not stop:
        return True
    if stop[1].isdigit():
        return not (_ITEM_OR_ORDINAL.search(before) or (len(stop[1]) < 3 and _MONTH.match(after)))
    if stop[1] in _UNLISTED or (after[0].isdigit() and not _ITEM_OR_ORDINAL.fullmatch(after)):
        return False
    probe = f"x {stop[0]}Xx"
    return all(len(sentencex.segment(language, probe)) > 1 for language in languages)
