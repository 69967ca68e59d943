import json
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import cn2an
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recurra.tasks.slots.prediction import Slot
from recurra.tasks.slots.values import KINDS, ClockError, KindError, Resolver, check_kinds, moment

WEDNESDAY = moment("2026-10-14T10:00", "Asia/Shanghai")
RESOLVER = Resolver({kind: kind for kind in KINDS})


def values(marked, now=WEDNESDAY):
    """The values of the slots in `[text](kind)` markup, with None for those that stay text."""
    text, slots = "", []
    for plain, inner, kind in re.findall(r"([^[]*)(?:\[(.*?)\]\((\w+)\))?", marked):
        text += plain + inner
        if kind:
            slots.append(Slot(kind, len(text) - len(inner), len(text), inner, inner, 1.0))
    RESOLVER.resolve(text, slots, now)
    return [None if slot.value is slot.text else slot.value for slot in slots]


def value(kind, text, now=WEDNESDAY):
    return values(f"[{text}]({kind})", now)[0]


CERTAIN = {
    "date": {
        "2026-11-02": "November 2nd|NOV. 2|2 November|the second of November|Monday, November 2nd"
        "|on november the second|the 2nd|2026-11-02|2026/11/2|十一月二号|11月2日|１１月２號"
        "|11 月 2 日|二〇二六年十一月二日|下个月二号|the 2nd of next month",
        "2026-10-14": "today|tonight|this morning|October 14|今天|今晚|this Wednesday|本周三",
        "2026-10-15": "tomorrow|tomorrow's|tomorrow evening|明天|明早|明天下午|Thursday|in a day",
        "2026-10-16": "Friday|this Friday|the day after tomorrow|后天|後天|星期五|两天后",
        "2026-10-23": "next Friday|Friday next week|下周五|下週五|下个礼拜五|the twenty-third",
        "2026-10-25": "二十五日|下周日|下星期天|10/25|25/10|25.10.2026",
        "2026-10-09": "last Friday|上周五|five days ago",
        "2026-10-12": "这周一",
        "2027-10-13": "October 13|明年10月13日|October thirteenth twenty twenty seven",
        "2028-02-29": "February 29|二月二十九号",
    },
    "time": {
        "21:30:00": "9:30 pm|9.30 P.M.|930pm|nine thirty p. m.|21:30|half past nine at night"
        "|晚上九点半|晚上9:30|二十一点三十分",
        "16:00:00": "4pm|at four o'clock in the afternoon|下午四点|下午4點鐘|16点|in six hours",
        "00:00:00": "12 am|midnight|零点|凌晨十二点",
        "12:00:00": "12 pm|noon|12 noon|中午十二点|两个小时后",
        "13:15:00": "中午一点一刻|quarter past one pm",
        "07:05:00": "07:05|seven oh five am|早上七点零五|上午七点五分",
    },
    "number": {
        2: "two|Two|2|２|两|两张|兩個人|2张|二",
        150: "one hundred and fifty|a hundred fifty|一百五|一百五十",
        -4: "-4|−4|minus four|负四",
        2.5: "2.5|two point five|二点五",
        25_000: "25,000|twenty-five thousand|两万五|两万五千",
        0: "zero|0|零",
    },
    "datetime": {
        "2026-10-15T17:00:00+08:00": "tomorrow at 5 pm|5pm tomorrow|tomorrow afternoon at five"
        "|明天下午五点|周四17点|October 15, 17:00|2026-10-15T17:00|in 31 hours",
        "2026-10-14T20:00:00+08:00": "tonight at 8|今晚八点",
        "2026-10-14T10:01:01+08:00": "one minute and one second from now",
        "2026-11-04": "in three weeks",
        "17:00:00": "5 pm",
    },
}
UNCERTAIN = {
    "date": "01/02|1/2/2027|3/26/23|next week|March|15|2027|Wednesday|this Monday|last Monday"
    "|February 30|2027-02-29|the 32nd|the 0th|0月5日|Tuesday, November 2nd|Mondays|every Friday"
    "|November 2nd to 5th|after Friday|Friday or Saturday|May 5 1030|八月十五|农历八月十五日"
    "|三天内|两三天后|2020年前|周五以前|5 pm|in 2 hours|Christmas|demain",
    "time": "6 o'clock|6|9:30|10:30|2100|四点|七点半|下午|下午六点以后|between 5 and 6|after 6 pm"
    "|5-6 pm|around 6 pm|6 pm EST|13 am|25:00|9:75 pm|晚上十二点|12 at night|晚上一点|下午三四点"
    "|下午三点五|下午四点多|two hours|in 30 hours|tomorrow at 5 pm|tomorrow|ten to six pm",
    "number": "两三|二三十|十几|一点|两个半|一亿三|二十两|two or three|one two|hundreds|twenties"
    "|a few|second|007|1,5|1.2.3|2-3|10²|2½|1e5|nan|50%|1234567890123456|two and a half",
    "datetime": "tomorrow morning|tonight|tomorrow at 5|Friday at midnight|in 3 weeks and a half",
}


@pytest.mark.parametrize(
    ("kind", "expected"), [(kind, expected) for kind in CERTAIN for expected in CERTAIN[kind]]
)
def test_certain_forms_are_resolved(kind, expected):
    found = {text: value(kind, text) for text in CERTAIN[kind][expected].split("|")}
    assert found == dict.fromkeys(found, expected)
    assert {type(each) for each in found.values()} == {type(expected)}


@pytest.mark.parametrize("kind", KINDS)
def test_uncertain_forms_stay_text(kind):
    found = {text: value(kind, text) for text in UNCERTAIN[kind].split("|")}
    assert found == dict.fromkeys(found)


@pytest.mark.parametrize(
    ("marked", "expected"),
    [
        ("[下午](time)[四点](time)", [None, "16:00:00"]),
        ("明晚[八点](time)", ["20:00:00"]),
        ("[下午三点](time)到[五点](time)", ["15:00:00", None]),
        ("[下午三点](time)半", [None]),
        ("[09:30](time) pm", ["21:30:00"]),
        ("[six](time) tomorrow morning", ["06:00:00"]),
        ("ten to [eleven am](time)", [None]),
        ("between [5](time) and [6 pm](time)", [None, "18:00:00"]),
        ("[下周五](date)[两张](number)多少钱", ["2026-10-23", 2]),
        ("[周五](date)[20点](time)", ["2026-10-16", "20:00:00"]),
        ("查一下[明天](date)的票", ["2026-10-15"]),
        ("may I leave on [Friday](date)", ["2026-10-16"]),
        ("from [March 3](date) to [March 5](date)", ["2027-03-03", "2027-03-05"]),
        ("next [Friday](date)", [None]),
        ("下[星期五](date)", [None]),
        ("每[周五](date)", [None]),
        ("[周五](date)30号", [None]),
        ("大[后天](date)", [None]),
        ("the day after [tomorrow](date)", [None]),
        ("july [seventh](date)", [None]),
        ("wednesday the [nineteenth](date)", [None]),
        ("周五[30号](date)", [None]),
        ("twenty [first](date)", [None]),
        ("[November 2nd](date), 2031", [None]),
        ("明年我想[十一月二号](date)走", [None]),
        ("农历[八月十五号](date)", [None]),
        ("next week I fly on [Friday](date)", [None]),
        ("out on [March 3rd](date), back on [the 5th](date)", ["2027-03-03", None]),
        ("[下周五](date)去，[周日](date)回", ["2026-10-23", None]),
        ("twenty [two](number)", [None]),
        ("for twenty-[five](number) people", [None]),
        ("set it to –[4](number)", [None]),
        ("on [Friday](date) in two weeks", [None]),
        ("I’m in Zürich every [Friday](date)", [None]),
        ("before [Friday](date)", [None]),
        ("between 5 and [6 pm](time)", [None]),
        ("5-[6 pm](time)", [None]),
        ("[tomorrow](date) after [6 pm](time)", ["2026-10-15", None]),
        ("at [5 pm](time) EST", [None]),
        ("at [5 pm](time) New York time", [None]),
        ("at [5 pm](time) next time", ["17:00:00"]),
        ("[下午六点](time)以后", [None]),
        ("[下午六点](time)前到", [None]),
        ("[明天](date)前往北京", ["2026-10-15"]),
        ("[two](number) hundred", [None]),
        ("set it to -[4](number)", [None]),
        ("[2](number).5", [None]),
        ("[两](number)个半小时", [None]),
        ("[two](other)", [None]),
    ],
)
def test_neighbouring_words_complete_a_value_or_leave_it_text(marked, expected):
    assert values(marked) == expected


@given(st.dates(date(2023, 1, 1), date(2033, 1, 1)), st.dates(date(2000, 1, 1), date(2000, 12, 31)))
def test_dates_agree_with_walking_through_the_calendar(today, target):
    now = moment(today.isoformat(), "UTC")
    days = [today + timedelta(ahead) for ahead in range(1500)]
    same_date = next(day for day in days if (day.month, day.day) == (target.month, target.day))
    same_day = next(day for day in days if day.day == target.day)
    monday = next(place for place, day in enumerate(days) if place and day.weekday() == 0)
    next_week = days[monday + target.weekday()]
    for text, expected in {
        f"{target:%B} {target.day}": same_date,
        f"{cn2an.an2cn(target.month)}月{cn2an.an2cn(target.day)}号": same_date,
        f"{target.day}日": same_day,
        f"next {target:%A}": next_week,
        "下周" + "一二三四五六日"[target.weekday()]: next_week,
    }.items():
        assert value("date", text, now) == expected.isoformat()


def test_tomorrow_is_the_callers():
    one_in_beijing = datetime(2026, 12, 31, 17, tzinfo=UTC)
    for now in (
        moment(one_in_beijing, "Asia/Shanghai"),
        moment("2026-12-31T17:00Z", "+08:00"),
        moment("2027-01-01T01:00+08:00"),
        moment("2027-01-01 01:00", "Asia/Shanghai"),
    ):
        assert now == one_in_beijing
        assert value("date", "明天", now) == "2027-01-02"
    assert value("date", "明天", moment(one_in_beijing)) == "2027-01-01"


def test_without_now_it_is_the_moment_of_the_call():
    first, local, tokyo, last = datetime.now(UTC), moment(), moment(None, "Asia/Tokyo"), moment()
    assert first <= local <= tokyo <= last
    assert tokyo.utcoffset() == timedelta(hours=9)


def test_clock_changes_and_short_months():
    spring, autumn = (moment(day, "Europe/Berlin") for day in ("2027-03-27T23:00", "2027-10-30"))
    assert value("datetime", "in 4 hours", spring) == "2027-03-28T04:00:00+02:00"
    assert value("datetime", "tomorrow at 2:30 am", spring) is None
    assert value("datetime", "tomorrow at 2:30 am", autumn) is None
    assert value("date", "in a month", moment("2027-01-31")) is None
    assert value("date", "March 1", moment("9999-12-31", "UTC")) is None
    assert value("date", "tomorrow", moment("9999-12-31", "UTC")) is None


def test_a_synonym_is_resolved_or_kept():
    slots = [Slot("date", 0, 4, "tmrw", "tomorrow", 1), Slot("date", 5, 9, "xmas", "Christmas", 1)]
    RESOLVER.resolve("tmrw xmas", slots, WEDNESDAY)
    assert [slot.value for slot in slots] == ["2026-10-15", "Christmas"]


def test_mistakes_are_named():
    with pytest.raises(KindError, match="'when' to be one of date, time, number, datetime"):
        check_kinds({"when": "day"}, ["when"])
    with pytest.raises(ClockError, match=r"ISO form.* got 'yesterday'"):
        moment("yesterday")
    for zone in "Beijing", "Asia", "", "../zone", 8:
        with pytest.raises(ClockError, match="Expected a time zone such as Asia/Shanghai"):
            moment(None, zone)


PARTS = (
    "0|1|12|31|99|2027|:|.|/|-|,|am|pm|in|at|the|of|and|ago|next|may|friday|second|hour|one|twenty"
    "|hundred|billion|point|零|一|两|十|廿|万|亿|点|半|月|日|年|后|周|下午|个|天|٣|²| | |\0|\ud800"
)


@settings(max_examples=400)
@given(st.lists(st.sampled_from(PARTS.split("|")), min_size=1, max_size=7).map("".join))
def test_any_text_gives_a_value_of_its_kind_or_stays(text):
    assert isinstance(value("number", text), int | float | None)
    for kind, shape in ("date", r"\d{4}-\d\d-\d\d"), ("time", r"\d\d:\d\d:\d\d"):
        assert (found := value(kind, text)) is None or re.fullmatch(shape, found)


@pytest.mark.parametrize("part", ["1", "一", "1 day ", "one ", "am ", "ﷺ"])
def test_long_texts_stay(part):
    for length in 15, 20_000:
        assert value("datetime", f"in {part * length}!x") is None


def test_threads_give_the_serial_results():
    cases = [
        (kind, text) for kind in CERTAIN for v in CERTAIN[kind].values() for text in v.split("|")
    ]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda case: value(*case), cases)) == [value(*case) for case in cases]


def test_the_table_in_the_manual_is_true():
    manual = (Path(__file__).parents[3] / "docs" / "values.md").read_text("utf-8")
    rows = re.findall(rf"^\| `({'|'.join(KINDS)})` \| `(.+)` \| `(.+)` \|$", manual, re.MULTILINE)
    assert {kind for kind, _, _ in rows} == set(KINDS)
    for kind, texts, expected in rows:
        assert {value(kind, text) for text in texts.split("`, `")} == {json.loads(expected)}
