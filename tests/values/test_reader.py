import json
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import cn2an
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import recurra
from recurra.tasks.slots.prediction import Slot
from recurra.tasks.slots.values import Resolver, check_kinds
from recurra.text.clock import ClockError, moment
from recurra.values import KINDS, KindError

WEDNESDAY = moment("2026-10-14T10:00", "Asia/Shanghai")
RESOLVER = Resolver({kind: kind for kind in KINDS})


def values(marked, now=WEDNESDAY):
    """The values of the slots in `[text](kind)` markup, with None for those that stay text."""
    text, slots = "", []
    for plain, inner, kind in re.findall(r"([^[]*)(?:\[(.*?)\]\(([\w:]+)\))?", marked):
        text += plain + inner
        if kind:
            slots.append(Slot(kind, len(text) - len(inner), len(text), inner, inner, 1.0))
    RESOLVER.resolve(text, slots, now)
    return [slot.value if slot.resolved else None for slot in slots]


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
        "2027-10-13": "next year on October 13|明年10月13日|October thirteenth twenty twenty seven",
        "2028-02-29": "February 29|二月二十九号",
        "2027-08-05": "05-Aug-2027|5 Aug, 2027|27年8月5日",
        "2026-10-17": "3 days from today|the day after Friday|大后天",
        "2026-10-30": "下下周五|两周后的周五|Friday in two weeks|the last Friday of October",
        "2026-12-25": "Christmas|圣诞节|Christmas Day 2026|a week before New Year's Day",
        "2027-10-01": "国庆节",
        "2026-11-26": "Thanksgiving|十一月的第四个周四",
        "2027-03-28": "Easter",
        "2027-02-06": "春节|Chinese New Year|大年初一",
        "2027-02-05": "除夕|春节前一天",
        "2027-09-15": "中秋节",
        "2026-10-19/2026-10-25": "next week|下周|the week of October 21st|from Monday to Sunday",
        "2026-10-17/2026-10-18": "this weekend|周末",
        "2027-03-01/2027-03-31": "March|明年三月",
        "2026-11-02/2026-11-05": "November 2nd to 5th|2-5 Nov|11月2号到5号|from 2 to 5 next month",
        "2026-12-28/2027-01-03": "Dec 28 to Jan 3|28 December to 3 January 2027",
        "2026-10-17/..": "after Friday|周五以后",
        "2026-10-16/..": "from Friday on|Friday or later|从周五开始",
        "../2026-10-15": "before Friday|周五以前|by tomorrow",
        "2026-10-14/2026-10-17": "三天内|within 3 days",
    },
    "time": {
        "21:30:00": "9:30 pm|9.30 P.M.|930pm|nine thirty p. m.|21:30|half past nine at night"
        "|晚上九点半|晚上9:30|二十一点三十分",
        "16:00:00": "4pm|at four o'clock in the afternoon|下午四点|下午4點鐘|16点|in six hours",
        "00:00:00": "12 am|midnight|零点|凌晨十二点",
        "12:00:00": "12 pm|noon|12 noon|中午十二点|两个小时后",
        "13:15:00": "中午一点一刻|quarter past one pm",
        "07:45:00": "a quarter to 8 in the morning|早上差一刻八点|早七点三刻",
        "15:00:00/17:00:00": "between 3 and 5 pm|下午三点到五点|3-5pm|from 15:00 to 17:00",
        "22:00:00/03:00:00": "10 pm to 3 am",
        "18:00:00/..": "after 6 pm|下午六点以后",
        "../14:00:00": "下午两点之前|no later than 2pm",
        "18:00:00-04:00": "6 pm ET|6 pm New York time",
        "07:05:00": "07:05|seven oh five am|早上七点零五|上午七点五分",
    },
    "number": {
        2: "two|Two|2|２|两|两张|兩個人|2张|二",
        150: "one hundred and fifty|a hundred fifty|一百五|一百五十",
        -4: "-4|−4|minus four|负四",
        2.5: "2.5|two point five|二点五",
        25_000: "25,000|twenty-five thousand|两万五|两万五千",
        0: "zero|0|零",
        30_000: "3万|30k|三万|叁万",
        3: "3 people|3rd|the third|第三|仨",
        2_500_000: "2.5 million|two point five million|250万",
        "3/5": "3 to 5|3-5 people|三到五个",
        "2/..": "at least two|2+|两个以上",
    },
    "datetime": {
        "2026-10-15T17:00:00+08:00": "tomorrow at 5 pm|5pm tomorrow|tomorrow afternoon at five"
        "|明天下午五点|周四17点|October 15, 17:00|2026-10-15T17:00|in 31 hours",
        "2026-10-14T20:00:00+08:00": "tonight at 8|今晚八点",
        "2026-10-14T10:01:01+08:00": "one minute and one second from now",
        "2026-11-04": "in three weeks",
        "17:00:00": "5 pm",
        "2026-11-02T10:30:00+08:00": "2026-11-02T10:30:00|2026-11-02 10:30|2026/11/02 上午十点半",
        "2026-11-02T14:00:00+00:00": "2026-11-02T14:00:00Z|November 2nd, 2 pm UTC",
        "2026-10-15T20:00:00-04:00": "tomorrow 8pm America/New_York|纽约时间明天晚上八点"
        "|8 pm EDT tomorrow|tomorrow at 8pm New York time|tomorrow 8pm UTC-4|美东时间明晚8点",
        "2026-10-17T01:00:00+08:00": "周五深夜一点|Friday night at 1 am|周六凌晨一点",
        "2026-10-17T00:00:00+08:00": "周五晚上十二点|Friday night at midnight",
        "2026-10-16T22:00:00+08:00/2026-10-17T02:00:00+08:00": "Friday 10pm to 2am"
        "|周五晚上十点到两点",
        "2026-10-15T15:00:00+08:00/2026-10-15T17:00:00+08:00": "3-5pm tomorrow|明天下午三点到五点"
        "|tomorrow afternoon between 3 and 5",
        "../2026-10-15T17:00:00+08:00": "tomorrow before 5pm|by 5 pm tomorrow|明天下午五点前",
    },
    "duration": {
        "PT2H30M": "2.5 hours|two and a half hours|150 minutes|2 hours and 30 mins"
        "|两个半小时|2小时30分",
        "PT30M": "half an hour|30-minute|半小时|半个钟头",
        "P3D": "3 days|for three nights|三天|3晚",
        "P2W": "a fortnight|两周|2个星期",
        "P1Y6M": "a year and a half|一年半|1.5 years",
        "P2D/P3D": "2-3 days|two to three days|两到三天",
        "../PT2H": "under 2 hours|两小时以内|no longer than two hours",
    },
    "money": {
        20: "€20|20 dollars|USD 20|二十块|20|$20 per night|twenty bucks a night",
        2.5: "$2.50|两块五|两块五毛|2 dollars and 50 cents",
        2_000_000: "$2 million|$2m|两百万|200万元",
        "../200": "under $200|两百块以内|$200 or less|up to 200 euros|不超过200元",
        "100/200": "$100-200|between 100 and 200 euros|一百到两百块",
    },
}
UNCERTAIN = {
    "date": "01/02|10/11|1/2/2027|3/26/23|15|Wednesday|this Monday|last Monday|October 13|last June"
    "|February 30|2027-02-29|the 32nd|the 0th|0月5日|Tuesday, November 2nd|Mondays|every Friday"
    "|Friday or Saturday|May 5 1030|八月十五|农历八月十五日|May to September|the 1990s|first Sunday"
    "|两三天后|5 pm|in 2 hours|demain|tomorrow at 5 pm|Easter weekend|later this week|月底",
    "time": "6 o'clock|6|9:30|10:30|2100|四点|七点半|下午|between 5 and 6|around 6 pm|6 pm EST"
    "|6 pm CST|6 pm Gotham time|13 am|25:00|9:75 pm|下午三四点"
    "|下午三点五|下午四点多|two hours|in 30 hours|tomorrow at 5 pm|tomorrow|ten to six pm",
    "number": "两三|二三十|十几|一点|一亿三|二十两|two or three|one two|hundreds|twenties|a few"
    "|007|1,5|1.2.3|10²|1e5|nan|50%|1234567890123456|two to three hundred|a million and a half",
    "datetime": "tomorrow morning|tonight|tomorrow at 5|Friday at midnight|in 3 weeks and a half",
    "duration": "三天两晚|a few days|3|tomorrow|两个多小时",
    "money": "一百多块|3 people|$20 or €30|dollars",
}


@pytest.mark.parametrize(
    ("kind", "expected"), [(kind, expected) for kind in CERTAIN for expected in CERTAIN[kind]]
)
def test_certain_forms_are_resolved(kind, expected):
    found = {text: value(kind, text) for text in CERTAIN[kind][expected].split("|")}
    assert found == dict.fromkeys(found, expected)
    assert {type(each) for each in found.values()} == {type(expected)}


@pytest.mark.parametrize("kind", UNCERTAIN)
def test_uncertain_forms_stay_text(kind):
    found = {text: value(kind, text) for text in UNCERTAIN[kind].split("|")}
    assert found == dict.fromkeys(found)


IN_SENTENCES = """
[下午](time)[四点](time) = 16:00:00 16:00:00
明晚[八点](time) = 20:00:00
[下午三点](time)到[五点](time) = 15:00:00 17:00:00
[下午三点](time)半 = 15:30:00
[09:30](time) pm = 21:30:00
[six](time) tomorrow morning = 06:00:00
ten to [eleven am](time) = -
between [5](time) and [6 pm](time) = 17:00:00 18:00:00
between 5 and [6 pm](time) = 17:00:00/18:00:00
[下午六点](time)前到 = ../18:00:00
at [5 pm](time) next time = 17:00:00
how about [5 pm](time) = 17:00:00
around [5 pm](time) tomorrow = -
good morning, [at 7](time) = -
[tomorrow](date) after [6 pm](time) = 2026-10-15 18:00:00/..
一个[半小时后](datetime) = 2026-10-14T11:30:00+08:00
London time [tomorrow 8pm](datetime) = 2026-10-15T20:00:00+01:00
departure time [tomorrow 8pm](datetime) = 2026-10-15T20:00:00+08:00
波士顿时间[明晚八点](datetime) = -
[2026-11-02T14:00:00](datetime)Z = 2026-11-02T14:00:00+00:00
[下周五](date)[两张](number)多少钱 = 2026-10-23 2
[周五](date)[20点](time) = 2026-10-16 20:00:00
查一下[周五](date)的票 = 2026-10-16
[下周](date)一起去 = 2026-10-19/2026-10-25
[明天](date)前往北京 = 2026-10-15
may I leave on [Friday](date) = 2026-10-16
[tomorrow](date) first class = 2026-10-15
in [November](date) 2 people = 2026-11-01/2026-11-30
from [March 3](date) to [March 5](date) = 2027-03-03 2027-03-05
next [Friday](date) = 2026-10-23
下[下周五](date)从北京到上海 = 2026-10-30
下[下个月五号](date) = 2026-12-05
两周后的[周五](date) = 2026-10-30
明年的[今天](date) = 2027-10-14
大[后天](date) = 2026-10-17
[周五](date)30号 = 2026-10-30
[tomorrow](date) fortnight = 2026-10-29
the [Friday](date) before Christmas = 2026-12-18
the [Friday](date) before the wedding = -
two working days after [Friday](date) = -
the end of [June](date) = -
july [seventh](date) = 2027-07-07
wednesday the [nineteenth](date) = -
[November 2nd](date), 2031 = 2031-11-02
明年我想[十一月二号](date)走 = 2027-11-02
农历[八月十五号](date) = -
next week I fly on [Friday](date) = 2026-10-23
on [Friday](date) I fly, I mean next week = -
out on [March 3rd](date), back on [the 5th](date) = 2027-03-03 2027-03-05
out on [March 30](date), back on [the 2nd](date) = 2027-03-30 2027-04-02
change [March 30](date) to [the 2nd](date) = 2027-03-30 2027-03-02
change [Friday](date) to [Thursday](date) = 2026-10-16 -
[11月3号](date)去，[5号](date)回来 = 2026-11-03 2026-11-05
[下周五](date)去，[周日](date)回 = 2026-10-23 2026-10-25
every [Monday](date) and [Friday](date) = - -
每[周五](date) = -
not on [Friday](date) = -
[周五](date)不行 = -
I missed my flight on [Monday](date) = -
I missed my flight and need one on [Monday](date) = 2026-10-19
[5月12号](date)的票没坐上 = -
[October 12th](date:past) = 2026-10-12
[October 12th](date:future) = 2027-10-12
I flew on [Monday](date:past) = 2026-10-12
twenty [two](number) = 22
set it to –[4](number) = -4
flight CA-[4](number) = 4
[two](number) hundred = 200
[2](number).5 = 2.5
[两](number)个半小时 = 2.5
零下[18](number)度 = -18
[18](number) degrees below zero = -18
[两](number)块五 = 2.5
[两百](number)多 = -
[50](number)% = -
[2](number) adults and [1](number) child = 2 1
[3](number) to [5](number) = 3 5
under [$200](money) = ../200
[两百块](money)两张 = 200
for [3 days](duration) from [Friday](date) = P3D -
[two](other) = -
arrive Nov 28 and leave on [the 2nd](date) = -
pick up Dec 29, drop off [the 4th](date) = 2027-01-04
I'm busy next week so [Friday](date) = -
下周没空，[周五](date)行吗 = -
[$100](money) minimum = 100/..
[2 rooms](number) at least 4 stars = -
under about [$100](money) = -
[5pm](time) latest = ../17:00:00
up to [Friday](date) = -
[周五](date)或之前 = ../2026-10-16
[周五](date)提前一天 = -
[周五](date)的前一晚 = -
[500元](money)起 = 500/..
[the 20th](date) may work = -
to Cape May on [the 20th](date) = -
in May on [the 20th](date) = 2027-05-20
to Easter Island on [the 20th](date) = -
Cathay Pacific [9am](time) = -
[3pm](time) in Tokyo time = 15:00:00+09:00
a table for 2 [tomorrow night](datetime) = -
[2](number) grand suites = -
[2](money) grand for the lot = 2000
[2 adults](number) + 1 child = -
[$300](money) and over 4 stars = -
I'll stop by [tomorrow](date) = 2026-10-15
the night before [Christmas](date) = 2026-12-24
an hour earlier than [5pm](time) = 16:00:00
push it [2 hours later](time) = -
around [November 3rd](date) = -
[Nov 3](date) '27 = 2027-11-03
[2 hours](duration) 30 = PT2H30M
[1.200 euros](money) = -
increase it from 2 to [4](number) people = 4
I can't leave before [9am](time) = -
I don't want to pay more than [$200](money) = -
not before [9am](time) = 09:00:00/..
no problem, after [9am](time) = 09:00:00/..
[3rd](date) or 4th of December = -
leave Nov 3 and return [Nov 3](date) = 2026-11-03
out on Saturday and back [Saturday](date) = -
my wedding is Dec 5 so I arrive [Dec 3](date) = -
leave Dec 31 and arrive [Jan 1](date) = 2027-01-01
I booked on [Monday](date) = -
I booked a room for [Monday](date) = 2026-10-19
missing since [Monday](date) = 2026-10-12/..
去加拿大[后天](date)的机票 = -
确认下[周五](date)的航班 = -
我要下[周五](date)的票 = 2026-10-23
[下周](date)三亚的酒店 = -
[下周](date)三的酒店 = 2026-10-21
[下午三点](time)前门见 = -
[一张](number)到九江 = -
[明天](date)晚一点 = 2026-10-15
不想超过[五百块](money) = -
不能超过[五百块](money) = ../500
有没有[五百块](money)以内的 = ../500
[1千5](money) = 1500
[周一](date)买的票 = -
[台灣時間晚上八點](time) = 20:00:00+08:00
"""


@pytest.mark.parametrize("row", IN_SENTENCES.strip().splitlines())
def test_neighbouring_words_complete_a_value_or_leave_it_text(row):
    marked, expected = row.split(" = ")
    assert " ".join("-" if own is None else str(own) for own in values(marked)) == expected


def test_a_night_goes_on_past_midnight():
    late, later = (moment(f"2026-10-14T{clock}", "Asia/Taipei") for clock in ("22:00", "00:30"))
    assert value("datetime", "今天夜里两点", late) == "2026-10-15T02:00:00+08:00"
    assert value("datetime", "tonight at 2 am", later) is None


def test_money_has_a_code_only_where_it_is_certain():
    units = {"€5": "EUR", "$5": "$", "五块": "块", "5 Swiss francs": "CHF", "HK$5": "HKD"}
    for text, unit in (units | {"5泰铢": "THB", "$5 CAD": "CAD", "5": None}).items():
        RESOLVER.resolve(text, [slot := Slot("money", 0, len(text), text, text, 1.0)], WEDNESDAY)
        assert (slot.value, slot.unit) == (5, unit)


def test_resolve_needs_no_model():
    clock = {"now": "2026-10-14T10:00", "timezone": "Asia/Taipei"}
    assert recurra.resolve("back next Friday", "date", span=(5, 16), **clock) == "2026-10-23"
    assert recurra.resolve(" next Friday? ", "date", **clock) == "2026-10-23"
    assert recurra.resolve("", "date") is recurra.resolve("soon", "date") is None
    with pytest.raises(KindError, match="one of the kinds date, time"):
        recurra.resolve("1", "day")
    for span in (1, 0), (0, 2), (-1, 1), "01", (0.0, 1):
        with pytest.raises(recurra.RecurraError, match=r"Expected a span \(start, end\) within"):
            recurra.resolve("1", "number", span=span)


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
        assert value("date:future", text, now) == expected.isoformat()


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
    slots = [Slot("date", 0, 4, "tmrw", "tomorrow", 1), Slot("date", 6, 9, "tbd", "Open", 1)]
    RESOLVER.resolve("tmrw? tbd", slots, WEDNESDAY)
    assert [slot.value for slot in slots] == ["2026-10-15", "Open"]


def test_mistakes_are_named():
    with pytest.raises(KindError, match="'when' to be one of date, time, datetime, number"):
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
    assert isinstance(found := value("number", text), int | float | None) or "/" in found
    for kind, shape in ("date", r"\d{4}-\d\d-\d\d"), ("time", r"\d\d:\d\d:\d\d"):
        end = rf"({shape}|\.\.)"
        assert (found := value(kind, text)) is None or re.fullmatch(f"{shape}|{end}/{end}", found)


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
    manual = (Path(__file__).parents[2] / "docs" / "values.md").read_text("utf-8")
    rows = re.findall(rf"^\| `({'|'.join(KINDS)})` \| `(.+)` \| `(.+)` \|$", manual, re.MULTILINE)
    assert {kind for kind, _, _ in rows} == {kind for kind in KINDS if ":" not in kind}
    for kind, texts, expected in rows:
        assert {value(kind, text) for text in texts.split("`, `")} == {json.loads(expected)}


@pytest.mark.parametrize(
    ("text", "value"),
    [("any day after Friday", "2026-10-17/.."), ("some day before Friday", "../2026-10-15")],
)
def test_any_day_beside_another_is_a_bound(text, value):
    span = text.index("Friday"), len(text)
    assert recurra.resolve(text, "date", span=span, now="2026-10-14T10:00") == value
