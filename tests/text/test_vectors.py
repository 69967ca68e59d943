"""The table itself, and files of word vectors."""

import gzip
import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recurra import modelfile
from recurra.text.vectors import Vectors, VectorsError, build, building, sources

CLEAN = "the 0.5 1.0 -2.0\nparis 3.0 0.25 1.0\n北 -1.0 2.0 0.5\n, 0.1 -0.2 0.3\n"
WORDS = ["the", "paris", "北", ","]


@pytest.fixture
def table(tmp_path):
    def table(content=CLEAN, words=WORDS, **options):
        path = tmp_path / "words.txt"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return build(path, words, **options)

    return table


def test_rows_are_the_scaled_principal_components(table):
    source = np.random.default_rng(0).normal(5, 2.0 ** np.arange(9), size=(50, 9))
    words = [str(number) for number in range(50)]
    lines = [" ".join([word, *map(str, row)]) for word, row in zip(words, source, strict=True)]
    found = table("\n".join(lines), words, width=4).lookup(words)

    left, sizes, _ = np.linalg.svd(source - source.mean(axis=0), full_matrices=False)
    expected = (left * sizes)[:, :4]
    expected *= np.sign((expected * found).sum(axis=0)) / np.sqrt(np.mean(expected**2))
    half_a_step = np.abs(expected).max(axis=1, keepdims=True) / 254
    assert found.dtype == np.float32
    assert (np.abs(found - expected) <= half_a_step + 1e-5).all()


@pytest.mark.parametrize(
    "content",
    [
        "4 3\n" + CLEAN,
        "\ufeff4 3\n" + CLEAN,
        "2000000 3\n" + CLEAN.replace("\n", " \n"),
        CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.replace(" ", "\t").rstrip(),
        CLEAN.replace("paris", "Paris") + "paris 9.0 9.0 9.0\n",
        "new york 1.0 2.0 3.0\n" + CLEAN + "route 66 1.0 2.0 3.0\n. . . 1.0 2.0 3.0\n",
        CLEAN + "\x85 1.0 2.0 3.0\n\xa0 1.0 2.0 3.0\n  1.0 2.0 3.0\n</s> 1.0 2.0 3.0\n",
        CLEAN + "北京 1.0 2.0 3.0\nмир 1.0 2.0 3.0\n",
        CLEAN.encode() + ("北" * 33).encode()[:-1] + b" 1.0 2.0 3.0\n",
        gzip.compress(CLEAN.encode(), mtime=0),
    ],
)
def test_a_file_as_really_saved_gives_the_clean_table(table, content):
    found, clean = table(content).tensors(), table().tensors()
    for name in clean:
        np.testing.assert_array_equal(found[name], clean[name])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "rome 1.0 nan 2.0", r"words.txt:5: expected 3 finite numbers .* got 'nan'"),
        ("rome nan 1.0 2.0\n" + CLEAN, r"words.txt:1: .* got 'nan'"),
        (CLEAN + "rome 1.0 1e39 2.0", r"words.txt:5: .* got '1e39'"),
        (CLEAN + "rome 1,0 1,5 2,0", r"words.txt:5: .* got '1,0'"),
        (CLEAN + "rome 1.0 2.0", r"words.txt:5: expected a word and 3 numbers, got 2"),
        (CLEAN + "rome 1.0 2.0 3.0 4.0", r"words.txt:5: expected a word and 3 numbers, got 4"),
        (CLEAN + "rome 1 2 3 4", r"words.txt:5: expected a word and 3 numbers, got 4"),
        ("4 2\n" + CLEAN, r"words.txt:2: expected a word and 2 numbers, got 3"),
        (CLEAN.encode("gbk"), r"words.txt:3: .* UTF-8"),
        (CLEAN.encode("utf-16"), r"words.txt:1: .* UTF-8"),
        (b"1 3\nthe " + np.ones(3, np.float32).tobytes(), r"words.txt:2: .* binary model"),
        ("just some prose", r"words.txt:1: expected a word and its numbers"),
        pytest.param("x" * 2**19, r"words.txt:1: the line is too long", id="long"),
        ("1 9000", r"words.txt:1: expected at most 8,192 numbers"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "cannot be unpacked"),
        ("\n", "the file is empty"),
        ("the 1.0 2.0\nparis 1.0 2.0", "expected vectors that differ"),
        ("der 1.0 2.0\ndie 2.0 1.0", "for no token of the training data"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(table, content, message):
    with pytest.raises(VectorsError, match=message):
        table(content)


def test_damage_anywhere_gives_a_finite_table_or_a_message(table):
    @given(st.integers(0, len(CLEAN)), st.binary(max_size=3), st.integers(0, 3))
    def check(place, inserted, removed):
        data = CLEAN.encode()
        try:
            vectors = table(data[:place] + inserted + data[place + removed :])
        except VectorsError:
            return
        assert np.isfinite(vectors.lookup(WORDS)).all()

    check()


def test_lines_past_the_cap_are_not_read(table, monkeypatch):
    monkeypatch.setattr(sources, "MAX_LINES", 2)
    vectors = table(CLEAN + "broken\n")
    assert vectors.notices[0].endswith("only the first 2 lines were read.")
    assert "2 vectors of 3 numbers, which cover 2 of the 4 different tokens" in vectors.notices[1]


def test_a_full_table_takes_only_characters_whatever_training_saw(table, monkeypatch):
    monkeypatch.setattr(building, "MAX_PIECES", 1)
    one, other = (table(CLEAN + "rome 1.0 2.0 3.0\n", [w, "the", "京"]) for w in ("rome", "oslo"))
    assert [word for word in [*WORDS, "rome"] if one.numbers(word)] == ["the", "北", ","]
    np.testing.assert_equal(one.tensors(), other.tensors())


def test_a_word_replaces_the_sign_that_folds_to_it(table):
    vectors = table("ß 9.0 9.0 9.0\n™ 1.0 2.0 3.0\n" + CLEAN + "ss 0.5 1.0 -2.0\n")
    np.testing.assert_array_equal(*vectors.lookup(["ss", "the"]))
    assert not vectors.numbers("tm")


def test_unknown_words_are_zeros_and_accents_may_be_dropped(table):
    vectors = table()
    assert not vectors.lookup(["parisian", "", "p" * 100_000, "\ud800"]).any()
    assert vectors.lookup([]).shape == (0, 3)
    assert vectors.numbers("parís") == vectors.numbers("paris") != ()


def test_changing_a_result_does_not_change_the_next(table):
    vectors = table()
    vectors.lookup(["the"])[:] = 0
    assert vectors.lookup(["the"]).any()


def test_the_table_survives_a_model_file_and_a_pickle(table, tmp_path):
    vectors = table()
    modelfile.write(tmp_path / "m", modelfile.ModelFile("slots", {}, vectors.tensors()))
    for copy in (
        Vectors.restore(modelfile.read(tmp_path / "m")),
        pickle.loads(pickle.dumps(vectors)),
    ):
        np.testing.assert_array_equal(copy.lookup(WORDS), vectors.lookup(WORDS))
    assert Vectors.restore(modelfile.ModelFile("slots", {}, {})) is None


@pytest.mark.parametrize(
    ("name", "tensor", "message"),
    [
        ("keys", np.array([1, 2, 2, 3], np.uint64), "stands twice"),
        ("keys", np.array([1, 3, 2, 4], np.uint64), "out of order"),
        ("rows", np.zeros((3, 3), np.int8), r"should be int8 \[4, any\]"),
        ("rows", np.zeros((4, 0), np.int8), "no columns"),
        ("scales", np.full(4, np.nan, np.float32), "NaN"),
    ],
)
def test_a_table_that_does_not_fit_together_is_refused(table, name, tensor, message):
    file = modelfile.ModelFile("slots", {}, table().tensors() | {f"vectors.{name}": tensor})
    with pytest.raises(modelfile.ModelFileError, match=message):
        Vectors.restore(file)


def test_nothing_heavy_is_imported():
    heavy = {"torch", "tokenizers", "transformers", "huggingface_hub"}
    code = f"import sys, recurra.text.vectors; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
