import os
from pathlib import Path

import pytest

from recurra.text.files import MAX_BYTES, TextFileError, decode, read_text

ENGLISH = "book a ticket to Boston, please\n" * 200
WESTERN = "fly to São Paulo\nleave Zürich for Málaga\nit’s €5 at the café\n"
SIMPLIFIED = "我要订明天从北京到上海的票\n下周五离开广州\n"
TRADITIONAL = "請幫我訂一張明天抵達香港的機票\n下週五離開台北\n"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (WESTERN, "cp1252"),
        (WESTERN, "utf-16"),
        (WESTERN, "utf-16-le"),
        (WESTERN, "utf-16-be"),
        (WESTERN, "utf-32"),
        (SIMPLIFIED, "gbk"),
        (SIMPLIFIED, "utf-16"),
        (TRADITIONAL, "big5"),
        pytest.param(ENGLISH + SIMPLIFIED + ENGLISH, "gbk", id="little gbk"),
        pytest.param(ENGLISH + TRADITIONAL, "big5", id="little big5"),
        pytest.param(ENGLISH + "to Zürich", "cp1252", id="one accent"),
        ("билет из Москвы в Казань на завтра\n", "cp1251"),
    ],
)
def test_other_encodings_are_read_with_a_notice(text, encoding):
    file = decode(text.encode(encoding), "a.txt")
    assert file.text == text
    (notice,) = file.notices
    assert notice.startswith("a.txt: not UTF-8, so read as ")


def test_the_notice_shows_what_the_guess_gives():
    assert decode(WESTERN.encode("cp1252"), "a.txt").notices == (
        "a.txt: not UTF-8, so read as Windows-1252, which gives 'ão Paulo'. "
        "If that is wrong, use --encoding.",
    )


@pytest.mark.parametrize(
    "text",
    [
        *("", "a", "é", "中", "🎉", "1 +AGE- 2", "+/v8 x", "~{<:Ky~}", "a\x1b$B12\x1b(B"),
        *("GIF89a", "%PDF-1", '<meta charset="gbk">北京', '<meta charset="shift_jis">a'),
        "# coding: latin-1\né",
        pytest.param("to Bern\n" * 500_000 + "北京", id="late"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_utf8_is_never_misread(text, encoding):
    file = decode(text.encode(encoding), "a.txt")
    assert (file.text, file.notices) == (text, ())


def test_a_named_encoding_is_used_without_a_notice():
    file = decode("Łódź".encode("cp1250"), "a.txt", encoding="cp1250")
    assert (file.text, file.notices) == ("Łódź", ())


def test_a_named_encoding_still_drops_the_byte_order_mark():
    assert decode("hi".encode("utf-8-sig"), "a.txt", encoding="utf-8").text == "hi"


@pytest.mark.parametrize(
    ("data", "encoding", "message"),
    [
        (b"caf\xe9 x", "utf-8", "a.txt: expected text in utf-8, .* position 3.* --encoding"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", None, "a.txt: expected text"),
        (b"a", "klingon", "Unknown text encoding 'klingon'"),
        (b"a", "hex", "Unknown text encoding 'hex'"),
    ],
)
def test_undecodable_bytes_are_refused(data, encoding, message):
    with pytest.raises(TextFileError, match=message):
        decode(data, "a.txt", encoding=encoding)


@pytest.mark.parametrize(("text", "encoding"), [(SIMPLIFIED, "gbk"), (TRADITIONAL, "big5")])
def test_a_little_chinese_among_much_english_is_read_once_its_encoding_is_named(text, encoding):
    whole = "please find me the first train to the airport in the morning\n" * 50 + text
    assert "use --encoding" in decode(whole.encode(encoding), "a.txt").notices[0]
    assert decode(whole.encode(encoding), "a.txt", encoding=encoding).text == whole


def test_chinese_with_a_damaged_byte_is_refused_not_garbled():
    data = (SIMPLIFIED + "价格是多少，还有座位吗\n").encode() + b"\xff"
    with pytest.raises(TextFileError, match=f"expected text in utf-8.* position {len(data) - 1}"):
        decode(data, "a.txt")


def test_lines_end_only_where_an_editor_ends_them():
    odd = "d\u2028e\u2029f\x85g\x0bh\x0ci\x1cj"
    assert decode(f"a\r\nb\rc\n\n{odd}\n".encode(), "a.txt").lines() == ["a", "b", "c", "", odd]
    assert decode(b"", "a.txt").lines() == []


def test_a_file_over_the_limit_is_refused(tmp_path):
    path = tmp_path / "big"
    path.touch()
    os.truncate(path, MAX_BYTES + 1)
    with pytest.raises(TextFileError, match="over the limit of 256 MiB"):
        read_text(path)


@pytest.mark.skipif(not Path("/dev/fd").is_dir(), reason="pipes have no paths here")
def test_a_pipe_is_held_to_the_limit_too():
    reading, writing = os.pipe()
    os.write(writing, b"x" * 11)
    os.close(writing)
    with pytest.raises(TextFileError, match="over the limit"):
        read_text(Path(f"/dev/fd/{reading}"), max_bytes=10)
    os.close(reading)
