"""From raw text to intents and slots with ONNX Runtime, and no Recurra.

    recurra export booking.recurra -o booking.onnx
    pip install onnxruntime regex
    python examples/onnx_slots.py booking.onnx "leave Taipei on November 2nd"
    python examples/onnx_slots.py booking.onnx --asked origin Denver

All it needs is in the ONNX file. docs/export.md explains each step, for a port to another language.
"""

import argparse
import json
import os
import unicodedata
from bisect import bisect_left, bisect_right
from itertools import pairwise

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or it would report to Microsoft

import numpy as np
import onnxruntime
import regex

FIELD = regex.compile(r"\{(word|previous|next|prefix|suffix|length):?(\d?)\}")


def key(text):
    """The hash by which the tables know a text."""
    state = 0xCBF29CE484222325
    for character in text:
        state = (state ^ ord(character)) * 0x9E3779B97F4A7C15 % 2**64
        state ^= state >> 32
    return f"{state:016x}"


def positions(keys, text):
    """Where the key of `text` stands among sorted keys."""
    wanted = key(text)
    return range(bisect_left(keys, wanted), bisect_right(keys, wanted))


class Tagger:
    def __init__(self, path):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # One sentence is too little work to share.
        self.session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        self.tables = json.loads(self.session.get_modelmeta().custom_metadata_map["recurra"])
        if self.tables["version"] != 2:
            raise ValueError(f"{path} has tables of version {self.tables['version']}, not 2")
        self.simplified = dict(self.tables["simplified"])

    def predict(self, text, asked=()):
        """Read the text, and again without any value that it takes back.

        `asked` names the slots that the bot has just asked for.
        """
        asked = {row for name in asked for row in self.asked_rows(name)}
        result = self.read(text, asked)
        rules = self.tables["corrections"]
        for by_slot in (False, True) if rules else ():
            found = list(corrections(rules, self.simplify(text), result["slots"], by_slot))
            if not found:
                break
            rest = list(text)
            for start, end in [stretch for stretches, _ in found for stretch in stretches]:
                rest[start:end] = " " * (end - start)
            again = self.read("".join(rest), asked)
            names = {None, *(slot["slot"] for slot in again["slots"])}
            kept = [slot for slot in result["slots"] if rest[slot["start"]] != " "]
            if not again["text"].strip():
                return result | {"slots": []}
            if all(replaced in names for _, replaced in found):
                return again | {"text": text}
            if all(replaced in {None, *(s["slot"] for s in kept)} for _, replaced in found):
                return result | {"slots": kept}
        return result

    def asked_rows(self, name):
        """The first of the five rows for each label of a slot that was asked for."""
        tables = self.tables
        if (marks := tables.get("asked", {}).get(name)) is None:
            raise ValueError(f"the model cannot be asked for {name!r}")
        return [tables["features"]["first_regex_row"] + mark for mark in marks]

    def read(self, text, asked):
        tables = self.tables
        if len(text) > tables["max_characters"]:
            raise ValueError(f"a text may have at most {tables['max_characters']} characters")
        tokens = list(self.tokens(text))
        words = [word for word, _, _ in tokens]
        rows = self.features(text, tokens)
        if asked:
            is_long = len(rows) > tables["longest_answer"]
            for own, place in zip(rows, places(len(rows)), strict=True):
                own += [row + (4 if is_long else place) for row in asked]
        inputs = {"features": batch_of_one(rows)}
        if "pieces" in tables:
            inputs["pieces"] = batch_of_one([self.pieces(word) for word in words])
        if "terms" in tables:
            inputs["terms"] = batch_of_one([self.terms(words)])[0]
        names = [output.name for output in self.session.get_outputs()]
        found = dict(zip(names, self.session.run(names, inputs), strict=True))

        result = {"text": text, "intent": None, "confidence": None, "slots": []}
        if tables["intents"] and regex.search(tables["token"], text):
            result["intent"] = tables["intents"][found["intents"][0].argmax()]
            result["confidence"] = found["intents"][0].max().item()
        for (_, first, stop, label), sure in zip(found["slots"], found["confidences"], strict=True):
            start, end = tokens[first][1], tokens[stop - 1][2]
            span = {"start": start, "end": end, "text": text[start:end], "confidence": sure.item()}
            result["slots"].append(tables["labels"][label] | span)
        return result

    def tokens(self, text):
        """Each token's word, start and end. Punctuation that training never saw is skipped."""
        tables = self.tables
        for word, start, end in self.with_forms(text, list(self.split(self.simplify(text)))):
            known = positions(tables["features"]["tables"][0]["keys"], word)
            if known or not regex.search(tables["punctuation"], word):
                yield word, start, end

    def simplify(self, text):
        return text.translate(self.simplified)

    def split(self, text):
        tables, private = self.tables, set()
        for match in regex.finditer(tables["private_number"] or "(?!)", text):
            private.update(range(*match.span()))
        for match in regex.finditer(tables["token"], text):
            word = self.fold(match[1]) if match[1] else tables["email_word"]
            if word[0].isalnum() and word != "ー" and not private.isdisjoint(range(*match.span())):
                word = len(word) * ("0" if word[0].isdigit() else "零")
            yield word, *match.span()

    def with_forms(self, text, tokens):
        """Join a word with its marks, as in `c#`, and give one such as `US` its capitals back."""
        forms, has_case, first = self.tables["forms"], len(tokens) == 1 or not text.isupper(), 0
        while first < len(tokens):
            for count in range(4 if forms else 1, 0, -1):
                run = tokens[first : first + count]
                word = "".join(word for word, _, _ in run)
                touching = all(left[2] == right[1] for left, right in pairwise(run))
                if len(run) == 1 or (touching and positions(forms, word)):
                    break
            typed = text[run[0][1] : run[-1][2]]
            yield typed if has_case and positions(forms, typed) else word, run[0][1], run[-1][2]
            first += len(run)

    def fold(self, text):
        word = unicodedata.normalize("NFKC", text).casefold().replace(" ", "") or text
        for old, new in self.tables["replacements"]:
            word = word.replace(old, new)
        return word

    def features(self, text, tokens):
        """Each token's rows of the model's table."""
        lookup, words = self.tables["features"], [word for word, _, _ in tokens]
        rows = [self.look_up(lookup, words, position) for position in range(len(words))]
        gazetteer = lookup["gazetteer"]
        for first in range(len(words) if gazetteer else 0):
            for stop in range(first + 1, min(first + gazetteer["longest"], len(words)) + 1):
                for entry in positions(gazetteer["keys"], " ".join(words[first:stop])):
                    for own, place in zip(rows[first:stop], places(stop - first), strict=True):
                        own.append(gazetteer["first_row"] + 4 * gazetteer["lists"][entry] + place)
        starts, ends = [start for _, start, _ in tokens], [end for _, _, end in tokens]
        for number, group in enumerate(self.tables["regexes"]):
            both = text, self.simplify(text)
            found = [m for own in group for t in both for m in regex.finditer(own, t, timeout=1)]
            for start, end in [match.span() for match in found if match[0]]:
                touched = rows[bisect_right(ends, start) : bisect_left(starts, end)]
                for position, own in enumerate(touched):
                    if (row := lookup["first_regex_row"] + 2 * number + (position > 0)) not in own:
                        own.append(row)
        return rows

    def terms(self, words):
        """The distinct rows that any of the sentence's words has."""
        rows = (self.look_up(self.tables["terms"], words, n) for n in range(len(words)))
        return sorted(set().union(*rows))

    def look_up(self, lookup, words, position):
        """One word's rows from the tables of a lookup."""
        word, rows = words[position], []

        def field(match):
            size = int(match[2] or 0)
            return {
                "word": word,
                "previous": words[position - 1] if position else "",
                "next": "".join(words[position + 1 : position + 2]),
                "prefix": word[:size],
                "suffix": word[-size:],
                "length": str(min(len(word), size)),
            }[match[1]]

        kinds = "any", self.kind(word)
        for table in lookup["tables"]:
            first, unknown = table["first_row"], table["unknown"]
            for template in table["templates"]:
                if template["kind"] in kinds and len(word) >= template["shortest"]:
                    found = positions(table["keys"], FIELD.sub(field, template["name"]))
                    rows += [first + unknown + n for n in found] or [first] * unknown
        return rows

    def kind(self, word):
        if word.isdigit():
            return "digits"
        if regex.search(self.tables["unspaced"], word):
            return "unspaced"
        return "letters" if word[0].isalpha() else "symbol"

    def pieces(self, word):
        """The pieces of the pretrained vectors that spell a word, if need be without accents."""
        if len(word) > self.tables["longest_word"]:
            return []
        plain = (c for c in unicodedata.normalize("NFD", word) if unicodedata.category(c) != "Mn")
        return self.spell(word) or self.spell("".join(plain))

    def spell(self, word):
        keys, numbers = self.tables["pieces"], []
        while word:
            marks = ["##"] if numbers else ["", "##"]
            options = ((mark, end) for mark in marks for end in range(len(word), 0, -1))
            mark, end = next(((m, e) for m, e in options if positions(keys, m + word[:e])), ("", 0))
            if not end:
                return []
            numbers += positions(keys, mark + word[:end])
            word = word[end:]
        return numbers


def corrections(rules, text, found_slots, by_slot):
    """For each correction, the stretches to blank, and the slot that must then still be found.

    A bare new value replaces the last value, or with `by_slot` the last one of its own slot.
    """
    slots = []
    for slot in found_slots:
        start, end = slot["start"], slot["end"]
        cut = regex.search(rules["within_value"], text, regex.I, start + 1, end + 40)
        parts = [(start, cut.start()), (cut.end(), end)] if cut and cut.start() < end else []
        slots += [slot | {"start": a, "end": b} for a, b in parts if a < b] or [slot]
    for match in regex.finditer(rules["untagged"], text, regex.I):
        for start, end in match.spans("value"):
            if not any(slot["start"] < end and start < slot["end"] for slot in slots):
                slots.append({"slot": None, "start": start, "end": end})
    slots.sort(key=lambda slot: slot["start"])
    starts, latest, rejection, cue = [0, *(slot["end"] for slot in slots)], {}, None, None
    for number, slot in enumerate(slots):
        before, gap = starts[number], text[starts[number] : slot["start"]]
        also = rejection and regex.search(rules["also_rejected"], gap, regex.I)
        rejection = also or regex.search(rules["rejection"], gap, regex.I)
        found = rejection or (number and regex.search(rules["repair"], gap, regex.I))
        if found and not also:
            cue = found["cue"].strip().lower()
        if found and cue not in rules["ignored_cues"]:
            carrier = before + found.start("carrier")
            if rejection:
                end = regex.match(rules["after_rejected"], text, regex.I, slot["end"]).end()
                shared = number + 1 < len(slots) and slots[number + 1]["start"] == end
                rejected = slot["start"] if shared else carrier
                stretches = [(before + found.start("cue"), carrier), (rejected, end)]
                yield stretches, slot["slot"] if cue in rules["weak_cues"] else None
            else:
                own_slot = found["carrier"] or by_slot
                old = latest.get(slot["slot"], number - 1) if own_slot else number - 1
                start = slots[old]["start"]
                if found["carrier"]:
                    own = text[starts[old] : start]
                    start = (
                        starts[old] + regex.search(rules["before_replaced"], own, regex.I).start()
                    )
                stretches = [(start, slots[old]["end"]), (before + found.start(), carrier)]
                yield stretches, slots[old]["slot"]
        latest[slot["slot"]] = number


def places(length):
    """For each token of a run, whether it is the only, the first, an inner or the last one."""
    return [1, *[2] * (length - 2), 3] if length > 1 else [0] * length


def batch_of_one(rows):
    """`[1, rows, longest row]`, padded with -1."""
    width = max(map(len, rows), default=0)
    padded = [row + [-1] * (width - len(row)) for row in rows]
    return np.array(padded, np.int64).reshape(1, len(rows), width)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("model")
    parser.add_argument("texts", nargs="+")
    parser.add_argument("--asked", action="append", default=[], metavar="SLOT")
    given = parser.parse_args()
    tagger = Tagger(given.model)
    for sentence in given.texts:
        print(json.dumps(tagger.predict(sentence, given.asked), ensure_ascii=False))
