"""Chinese words and rules, in simplified characters. `signs` explains the categories."""

from decimal import Decimal

from recurra.values import amounts, names
from recurra.values.amounts import HALF, UNITS, Amount, at_least, at_most, between
from recurra.values.dates import (
    NOW,
    Step,
    When,
    Year,
    after,
    ahead,
    before,
    beside,
    coming,
    joined,
    not_after,
    not_before,
    nth_in,
    on_date,
    on_day,
    part_of,
    recent,
    same_day_in,
    shifted,
    stepped,
    week_of,
)
from recurra.values.grammar import Lexicon, Rule, require, same
from recurra.values.signs import QUANTITY, dated, in_nights, spanning, timed
from recurra.values.times import at, past, period

_WEEK = ("周", "星期", "礼拜")
_DAYS = (*"一二三四五六", "日天", "末")
_NEW_YEAR = "Chinese New Year"

LEXICON: Lexicon = {
    "Weekday": {
        "|".join(week + day for week in _WEEK for day in own): number
        for number, own in enumerate(_DAYS)
    },
    "Day": {"今天|今日|今儿": 0, "明天|明日|明儿": 1, "后天": 2, "昨天|昨日": -1, "前天": -2},
    "Steps": {"这|本": 0, "下": 1, "上": -1},
    "Period": {
        "凌晨": period("small hours"),
        "早上|早晨|清晨|上午|一早|早": period("morning"),
        "中午": period("noon"),
        "下午|午后": period("afternoon"),
        "傍晚": period("evening"),
        "晚上|晚间|晚": period("night"),
        "夜里|夜间|夜晚|半夜|深夜|夜": period("late night"),
    },
    "Holiday": {
        "元旦|元旦节": names.fixed(1, 1),
        "情人节": names.fixed(2, 14),
        "妇女节": names.fixed(3, 8),
        "五一|劳动节|五一节|五一劳动节": names.fixed(5, 1),
        "儿童节|六一儿童节": names.fixed(6, 1),
        "教师节": names.fixed(9, 10),
        "国庆|国庆节": names.fixed(10, 1),
        "双十节": names.fixed(10, 10),
        "双十一": names.fixed(11, 11),
        "万圣节": names.fixed(10, 31),
        "平安夜|圣诞夜": names.fixed(12, 24),
        "圣诞|圣诞节": names.fixed(12, 25),
        "母亲节": names.nth_weekday(5, 6, 2),
        "父亲节": names.nth_weekday(6, 6, 3),
        "感恩节": names.nth_weekday(11, 3, 4),
        "复活节": names.easter(),
        "除夕|大年三十": names.lunar(_NEW_YEAR, -1),
        "春节": names.lunar(_NEW_YEAR),
        "元宵节": names.lunar(_NEW_YEAR, 14),
        "清明|清明节": names.lunar("Tomb-Sweeping Day"),
        "端午|端午节": names.lunar("Dragon Boat Festival"),
        "中秋|中秋节": names.lunar("Mid-Autumn Festival"),
        "重阳|重阳节": names.lunar("Double Ninth Festival", country="MO"),
    },
    "Unit": {
        "秒|秒钟": UNITS["second"],
        "分钟": UNITS["minute"],
        "个? 小时|钟头": UNITS["hour"],
        "天": UNITS["day"],
        "个? 晚|晚上|夜": UNITS["night"],
        "个? 周|星期|礼拜": UNITS["week"],
        "个 月": UNITS["month"],
        "年": UNITS["year"],
    },
    "Scale": {
        "打": 12,
        "百": 100,
        "千": 10**3,
        "万": 10**4,
        "百万": 10**6,
        "千万": 10**7,
        "亿": 10**8,
    },
    "Minus": "负 零下",
    "Counter": "张 个 位 人 名 间 份 件 只 杯 瓶 次 台 辆 岁 度 斤 米 层 双 条 个人 张票",
    "Currency": {"元": "元", "块|块钱": "块", "人民币": "CNY", "美元|美金|美刀": "USD"}
    | {"港币": "HKD", "台币|新台币": "TWD", "欧|欧元": "EUR", "日元": "JPY"},
    # Words that change a value beside them
    "Negation": "每 每个 每逢 除了 不是 不要 不在 别在 不能",
    "Pointer": "那 那个 同 同一 农历 阴历 正月 腊月 大 次 隔 前 后 之前 之后 以前 以后",
    "Portion": "初 中 底 末 上旬 中旬 下旬 期间 假期 前半 后半 上半 下半",
    "Minute": "半 差 过 刻 分 多",
    "Part": "点 半 多 几 余 来 分之 折 成 倍",
    "Divider": "点 分之",
    "Glue": "的",
    "Filler": "的 在 于 那天 当天 这天",
    "Other": "一下 一起 一共 一直 一定 一般 一样 一些 一等 二等 前往 前台 前面 "
    "后面 后排 多少 多久 多长 天气 天津 上海 下单 日本 号线 号楼 号车 "
    "号门 号房 号码 起飞 起床 分别 点餐 点菜 到达 中国 中山 打车 打折 "
    "打印 打算 打电话 来回 过来 早上好 晚上好 下午好 上午好 早餐 晚餐 晚点 夜宵 "
    "大人 成人 成都 大连 半价 差不多 早一点 晚一点 号航站楼 号站台 号出口",
}

OVERLAPS = r"(?:[一剩以线楼]下|[马网加以线楼路]上)$", r"一[起共直定般样些下]"
"""Words just before and after a slot, whose 下 or 一 is no part of a date."""


def _further(first: int, second: int) -> int:
    """下下周"""
    require(first * second > 0)
    return first + second


def _one_more(days: int) -> int:
    """大后天"""
    require(abs(days) > 1)
    return days + (1 if days > 0 else -1)


def _decimal(whole: Amount, digits: str) -> Amount:
    require(whole.spelt)
    return whole._replace(value=amounts.plus(whole, Decimal(f"0.{digits}")).value)


def _tenths(whole: Amount, tenths: int, hundredths: int = 0) -> Amount:
    """两块五, 两块五毛三"""
    require(whole.currency in ("元", "块") and tenths < 10 and hundredths < 10)
    return amounts.plus(whole, Decimal(10 * tenths + hundredths) / 100)


def _day_and(days: int, part: str) -> When:
    return joined(When(Step("day", days)), period(part))


def _weekday(number: int) -> int:
    require(1 <= number <= 7)
    return number - 1


def _of_new_year(day: int) -> When:
    require(1 <= day <= 15)
    return When(holiday=names.lunar(_NEW_YEAR, day - 1))


_DAY = "日|号"
_TO = "到|至"
_AFTER, _BEFORE = "后|之后|以后", "前|之前|以前"

RULES: list[Rule] = [
    # Days
    ("Day", "大 Day", _one_more),
    ("Steps", "Steps Steps", _further),
    ("Weekday", "周|星期|礼拜 Figures", _weekday),
    ("When", "Steps 一? 个? 周|星期|礼拜", lambda steps: stepped(steps, "week")),
    ("When", "Steps 一? 个? 月", lambda steps: stepped(steps, "month")),
    ("When", "Steps 个? 季度", lambda steps: stepped(steps, "quarter")),
    ("When", "Steps 个? Weekday", lambda steps, day: When(Step("week", steps), weekday=day)),
    *(
        ("When", f"{word}年", lambda steps=steps: stepped(steps, "year"))
        for steps, word in enumerate("前去今明后", -2)
    ),
    ("When", "Year 年", lambda year: When(Year(year))),
    ("When", "Minutes 年 Int 月|月份", lambda year, month: on_date(month, None, 2000 + year)),
    ("When", "Int 月|月份", on_date),
    ("When", f"Int {_DAY}", on_day),
    ("When", "Int 月 Figures", on_date),
    ("When", "大年初 Int", _of_new_year),
    ("When", "When 的 When", joined),
    ("When", "When 的? Day", lambda when, days: same_day_in(when, When(Step("day", days)))),
    ("When", "When 的? 第 Int 个 Weekday", lambda month, nth, weekday: nth_in(nth, weekday, month)),
    ("When", "When 的? 最后一个 Weekday", lambda month, weekday: nth_in(-1, weekday, month)),
    ("When", "When 的? 最后一天", lambda month: joined(When(day=-1), dated(month))),
    ("When", "When 那周|那一周|当周", week_of),
    ("When", "When 的? 第? Int 季度", lambda year, n: part_of("quarter", n, year)),
    ("When", "When 的? 上半年|前半年", lambda year: part_of("half", 1, year)),
    ("When", "When 的? 下半年|后半年", lambda year: part_of("half", 2, year)),
    ("When", f"When {_BEFORE} 的 Weekday", lambda base, day: beside(When(weekday=day), -1, base)),
    ("When", f"When {_AFTER} 的 Weekday", lambda base, day: beside(When(weekday=day), 1, base)),
    # Distances
    ("When", "现在", lambda: NOW),
    ("When", f"Duration {_AFTER}", lambda duration: shifted(duration, 1)),
    ("When", "再? 过 Duration", lambda duration: shifted(duration, 1)),
    ("When", f"Duration {_BEFORE}", lambda duration: shifted(duration, -1)),
    ("When", f"When 的? {_AFTER} 的? Duration", lambda base, length: shifted(length, 1, base)),
    ("When", f"When 的? {_BEFORE} 的? Duration", lambda base, length: shifted(length, -1, base)),
    # Times
    ("When", "今早|今晨", lambda: _day_and(0, "morning")),
    ("When", "明早|明晨", lambda: _day_and(1, "morning")),
    ("When", "今晚|今晚上|今夜", lambda: _day_and(0, "night")),
    ("When", "明晚|明晚上", lambda: _day_and(1, "night")),
    ("When", "昨晚|昨晚上|昨夜", lambda: _day_and(-1, "night")),
    ("When", "正午", lambda: joined(at(12), period("noon"))),
    ("When", "午夜", lambda: joined(at(12), period("midnight"))),
    ("When", "Int 点|时 钟|整?", at),
    ("When", "Int 点|时 半", lambda hour: at(hour, 30)),
    ("When", "Int 点|时 Minutes", at),
    ("When", "Int 点|时 过? Int 分", at),
    ("When", "Int 点|时 Int 分 Int 秒", at),
    ("When", "Int 点|时 Int 刻", lambda hour, quarters: at(hour, 15 * quarters)),
    ("Past", "差 Int 分|分钟", lambda minutes: -minutes),
    ("Past", "差 一 刻", lambda: -15),
    ("When", "Past 到? When", past),
    ("When", "When Past", lambda when, minutes: past(minutes, when)),
    # Ranges and bounds
    ("Interval", f"从? End {_TO} End 之间|间|为止?", spanning),
    ("Interval", "End 和|与 End 之间|间", spanning),
    ("Interval", f"When {_AFTER}", after),
    ("Interval", f"When {_BEFORE}", before),
    ("Interval", "When 过后", after),
    ("Interval", f"When 或|及 {_AFTER}", not_before),
    ("Interval", f"When 或|及 {_BEFORE}", not_after),
    ("Interval", "到 When 为止", not_after),
    ("Interval", "晚于 When", after),
    ("Interval", "早于 When", before),
    ("Interval", "从 When 起|开始", not_before),
    ("Interval", "不早于|最早 When", not_before),
    ("Interval", "不要|不能|别 早于 When", not_before),
    ("Interval", "不要|不能|别 晚于 When", not_after),
    ("Interval", "不晚于|最晚|最迟|截至|截止|截止到 When", not_after),
    ("Interval", "未来? Duration 内|之内|以内", ahead),
    ("Interval", "未来|接下来|今后 的? Duration", coming),
    ("Interval", "过去的|过去 Duration", recent),
    # Amounts
    ("Number", "Number 点 Digits", _decimal),
    ("Count", "俩 人?", lambda: amounts.counted(Amount(Decimal(2)))),
    ("Count", "仨 人?", lambda: amounts.counted(Amount(Decimal(3)))),
    ("Rank", "第 Number|Count", amounts.rank),
    ("Fraction", "Int 分之 Int", lambda below, above: amounts.fraction(above, below)),
    ("Number", "Number 又 Fraction", amounts.and_fraction),
    ("Count", "Count 半", lambda count: amounts.plus(count, HALF)),
    ("Count", "Minus Count", lambda _, count: amounts.negative(count)),
    ("Money", "Money Int", _tenths),
    ("Money", "Money Int 毛|角 钱?", _tenths),
    ("Money", "Money Int 毛|角 Int 分?", _tenths),
    ("Money", "Money 半", lambda whole: _tenths(whole, 5)),
    ("Money", "Int 毛|角 钱?", lambda tenths: _tenths(Amount(Decimal(0), "元"), tenths)),
    ("Duration", "半 Unit", lambda unit: unit.times(HALF)),
    ("Duration", "Number 个 半 Unit", amounts.and_a_half),
    ("Duration", "Number 个 半 月", lambda count: amounts.and_a_half(count, UNITS["month"])),
    ("Duration", "Duration 半", lambda duration: amounts.and_part(duration, HALF)),
    ("Duration", "Duration 又|零 Duration", amounts.followed_by),
    ("Duration", "Duration Int 分", amounts.and_minutes),
    ("Duration", "一 刻 钟", lambda: UNITS["minute"].times(15)),
    ("Bounds", f"从? {QUANTITY} {_TO} {QUANTITY} 之间?", between),
    ("Bounds", f"{QUANTITY} 内|以内|之内|以下|及以下|往下|封顶", at_most),
    (
        "Bounds",
        f"不超过|不到|低于|少于|小于|最多|至多|不高于|不多于 {QUANTITY}",
        at_most,
    ),
    ("Bounds", f"不要|不能|别 超过|高于|多于 {QUANTITY}", at_most),
    ("Bounds", f"{QUANTITY} 以上|及以上|往上", at_least),
    ("Bounds", "Money 起", at_least),
    ("Bounds", f"超过|高于|多于|大于|最少|至少|不低于|不少于 {QUANTITY}", at_least),
    # What leaves a value open
    ("Vague", "大约|大概|约 When", timed),
    ("Vague", "When 左右|前后|不行|不可以|没空|以外|之外|除外", same),
    ("Vague", "Vague 和|或|或者|、|跟 When", lambda _, when: when),
    ("Vague", f"Number 或|或者 {QUANTITY}", lambda _, quantity: quantity),
    ("Vague", "When 往后|往前|隔天|次日", same),
    ("Vague", "When 提前|推迟|延后 Duration", lambda when, _: when),
    (
        "Vague",
        f"When 的? {_BEFORE}|{_AFTER} Duration",
        lambda when, nights: in_nights(nights, when),
    ),
    ("Vague", "比 When", same),
    ("Vague", f"{QUANTITY} 出头", same),
    ("Vague", "When 的? 第 Count|Duration", lambda when, _: when),
]

PAST = (
    "没(?:[坐赶]上|[去走]成|收到)|错过|误[了机车]|[去坐来住]过|(?:晚点|延误)了|当时|上次|丢了|落在"
    "|已经.{1,3}了|(?<=[一二三四五六日天号 ])[买订付退]的"
)
FUTURE = "想|要|帮|请|打算|改|再|重新|准备"
RETURN = "回|返|退房|离店|还车"
ONWARD = "到达|然后"
CHANGE = "改|换|推迟|提前|延期|延长|挪|增加|减少"
DENIAL = r"(?<![能可要是行])不(?![好错过])|(?<![特分区级])别(?!的)|(?<!有)没"
UNAVAILABLE = "没空|不行|不在|有事|很忙|满了|没票"
ALTERNATIVE = "或|还是"

# No space marks where a word ends, so a character is safe only beside a common short word.
_LEADS = "我们你在是到至于从成为要想的了有和或者那就等把天张票请问"
_FOLLOWS = (
    "的去到出走回要有吧吗呢啊从飞坐订买在能可都就也还我给帮见入退离起发开送接抵左之以钱整"
    "必得才再最这那不没行好来把会或和跟"
)
LOOSE_START = f"(?<=[一-鿿])(?<![{_LEADS}])[大下上本]"  # 加拿大[后天], 确认下[周五]
LOOSE_END = (  # [下周]三亚, [明天]前门
    "(?:(?<=[一二三四五六七八九十百千万半])|(?<=[^之以][前后内])|(?<=[周期拜][天日]))"
    f"(?![{_FOLLOWS}]|小时|钟头|月)[一-鿿]"
)
