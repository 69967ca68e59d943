"""Tokens with a list of tags, as Hugging Face's data sets hold them, and the names of numbers."""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from itertools import chain, pairwise
from pathlib import Path

from recurra.tasks.slots.data.collector import Collector
from recurra.tasks.slots.data.dataset import DataError, Span
from recurra.tasks.slots.data.documents import Fields, JsonDocument, YamlNode, parse_yaml
from recurra.tasks.slots.data.tags import OUTSIDE, are_bare, is_tag, join_tagged, standard_tag
from recurra.text.files import TextFile, quote

TOKEN_KEYS = ("tokens", "words", "token", "chars", "seq_in", "tokenized_text")
_TAG_KEYS = ("ner_tags", "slots", "slot_tags", "slot_labels", "tags", "labels", "label", "ner")
_GRAMMAR = ("pos", "upos", "xpos", "chunk", "dep", "lang")
_ANY_KEY = ""
_FEW = 5  # tags, whose counts tell nothing
_ADVICE = "Put labels.txt beside this file, with the tags' names in order, one a line."

_Names = dict[str, dict[str, str]]  # a key, then a number, then its name


class ClassNames:
    """The names of numbered labels, from the files that come with a data set."""

    def __init__(self, path: Path | None, collector: Collector) -> None:
        self._path, self._collector = path, collector
        self._guessed: Counter[int] = Counter()
        self._first: dict[int, str] = {}  # each guessed number's place
        self._doubled: dict[int, str] = {}  # where one that starts a slot first follows itself

    def of(self, key: str) -> dict[str, str]:
        return self._all.get(key, {})

    def tags(self, key: str, numbers: list[str], source: str) -> list[str]:
        # A list of labels with no O in it names something else, such as the intents.
        listed = self.of(_ANY_KEY) if set(OUTSIDE) & set(self.of(_ANY_KEY).values()) else {}
        if known := self.of(key) or listed:
            return _named(numbers, known, source)
        return self._guess([int(text) if len(text) < 6 else -1 for text in numbers], source)

    def verify(self) -> None:
        """After a whole file, refuse guessed tags that are likelier to be in another order."""
        counts = self._guessed
        for number in (number for number in counts if number % 2):
            # With one number for each slot, or O as 1, no single sentence breaks the pattern.
            if number in self._doubled and not counts[number + 1]:
                raise _unnamed(self._doubled[number])
            if counts[number] > max(counts[0], _FEW):
                raise _unnamed(self._first[number])

    def _guess(self, numbers: list[int], source: str) -> list[str]:
        """Most data sets number O, B-x, I-x, B-y, I-y, so an even one follows its own slot."""
        for before, number in pairwise([0, *numbers]):
            if number < 0 or (number and number % 2 == 0 and before not in (number - 1, number)):
                raise _unnamed(source)
            self._first.setdefault(number, source)
            if number == before:
                self._doubled.setdefault(number, source)
        self._guessed.update(numbers)
        what = "the tags have no names, so 0 is read as O, 1 and 2 as B- and I-tag_1, and so on"
        self._collector.note(source, f"{what}. {_ADVICE.rstrip('.')}")
        return [f"{'IB'[n % 2]}-tag_{n - 1 + n % 2}" if n else OUTSIDE[0] for n in numbers]

    @cached_property
    def _all(self) -> _Names:
        names: _Names = {}
        if self._path and self._path.is_file():
            folder = self._path.resolve().parent
            # A repository keeps its card above `data/`.
            for above in (folder.parent, folder) if folder.name == "data" else (folder,):
                for name, read in _NAME_FILES.items():
                    if (above / name).is_file():
                        names |= read(self._collector.open(above / name))
        return names


def _unnamed(source: str) -> DataError:
    return DataError(
        f"{source}: the tags are numbers that have no names, and do not seem to be in the usual "
        f"order O, B-x, I-x, B-y, I-y. {_ADVICE}"
    )


def _from_card(file: TextFile) -> _Names:
    front = file.text.partition("\n---")[0] if file.text.startswith("---") else ""
    names: _Names = {}
    for root in parse_yaml(TextFile(file.name, front)) if "class_label" in front else ():
        info = root.find("dataset_info")
        for feature in (f for each in info.items or [info] for f in each.find("features").items):
            for kind in ("sequence", "list", "dtype"):
                if found := _card_names(feature.find(kind, "class_label", "names")):
                    key = feature.find("name").text.lower()
                    # Configurations that differ leave it open which one the file is.
                    names[key] = found if names.get(key, found) == found else {}
    return names


def _card_names(node: YamlNode) -> dict[str, str]:
    if isinstance(node.value, dict):
        return {number: name.text for number, name in node.value.items()}
    return _numbered([name.text for name in node.items])


def _from_info(file: TextFile) -> _Names:
    features = JsonDocument.parse(file).fields.part("features")
    found = {key: features.part(key) for key in features}
    return {
        key: _numbered(each.strings("names") or each.part("feature").strings("names"))
        for key, each in found.items()
    }


def _from_map(file: TextFile) -> _Names:
    """A list of names, names to numbers, or numbers to names."""
    root = JsonDocument.parse(file).root
    if not isinstance(root, Mapping):
        return {
            _ANY_KEY: _numbered(Fields({"names": root}, "it", f"{file.name}:1").strings("names"))
        }
    pairs = ((v, k) if isinstance(v, int) else (k, v) for k, v in root.items())
    return {_ANY_KEY: {str(number): name for number, name in pairs if isinstance(name, str)}}


def _from_lines(file: TextFile) -> _Names:
    return {_ANY_KEY: _numbered([line.strip() for line in file.lines() if line.strip()])}


def _numbered(names: list[str]) -> dict[str, str]:
    return {str(number): name for number, name in enumerate(names)}


_NAME_FILES = {
    "README.md": _from_card,
    "dataset_info.json": _from_info,
    "label.json": _from_map,
    "labels.json": _from_map,
    "labels.txt": _from_lines,
}


def tags_key(fields: Fields, text_key: str, collector: Collector) -> str | None:
    """The key that has a tag for each token. Names come before numbers."""
    chosen = [name.lower() for name in collector.options.get("slot_columns") or ()]
    keys = [key for key in fields if not key.startswith(_GRAMMAR) and key != text_key]
    likely = [key for key in _TAG_KEYS if key in keys] + [k for k in keys if k.endswith("tags")]
    raw = fields.get(text_key)

    def fits(key: str) -> bool:
        count = len(_split(fields.get(key)))
        return count == len(_tokens(fields, raw, count)) > 0

    def has_names(key: str) -> bool:
        items = _split(fields.get(key))
        # A lone word such as `e-mail` looks like a tag by chance.
        tags = [tag for tag in items if isinstance(tag, str) and is_tag(tag) and tag[0].isupper()]
        sure = len(tags) == len(items) > 1
        return sure or (key in likely and bool(tags) and fits(key) and (listed or "O" in tags))

    def has_any(key: str) -> bool:
        items = fields.get(key)
        if not isinstance(items, list) or not all(isinstance(tag, int | str) for tag in items):
            return False
        return bool(items) if listed else len(items) > 1 and type(items[0]) is int and fits(key)

    def is_run(key: str) -> bool:
        """A key that the user names may also hold one slot's value."""
        items = _split(fields.get(key))
        return any(is_tag(str(tag)) for tag in items) or (bool(items) and (listed or has_any(key)))

    listed = isinstance(raw, list) or any(map(fields.get, TOKEN_KEYS))
    listed = listed and not any(isinstance(t, Mapping) for t in _split(fields.get("tokens")))
    found = chain(
        filter(is_run, chosen),
        (key for key in (*likely, *keys) if key not in TOKEN_KEYS and has_names(key)),
        (key for key in likely if has_any(key)),
    )
    return next(found, None)


def _split(value: object) -> list[object]:
    if isinstance(value, str):
        return list(value.split())
    return value if isinstance(value, list) else []


def tagged(
    fields: Fields, key: str, raw: str | None, names: ClassNames, collector: Collector
) -> tuple[str, list[Span]]:
    """The sentence and its slots. `raw` is the sentence as typed, if the record has it."""
    source, given = fields.source, _split(fields.get(key))
    tokens = _tokens(fields, raw, len(given))
    for listed in (name for name in (*TOKEN_KEYS, "text") if isinstance(fields.get(name), list)):
        fields.strings(listed)  # Refuses null, and whatever else is no token.
    if len(tokens) != len(given):
        raise DataError(
            f"{source}: there are {len(tokens)} tokens, but {quote(key)} has {len(given)} tags. "
            "Give one tag to each token."
        )
    tags = [str(tag) for tag in given] if isinstance(fields.get(key), str) else fields.strings(key)
    if all(tag.removeprefix("-").isdecimal() for tag in tags):
        tags = names.tags(key, tags, source)
    bare = are_bare(tags)
    tags = [standard_tag(*pair, source, bare=bare) for pair in zip(tags, tokens, strict=True)]
    text, spans = join_tagged(tokens, tags, source)
    return collector.onto_raw(text, spans, raw, source) if raw else (text, spans)


def _tokens(fields: Fields, raw: object, count: int) -> list[str]:
    for key in (*TOKEN_KEYS, "text"):
        if isinstance(tokens := fields.get(key), list):
            return [str(token) for token in tokens]
    text = next((t for t in (*map(fields.get, TOKEN_KEYS), raw) if isinstance(t, str)), "")
    return list(text) if len(text.split()) != count == len(text) else text.split()


def _named(numbers: list[str], names: dict[str, str], source: str) -> list[str]:
    if unknown := next((number for number in numbers if number not in names), None):
        raise DataError(
            f"{source}: the tag {quote(unknown)} is not among the {len(names)} that are named "
            f"beside this file. {_ADVICE}"
        )
    return [names[number] for number in numbers]
