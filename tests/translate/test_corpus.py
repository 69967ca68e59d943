import pytest
import sacrebleu

from recurra.errors import DataError
from recurra.tasks.base import Source
from recurra.tasks.translate import data
from recurra.tasks.translate.metrics import References


def test_a_list_as_tatoeba_saves_it(tmp_path):
    path = tmp_path / "cmn.txt"
    path.write_bytes('\ufeffHi.\t嗨。\tCC-BY\r\n\r\n"Run\t跑！\tCC-BY'.encode())
    pairs = data.read(Source([path]), pytest.fail)
    assert [pair[:2] for pair in pairs] == [("Hi.", "嗨。"), ('"Run', "跑！")]


def test_accents_are_composed_and_widths_are_kept():
    (pair,) = data.read(Source([("a", "cafe\u0301，１")]), pytest.fail)
    assert pair.right == "caf\u00e9，１"


def test_pairs_that_cannot_be_used_are_named(tmp_path):
    path, notices = tmp_path / "a.tsv", []
    path.write_text(f"a\t\nb\t{'x' * 1000}\nc\t{'x' * 1001}\nd\t \n")
    assert [pair.left for pair in data.read(Source([path]), notices.append)] == ["b"]
    assert notices[0].startswith(f"{path}:1: left out, like 1 more, for an empty side")
    assert notices[1].startswith(f"{path}:3: left out for a side of more than 1,000 characters")
    with pytest.raises(DataError, match="example 1: no pair can be used"):
        data.read(Source([("a", "")]), pytest.fail)


def test_the_split_is_random_and_keeps_a_source_on_one_side():
    given = [(form.format(n), str(n)) for n in range(400) for form in ("Go {}.", "go  {}!")]
    kept, held = data.split(data.read(Source(given), pytest.fail))
    numbers = {int(pair.right) for pair in held}
    assert (len(kept), len(held)) == (760, 40)
    assert not numbers & {int(pair.right) for pair in kept}
    assert min(numbers) < 100 < 300 < max(numbers)


@pytest.mark.parametrize(
    ("reference", "translation", "tokeniser"),
    [
        ("The sign says 出口, which is the exit.", "The sign says 出口, the exit.", "13a"),
        ("Tom今天想去台北买书。", "Tom明天想去台北买书。", "zh"),
        ("私は今日本を買いたいです。", "私は明日本を買いたいです。", "char"),
    ],
)
def test_scores_are_sacrebleus_with_a_tokeniser_for_the_script(reference, translation, tokeniser):
    scores = References([reference]).score([translation])
    expected = sacrebleu.corpus_bleu([translation], [[reference]], tokenize=tokeniser)
    assert 30 < scores.bleu == expected.score
    assert scores.chrf == sacrebleu.corpus_chrf([translation], [[reference]]).score
    assert f"|tok:{tokeniser}|" in scores.signature
