from pathlib import Path

import pytest

from recurra.errors import DataError
from recurra.tasks.shared.pairs import read_pairs
from recurra.tasks.shared.source import Source

NAMES = ("source", "target")
PAIRS = [('"Hi', '你好"'), ("a, b; c", "d")]


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "list.tsv").write_bytes(text.encode(encoding))
    pairs = read_pairs(Source([tmp_path / "list.tsv"]), NAMES, lambda notice: None)
    return [pair[:2] for pair in pairs]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        '"Hi\t你好"\na, b; c\td\n',
        '\r\n"Hi \t 你好"\tcredit\tmore\r\n\t\t\r\n \r\na, b; c\td',
        'Source\tTARGET\n"Hi\t你好"\na, b; c\td\n',
        'My phrases\t\nfrom 2026\n\nsource\ttarget\tnote\n"Hi\t你好"\na, b; c\td\n',
    ],
)
def test_a_list_as_people_save_it_gives_the_same_pairs(tmp_path, text, encoding):
    assert read(tmp_path, text, encoding) == PAIRS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\tb\n\nc,d\n", "list.tsv:3: expected source<TAB>target, but the line has no tab: 'c,d'"),
        ("\tb\n", "list.tsv:1: expected source<TAB>target, but the line has no source"),
        ("\n\n", "list.tsv: expected lines of source<TAB>target, but there are none"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, text, message):
    with pytest.raises(DataError, match=message):
        read(tmp_path, text)


def test_pairs_can_be_given_in_python():
    (pair,) = read_pairs(Source.of([(Path("a.png"), "b")]), NAMES, print)
    assert pair[:3] == ("a.png", "b", "example 1")
    with pytest.raises(DataError, match="example 1: expected a file's path or a pair"):
        read_pairs(Source.of([3]), NAMES, print)
