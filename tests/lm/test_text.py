"""Tokenizers, vocabularies and corpora."""

import os
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recurra.errors import RecurraError
from recurra.tasks.base import Source
from recurra.tasks.lm import data as corpus
from recurra.tasks.lm.data import Streams, gather
from recurra.tasks.lm.vocabulary import END, UNKNOWN, Tokenizer, Vocabulary
from recurra.text import files
from support.allocation import peak_bytes
from support.lm_data import text

PROSE = 'She said, "Go (now)!" He didn\'t, and paid 3.50 for it.\nFine - it ends.\n'
CHINESE = "我饭卡丢了，我要去食堂补办。\n我饿了，我要去食堂吃饭。\n"


def read(data, unit=None, encoding=None, **options):
    notices = []
    blocks = corpus.text_blocks(Source.of(data, encoding), notices.append)
    return corpus.read_corpus(blocks, unit, notify=notices.append, **options), notices


def tokens(found):
    return [found.vocabulary.tokens[number] for number in found.ids]


@pytest.mark.parametrize(
    ("sample", "tokenizer"),
    [
        (PROSE, Tokenizer("word", punctuation=True)),
        (" mr. smith of the u.s. is n't here \n" * 9, Tokenizer("word")),
        ("It is 3 @.@ 5 , he said .\n", Tokenizer("word")),
        (CHINESE, Tokenizer("char")),
        ("我 饿 了 ， 我 要 去 食堂 吃饭 。\n", Tokenizer("word")),
        ("これは日本語の文です。 とても短い文章です。\n", Tokenizer("char")),
        ("오늘 날씨가 정말 좋습니다 그래서 산책을 나갔어요\n", Tokenizer("word")),
        ("emma\nolivia\nava\n", Tokenizer("char")),
    ],
)
def test_the_tokenizer_follows_the_text(sample, tokenizer):
    assert Tokenizer.choose(sample) == tokenizer


def test_chinese_is_never_silently_one_word_a_line():
    found, notices = read(CHINESE)
    assert tokens(found) == list(CHINESE)
    assert "modelled by characters" in notices[0]
    assert "--unit char" in read(CHINESE, "word")[1][0]


def test_punctuation_is_cut_off_and_joined_again():
    tokenizer = Tokenizer("word", punctuation=True)
    cut = tokenizer.tokenize(PROSE)
    assert cut[:8] == ["She", "said", ", ", ' "', "Go", " (", "now", ')!" ']
    assert {"didn't", "3.50"} < set(cut)
    assert "".join(map(tokenizer.detokenize, cut, ["\n", *cut])) == PROSE
    assert tokenizer.tokenize_around('said "', '", so') == (["said", ' "'], ['", ', "so"])


TOKENIZERS = [Tokenizer("char"), Tokenizer("word"), Tokenizer("word", punctuation=True)]


@pytest.mark.parametrize("tokenizer", TOKENIZERS)
def test_an_accent_is_the_same_apart_from_its_letter(tokenizer):
    assert tokenizer.tokenize("un cafe\u0301, 한") == tokenizer.tokenize(
        "un café, \u1112\u1161\u11ab"
    )


# Over 30 accents in a row are cut short, so the texts that have accents stop there.
TEXTS = st.text('ab ,."\n', max_size=40) | st.text('ab\u0301 ,."\n', max_size=30)


@given(TEXTS, st.integers(1, 9), st.sampled_from(TOKENIZERS))
def test_blocks_may_end_anywhere(text, size, tokenizer):
    blocks = [text[start : start + size] for start in range(0, len(text), size)]
    assert [
        token for cut in tokenizer.tokenize_blocks(blocks) for token in cut
    ] == tokenizer.tokenize(text)


def test_words_seen_once_teach_the_unknown_token():
    found, _ = read(text() + "Zoe grew\n" + ("x" * 300 + " ") * 2)
    assert tokens(found)[-6:] == ["<unk>", "grew", "\n", "<unk>", "<unk>", "\n"]
    assert not found.vocabulary.marked
    assert len(read(text(), size=5)[0].vocabulary) == 5


def test_a_text_that_marks_unknown_words_keeps_its_rare_ones():
    found, _ = read(text() + "Zoe <unk>\n")
    assert tokens(found)[-3:] == ["Zoe", "<unk>", "\n"]
    assert found.ids[-2] == UNKNOWN
    assert found.vocabulary.marked


def test_a_stray_marker_changes_nothing():
    found, _ = read(text() + "Zoe Yan <unk>\n")
    assert tokens(found)[-4:] == ["<unk>", "<unk>", "<unk>", "\n"]
    assert not found.vocabulary.marked


def test_typed_capitals_fall_back_to_lower_case():
    vocabulary = Vocabulary(Tokenizer("word"), ["\n", "<unk>", "may", "May", "france"])
    assert vocabulary.encode("May France Peru").tolist() == [3, 4, UNKNOWN]
    assert vocabulary.unknown(["France", "Peru", "<unk>", "Peru"]) == ["Peru"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gb18030"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_files_as_users_save_them(encoding, line_end, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_BLOCK_BYTES", 201)  # Cuts characters and CRLF in two.
    clean = "an English preface\n" * 30 + CHINESE * 30
    path = tmp_path / "text"
    path.write_bytes(clean[:-1].replace("\n", line_end).encode(encoding))
    found, notices = read(path, "char")
    assert tokens(found) == list(clean)
    assert bool(notices) == (not encoding.startswith("utf-8"))


def test_folders_and_pipes(tmp_path):
    for name, content in {"b.TXT": "two", "a.txt": "one", ".c.txt": "no", "d.png": "no"}.items():
        (tmp_path / name).write_text(content)
    assert tokens(read(tmp_path, "word")[0]) == ["one", "\n", "two", "\n"]
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=["a b a\n"]).start()
    assert tokens(read(pipe)[0]) == ["a", "b", "a", "\n"]


@pytest.mark.parametrize(
    ("content", "encoding", "message"),
    [
        (b"", None, "it is empty"),
        (b" \n\n", None, "it is empty"),
        (b"text\0\0\1\2", "utf-8", "holds zero bytes"),
        (b"caf\xe9 au lait", "utf-8", "expected text in utf-8"),
        (b"text", "zlib", "Unknown text encoding"),
        (" ".join(map(str, range(3000))).encode(), None, "no word in it occurs twice"),
    ],
    ids=["empty", "blank", "binary", "wrong encoding", "no encoding", "no repeats"],
)
def test_what_is_no_corpus_is_refused(content, encoding, message, tmp_path):
    (tmp_path / "text").write_bytes(content)
    with pytest.raises(RecurraError, match=message):
        read(tmp_path / "text", encoding=encoding)


@pytest.mark.parametrize("piece", ["ab cd ", "x", "食堂"])
def test_one_long_line_is_never_held_in_memory(piece, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_BLOCK_BYTES", 2048)
    monkeypatch.setattr(corpus, "_BLOCK", 2048)
    monkeypatch.setattr(corpus, "_SAMPLES", 1)
    peaks = []
    for length in (30_000, 300_000):
        (tmp_path / "text").write_text("a a " + piece * (length // len(piece)), "utf-8")
        peaks.append(peak_bytes(lambda: read(tmp_path / "text", "word", "utf-8")))
    assert peaks[1] < peaks[0] + 50_000


def test_counting_forgets_rare_words_and_keeps_common_ones(monkeypatch):
    monkeypatch.setattr(corpus, "_MOST_COUNTED", 10)
    counts = corpus._count(["the", f"a{n}", f"b{n}"] for n in range(500))
    assert len(counts) <= 20
    assert counts["the"] == 500


def test_validation_text_is_whole_lines_from_all_over_the_text():
    lines = np.column_stack([np.arange(2, 2002)[:, None].repeat(9, 1), np.full(2000, END)])
    kept, held = (part.reshape(-1, 10) for part in corpus.hold_out(lines.ravel()))
    assert sorted([*kept.tolist(), *held.tolist()]) == lines.tolist()
    assert np.histogram(held[:, 0], 5, (2, 2002))[0].tolist() == [16] * 5
    assert corpus.hold_out(lines.ravel()[:1000])[1] is None


@given(st.integers(1, 60), st.integers(1, 5), st.integers(1, 7), st.integers(0, 60))
def test_streams_go_on_where_they_stopped_and_miss_no_token(length, count, window, offset):
    ids = np.arange(length)
    batches = [gather(ids, batch, window) for batch in Streams(length, count, window, offset)]
    read = np.concatenate([batches[0][:1], *(batch[1:] for batch in batches)])
    assert ((read[:-1] + 1) % length == read[1:]).all()
    assert set(read[1:].ravel()) == set(ids)
