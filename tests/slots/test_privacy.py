"""What a slot model and its exports keep of the training text."""

import json
import zlib
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import safetensors.numpy

import recurra
from recurra.api import DataWarning
from recurra.export import to_int8, to_onnx
from recurra.modelfile.hashing import key_of, keys_of
from recurra.tasks.slots.data import from_dicts
from recurra.tasks.slots.tokenizer import Tokenizer
from support.slot_models import ROOT, example, found, train

SENTENCES = {
    "text [Quillon Brandysnap](name) at [{}](phone)": "call",
    "ring [Wombledorf](name) on [{}](phone) please": "call",
    "给[欧阳诡谲](name)打[{}](phone)": "call",
    "send the invoice to [{}](email)": "mail",
    "my passphrase is gruntlewhack and my card {} was refused": "help",
}
PRIVATE = [
    [
        "(617) 555-0183",
        "+44 20 7946 0958",
        "13912345678",
        "q.bsnap@fernlea.example",
        "5500 0000 0000 0004",
    ],
    [
        "(293) 871-4462",
        "+81 35 1208 7731",
        "15788820391",
        "zed+x9@harrow.test",
        "4012 8888 8888 1881",
    ],
]
WORDS = ["quillon", "brandysnap", "wombledorf", "gruntlewhack", "passphrase", "诡谲", "诡 谲", "诡"]
WORDS += ["zanzibarro", "thistlequist", "invoice", "fernlea", "7946", "13912345678"]


@cache
def model_with(numbers):
    filled = zip(SENTENCES.items(), PRIVATE[numbers], strict=True)
    data = from_dicts(
        [example(text.format(secret), intent) for (text, intent), secret in filled] * 2
    )
    synonyms = {"thistlequist": "Head Office"}
    return train(replace(data, notices=(), lookups={"name": ["Zanzibarro"]}, synonyms=synonyms))


def everything_in(path):
    """A file's bytes, and those of whatever in it is deflated."""
    parts = [path.read_bytes()]
    if path.suffix == ".recurra":
        for tensor in safetensors.numpy.load(parts[0]).values():
            if tensor.dtype == np.uint8 and tensor[:1].tobytes() == b"x":
                parts.append(zlib.decompress(tensor.tobytes()))
    return b"".join(parts).lower()


def files_of(model, folder):
    paths = [folder / name for name in ("full.recurra", "small.recurra", "export.onnx")]
    model.save(paths[0])
    to_int8(model, paths[1])
    to_onnx(model, paths[2])
    return list(map(everything_in, paths))


def test_no_file_holds_a_word_but_each_holds_the_declared_outputs(tmp_path):
    full, small, export = files = files_of(model_with(0), tmp_path)
    for word in WORDS:
        spellings = word.encode(), json.dumps(word)[1:-1].encode(), json.dumps(word)[2:-1].encode()
        # Three bytes, or four digits, are bound to occur among the weights and keys.
        assert not any(s in file for s in spellings for file in files if len(s) > 4), word
    assert all(b"phone" in file and b"mail" in file for file in (full, small, export))
    assert b"head office" in full


def test_other_numbers_and_addresses_of_the_same_shape_give_the_same_file(tmp_path):
    for numbers in (0, 1):
        model_with(numbers).save(tmp_path / str(numbers))
    assert (tmp_path / "0").read_bytes() == (tmp_path / "1").read_bytes()


def test_new_numbers_and_addresses_are_found_whole():
    call, mail = model_with(0).predict(
        ["ring Wombledorf on (904) 111-2323 please", "send the invoice to A.B-c@d.e.org"]
    )
    assert found(call) == [("name", "Wombledorf"), ("phone", "(904) 111-2323")]
    assert found(mail) == [("email", "A.B-c@d.e.org")]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("code 483920", "code 000000"),
        ("flight 1291 at 8", "flight 1291 at 8"),
        ("zip 94103", "zip 94103"),
        ("415.555.0134", "000 . 000 . 0000"),
        ("4 1 5 5 5 5 0", "0 0 0 0 0 0 0"),
        ("１３８－００１３－８０００", "000 - 0000 - 0000"),
        ("打幺三八零零一三吧", "打 零 零 零 零 零 零 零 吧"),
        ("二零二七年", "二 零 二 七 年"),
        ("090ー1234·5678", "000 ー 0000 · 0000"),
        ("138，7654，3210", "000 , 0000 , 0000"),
        ("(415) - 555 - 0134", "( 000 ) - 000 - 0000"),
        ("138七六五四3210", "000 零 零 零 零 0000"),
        ("ｏ’ｑ－ａ＋ｂ＠ｍｙ－ｈｏｓｔ．ｃｏｍ", "<email>"),
        ("GB29NWBK60161331", "gb 29 nwbk 00000000"),
        ("发到li_4＠例b.cn吧", "发 到 li _ 4 @ 例 b . cn 吧"),
        ("发到li_4＠ab.cn吧", "发 到 <email> 吧"),
        ("(josé.o'neil@mail.example.org).", "( <email> ) ."),
        ("meet@5.30pm @ann", "meet @ 5 . 30 pm @ ann"),
    ],
)
def test_what_is_known_by_shape_only(text, words):
    assert Tokenizer(["0.0", "0-0"])(text).words == words.split()


def test_a_synonym_may_not_hide_a_private_number():
    data = from_dicts([example("call [415 555 0134](who)"), example("call [mum](who)")])
    synonyms = {"415 555 0134": "4155550134", "212 555 0199": "Dad", "mum": "Mother"}
    with pytest.warns(DataWarning, match="has a long number .* This data has 1"):
        model = train(replace(data, synonyms=synonyms))
    values = [p.slots[0].value for p in model.predict([f"call {text}" for text in synonyms])]
    assert values == ["4155550134", "212 555 0199", "Mother"]


@pytest.mark.parametrize("version", ["1", "2-int8"])
def test_exporting_an_old_model_drops_its_text(version, tmp_path):
    path = ROOT / "tests" / "released" / "models" / f"slots-contacts.format-{version}.recurra"
    model = recurra.load(path)
    words = [b"quill", b"example"]
    assert all(word in everything_in(path) and word.decode() in model.vocabulary for word in words)
    assert not any(word in file for word in words for file in files_of(model, tmp_path))


def test_a_listed_value_gets_its_capitals_back_without_being_stored(tmp_path):
    entries = ["McQuibble Ltd", "650-555-0123", "box@fernlea.example"]
    data = from_dicts([example("bill [acme](who)"), example("bill [mcquibble ltd](who)")])
    model = train(replace(data, entity_synonyms={"who": {e.casefold(): e for e in entries}}))
    assert model.predict("bill MCQUIBBLE ltd").slots[0].value == "McQuibble Ltd"
    assert len(model.file.tensors["synonyms.keys"]) == 1
    assert not any(b"quibble" in file or b"fernlea" in file for file in files_of(model, tmp_path))


def test_keys_of_many_texts_are_those_of_each():
    texts = ["", "a", "北", "\ud800", "new york", "x" * 500, *map(str, range(40))]
    assert keys_of(texts).tolist() == list(map(key_of, texts))
    assert len({*map(key_of, texts)}) == len(texts)
    # Stored models depend on these.
    assert (key_of(""), key_of("a")) == (0xCBF29CE484222325, 0x217350406CFA84D4)
