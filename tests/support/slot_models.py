"""Small labelled sets written in markup, and models that several test files share."""

import re
from functools import cache
from pathlib import Path

import recurra
from support.sharing import shared_model

ROOT = Path(__file__).parents[2]
BOOKING = ROOT / "examples" / "booking"
CITIES = ["oslo", "bern", "lima", "new york", "cairo", "san remo", "perth", "quito"]


def example(markup, intent=None):
    """A record from `fly to [oslo](city)`."""
    text, slots = "", []
    for plain, value, slot in re.findall(r"([^\[]*)(?:\[(.*?)\]\((.*?)\))?", markup):
        text += plain
        if slot:
            slots.append({"slot": slot, "start": len(text), "end": len(text) + len(value)})
            text += value
    return {"text": text, "intent": intent, "slots": slots}


def travel():
    """Lower-case sentences without punctuation."""
    frames = {
        "arrive [{0}](to) on [{1}](arrival)": "book",
        "leave [{0}](from) on [{1}](departure)": "book",
        "fly to [{0}](to)": "book",
        "weather in [{0}](place)": "weather",
    }
    days = ["november 2nd", "may 3rd", "june 1st", "friday"]
    return [
        example(frame.format(city, days[number % 4]), intent)
        for frame, intent in frames.items()
        for number, city in enumerate(CITIES)
    ]


def train(data, **settings):
    """A quick, small model."""
    return recurra.train("slots", data, **{"hidden": 32, "epochs": 16, **settings})


@cache
def travel_model(**settings):
    return train(travel(), **settings)


@cache
def booking_model(language="en"):
    """The demonstration's model, with default settings."""
    return shared_model(language, lambda: recurra.train("slots", BOOKING / f"{language}.yml"))


def found(prediction):
    return [(slot.slot, slot.text) for slot in prediction.slots]
