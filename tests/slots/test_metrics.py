import runpy
from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

import recurra
from recurra.program.interpreter import spans_of_tags
from recurra.program.operations import legal_moves
from recurra.program.words import TokenSpan, to_tags
from recurra.tasks.slots.data import Example, Span
from recurra.tasks.slots.metrics import Confusion, Outcome, Recall, score
from recurra.tasks.slots.prediction import Prediction, Slot
from support.corpora import CORPORA, needs_corpora
from support.slot_models import example, travel_model


def outcome(wanted, found, intents=("a", "a"), text="w x y z"):
    """Spans are (slot, start, end)."""
    slots = [Slot(name, start, end, text[start:end], "", 1.0) for name, start, end in found]
    example = Example(text, intents[0], tuple(Span(*span) for span in wanted))
    return Outcome(example, Prediction(text, intents[1], 1.0, True, slots, []))


def test_only_whole_spans_count():
    result = score([outcome([("s", 0, 3), ("s", 4, 7)], [("s", 0, 7)])])
    assert (result.slot_f1, result.intent_accuracy, result.sentence_accuracy) == (0, 100, 0)
    assert result.slot_confusions == [Confusion("s", "s", 1), Confusion("s", None, 1)]


def test_scores_and_confusions_by_name():
    result = score(
        [
            outcome([("to", 0, 1), ("day", 6, 7)], [("from", 0, 1), ("day", 6, 7)]),
            outcome([("to", 2, 3)], [("day", 0, 1), ("from", 2, 3)], ("a", "b")),
            outcome([("to", 0, 1)], [("to", 0, 1)], ("b", "b")),
        ]
    )
    assert (result.slot_f1, result.intent_accuracy, result.sentence_accuracy) == (
        44.44,
        66.67,
        33.33,
    )
    assert (result.slots["to"].precision, result.slots["to"].recall) == (100, 33.33)
    assert (result.intents["b"].precision, result.intents["b"].recall) == (50, 100)
    assert result.slot_confusions == [Confusion("to", "from", 2), Confusion(None, "day", 1)]
    assert result.intent_confusions == [Confusion("a", "b", 1)]


def test_a_wrong_role_is_a_wrong_slot():
    right = outcome([("city", 0, 1)], [("city", 0, 1)])
    right.prediction.slots[0] = replace(right.prediction.slots[0], role="origin")
    assert score([right]).slot_confusions == [Confusion("city", "city:origin", 1)]


def test_a_comparison_lists_what_became_worse():
    def run(*answers):
        return score([outcome([], [], ("a", x), text=str(n)) for n, x in enumerate(answers)])

    change = run("b", "b", "a", "b").compared_with(run("a", "a", "b", "b"))
    assert [mistake.expected.text for mistake in change.worse] == ["0", "1"]
    assert (change.better, change.intent_accuracy, change.intents) == (1, 50, {"a": 66.67})


def test_values_are_split_by_whether_the_model_met_them():
    data = [example(f"fly to [{city}](to)") for city in ("Oslo", "NEW  YORK", "Ulm")]
    result = recurra.evaluate(travel_model(), [*data, example("[fly](to) to")])
    assert (result.seen_values, result.unseen_values) == (Recall(100, 2), Recall(50, 2))


@st.composite
def spans(draw):
    cuts = sorted(draw(st.sets(st.integers(0, 7), max_size=5)))
    names = (draw(st.sampled_from(["s", "t", None])) for _ in cuts)
    return [span for span in zip(names, cuts, cuts[1:], strict=False) if span[0]]


@given(spans())
def test_tags_are_legal_and_give_their_runs_back(marked):
    runs = [TokenSpan("st".index(name), first, stop) for name, first, stop in marked]
    tags = to_tags(runs, 7)
    moves, start = legal_moves(2)
    assert start[tags[0]]
    assert moves[tags[:-1], tags[1:]].all()
    assert list(spans_of_tags(tags)) == runs
    assert moves.sum() == 5 * 3 + 2 * 2


@needs_corpora
@given(st.lists(st.tuples(spans(), spans(), st.tuples(*[st.sampled_from("ab")] * 2)), min_size=1))
def test_scores_agree_with_the_independent_scorer(cases):
    outcomes = [outcome(*case) for case in cases]
    gold = [
        {
            "text": "w x y z",
            "intent": intent,
            "slots": [{"slot": n, "start": a, "end": b} for n, a, b in wanted],
        }
        for wanted, _, (intent, _) in cases
    ]
    reference = runpy.run_path(str(CORPORA.parent / "tools" / "score.py"))["score"]
    expected = reference(gold, [each.prediction.to_json() for each in outcomes])
    result = score(outcomes).to_json()
    assert {key: result[key] or 0 for key in expected} == expected
