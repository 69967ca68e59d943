"""Lists and folders of samples."""

import pytest

from recurra.errors import DataError
from recurra.tasks.base import Source
from recurra.tasks.transcribe.data import read_entries


def read(root, *items):
    notices = []
    entries = read_entries(Source(list(items)), (".png", ".jpg"), notices.append)
    return [(e.path.relative_to(root).as_posix(), e.text) for e in entries], notices


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text if isinstance(text, bytes) else text.encode())


def test_paths_are_relative_to_the_list_and_texts_are_tidied(tmp_path):
    lines = 'a b.png\t"cafe\u0301"  au\u00a0lait\textra\r\n\r\nin\\c.png\t北京\0\r\n'
    lines += f"{tmp_path}/d.png\tx"
    write(tmp_path, {"set/list.tsv": lines.encode("utf-8-sig")})
    wanted = [("set/a b.png", '"café" au lait'), ("set/in/c.png", "北京"), ("d.png", "x")]
    assert read(tmp_path, tmp_path / "set/list.tsv") == (wanted, [])


def test_a_folder_pairs_each_file_with_its_text(tmp_path):
    images = ["a.png", "B.JPG", "c.bin.png", "d.png", "deep/a.png", "._a.png", "a.2.png"]
    texts = {"a.gt.txt": "1\n", "B.GT.TXT": "2\r\n", "c.gt.txt": "3", "d.png.gt.txt": "4"}
    write(tmp_path, dict.fromkeys(images, "") | texts | {"deep/a.gt.txt": "5", "e.gt.txt": "6"})
    found, notices = read(tmp_path, tmp_path)
    assert dict(found) == {
        "a.png": "1",
        "B.JPG": "2",
        "c.bin.png": "3",
        "d.png": "4",
        "deep/a.png": "5",
    }
    assert notices == [
        f"{tmp_path / 'a.2.png'}: has no .gt.txt beside it, so it is left out.",
        f"{tmp_path / 'e.gt.txt'}: has no file to go with, so it is left out.",
    ]


def test_files_and_pairs_can_be_given_directly(tmp_path):
    write(tmp_path, {"a.png": "", "a.gt.txt": "one"})
    found, _ = read(tmp_path, tmp_path / "a.png", (tmp_path / "b.png", "two"))
    assert found == [("a.png", "one"), ("b.png", "two")]


def test_data_without_texts_is_refused(tmp_path):
    write(tmp_path, {"a.png": ""})
    with pytest.raises(DataError, match=r"such as a\.png with their text in a\.gt\.txt"):
        read(tmp_path, tmp_path)
    with pytest.raises(DataError, match=r"a\.png: expected its text in a\.gt\.txt"):
        read(tmp_path, tmp_path / "a.png")
    with pytest.raises(DataError, match="got no data"):
        read(tmp_path)
