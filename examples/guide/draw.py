"""Draw the guide's pictures into docs/guide/, from the stored results. Needs matplotlib.

python examples/guide/draw.py
"""

from pathlib import Path

import diagrams
import matplotlib.pyplot as plt
import numpy as np
import results
from diagrams import BLUE, FAINT, INK, RED
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from tables import CONVERGED

FOLDER = Path(__file__).parents[2] / "docs" / "guide"
CELLS = {
    "elman": {"color": RED, "marker": "s"},
    "gru": {"color": "#2a9160", "marker": "^"},
    "lstm": {"color": BLUE, "marker": "o", "markerfacecolor": "none", "markersize": 8},
}
NGRAMS = {"5-gram": {"color": FAINT, "ls": ":"}, "16-gram": {"color": INK, "ls": "--"}}
JORDAN = {"jordan": {"color": "#d98e04", "marker": "D"}}
CUE = 201  # Tokens before the blank, in the sentences whose gradients were measured.
STYLE = {"axes.spines.top": False, "axes.spines.right": False, "lines.markersize": 4}


def accuracy() -> Figure:
    figure, panels = _panels("Gap between cue and blank, in tokens", "Right answers, %")
    for axes, corpus in zip(panels, ("canteen", "france"), strict=True):
        for model, style in (NGRAMS | CELLS).items():
            start = {"start": "remembering"} if model in CELLS else {}
            runs = results.read("cloze", corpus=corpus, model=model, **start)
            # Seeds end far apart, so their mean would be a curve that no network has.
            for number, scores in enumerate(run["accuracy"] for run in runs):
                label = None if number else model
                axes.plot(list(map(int, scores)), list(scores.values()), label=label, **style)
        axes.set(title=corpus.title(), xscale="log", xlim=(3.5, 230), ylim=(0, 104))
        axes.set_xticks([5, 10, 20, 50, 100, 200], ["5", "10", "20", "50", "100", "200"])
        axes.minorticks_off()
    return _with_legend(figure)


def gradients() -> Figure:
    figure, panels = _panels("Tokens before the blank", "Gradient, relative to the last token's")
    for axes, stage in zip(panels, ("untrained", "trained"), strict=True):
        for cell, style in CELLS.items():
            runs = results.read("cloze", corpus="france", model=cell, start="remembering")
            for number, norms in enumerate(run[stage] for run in runs):
                # What underflowed to zero leaves the plot through its floor.
                relative = np.maximum(np.array(list(norms.values())) / norms["1"], 1e-40)
                label = None if number else cell
                axes.plot(list(map(int, norms)), relative, color=style["color"], label=label)
        axes.set(title=stage.title(), yscale="log", ylim=(1e-24, 1e3))
        axes.set_yticks(10.0 ** np.arange(-24, 1, 4))
        axes.axvline(CUE, color=FAINT, lw=0.8, ls=":")
        axes.text(CUE - 2, 30, "the country", color=INK, ha="right", size=9)
    return _with_legend(figure)


def atis() -> Figure:
    figure, panels = _panels("Epochs", "Validation slot F1")
    for axes, (way, title) in zip(
        panels, (("one-way", "One way"), ("both", "Both ways")), strict=True
    ):
        axes.axhline(CONVERGED, color=FAINT, lw=0.8, ls=":")
        for cell, style in (JORDAN | CELLS).items():
            runs = results.read("atis", model=f"{cell}/{way}")
            curves = [{point["epoch"]: point["slot_f1"] for point in run["valid"]} for run in runs]
            _seeds(axes, curves, cell, style)
        axes.set(title=title, ylim=(82, 99), yticks=range(83, 100, 2))
    return _with_legend(figure)


def _panels(across: str, up: str) -> tuple[Figure, list[Axes]]:
    figure, panels = plt.subplots(1, 2, figsize=(9, 3.4), sharey=True, layout="constrained")
    for axes in panels:
        axes.set_xlabel(across)
    panels[0].set_ylabel(up)
    return figure, list(panels)


def _seeds(axes: Axes, curves: list[dict], label: str, style: dict) -> None:
    """The mean of the seeds' curves, over a band from the lowest to the highest."""
    x, y = list(map(float, curves[0])), np.array([list(curve.values()) for curve in curves])
    axes.fill_between(x, y.min(0), y.max(0), color=style["color"], alpha=0.15, lw=0)
    axes.plot(x, y.mean(0), label=label, **style)


def _with_legend(figure: Figure) -> Figure:
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right", frameon=False)
    return figure


PICTURES = {
    "unrolled": diagrams.unrolled,
    "through-time": diagrams.through_time,
    "gated": diagrams.gated,
    "feedback": diagrams.feedback,
    "accuracy": accuracy,
    "gradients": gradients,
    "atis": atis,
}

if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    with plt.rc_context(STYLE):
        for name, picture in PICTURES.items():
            picture().savefig(FOLDER / f"{name}.png", dpi=140, metadata={"Software": None})
