from pathlib import Path

import pytest

from recurra.tasks.slots.data import check
from recurra.tasks.slots.data.report import Overlap


@pytest.fixture
def report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def report(files):
        for name, text in files.items():
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_text(text, encoding="utf-8")
        return check(list(files))

    return report


def test_every_error_is_found_in_every_format(report):
    found = report(
        {
            "a.jsonl": '{"text": 1}\n{"text": "a"}\n{oops\n',
            "b.yml": "nlu:\n- intent: a\n  examples: |\n    - [a](b\n    c\n    - b\n- oops: x\n",
            "c.conll": "a X-c\nb X-c\n\nc B-c\n\nd e O\n",
            "d.csv": 'text,intent\n[a](b,x\nd,x\n"e"f,x\ng,x\n',
            "e.json": '{"go": [\n{"data": [{}]},\n{"data": [{"text": "e"}]},\n{"data": 1}]}',
            "f/seq.in": "a b\nf\nc\n",
            "f/seq.out": "O\nO\nX\n",
            "g.txt": "unknown\n",
        }
    )
    assert [error.split(" ")[0].rstrip(":") for error in found.errors] == [
        *("a.jsonl:1", "a.jsonl:3", "b.yml:4", "b.yml:5", "b.yml:7"),
        *("c.conll:1", "c.conll:2", "c.conll:6", "d.csv:4", "d.csv:2", "e.json:2", "e.json:4"),
        *("f/seq.in:1", "f/seq.out:3", "g.txt"),
    ]
    assert found.examples == 7


def test_counts_conflicts_duplicates_rare_classes_and_overlap(report):
    many = "".join(f"to [city {n}](city),go\n" for n in range(5))
    found = report(
        {
            "a.csv": f"text,intent\n{many}" + "yes,affirm\n" * 5 + "[ok](x),affirm\n",
            "b.csv": "text,intent\nTo  [City 0](city),go\nto [city 1](city),stay\nok,affirm\n",
        }
    )
    assert (found.files, found.errors) == ({"a.csv": 11, "b.csv": 3}, [])
    assert found.intents == {"affirm": 7, "go": 6, "stay": 1}
    assert (found.slots, found.values) == ({"city": 7, "x": 1}, {"city": 5, "x": 1})
    assert [[place.source for place in group] for group in found.conflicts] == [
        ["a.csv:3", "b.csv:3"],
        ["a.csv:12", "b.csv:4"],
    ]
    assert [len(group) for group in found.duplicates] == [2, 5]
    assert (found.rare_intents, found.rare_slots) == ({"affirm": 2, "stay": 1}, {"x": 1})
    assert found.overlaps == [Overlap(("a.csv", "b.csv"), 3, ("a.csv:2", "b.csv:2"))]


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("to [Oslo](city)", "to  [ＯＳＬＯ](city)", True),
        ("it's late", "It’s\xa0late", True),
        ("[北京](city)[明天](day)的票", "[北京](city) [明天](day) 的 票", True),
        ("für 1 2 Tage", "für 12 Tage", False),
        ("订 1 2 张", "订12张", False),
    ],
)
def test_sentences_are_compared_word_by_word_in_every_script(report, one, other, same):
    found = report({"a.csv": f"text\n{one}\n{other}\n"})
    assert (len(found.duplicates), found.conflicts) == (int(same), [])


def test_partitions_overlap_as_files_do(report):
    (overlap,) = report({"a.csv": "text,partition\nhi,train\nhi,test\n"}).overlaps
    assert overlap.files == ("a.csv (test)", "a.csv (train)")


def test_what_the_model_cannot_learn_is_listed(report):
    found = report({"a.csv": "text\n[CCTV7](name)4月\n[250](n)g\n" + "a " * 10_001})
    assert found.notices == [
        "a.csv:2: slot 'name' starts or ends inside a word or number: 'CCTV7' in 'CCTV74月'."
    ]
    assert found.errors[0].startswith("a.csv:4: Expected a text of at most 20,000 characters")
