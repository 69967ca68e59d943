"""The memory and the operators of compiled Python. Each checks its operands' tags and bounds.

A *view* is a string, table or tuple with the items of a sequence, or the keys of a dict or a set.
"""

from recurra.export.native.python.machine import (
    BOOL,
    DICT,
    END,
    FIRST_CLASS,
    FLOAT,
    FLOAT32,
    HEAP,
    INT32,
    KEY,
    LIST,
    NONE,
    OBJECT,
    OLDEST,
    RECORD,
    SET,
    STR,
    TOP,
    TUPLE,
    UINT8,
    UINT16,
    UINT32,
    UINT64,
    Status,
    Word,
    constants,
    fail,
    float_sum,
    load,
    machine,
    store,
    to_float,
    workspace,
)

LOWER_HALF = 2**32 - 1
KEYS, VALUES, ORDER = 1, 2, 3
_SIGN = -(2**63)


@machine
def word(kind: int, count: int, offset: int) -> Word:
    return kind << 56 | count << 32 | offset


@machine
def tag(value: Word) -> Word:
    return value >> 56


@machine
def size(value: Word) -> Word:
    return value >> 32 & 0xFFFFFF


@machine
def address(value: Word) -> Word:
    offset = value & LOWER_HALF
    return offset + (constants() if offset < HEAP else workspace() - HEAP)


@machine
def field(value: Word, number: int) -> Word:
    return load(address(value) + 8 * number, 8)


@machine
def class_of(value: Word) -> Word:
    """The tag, or for an instance a higher number."""
    return FIRST_CLASS + (size(value) >> 8) if RECORD <= tag(value) <= OBJECT else tag(value)


# Memory. Nothing is freed by itself, but a function's allocations go together as it returns.


@machine
def allocate(count: int) -> Word:
    """The offset of so many bytes."""
    top = load(workspace() + TOP, 8)
    if count > load(workspace() + END, 8) - top:
        fail(Status.WORKSPACE_TOO_SMALL)
    store(workspace() + TOP, 8, top + (count + 7 & -8))
    return top


@machine
def enter() -> Word:
    """Begin a function's region, and give what `leave` needs."""
    saved = load(workspace() + OLDEST, 8) << 32 | load(workspace() + TOP, 8)
    store(workspace() + OLDEST, 8, LOWER_HALF)
    return saved


@machine
def leave(saved: int, result: Word) -> Word:
    """Free the region, unless an older object or the result may lead into it.

    A string moves to the region's start, and an empty tuple needs no room.
    """
    start, oldest, before = saved & LOWER_HALF, load(workspace() + OLDEST, 8), saved >> 32
    if oldest >= start:
        if tag(result) < KEY or result & LOWER_HALF < start:
            store(workspace() + TOP, 8, start)
        elif tag(result) == STR or (tag(result) == TUPLE and size(result) == 0):
            moved = word(tag(result), size(result), start)
            store(workspace() + TOP, 8, start + (4 * copy(moved, 0, result) + 7 & -8))
            result = moved
    if before & LOWER_HALF < oldest:
        store(workspace() + OLDEST, 8, before & LOWER_HALF)
    return result


@machine
def change(value: Word, held: Word) -> Word:
    """The address of an object that is about to change, and then to hold this other value."""
    offset = value & LOWER_HALF
    if offset < HEAP:
        fail()
    is_newer = tag(held) >= KEY and held & LOWER_HALF >= offset
    if is_newer and offset < load(workspace() + OLDEST, 8):
        store(workspace() + OLDEST, 8, offset)
    return workspace() - HEAP + offset


@machine
def set_field(value: Word, number: int, new_value: Word) -> None:
    store(change(value, new_value) + 8 * number, 8, new_value)


# Numbers


@machine
def is_integer(value: Word) -> bool:
    return bool(tag(value) <= 0)


@machine
def integer(value: Word) -> Word:
    if tag(value) > 0 and tag(value) != BOOL:
        fail()
    return value if tag(value) <= 0 else value & 1


@machine
def boxed(key: int) -> Word:
    if key >> 55 == 0:
        return key
    result = word(KEY, 0, allocate(8))
    store(address(result), 8, key)
    return result


@machine
def unboxed(key: Word) -> Word:
    return field(key, 0) if tag(key) == KEY else key


@machine
def float_bits(number: Word) -> Word:
    return number & LOWER_HALF if tag(number) == FLOAT else to_float(_whole(number))


@machine
def _whole(number: Word) -> Word:
    return number & 1 if tag(number) == BOOL else number


# Sequences


@machine
def width(kind: int) -> int:
    """The bytes of an item."""
    return 8 if kind >= UINT64 else 1 if kind == UINT8 else 2 if kind == UINT16 else 4


@machine
def new(kind: int, count: int) -> Word:
    """A view whose items are yet to be stored."""
    if count >> 24 != 0:
        fail(Status.WORKSPACE_TOO_SMALL)
    return word(kind, count, allocate(count * width(kind)))


@machine
def view(value: Word) -> Word:
    if tag(value) >= DICT:
        value = field(value, KEYS)
    if tag(value) == LIST:
        return word(TUPLE, field(value, 0), field(value, 1) & LOWER_HALF)
    if tag(value) == RECORD:
        return word(TUPLE, size(value) & 255, value & LOWER_HALF)
    if not STR <= tag(value) <= TUPLE:
        fail()
    return value


@machine
def length(value: Word) -> Word:
    if tag(value) == STR:
        return size(value)
    return field(value, 0) if tag(value) >= LIST else size(view(value))


@machine
def unpacked(value: Word, count: int) -> Word:
    items = view(value)
    if size(items) != count:
        fail()
    return items


@machine
def item(items: Word, place: int) -> Word:
    """An item of a view, at a place that is known to be within it."""
    kind, start = tag(items), address(items)
    if kind == TUPLE:
        return load(start + 8 * place, 8)
    if kind == STR:
        return word(STR, 1, (items & LOWER_HALF) + 4 * place)
    if kind == INT32:
        return load(start + 4 * place, 4) << 32 >> 32
    if kind == UINT32:
        return load(start + 4 * place, 4)
    if kind == UINT16:
        return load(start + 2 * place, 2)
    if kind == UINT8:
        return load(start + place, 1)
    if kind == FLOAT32:
        return word(FLOAT, 0, load(start + 4 * place, 4))
    key = load(start + 8 * place, 8)
    return key if key >> 55 == 0 else word(KEY, 0, (items & LOWER_HALF) + 8 * place)


@machine
def part(items: Word, start: int, stop: int) -> Word:
    """A view of some of a view's items."""
    return word(tag(items), stop - start, (items & LOWER_HALF) + start * width(tag(items)))


@machine
def copy(target: Word, place: int, items: Word) -> Word:
    """Store a view's items in a new string or tuple from `place` on, and give the next place."""
    start, source = address(target), address(items)
    if tag(target) != STR:
        for n in range(size(items)):
            store(start + 8 * (place + n), 8, item(items, n))
    elif tag(items) == STR:
        for n in range(size(items)):
            store(start + 4 * (place + n), 4, load(source + 4 * n, 4))
    else:
        fail()
    return place + size(items)


@machine
def as_list(room: Word, count: int) -> Word:
    """A list that owns a new tuple, of which so many items are filled."""
    result = word(LIST, 0, allocate(16))
    store(address(result), 8, count)
    store(address(result) + 8, 8, room)
    return result


@machine
def new_list() -> Word:
    return as_list(word(TUPLE, 0, 0), 0)


@machine
def to_list(values: Word) -> Word:
    items = view(values)
    room = new(TUPLE, size(items))
    return as_list(room, copy(room, 0, items))


@machine
def resize(items: Word, count: int) -> Word:
    """Give a list this length, and give the address of its first item."""
    if tag(items) != LIST:
        fail()
    header = change(items, items)
    if count > size(load(header + 8, 8)):
        room = new(TUPLE, count + (count >> 1) + 6)
        copy(room, 0, view(items))
        store(header + 8, 8, room)
    store(header, 8, count)
    return address(load(header + 8, 8))


@machine
def append(items: Word, value: Word) -> None:
    count = length(items)
    store(resize(items, count + 1) + 8 * count, 8, value)


@machine
def insert(items: Word, place: int, value: Word) -> None:
    count = length(items)
    if not 0 <= place <= count:
        fail()
    start = resize(items, count + 1)
    for n in range(count, place, -1):
        store(start + 8 * n, 8, load(start + 8 * n - 8, 8))
    store(start + 8 * place, 8, value)


@machine
def extend(items: Word, values: Word) -> None:
    more, count = view(values), length(items)
    resize(items, count + size(more))
    copy(view(items), count, more)


@machine
def _place(index: Word, count: int) -> Word:
    place = index + count if index < 0 else index
    if not 0 <= place < count:
        fail()
    return place


@machine
def get_item(value: Word, index: Word) -> Word:
    """`value[index]`, in a form that is short enough to inline."""
    if tag(value) == LIST:
        return field(field(value, 1), _place(index, field(value, 0)))
    if STR <= tag(value) <= TUPLE:
        return item(value, _place(index, size(value)))
    return _get_other(value, index)


@machine
def _get_other(value: Word, index: Word) -> Word:
    if tag(value) == OBJECT:
        return value.__getitem__(index)
    if tag(value) == RECORD:
        return get_item(view(value), index)
    place = find(value, index)
    if place < 0:
        fail()
    return item(view(field(value, VALUES)), place)


@machine
def set_item(value: Word, index: Word, new_value: Word) -> None:
    if tag(value) == LIST:
        change(value, new_value)
        store(address(field(value, 1)) + 8 * _place(index, field(value, 0)), 8, new_value)
    elif tag(value) == FLOAT32:
        store(change(value, None) + 4 * _place(index, size(value)), 4, float_bits(new_value))
    else:
        put(value, index, new_value)


@machine
def bound(index: Word, count: int, default: int, least: int) -> Word:
    """One end of a slice, from `least` to `least + count`."""
    if tag(index) == NONE:
        return default
    place = index + count if index < 0 else index
    return least if place < least else least + count if place > least + count else place


@machine
def get_slice(value: Word, start: Word, stop: Word, step: Word) -> Word:
    items, step = view(value), 1 if tag(step) == NONE else integer(step)
    count = size(items)
    if step > 0:
        start, stop = bound(start, count, 0, 0), bound(stop, count, count, 0)
        count = (stop - start + step - 1) // step if stop > start else 0
    elif step < 0:
        start, stop = bound(start, count, count - 1, -1), bound(stop, count, -1, -1)
        count = (start - stop - step - 1) // -step if start > stop else 0
    else:
        fail()
    if step == 1:
        items = part(items, start, start + count)
        return to_list(items) if tag(value) == LIST else items
    result = new(STR if tag(items) == STR else TUPLE, count)
    for n in range(count):
        copy(result, n, part(items, start + n * step, start + n * step + 1))
    return as_list(result, count) if tag(value) == LIST else result


@machine
def set_slice(items: Word, start: Word, stop: Word, values: Word) -> None:
    """Only with as many values as it replaces."""
    count = length(items)
    start = bound(start, count, 0, 0)
    values = unpacked(values, bound(stop, count, count, 0) - start)
    resize(items, count)
    copy(view(items), start, values)


@machine
def _repeated(first: Word, second: Word, times: int) -> Word:
    """`(first + second) * times`, of the type of `first`."""
    head, tail, place = view(first), view(second), 0
    times = times if times > 0 else 0
    result = new(STR if tag(first) == STR else TUPLE, times * (size(head) + size(tail)))
    for _ in range(times):
        place = copy(result, copy(result, place, head), tail)
    return as_list(result, place) if tag(first) == LIST else result


@machine
def find_text(text: Word, wanted: Word, start: int) -> int:
    """As `str.find`."""
    if tag(text) != STR or tag(wanted) != STR or start < 0:
        fail()
    first, second, count = address(text), address(wanted), size(wanted)
    for place in range(start, size(text) - count + 1):
        same = 0
        while same < count and load(first + 4 * (place + same), 4) == load(second + 4 * same, 4):
            same += 1
        if same == count:
            return place
    return -1


# Dicts and sets are searched by bisection, so constant ones need no hash table.


@machine
def new_dict(kind: int) -> Word:
    result = word(kind, 0, allocate(32))
    store(address(result), 8, 0)
    for number in range(KEYS, ORDER + 1):
        store(address(result) + 8 * number, 8, new_list())
    return result


@machine
def bisect(items: Word, order: Word, key: Word, after: int) -> Word:
    """How many of a view's items are less than `key`, or with `after` no more than it.

    `order` is a view of their places in rising order, or None if they stand so.
    """
    low, high, are_keys = 0, size(items), tag(items) == UINT64 and tag(key) == KEY
    while low < high:
        middle = (low + high) >> 1
        place = middle if tag(order) == NONE else item(order, middle)
        if are_keys is True:  # A model's sets of keys are the longest, and searched the most.
            own, wanted = field(items, place) ^ _SIGN, field(key, 0) ^ _SIGN
        else:
            own, wanted = item(items, place), key
            if not (is_integer(own) and is_integer(key)):
                own, wanted = compare(own, key), 0
        if own < wanted or (own == wanted and after > 0):
            low = middle + 1
        else:
            high = middle
    return low


@machine
def find(table: Word, key: Word) -> Word:
    """The key's place in a dict or a set, or else -1 less its place in their order."""
    if tag(table) < DICT:
        fail()
    keys, order = view(table), field(table, ORDER)
    order = order if tag(order) == NONE else view(order)
    rank = bisect(keys, order, key, 0)
    if rank < size(keys):
        place = rank if tag(order) == NONE else item(order, rank)
        if compare(item(keys, place), key) == 0:
            return place
    return -1 - rank


@machine
def put(table: Word, key: Word, value: Word) -> None:
    place = find(table, key)
    if place >= 0:
        set_item(field(table, VALUES), place, value)
        return
    count = field(table, 0)
    set_field(table, 0, count + 1)
    insert(field(table, ORDER), -1 - place, count)
    append(field(table, KEYS), key)
    append(field(table, VALUES), value)


@machine
def _selected(values: Word, others: Word, kept: bool) -> Word:
    """The set of those values that are among the others, or of those that are not."""
    result = new_dict(SET)
    for value in values:
        if contains(others, value) is kept:
            put(result, value, None)
    return result


# Operators


@machine
def truth(value: Word) -> Word:
    if tag(value) < STR:
        return value << 8 != 0
    return (field(value, 0) if tag(value) >= LIST else size(value)) != 0


@machine
def _family(value: Word) -> Word:
    """Values of different families are never equal, and are ordered by these numbers."""
    kind = tag(value)
    if kind < STR:
        return 0 if kind == NONE else KEY
    return kind if kind == STR or kind == OBJECT or kind >= DICT else TUPLE  # noqa: SIM109


@machine
def _in_order(bits: int) -> int:
    return bits if bits < 2**31 else 2**31 - bits


@machine
def compare(a: Word, b: Word) -> Word:
    """Below 0, 0 or above. Any two values have an order, and lists equal tuples."""
    family = _family(a)
    if a == b or family != _family(b):
        return family - _family(b)
    if family == STR:
        first, second = address(a), address(b)
        for n in range(size(a) if size(a) < size(b) else size(b)):
            if load(first + 4 * n, 4) != load(second + 4 * n, 4):
                return load(first + 4 * n, 4) - load(second + 4 * n, 4)
        return size(a) - size(b)
    if family == TUPLE:
        a, b = view(a), view(b)
        for n in range(size(a) if size(a) < size(b) else size(b)):
            if (order := compare(item(a, n), item(b, n))) != 0:
                return order
        return size(a) - size(b)
    if family == SET:  # Only to tell whether they are equal.
        return 0 if length(a) == length(b) and at_most(a, b) else 1
    if tag(a) == FLOAT or tag(b) == FLOAT:
        a, b = _in_order(float_bits(a)), _in_order(float_bits(b))
    elif tag(a) == KEY or tag(b) == KEY:
        a, b = unboxed(a) ^ _SIGN, unboxed(b) ^ _SIGN
    elif family == DICT:
        fail()
    else:
        a, b = _whole(a), _whole(b)
    return -1 if a < b else 1 if a > b else 0


@machine
def equal(a: Word, b: Word) -> Word:
    return a == b if is_integer(a) and is_integer(b) else compare(a, b) == 0


@machine
def less(a: Word, b: Word) -> Word:
    return a < b if is_integer(a) and is_integer(b) else compare(a, b) < 0


@machine
def at_most(a: Word, b: Word) -> Word:
    if tag(a) == SET:
        return length(_selected(a, b, False)) == 0
    return not less(b, a)


@machine
def contains(values: Word, value: Word) -> Word:
    if tag(values) >= DICT:
        return find(values, value) >= 0
    if tag(values) == STR:
        return find_text(values, value, 0) >= 0
    if tag(values) == OBJECT:
        return values.__contains__(value)
    for each in values:  # noqa: SIM110
        if equal(each, value):
            return True
    return False


@machine
def add(a: Word, b: Word) -> Word:
    if is_integer(a) and is_integer(b):
        return a + b
    if tag(a) >= STR:
        return _repeated(a, b, 1)
    if tag(a) == FLOAT or tag(b) == FLOAT:
        return word(FLOAT, 0, float_sum(float_bits(a), float_bits(b)))
    return integer(a) + integer(b)


@machine
def add_in_place(a: Word, b: Word) -> Word:
    if tag(a) != LIST:
        return add(a, b)
    extend(a, b)
    return a


@machine
def subtract(a: Word, b: Word) -> Word:
    return _selected(a, b, False) if tag(a) >= DICT else integer(a) - integer(b)


@machine
def multiply(a: Word, b: Word) -> Word:
    a, b = (b, a) if tag(b) >= STR else (a, b)
    return _repeated(a, "", integer(b)) if tag(a) >= STR else integer(a) * integer(b)


@machine
def divide(a: Word, b: Word) -> Word:
    a, b = integer(a), integer(b)
    if b <= 0:
        fail()
    return a // b if a >= 0 else -((b - 1 - a) // b)


@machine
def remainder(a: Word, b: Word) -> Word:
    return integer(a) - divide(a, b) * integer(b)


@machine
def bit_and(a: Word, b: Word) -> Word:
    if tag(a) == SET:
        return _selected(a, b, True)
    return a & b if tag(a) == tag(b) == BOOL else integer(a) & integer(b)


@machine
def bit_or(a: Word, b: Word) -> Word:
    if tag(a) == SET:
        return _selected(_repeated(a, b, 1), (), False)
    return a | b if tag(a) == tag(b) == BOOL else integer(a) | integer(b)
