"""Train the ticket-booking models, show what reading the whole sentence is for, and book a trip.

    python examples/demo.py

None of the three requests is in the training data.
"""

import sys
import time
from pathlib import Path

from assistant import Assistant, build

import recurra
from recurra import tasks
from recurra.cli import limit_spinning
from recurra.text.terminal import table

BOOKING = Path(__file__).parent / "booking"
ENGLISH = ["arrive Taipei at November 2nd", "leave Taipei on November 2nd"]
CHINESE = "我要订十一月二号从台北到上海的票"
NOW = "2027-03-15T09:30"
CONVERSATION = [
    "Hi, I need to get to Taipei",
    "Bostn",
    "yes",
    "will it be sunny?",
    "next Friday, after 6 pm",
    "the two of us",
    "actually, make it Saturday",
    "yes please",
]


def train(name, **settings):
    print(f"Training on {name}, cell {settings['cell']} ...", end=" ", file=sys.stderr, flush=True)
    started = time.perf_counter()
    model = recurra.train("slots", BOOKING / name, **settings)
    print(f"{time.perf_counter() - started:.0f} s", file=sys.stderr)
    return model


def taipei(model, text):
    """The word's probabilities of being the destination and the origin."""
    (token,) = (t for t in model.predict(text, tokens=True).tokens if t.text == "Taipei")
    return [f"{token.slots[slot]:.3f}" for slot in ("destination", "origin")]


def main():
    limit_spinning()
    english = train("en.yml", cell="lstm")
    chinese = train("zh.yml", cell="lstm")
    feed_forward = train("en.yml", cell="none")

    for prediction in [*english.predict(ENGLISH), chinese.predict(CHINESE)]:
        print("", *tasks.find("slots").format_prediction(prediction), sep="\n")

    rows = [
        [f"--cell {cell}", text, *taipei(model, text)]
        for cell, model in (("lstm", english), ("none", feed_forward))
        for text in ENGLISH
    ]
    print(
        "\nWhat is Taipei? With no memory of its neighbours, a network gives one answer to both.\n"
    )
    print(*table(["model", "sentence", "destination", "origin"], rows, left=2), sep="\n")

    print(f"\nA booking with examples/assistant.py, at {NOW}.\n", flush=True)
    assistant = Assistant(build("en"), "en")
    for text in CONVERSATION:
        print(f"> {text}", assistant.reply(text, NOW), sep="\n")


if __name__ == "__main__":
    try:
        main()
    except recurra.RecurraError as error:
        sys.exit(f"Error: {error}")
