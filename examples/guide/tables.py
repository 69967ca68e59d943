"""Print the guide's tables as Markdown, from the worked examples and the stored results.

python examples/guide/tables.py
"""

from collections.abc import Sequence
from statistics import mean

import results
import worked

from recurra.cells import BUILT_IN

FEEDBACKS, STEPS = (0.45, 0.5, 0.55), (1, 10, 200)
CONVERGED = 95


def markdown(header: Sequence[str], rows: Sequence[Sequence[str]], labels: int = 1) -> str:
    rule = "|" + "---|" * labels + "--:|" * (len(header) - labels)
    first, *rest = (f"| {' | '.join(row)} |" for row in (header, *rows))
    return "\n".join([first, rule, *rest])


def sensitivities() -> str:
    rows = [[str(u), *(f"{worked.sensitivity(u, n):.2g}" for n in STEPS)] for u in FEEDBACKS]
    return markdown(["Recurrent weights", "1 step back", *map(str, STEPS[1:])], rows)


def lstm_cell() -> str:
    names = {"g": "New", "i": "Input gate", "f": "Forget gate", "c": "Memory"}
    names |= {"o": "Output gate", "h": "Output"}
    values = worked.one_lstm_cell()
    rows = [[f"{name} `{key}`", *(f"{v:.2f}" for v in values[key])] for key, name in names.items()]
    return markdown(["Input", *map(str, worked.LSTM_INPUTS)], rows)


def longest_gap() -> str:
    def by_seed(**wanted: str) -> str:
        runs = sorted(results.read("cloze", **wanted), key=lambda run: run["seed"])
        return ", ".join(f"{run['accuracy']['200']:.0f}" for run in runs)

    rows = [
        [
            f"`{cell}`",
            start,
            *(by_seed(model=cell, start=start, corpus=c) for c in ("canteen", "france")),
        ]
        for cell in ("elman", "gru", "lstm")
        for start in ("remembering", "uniform")
    ]
    return markdown(["Cell", "Initial weights", "Canteen", "France"], rows, labels=2)


def atis() -> str:
    ways = {"token": "one word", "one-way": "one way", "both": "both ways"}
    rows = [
        [f"`{cell}`", name, *_atis_figures(runs)]
        for way, name in ways.items()
        for cell in ("none", *BUILT_IN)
        if (runs := results.read("atis", model=f"{cell}/{way}"))
    ]
    header = ["Cell", "Reads", "Weights", "Test slot F1", "Seconds an epoch"]
    header += [f"Epochs to {CONVERGED}", f"Seconds to {CONVERGED}"]
    return markdown(header, rows, labels=2)


def _atis_figures(runs: Sequence[dict]) -> list[str]:
    figures = [f"{runs[0]['weights'] / 1000:.0f}k", _spread([r["test"]["slot F1"] for r in runs])]
    epochs = [
        next((point["epoch"] for point in run["valid"] if point["slot_f1"] >= CONVERGED), None)
        for run in runs
    ]
    # Every seed does the same work, so the quickest was the least disturbed by other programs.
    pace = min(run["valid"][-1]["seconds"] / run["valid"][-1]["epoch"] for run in runs)
    figures.append(f"{pace:.1f}")
    if None in epochs:
        return [*figures, f"not reached in {epochs.count(None)} of {len(runs)}", "–"]
    return [*figures, _spread(epochs), f"{mean(epochs) * pace:.0f}"]


def _spread(values: Sequence[float]) -> str:
    return f"{mean(values):.1f} ({min(values):.1f}–{max(values):.1f})"


TABLES = (sensitivities, lstm_cell, longest_gap, atis)

if __name__ == "__main__":
    print(*(table() for table in TABLES), sep="\n\n")
