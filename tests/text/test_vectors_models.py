"""Hugging Face models, as tiny folders. The hub is always a stand-in."""

import json
import random
import sys
from pathlib import Path

import huggingface_hub.errors
import ml_dtypes
import numpy as np
import pytest
import tokenizers
from safetensors.numpy import save_file

from recurra.modelfile.hashing import key_of
from recurra.text.tokens import tokenize
from recurra.text.vectors import VectorsError, build

TEXT = ["play the playlist", "playing in zürich, 2024", "the singer is singing", "去 北京, 去北京"]
WORDS = {token.word for text in TEXT for token in tokenize(text)}
BERT = "bert.embeddings.word_embeddings.weight"


def save(folder, kind=tokenizers.BertWordPieceTokenizer, name=BERT, dtype=np.float32):
    tokenizer = kind()
    tokenizer.train_from_iterator(TEXT * 3, show_progress=False)
    tokenizer.save(str(folder / "tokenizer.json"))
    rows = np.random.default_rng(0).integers(-99, 99, (tokenizer.get_vocab_size(), 8))
    save_file({name: rows.astype(dtype), "other": np.ones(3)}, folder / "model.safetensors")
    return tokenizer, rows


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Serves one model, and records what it is asked for."""
    folder, asked = tmp_path / "served", []
    folder.mkdir()
    save(folder)

    def download(model, file):
        asked.append((model, file))
        if model != "owner/model-v1.5":
            raise huggingface_hub.errors.LocalEntryNotFoundError("no such model")
        return str(folder / file)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda model, file: None)
    monkeypatch.chdir(tmp_path)
    return asked


def keys(vectors, word):
    return [int(vectors.keys[number]) for number in vectors.numbers(word)]


def test_word_pieces_are_those_of_the_real_tokenizer(tmp_path):
    tokenizer, _ = save(tmp_path)
    vectors, rng = build(tmp_path, WORDS), random.Random(0)
    parts = ["play", "ing", "s", "the", "ü", "Z", "list", "é", "q", "20", "4", "北", ",", " "]
    for _ in range(500):
        for token in tokenize("".join(rng.choices(parts, k=4))):
            expected = tokenizer.encode(token.word, add_special_tokens=False).tokens
            assert keys(vectors, token.word) == [key_of(p) for p in expected if p != "[UNK]"]


def test_a_word_is_the_mean_of_its_pieces(tmp_path):
    pieces = ["[UNK]", "play", "##ing", "halfway", "other"]
    rows = np.array([[0, 0], [4, 0], [0, 2], [2, 1], [-3, 5]], np.float32)
    (tmp_path / "vocab.txt").write_text("\n".join(pieces) + "\n")
    save_file({BERT: rows}, tmp_path / "model.safetensors")
    playing, halfway, play = build(tmp_path, []).lookup(["playing", "halfway", "play"])
    np.testing.assert_allclose(playing, halfway, atol=0.02)
    assert np.abs(playing - play).max() > 0.3


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (tokenizers.ByteLevelBPETokenizer, "transformer.wte.weight"),
        (tokenizers.SentencePieceBPETokenizer, "model.embed_tokens.weight"),
        (tokenizers.SentencePieceUnigramTokenizer, "shared.weight"),
    ],
)
def test_other_vocabularies_spell_words_from_their_pieces(tmp_path, kind, name):
    save(tmp_path, kind, name)
    vectors = build(tmp_path, WORDS)
    assert keys(vectors, "去") == [key_of("去")]
    assert keys(vectors, ",") == [key_of(",")]
    for word in ["zürich", "singing", "replaying", "2024"]:
        parts = [word[a:b] for b in range(len(word) + 1) for a in range(b)]
        texts = {key_of(mark + part): mark + part for part in parts for mark in ("", "##")}
        pieces = [texts[key] for key in keys(vectors, word)]
        assert "".join(pieces).replace("##", "") == word
        assert all(piece.startswith("##") for piece in pieces[1:])


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_shards_and_half_precision_give_the_same_table(tmp_path, dtype):
    _, rows = save(tmp_path)
    expected = build(tmp_path, WORDS).lookup(sorted(WORDS))
    (tmp_path / "model.safetensors").unlink()
    save_file({BERT: rows.astype(dtype)}, tmp_path / "two.safetensors")
    index = {"weight_map": {"other": "one.safetensors", BERT: "two.safetensors"}}
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps(index))
    np.testing.assert_array_equal(build(tmp_path, WORDS).lookup(sorted(WORDS)), expected)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("tokenizer.json", None, "tokenizer.json or vocab.txt"),
        ("tokenizer.json", b"{", "cannot be understood"),
        ("tokenizer.json", b"[]", "cannot be understood"),
        ("tokenizer.json", b'{"model": {"vocab": {"a": -1}}}', "pair texts with row numbers"),
        ("model.safetensors", None, "a pickle can run code"),
        ("model.safetensors", b"version https://git-lfs", "cannot be understood"),
        ("model.safetensors", {"conv.weight": np.ones(3)}, "expected a text model"),
        ("model.safetensors", {BERT: np.ones((3, 8))}, r"got the shape \(3, 8\)"),
        ("model.safetensors", {BERT: np.full((999, 8), np.nan)}, "NaN"),
    ],
)
def test_a_bad_folder_is_refused(tmp_path, file, content, message):
    save(tmp_path)
    (tmp_path / file).unlink()
    if isinstance(content, dict):
        save_file(content, tmp_path / file)
    elif content:
        (tmp_path / file).write_bytes(content)
    with pytest.raises(VectorsError, match=message):
        build(tmp_path, WORDS)


def test_a_name_downloads_two_files(hub):
    assert keys(build("owner/model-v1.5", WORDS), "play") == [key_of("play")]
    assert [file for _, file in hub] == ["tokenizer.json", "model.safetensors"]


@pytest.mark.parametrize(
    "source",
    ["glove", "data/glove.txt", "data/cc.vec.gz", "served/typo", "./a/b", "a/b/c", Path("a/b")],
)
def test_a_mistyped_path_is_not_sent_to_the_hub(hub, source):
    with pytest.raises(VectorsError, match="There is no file or folder"):
        build(source, WORDS)
    assert not hub


def test_a_failed_download_says_why(hub):
    with pytest.raises(VectorsError, match=r"could not be downloaded .*\(no such model\)"):
        build("owner/other", WORDS)


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (huggingface_hub.errors.GatedRepoError, "gated model. Accept its terms .* log in"),
        (huggingface_hub.errors.RepositoryNotFoundError, "If the model is private, log in"),
        (huggingface_hub.errors.XetDownloadError, r"could not be downloaded .*XetDownloadError"),
        (RuntimeError, r"could not be downloaded .*RuntimeError"),
        (ImportError, r"could not be downloaded .*ImportError"),
    ],
)
def test_every_failure_of_a_download_gives_advice(hub, monkeypatch, error, message):
    def fail(model, file):
        raise error.__new__(error)  # Some take an HTTP response, which plays no part here.

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", fail)
    with pytest.raises(VectorsError, match=message):
        build("owner/model-v1.5", WORDS)


def test_the_missing_extra_is_named_and_folders_need_none(hub, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(VectorsError, match=r"pip install '\.\[vectors\]'"):
        build("owner/model-v1.5", WORDS)
    assert build("served", WORDS).width == 8
