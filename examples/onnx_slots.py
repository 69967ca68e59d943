"""From raw text to intents and slots with ONNX Runtime, and no Recurra.

    recurra export booking.recurra -o booking.onnx
    pip install onnxruntime regex
    python examples/onnx_slots.py booking.onnx "leave Taipei on November 2nd"

All it needs is in the ONNX file. docs/export.md explains each step, for a port to another language.
"""

import json
import sys
import unicodedata
from bisect import bisect_left, bisect_right
from itertools import pairwise

import numpy as np
import onnxruntime
import regex


class Tagger:
    def __init__(self, path):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # One sentence is too little work to share.
        self.session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        self.tables = json.loads(self.session.get_modelmeta().custom_metadata_map["recurra"])
        if self.tables["version"] != 1:
            raise ValueError(f"{path} has tables of version {self.tables['version']}, not 1")

    def predict(self, text):
        tables = self.tables
        if len(text) > tables["max_characters"]:
            raise ValueError(f"a text may have at most {tables['max_characters']} characters")
        tokens = list(self.tokens(text))
        words = [word for word, _, _ in tokens]
        inputs = {"features": batch_of_one(self.features(text, tokens))}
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
        for match in regex.finditer(self.tables["token"], text):
            word = unicodedata.normalize("NFKC", match[1]).casefold().replace(" ", "") or match[1]
            for old, new in self.tables["replacements"]:
                word = word.replace(old, new)
            if word in self.tables["words"] or not regex.search(self.tables["punctuation"], word):
                yield word, *match.span()

    def features(self, text, tokens):
        """Each token's rows of the model's table."""
        tables, words = self.tables, [word for word, _, _ in tokens]
        rows = [
            [tables["words"].get(word, 0), *known(tables["spellings"], self.spellings(word))]
            for word in words
        ]
        for first in range(len(words)):
            for stop in range(first + 1, min(first + tables["longest_phrase"], len(words)) + 1):
                phrase = tables["phrases"].get(" ".join(words[first:stop]), [])
                for position, more in enumerate(phrase, first):
                    rows[position] += more
        starts, ends = [start for _, start, _ in tokens], [end for _, _, end in tokens]
        for rule in tables["regexes"]:
            found = regex.finditer(rule["pattern"], text, regex.IGNORECASE, timeout=1)
            for start, end in [match.span() for match in found if match[0]]:
                touched = rows[bisect_right(ends, start) : bisect_left(starts, end)]
                for position, own in enumerate(touched):
                    if (row := rule["later" if position else "first"]) not in own:
                        own.append(row)
        return rows

    def spellings(self, word):
        if word.isdigit():
            digits = f"digits {min(len(word), 6)}"
            return [digits, f"{digits} from {word[0]}"]
        if regex.search(self.tables["unspaced"], word):
            return ["character"]
        if not word[0].isalpha():
            return ["symbol"]
        starts = [word[:size] + "-" for size in (2, 3, 4) if size < len(word)]
        ends = ["-" + word[-size:] for size in (1, 2, 3, 4) if size < len(word)]
        return [f"letters {min(len(word), 8)}", *starts, *ends]

    def terms(self, words):
        """The sentence's distinct words, pairs and stems."""
        pairs = [f"{left} {right}" for left, right in pairwise(["", *words, ""])]
        stems = [word[:4] + "-" for word in words if len(word) >= 4]
        return known(self.tables["terms"], sorted({*words, *pairs, *stems}))

    def pieces(self, word):
        """The pieces of the pretrained vectors that spell a word, if need be without accents."""
        if len(word) > self.tables["longest_word"]:
            return []
        plain = (c for c in unicodedata.normalize("NFD", word) if unicodedata.category(c) != "Mn")
        return self.spell(word) or self.spell("".join(plain))

    def spell(self, word):
        table, numbers = self.tables["pieces"], []
        while word:
            marks = ["##"] if numbers else ["", "##"]
            options = ((mark, end) for mark in marks for end in range(len(word), 0, -1))
            mark, end = next(((m, e) for m, e in options if m + word[:e] in table), ("", 0))
            if not end:
                return []
            numbers.append(table[mark + word[:end]])
            word = word[end:]
        return numbers


def known(table, names):
    return [table[name] for name in names if name in table]


def batch_of_one(rows):
    """`[1, rows, longest row]`, padded with -1."""
    width = max(map(len, rows), default=0)
    padded = [row + [-1] * (width - len(row)) for row in rows]
    return np.array(padded, np.int64).reshape(1, len(rows), width)


if __name__ == "__main__":
    tagger = Tagger(sys.argv[1])
    for sentence in sys.argv[2:]:
        print(json.dumps(tagger.predict(sentence), ensure_ascii=False))
