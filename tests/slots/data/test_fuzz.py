"""Whatever a file holds, it gives well-formed examples or a `DataError`."""

import json
import os
import random

import pytest

from recurra.tasks.slots.data import DataError, Example, Span

ROUNDS = int(os.environ.get("RECURRA_FUZZ_ROUNDS", "400"))

JSON_LINES = """\
{"text": "去 Oslo", "intent": "a", "slots": [{"slot": "c", "start": 2, "end": 6, "text": "Oslo"}]}
{"text": "a 🚕", "slots": [{"slot": "x", "start": 0, "end": 1, "value": "v", "role": "r"}]}
"""
RASA = """\
version: "3.1"
nlu:
- intent: &a go
  examples: |
    - to [Oslo](city:OSL) [live] 去[北京]（城）
    - [a]{"entity": "x", "role": "r", "group": 1} [b][{"entity": "y"}]
- intent: *a
  examples:
  - text: "[c](z)"
    metadata: {k: [v]}
- synonym: s
  examples: |
    - t
"""
FOLDER = ("to New York\n哈 尔 滨\n", "O B-c I-c\nB-c M-c E-c\n", "go\nstay\n")

PIECES = [
    *"[](){}（）【】:,-|>&*!#%?'\"\\ \t\n\r\0\x1b\x85\u2028\ufeff\u3000é🚕",
    *("null", "true", "-1", "1e999", "NaN", "[]", "{}", "\\ud800", "\\UFFFFFFFF", "\n---\n"),
    *("!!python/object ", "%YAML 9.9\n", "<<: ", "B-", "E-c ", "  examples: "),
]


def damaged(text, generator):
    data = bytearray(text.encode())
    for _ in range(generator.randint(1, 3)):
        start = generator.randint(0, len(data))
        other = generator.randint(0, len(data))
        pieces = [b"", data[other : other + 12], generator.randbytes(1)]
        pieces += [piece.encode() for piece in generator.sample(PIECES, 5)]
        data[start : start + generator.choice([0, 0, 1, 4])] = generator.choice(pieces)
    return bytes(data)


def check(data):
    assert all(notice.isprintable() for notice in data.notices)
    for example in data.examples:
        assert example.text.strip().encode()
        assert example.intent is None or example.intent.encode()
        end = 0
        for span in example.slots:
            assert end <= span.start < span.end <= len(example.text)
            covered = example.text[span.start : span.end]
            assert covered == covered.strip()
            assert span.slot.encode()
            end = span.end


@pytest.mark.parametrize("kind", ["jsonl", "yml", "folder"])
def test_damaged_files(load, load_folder, kind):
    generator = random.Random(0)
    refusals = []
    for _ in range(ROUNDS):
        try:
            if kind == "folder":
                files = list(FOLDER)
                part = generator.randrange(3)
                files[part] = damaged(files[part], generator)
                check(load_folder(*files))
            else:
                check(load(f"a.{kind}", damaged(RASA if kind == "yml" else JSON_LINES, generator)))
        except DataError as error:
            refusals.append(str(error))
    assert 0 < len(refusals) < ROUNDS
    assert all(message.isprintable() and len(message) < 800 for message in refusals)


def test_random_examples_survive_being_written_as_markup(load):
    generator = random.Random(0)
    words = ["to", "New York", "北京", "🚕", "é", "[live] x", "(so)", "a:b", "#", '"', "-", "{}"]
    lines, expected = [], []
    for _ in range(ROUNDS):
        text, line, spans = "", "", []
        for word in generator.choices(words, k=generator.randint(1, 6)):
            span = Span("s", len(text), len(text + word))
            labels = ["", "(s)", json.dumps({"entity": "s"})]
            if label := generator.choice(labels):
                spans.append(span)
            gap = generator.choice(["", " "])
            text += word + gap
            line += (f"[{word}]{label}" if label else word) + gap
        lines.append(f"    - {line}\n")
        expected.append(Example(text.strip(), "a", tuple(spans)))
    content = "nlu:\n- intent: a\n  examples: |\n" + "".join(lines)
    assert list(load("a.yml", content).examples) == expected
