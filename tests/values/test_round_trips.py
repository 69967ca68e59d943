"""Random values, written in many ways and read back, and the grammar under fuzzing."""

import json
import re
from datetime import date, datetime, time, timedelta
from random import Random

import cn2an
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recurra
from recurra.tasks.slots.prediction import Slot
from recurra.tasks.slots.values import Resolver
from recurra.text.clock import moment
from recurra.values import KINDS, runs
from support.corpora import CORPORA, needs_corpora

NOW = moment("2026-10-14T10:00", "Asia/Taipei")
DATES = st.dates(date(1990, 1, 1), date(2090, 1, 1))
TIMES = st.builds(time, st.integers(0, 23), st.integers(0, 59))
han = cn2an.an2cn


def misread(kind, texts, expected):
    found = {text: recurra.resolve(text, kind, now=NOW) for text in texts}
    return {text: value for text, value in found.items() if value != expected}


def nth(number):
    ending = {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{'th' if 10 < number < 14 else ending}"


def dates(day):
    return [
        day.isoformat(),
        f"{day:%Y/%m/%d}",
        f"{day:%d-%b-%Y}",
        f"{day:%A, %B} {nth(day.day)}, {day.year}",
        f"the {nth(day.day)} of {day:%B %Y}",
        f"{day.day} {day:%b %Y}".upper(),
        f"{day.year}年{day.month}月{day.day}日",
        f"{han(day.year, 'direct')}年{han(day.month)}月{han(day.day)}號",
    ]


def times(clock):
    hour, minute = clock.hour % 12 or 12, clock.minute
    part = "凌晨" if clock.hour < 6 else "上午" if clock.hour < 12 else "下午"
    texts = [f"{hour}:{minute:02} {clock:%p}", f"{hour}.{minute:02}{clock:%p}".lower()]
    texts += [f"{part}{han(hour)}点{han(minute)}分", f"{part}{hour}:{minute:02}"]
    return texts + [f"{clock:%H:%M}"] * (not 10 <= clock.hour <= 12)


@given(DATES, st.integers(1, 400))
def test_dates_and_their_ranges(day, days):
    last = day + timedelta(days)
    assert not misread("date", dates(day), str(day))
    ranges = [
        frame.format(a, b)
        for a, b in zip(dates(day), dates(last), strict=True)
        for frame in ("from {} to {}", "between {} and {}", "{}到{}")
    ]
    assert not misread("date", ranges, f"{day}/{last}")
    assert not misread("date", [f"after {own}" for own in dates(day)], f"{day + timedelta(1)}/..")
    shifts = [f"{days} days after {own}" for own in dates(day)]
    assert not misread("date", [*shifts, f"{dates(day)[-1]}之后{days}天"], str(last))


@given(DATES, TIMES, TIMES)
def test_times_and_their_ranges(day, clock, other):
    assert not misread("time", times(clock), clock.isoformat())
    if clock != other:
        ranges = [f"from {a} to {b}" for a, b in zip(times(clock), times(other)[:4], strict=False)]
        assert not misread("time", ranges, f"{clock}/{other}")
    if clock != time(0):
        both = [f"{a} {b}" for a in dates(day) for b in times(clock)]
        assert not misread("datetime", both, datetime.combine(day, clock, NOW.tzinfo).isoformat())


@given(st.integers(1, 10**9), st.integers(1, 10**6), st.integers(1, 99))
def test_amounts_and_their_ranges(number, more, cents):
    numerals = [str(number), f"{number:,}", han(number), han(number, "up")]
    assert not misread("number", [*numerals, f"{number} tickets", f"{han(number)}张"], number)
    assert not misread("number", [f"-{number}", f"minus {number}", f"负{han(number)}"], -number)
    prices = [f"${number:,}.{cents:02}", f"{number} euros and {cents} cents"]
    assert not misread("money", prices, float(f"{number}.{cents:02}"))
    high = number + more
    ranges = [f"${number}-{high}", f"between {number:,} and {high:,} USD", f"{number}到{high}元"]
    assert not misread("money", ranges, f"{number}/{high}")


@given(st.integers(1, 99), st.integers(1, 59))
def test_durations(hours, minutes):
    texts = [f"{hours} hours and {minutes} minutes", f"{hours}h {minutes}min"]
    texts += [f"{60 * hours + minutes} mins", f"{han(hours)}个小时{han(minutes)}分钟"]
    assert not misread("duration", texts, f"PT{hours}H{minutes}M")


def test_random_words_of_the_grammar_never_raise():
    random, words = Random(0), sorted(runs._GRAMMAR.words)
    numerals = [
        "1",
        "5",
        "12",
        "30",
        "2027",
        "9999",
        "0",
        "10:30",
        "1.5",
        "两",
        "十",
        "twenty",
        "9" * 30,
    ]
    odd = [
        "\0",
        "\ud800",
        "\ue000",
        "İ",
        "ß",
        "٣",
        "time",
        "时间",
        "utc+99",
        "0000-00-00t00:00",
        "$",
    ]
    resolved = 0
    for _ in range(6000):
        pools = random.choices([words, numerals, odd], [6, 4, 1], k=random.randint(1, 7))
        text = random.choice(["", " "]).join(map(random.choice, pools))
        span = sorted(random.choices(range(len(text) + 1), k=2))
        now = random.choice([NOW, NOW, NOW.replace(year=9999, month=12), NOW.replace(year=1)])
        value = recurra.resolve(text, random.choice(KINDS), span=span, now=now)
        resolved += value is not None
        assert not isinstance(value, str) or re.fullmatch(r"[-+\d:./PTYMWDHS]+", value), text
    assert resolved > 100


@pytest.mark.parametrize("word", ["1", "一", "friday", "5 pm", "2 days", "下周五", "1 to"])
def test_the_work_for_a_slot_does_not_grow_with_the_text(word, monkeypatch):
    sizes, parse = [], runs._GRAMMAR.parse
    monkeypatch.setattr(runs._GRAMMAR, "parse", lambda own: sizes.append(len(own)) or parse(own))
    runs.parsed.cache_clear()
    text = f"{word} " * (20_000 // (len(word) + 1))
    starts = range(0, len(text), 40 * (len(word) + 1))
    slots = [Slot(KINDS[n % 6], n, n + len(word), word, word, 1.0) for n in starts]
    Resolver({kind: kind for kind in KINDS}).resolve(text, slots, NOW)
    assert all(slot.resolved is not None for slot in slots)
    assert max(sizes, default=0) <= runs._MOST_TOKENS


@needs_corpora
@pytest.mark.parametrize(("language", "least"), [("en", 0.5), ("zh", 0.6)])
def test_published_cases(language, least):
    lines = (CORPORA / "values" / f"{language}.jsonl").read_text("utf-8").splitlines()
    rows = [row for row in map(json.loads, lines) if row["kind"] != "duration"]
    verdicts = []
    for row in rows:
        clock = {"now": row["now"], "timezone": "+00:00"}
        value = recurra.resolve(row["text"], row["kind"], span=(row["start"], row["end"]), **clock)
        value = value.replace("+00:00", "") if isinstance(value, str) else value
        verdicts += [] if value is None else [any(value == pytest.approx(r) for r in row["right"])]
    assert verdicts.count(True) >= least * len(rows)
    assert verdicts.count(False) <= 0.01 * len(rows)
