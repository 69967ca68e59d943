"""A booking assistant on `recurra.Form`, in English or Chinese.

    python examples/assistant.py [en|zh] [MODEL]

It trains its model first, unless the file MODEL has it from an earlier run.
"""

import re
import sys
from pathlib import Path

import recurra

BOOKING = Path(__file__).parent / "booking"
REQUIRED = ["destination", "origin", "departure_date", "passengers"]
# Each slot's kind, and its name in English and Chinese. Places have a closed list instead.
SLOTS = {
    "origin": (None, "from", "出发地"),
    "destination": (None, "to", "目的地"),
    "departure_date": ("date:future", "on", "出发日期"),
    "departure_time": ("time", "leaving", "出发时间"),
    "arrival_date": ("date:future", "arriving on", "到达日期"),
    "arrival_time": ("time", "arriving", "到达时间"),
    "return_date": ("date:future", "back on", "返程日期"),
    "passengers": ("number", "passengers", "人数"),
    "price": ("money", "price", "价格"),
}
RANGES = ["departure_time", "arrival_date", "arrival_time", "price"]
# The model may take `ok, wait` or `is that right?` for a yes, and a booking needs a plain one.
DOUBT = re.compile(r"[?？吗不别等]|没(?!错|问题)|n['’]t\b|\b(?:no|not|wait|hold|hang|but)\b", re.I)
LINES = {
    "destination": ("Where to?", "您要去哪里？"),
    "origin": ("Where from?", "从哪里出发？"),
    "departure_date": ("On which day do you leave?", "哪天出发？"),
    "passengers": ("How many passengers?", "几位乘客？"),
    "after": ("after {0}", "{0}以后"),
    "up_to": ("up to {1}", "最多到{1}"),
    "between": ("{0} to {1}", "{0}到{1}"),
    "offer": ("Did you mean {}?", "您是说“{}”吗？"),
    "unclear": (
        "I cannot place “{}”. Could you be more exact?",
        "“{}”我不太确定，能再说具体些吗？",
    ),
    "impossible": ("“{}” cannot be right.", "“{}”好像不对。"),
    "summary": ("That is: {}. Shall I book it?", "{}。确认预订吗？"),
    "booked": ("Booked. Have a good trip!", "订好了，祝您旅途愉快！"),
    "deny": ("What should I change?", "需要改哪一项？"),
    "cancel": ("I have dropped that booking.", "好的，已经取消。"),
    "greet": ("Hello!", "您好！"),
    "thank": ("You're welcome.", "不客气。"),
    "ask_price": ("This example knows no fares.", "这个示例没有票价信息。"),
    "ask_schedule": ("This example knows no timetable.", "这个示例没有时刻表。"),
    "out_of_scope": ("Sorry, I only book tickets.", "抱歉，我只会订票。"),
}


def build(language, output=None, **settings):
    """Train the model for `en` or `zh`."""
    data = [BOOKING / f"{language}.yml", BOOKING / f"{language}-conversation.yml"]
    places = dict.fromkeys(["origin", "destination"], BOOKING / f"{language}-places.csv")
    kinds = {slot: kind for slot, (kind, *_) in SLOTS.items() if kind}
    return recurra.train(
        "slots", data, output, kinds=kinds, lookups=places, closed=list(places), **settings
    )


def new_form(model):
    return recurra.Form(model, REQUIRED, ranges=RANGES, min_confidence=0.5)


def impossible(values):
    """The slots whose values no trip can have."""
    if "origin" in values and values["origin"] == values.get("destination"):
        yield "origin"
    if values.get("passengers", 1) not in range(1, 100):
        yield "passengers"
    if values.get("return_date", "9") < values.get("departure_date", ""):
        yield "return_date"


class Assistant:
    """One conversation. `bookings` has the values of each one that the user confirmed."""

    def __init__(self, model, language):
        self.form, self.bookings, self.language = new_form(model), [], ["en", "zh"].index(language)

    def reply(self, text, now=None):
        form = self.form
        was_offered = bool(form.offered)
        was_complete = not (form.missing or form.offered or form.unclear)
        heard = form.tell(
            text, asked=None if form.offered else [*form.unclear][:1] or None, now=now
        )
        # Booking and cancelling cannot be taken back, so they need more certainty.
        bar = 0.9 if heard.intent in ("confirm", "cancel") else 0 if heard.slots else 0.6
        is_understood = heard.in_scope and (was_offered or heard.confidence > bar)
        intent = heard.intent if is_understood else "out_of_scope"
        is_booked = was_complete and intent == "confirm" and not (heard.slots or DOUBT.search(text))
        if is_booked or intent == "cancel":
            self.bookings += [form.values] * is_booked
            self.form = new_form(form.model)
            return self.say("booked" if is_booked else "cancel")
        if intent == "thank" and not form.values:
            return self.say(intent)
        if intent == "deny" and was_complete and not heard.slots:
            return self.say(intent)
        lines = [self.say(intent)] if intent in LINES.keys() - {"deny"} else []
        for slot in impossible(form.values):
            lines.append(self.say("impossible", form.values.pop(slot)))
        return ("" if self.language else " ").join([*lines, self.next_question()])

    def next_question(self):
        form = self.form
        if form.offered:
            return self.say("offer", self.spoken(next(iter(form.offered.values()))))
        if form.unclear:
            return self.say("unclear", next(iter(form.unclear.values())))
        if form.missing:
            return self.say(form.missing[0])
        return self.say("summary", self.summary(form.values))

    def summary(self, values):
        names = {slot: own[1 + self.language] for slot, own in SLOTS.items() if slot in values}
        parts = (f"{name} {self.spoken(values[slot])}" for slot, name in names.items())
        return ("，" if self.language else ", ").join(parts)

    def spoken(self, value):
        first, slash, last = re.sub(r"(\d\d:\d\d):00", r"\1", str(value)).partition("/")
        line = "up_to" if first == ".." else "after" if last == ".." else "between"
        return self.say(line, first, last) if slash else first

    def say(self, line, *details):
        return LINES[line][self.language].format(*details)


def main(language="en", path=None):
    model = recurra.load(path) if path and Path(path).exists() else build(language, path)
    assistant = Assistant(model, language)
    print(assistant.say("greet"), assistant.next_question(), flush=True)
    for line in sys.stdin:
        print(assistant.reply(line.strip()), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
