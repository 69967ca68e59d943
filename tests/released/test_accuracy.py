"""A floor for the default slot model, trained on every other example and scored on the rest.

Version 0.2.0 gave these with seeds 0, 1 and 2. Each floor is a little below the worst, since
another processor or order of random draws amounts to another seed.

        Slot F1             Intent accuracy
    en  92.65 91.04 92.35   81.72 81.18 80.65
    zh  91.80 92.08 91.75   85.39 85.39 84.83
"""

import json
from pathlib import Path

import pytest

import recurra
from recurra.tasks.slots.data import convert, read

BOOKING = Path(__file__).parents[2] / "examples" / "booking"


@pytest.mark.parametrize(("language", "slot_f1", "intents"), [("en", 89.5, 79), ("zh", 90, 83)])
def test_held_out_scores_stay_above_their_floor(language, slot_f1, intents):
    lines = convert(read(BOOKING / f"{language}.yml"), "jsonl").content.splitlines()
    examples = [json.loads(line) for line in lines]
    scores = recurra.evaluate(recurra.train("slots", examples[::2], seed=0), examples[1::2])
    assert scores.slot_f1 >= slot_f1
    assert scores.intent_accuracy >= intents
