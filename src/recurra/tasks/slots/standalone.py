"""A slot model as it runs in WebAssembly and C, which have no grammar and no fuzzy matching."""

import json
from copy import copy
from typing import Any

from recurra.errors import ExportError
from recurra.tasks.base import Standalone
from recurra.tasks.slots.entries import Entries
from recurra.tasks.slots.model import SlotModel
from recurra.tasks.slots.prediction import Prediction, RankedIntent, Slot

# Between them, these take every path from a text to its answer.
_SAMPLES = (
    "",
    " ?! ",
    "leave Taipei on November 2nd",
    "to Denver, not to Boston",
    "Book Paris, sorry, I mean London. Don't cancel it",
    "asdfgh",
    "-4.5% to ana@example.com or 0912-345-678",
    "我想從廣州到瀋陽，不去上海了，不要退票",
    'İzmir’den "Straße" ＡＢ ﬁn e\u0301 🇩🇪👩‍👩‍👧\\\x00\n',
    "please book a flight from New York to Oslo tomorrow and " * 8,
)
_LONGEST_FLOAT = 0.000123456789
# JSON may write a byte as six. Folding may make eleven bytes of one.
_ESCAPED, _FOLDED = 6, 11
# A text is read, then in two ways without its corrections, and then apart from its refusals.
_READINGS = 4
# Bytes for a byte of text: twice the most that a search among repetitive texts has found.
_WORKING, _WORKING_WITH_LISTS = 3_000, 12_000
# More for each label, since all may be asked for. A name with several ids needs more only once.
_FOR_EACH_ASKED, _FOR_EACH_ID = 100, 1_000


class _Exported(SlotModel):
    """Shares a model's parts."""

    def __init__(self, model: SlotModel) -> None:
        vars(self).update(vars(model))
        vars(self).pop("_spotter", None)
        if model.lists:
            self.lists = copy(model.lists)
            self.lists.exact_only = True

    def answer(self, text: str, asked: list[str]) -> dict[str, Any]:
        (found,) = self._predict([self.read(text, self.questions.checked(asked))], False, None)
        for slot in found.slots:
            if slot.slot in self.kinds:
                slot.resolved = False
        return found.to_json()


def standalone(model: SlotModel) -> Standalone:
    _refuse_rules(model)
    askable = sorted(model.questions.numbers)
    samples: list[tuple[str, list[str]]] = [(text, []) for text in _SAMPLES]
    samples += [(text, [name]) for name in askable[:2] for text in ("Oslo please", "北京")]
    working = _WORKING_WITH_LISTS if model.lists else _WORKING
    for_ids = _FOR_EACH_ID * max((each.most_alike() for each in _lists(model)), default=0)
    return Standalone(
        _Exported(model).answer,
        askable,
        _warnings(model),
        samples,
        _answer_bytes(model),
        (for_ids, working + _FOR_EACH_ASKED * len(model.labels)),
        _READINGS * (3 if model.lists else 1),
    )


def _refuse_rules(model: SlotModel) -> None:
    regexes = [*model.regexes.sources, *(model.matcher.regexes.sources if model.matcher else ())]
    if regexes:
        cause, remedy = f"has regexes, for {_listed(regexes)}", "Train it without them"
    elif model.matcher and model.matcher.kinds:
        cause = f"finds {_listed(model.matcher.kinds)} by the grammar of values"
        remedy = "Train it with examples of them and without --match"
    elif model.lists and model.lists.given:
        cause, remedy = "has names from `with_lookups`", "Train it with them as --lookup"
    else:
        return
    raise ExportError(
        f"{model.file.source} {cause}, which WebAssembly and C exports cannot run. "
        f"{remedy}, or use `recurra serve`."
    )


def _warnings(model: SlotModel) -> list[str]:
    warnings = []
    if model.kinds:
        warnings.append(
            f"Dates, times and amounts are not resolved: {_listed(model.kinds)} will have "
            '"resolved": false.'
        )
    if model.lists and model.lists.closed:
        warnings.append(
            f"Only names as they are listed are resolved: a misspelt {_listed(model.lists.closed)} "
            'will have "resolved": false.'
        )
        warnings.append(
            "Where the predictor would try a fuzzy match or read a date to tell where a slot "
            'begins and ends, the answer has "approximate": true.'
        )
    return warnings


def _lists(model: SlotModel) -> list[Entries]:
    return [own for each in model.lists.by_slot.values() for own in each] if model.lists else []


def _listed(names: Any) -> str:
    return ", ".join(sorted(set(names)))


def _answer_bytes(model: SlotModel) -> tuple[int, int]:
    """For an answer in which each byte of text is a slot with the longest name and value."""

    def longest(texts: Any) -> str:
        return "x" * max((len(json.dumps(text)) for text in texts), default=0)

    intent, name = longest(model.intents), longest([*model.slots, *map(str, model.labels)])
    value = longest(
        [*model.synonyms.texts(), *(each for own in _lists(model) for each in own.texts())]
    )
    ranking = [RankedIntent(intent, _LONGEST_FLOAT)] * min(len(model.intents), model.ranking_length)
    empty = Prediction("", intent, _LONGEST_FLOAT, False, [], ranking, approximate=True)
    last = model.max_characters
    slot = Slot(name, last, last, "", value, _LONGEST_FLOAT, "", "", False, exact=False)
    fixed, each = (len(json.dumps(own.to_json())) for own in (empty, slot))
    return fixed + 8, each + 2 + 2 * _ESCAPED + _FOLDED
