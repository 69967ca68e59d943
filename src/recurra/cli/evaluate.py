"""`recurra eval`"""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from recurra.cli import model_options as chosen
from recurra.cli import reading
from recurra.cli.output import print_json
from recurra.cli.process import keep_freed_memory
from recurra.errors import RecurraError
from recurra.tasks import find


def evaluate(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A model file, or with --folds the task: slots.")
    ],
    data: reading.Data,
    as_json: Annotated[bool, typer.Option("--json", help="Print one object.")] = False,
    mistakes: Annotated[
        bool, typer.Option("--mistakes", help="List every sentence that was not right.")
    ] = False,
    against: Annotated[
        Path | None, typer.Option(metavar="OLD_MODEL", help="Show what became worse.")
    ] = None,
    folds: Annotated[
        int | None,
        typer.Option(metavar="N", help="Cross-validate: train N models, each on all but a fold."),
    ] = None,
    scope_threshold: chosen.ScopeThreshold = None,
    cell: chosen.Cell = None,
    layers: chosen.Layers = None,
    hidden: chosen.Hidden = None,
    one_way: chosen.OneWay = None,
    epochs: chosen.Epochs = None,
    seed: chosen.Seed = None,
    learning_rate: chosen.LearningRate = None,
    vectors: chosen.Vectors = None,
    device: chosen.Device = None,
    encoding: reading.Encoding = None,
    sheet: reading.Sheet = None,
    text_column: reading.TextColumn = None,
    intent_column: reading.IntentColumn = None,
    slot_column: reading.SlotColumn = None,
    lookup: reading.Lookup = None,
) -> None:
    """Score a model on data of its task, or cross-validate: `eval slots DATA --folds 5`."""
    from recurra import api

    settings = chosen.given(
        cell=cell,
        layers=layers,
        hidden=hidden,
        one_way=one_way,
        epochs=epochs,
        seed=seed,
        learning_rate=learning_rate,
        vectors=vectors,
        device=device,
    )
    if folds is None and (settings or lookup):
        option = min(settings, default="lookup").replace("_", "-")
        raise RecurraError(f"--{option} is for training, so here it needs --folds.")
    if folds is None and model == "slots" and not Path(model).exists():
        raise RecurraError(
            "Give a model file, or cross-validate: recurra eval slots DATA --folds 5"
        )
    if folds is not None and (model != "slots" or against):
        raise RecurraError(
            "Cross-validation trains its own models, so it takes the task and no model file: "
            f"recurra eval slots DATA --folds {folds}"
        )
    layout = {"sheet": sheet, "text_column": text_column, "intent_column": intent_column}
    loaded = api.load(model) if folds is None else None
    if loaded and loaded.task != "slots":
        for_slots = chosen.given(**layout, slot_column=slot_column, against=against)
        for_slots |= chosen.given(mistakes=mistakes or None, scope_threshold=scope_threshold)
        chosen.refuse(for_slots, loaded.task)
        result = api.evaluate(loaded, data, encoding=encoding, progress=True)
        _show(as_json, result.to_json(), find(loaded.task).format_scores(result))
        return

    from recurra.cli.slot_scores import describe
    from recurra.tasks.slots.data import read

    options = reading.read_options(encoding, sheet, text_column, intent_column, slot_column, lookup)
    examples = read(data, **options)
    if folds is not None:
        keep_freed_memory()
        settings |= chosen.given(scope_threshold=scope_threshold)
        result = api.cross_validate(model, examples, folds, progress=True, **settings)
    else:
        assert loaded
        if scope_threshold is not None:
            loaded = loaded.with_scope_threshold(scope_threshold)
        result = api.evaluate(loaded, examples, against=against, progress=True)
    _show(as_json, result.to_json(mistakes=mistakes), describe(result, mistakes=mistakes))


def _show(as_json: bool, record: dict[str, Any], lines: Iterable[str]) -> None:
    if as_json:
        print_json([record])
    else:
        print("\n".join(lines))
