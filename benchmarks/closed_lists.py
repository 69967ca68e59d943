"""How often a closed list gives the right id, a wrong one, or one to a name that is not on it.

    python benchmarks/closed_lists.py CORPORA [--split N] [--mistakes]

CORPORA holds the folders atis, snips, massive-en, massive-zh and smp2019. Their place names are
split in two at random, and one half becomes the list of a booking model's cities. Each name then
takes a city's place in one of the model's example sentences. The rules were chosen on split 0.
"""

import argparse
import json
import re
import string
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from random import Random

from pypinyin import lazy_pinyin

import recurra
from recurra.tasks.slots.data import read

BOOKING = Path(__file__).parents[1] / "examples" / "booking"
CORPORA = {"en": ("atis", "snips", "massive-en"), "zh": ("massive-zh", "smp2019")}
PLACE = re.compile(r".*city_name|city|state|country|place_name|.*_(?:city|area|province)")
# Codes such as `tx` are too short to misspell, and digits have no spelling.
NAME = {"en": re.compile(r"[^\W\d]{3}[^\d]*"), "zh": re.compile(r"[一-鿿]{2,}")}
CITIES = ["origin", "destination"]
DATES = ["departure_date", "arrival_date"]
KEYBOARD = ["qwertyuiop", "asdfghjkl", "zxcvbnm"]

Mistake = Callable[[str, int, Random], str]


def beside(letter: str, random: Random) -> str:
    row = next((row for row in KEYBOARD if letter in row), "ae")
    place = max(row.find(letter), 0)
    return random.choice(row[max(place - 1, 0) : place] + row[place + 1 : place + 2])


def swapped(name: str, n: int, _: Random) -> str:
    return name[:n] + name[n : n + 2][::-1] + name[n + 2 :]


def english_mistakes() -> dict[str, Mistake]:
    letters = string.ascii_lowercase
    return {
        "a letter left out": lambda name, n, _: name[:n] + name[n + 1 :],
        "any letter added": lambda name, n, r: name[:n] + r.choice(letters) + name[n:],
        "any other letter": lambda name, n, r: name[:n] + r.choice(letters) + name[n + 1 :],
        "the next key": lambda name, n, r: name[:n] + beside(name[n], r) + name[n + 1 :],
        "two letters swapped": swapped,
    }


def chinese_mistakes(texts: list[str]) -> dict[str, Mistake]:
    """An input method offers common characters of the same sound, whatever their tone."""
    by_sound: dict[str, list[str]] = {}
    for character in sorted(set(re.findall("[一-鿿]", "".join(texts)))):
        by_sound.setdefault(lazy_pinyin(character)[0], []).append(character)

    def homophone(name: str, n: int, random: Random) -> str:
        others = by_sound.get(lazy_pinyin(name)[n], [name[n]])
        return name[:n] + random.choice(others) + name[n + 1 :]

    return {"a homophone": homophone, "pinyin": lambda name, *_: "".join(lazy_pinyin(name))}


def misspelt(name: str, mistake: Mistake, random: Random) -> str | None:
    places = [n for n, character in enumerate(name) if character.isalpha()]
    tries = (mistake(name, random.choice(places), random).strip() for _ in range(20))
    return next((typed for typed in tries if typed != name), None)


def places(folders: list[Path], language: str) -> tuple[list[str], list[str]]:
    """The corpora's place names, and their sentences."""
    paths = [f / f"{part}.jsonl" for f in folders for part in ("train", "valid", "test")]
    lines = [line for p in paths if p.exists() for line in p.read_text("utf-8").splitlines()]
    rows = list(map(json.loads, lines))
    names = {
        row["text"][slot["start"] : slot["end"]].lower()
        for row in rows
        for slot in row["slots"]
        if PLACE.fullmatch(slot["slot"])
    }
    return sorted(filter(NAME[language].fullmatch, names)), [row["text"] for row in rows]


def measure(corpora: Path, language: str, split: int, show: bool) -> None:
    names, texts = places([corpora / name for name in CORPORA[language]], language)
    random = Random(split)
    random.shuffle(names)
    ids = {name: f"id{number}" for number, name in enumerate(names[::2])}
    data = read(BOOKING / f"{language}.yml")
    lookups, kinds = dict.fromkeys(CITIES, ids), dict.fromkeys(DATES, "date")
    model = recurra.train("slots", data, lookups=lookups, closed=CITIES, kinds=kinds)
    frames = [(e.text, span) for e in data.examples for span in e.slots if span.slot in CITIES]

    def outcome(typed: str, wanted: str | None) -> str:
        text, span = random.choice(frames)
        text, end = text[: span.start] + typed + text[span.end :], span.start + len(typed)
        met = [s for s in model.predict(text).slots if s.start < end and span.start < s.end]
        values = {slot.value for slot in met if slot.resolved and slot.slot in CITIES}
        result = "none" if not values else "right" if values == {wanted} else "wrong"
        if show and result != ("right" if wanted else "none"):
            print(f"    {result}: {text} {[(s.slot, s.text, s.exact) for s in met]}")
        return result

    def report(title: str, counts: Counter[str]) -> None:
        right, wrong = (counts[each] / counts.total() for each in ("right", "wrong"))
        print(f"{language} {title:22} {counts.total():6,}  right {right:6.1%}  wrong {wrong:5.1%}")

    report("as listed", Counter(outcome(name, own) for name, own in ids.items()))
    total: Counter[str] = Counter()
    for title, mistake in (
        chinese_mistakes(texts) if language == "zh" else english_mistakes()
    ).items():
        typed = [(misspelt(name, mistake, random), own) for name, own in ids.items()]
        report(title, counts := Counter(outcome(text, own) for text, own in typed if text))
        total += counts
    report("all mistakes", total)
    report("not on the list", Counter(outcome(name, None) for name in names[1::2]))
    whole = (model.lists.values(CITIES[0], name) for name in names[1::2])
    report("the same, taken whole", Counter("wrong" if len(v) == 1 else "none" for v in whole))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--split", type=int, default=1)
    parser.add_argument("--language", choices=CORPORA)
    parser.add_argument("--mistakes", action="store_true", help="Print each sentence that fails.")
    given = parser.parse_args()
    for language in [given.language] if given.language else CORPORA:
        measure(given.corpora, language, given.split, given.mistakes)


if __name__ == "__main__":
    main()
