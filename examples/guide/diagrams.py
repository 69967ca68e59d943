"""The guide's diagrams. draw.py saves them."""

from itertools import pairwise

import matplotlib.pyplot as plt
import torch
import worked
from matplotlib.figure import Figure
from matplotlib.patches import Circle, FancyArrowPatch, FancyBboxPatch

INK, FAINT, BLUE, RED = "#22303c", "#8794a0", "#1667ad", "#c9402a"
INPUT, STATE, OUTPUT, GATE, LOSS = "#eef1f4", "#d3e6f7", "#dff0dc", "#fdecc8", "#fadcd6"
Point = tuple[float, float]


class Sheet:
    """A drawing whose unit is half an inch."""

    def __init__(self, width: float, height: float) -> None:
        self.figure = plt.figure(figsize=(width / 2, height / 2))
        self._axes = self.figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(0, height))
        self._axes.set_axis_off()

    def text(self, x: float, y: float, text: str, **style: object) -> None:
        self._axes.text(x, y, text, **{"ha": "center", "va": "center", "color": INK} | style)

    def box(self, x: float, y: float, text: str, fill: str, width: float = 1.7) -> None:
        corner, style = (x - width / 2, y - 0.35), "round,pad=0,rounding_size=0.14"
        self._axes.add_patch(FancyBboxPatch(corner, width, 0.7, style, fc=fill, ec=FAINT, zorder=3))
        self.text(x, y, text, zorder=4)

    def operation(self, x: float, y: float, sign: str) -> None:
        self._axes.add_patch(Circle((x, y), 0.25, fc="white", ec=INK, zorder=3))
        self.text(x, y, sign, zorder=4, size=12)

    def line(self, *points: Point, colour: str = INK, weight: float = 1.2) -> None:
        self._axes.plot(*zip(*points, strict=True), color=colour, lw=weight)

    def arrow(self, *points: Point, colour: str = INK, weight: float = 1.2) -> None:
        """Through all the points, with a head at the last."""
        self.line(*points[:-1], colour=colour, weight=weight)
        head = {"arrowstyle": "-|>", "mutation_scale": 11, "shrinkA": 0, "shrinkB": weight}
        self._axes.add_patch(FancyArrowPatch(*points[-2:], color=colour, lw=weight, **head))

    def column(self, x: float, boxes: list[tuple[str, str]], width: float = 1.7) -> None:
        """Boxes from the bottom up, 1.5 apart, each with an arrow to the next."""
        for number, (text, fill) in enumerate(boxes):
            y = 0.6 + 1.5 * number
            self.box(x, y, text, fill, width)
            if number:
                self.arrow((x, y - 1.15), (x, y - 0.35))


def unrolled() -> Figure:
    """The linear Elman network on the same inputs in two orders."""
    sheet = Sheet(18, 5)
    for y, name in ((0.6, "input $x$"), (2.1, "state $h$"), (3.6, "output $y$")):
        sheet.text(0.2, y, name, ha="left")
    titles = ("One order", "Another order")
    for left, title, order in zip((3.2, 11.6), titles, worked.ORDERS, strict=True):
        inputs = torch.tensor(order)
        sheet.text(left + 2.6, 4.55, title, weight="bold")
        for step, values in enumerate(zip(inputs, *worked.linear_elman(inputs), strict=True)):
            x = left + 2.6 * step
            labels = ["[{:g}, {:g}]".format(*value.tolist()) for value in values]
            sheet.column(x, list(zip(labels, (INPUT, STATE, OUTPUT), strict=True)))
            if step:
                sheet.arrow((x - 1.75, 2.1), (x - 0.85, 2.1), colour=BLUE, weight=2)
    return sheet.figure


def through_time() -> Figure:
    """A tagger's losses, and the way back from the last of them."""
    sheet = Sheet(18, 5.8)
    words = {"arrive": "other", "Taipei": "city", "on": "other", "Friday": "date"}
    for y, name in ((0.6, "word"), (2.1, "state"), (3.6, "probabilities"), (5.1, "loss")):
        sheet.text(0.2, y, name, ha="left")
    places = [4.4 + 3.9 * step for step in range(len(words))]
    for step, (x, (word, tag)) in enumerate(zip(places, words.items(), strict=True), 1):
        boxes = [(word, INPUT), (f"$h_{step}$", STATE), (f"$p_{step}$", OUTPUT)]
        sheet.column(x, [*boxes, (f"−log $p_{step}$({tag})", LOSS)], 2.6)
    for back, (right, left) in enumerate(pairwise(places[::-1])):
        sheet.arrow((left + 1.3, 2.25), (right - 1.3, 2.25), colour=BLUE, weight=2)
        sheet.arrow((right - 1.3, 1.92), (left + 1.3, 1.92), colour=RED, weight=2.4 * 0.5**back)
    for y in (4.75, 3.25):
        sheet.arrow((places[-1] + 0.5, y), (places[-1] + 0.5, y - 0.8), colour=RED, weight=3)
    sheet.text(places[-2] + 1.95, 1.35, "gradient", color=RED)
    return sheet.figure


def gated() -> Figure:
    """The LSTM and the GRU, each with the path of its memory along the top."""
    sheet = Sheet(18, 6.6)
    _lstm(sheet)
    _gru(sheet, left=10)
    return sheet.figure


def _memory(sheet: Sheet, start: float, end: float, keep: float, add: float, name: str) -> None:
    sheet.text(start - 0.1, 5, f"${name}_{{t-1}}$", ha="right")
    sheet.text(end + 0.1, 5, f"${name}_t$", ha="left")
    sheet.arrow((start, 5), (end, 5), colour=BLUE, weight=3)
    sheet.operation(keep, 5, "×")
    sheet.operation(add, 5, "+")
    sheet.operation(add, 3.3, "×")
    sheet.arrow((add, 3.55), (add, 4.75))


def _gates(sheet: Sheet, start: float, boxes: dict[float, tuple[str, str]], bus: str) -> None:
    sheet.text(start - 0.1, 0.6, bus, ha="right")
    for x, (name, fill) in boxes.items():
        sheet.box(x, 1.8, name, fill, 1.5)
        sheet.arrow((start, 0.6), (x, 0.6), (x, 1.45))


def _lstm(sheet: Sheet) -> None:
    sheet.text(4.9, 6.1, "LSTM", weight="bold")
    _memory(sheet, 1.2, 8.7, 2.1, 5.4, "c")
    gates = {2.1: "forget $f$", 3.75: "input $i$", 7.05: "output $o$"}
    boxes = {x: (name, GATE) for x, name in gates.items()} | {5.4: ("new $g$", STATE)}
    _gates(sheet, 1.6, boxes, "$x_t, h_{t-1}$")
    sheet.arrow((2.1, 2.15), (2.1, 4.75))
    sheet.arrow((3.75, 2.15), (3.75, 3.3), (5.15, 3.3))
    sheet.arrow((5.4, 2.15), (5.4, 3.05))
    sheet.arrow((7.05, 5), (7.05, 3.15))
    sheet.box(7.05, 4.1, "tanh", "white", 1.1)
    sheet.operation(7.05, 2.9, "×")
    sheet.arrow((7.05, 2.15), (7.05, 2.65))
    sheet.arrow((7.3, 2.9), (8.7, 2.9))
    sheet.text(8.8, 2.9, "$h_t$", ha="left")


def _gru(sheet: Sheet, left: float) -> None:
    update, reset, new = left + 2.1, left + 4, left + 6.2
    sheet.text(left + 4.1, 6.1, "GRU", weight="bold")
    _memory(sheet, left + 1.2, left + 7.3, update, new, "h")
    boxes = {update: ("update $z$", GATE), reset: ("reset $r$", GATE), new: ("new $n$", STATE)}
    _gates(sheet, left + 1.6, boxes, "$x_t, h_{t-1}$")
    sheet.arrow((update, 2.15), (update, 4.75))
    sheet.arrow((update, 3.3), (new - 0.25, 3.3))
    sheet.box(reset, 3.3, "$1-z$", "white", 1.2)
    sheet.arrow((reset + 0.75, 1.8), (new - 0.75, 1.8))
    sheet.arrow((new, 2.15), (new, 3.05))


def feedback() -> Figure:
    """What Elman's cell, Recurra's `jordan` and a stricter Jordan network pass on."""
    sheet = Sheet(18, 6.6)
    word, hidden, tags = ("word", INPUT), ("hidden $h$", STATE), ("tag scores", OUTPUT)
    networks = {
        "elman": ([word, hidden, tags], 1),
        "jordan": ([word, hidden, ("output $y$", STATE), tags], 2),
        "Tags fed back (not tested)": ([word, hidden, tags], 2),
    }
    for number, (title, (boxes, source)) in enumerate(networks.items()):
        left, y = 1.4 + 6 * number, 0.6 + 1.5 * source
        sheet.text(left + 1.6, 6.1, title, weight="bold")
        sheet.column(left, boxes, 2)
        sheet.column(left + 3.2, boxes, 2)
        path = [(left + 1, y), (left + 1.5, y), (left + 1.5, 2.1), (left + 2.2, 2.1)]
        sheet.arrow(*path, colour=BLUE, weight=2)
    return sheet.figure
