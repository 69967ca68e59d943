import pytest

from recurra.errors import DataError
from recurra.tasks.base import Source
from recurra.tasks.tree import data
from recurra.tasks.tree.data import (
    Tree,
    flat_tree,
    is_sentence,
    labelled_trees,
    labels_of,
    one_tree,
    read,
)
from support.corpora import CORPORA, needs_corpora

PENN = """*x* A notice (of 1995) *x*
# sentence 1
<S ID=1>
( (S (NP-SBJ (PRP$ Its) (-LRB- -LRB-) (CD 1\\/2) (# #))
     (VP (VB go))
  ))
</S>
"""


def test_penn_style():
    (tree,) = labelled_trees(PENN)
    assert tree.parents == (-1, 0, 1, 1, 1, 1, 0, 6)
    assert tree.labels == ("S", "NP-SBJ", "PRP$", "-LRB-", "CD", "#", "VP", "VB")
    assert tree.words == ("Its", "(", "1/2", "#", "go")
    assert tree.spans() == [(0, 5), (0, 4), (0, 1), (1, 2), (2, 3), (3, 4), (4, 5), (4, 5)]


@pytest.mark.parametrize(
    ("text", "parents", "labels", "words"),
    [
        ("(2 8\xa01\\/2)", [-1], ["2"], ["8\xa01/2"]),
        ("(3\xa0(2 a)\xa0(4 b))", [-1, 0, 0], ["3", "2", "4"], ["a", "b"]),
        ("(好评　(中 很)(好评 （棒）))", [-1, 0, 0], ["好评", "中", "好评"], ["很", "（棒）"]),
        ("(S (_ a b) c)", [-1, 0, 1, 1, 0], ["S", None, None, None, None], ["a", "b", "c"]),
        ("((A a) (B b))", [-1, 0, 0], [None, "A", "B"], ["a", "b"]),
    ],
)
def test_labelled(text, parents, labels, words):
    assert list(labelled_trees(text)) == [Tree(*map(tuple, (parents, labels, words)))]


@pytest.mark.parametrize(
    ("text", "words", "nodes"),
    [
        ("(3 (2 not) (1 bad))", "not bad", 3),
        ("(_ (_ not) (_ bad))", "not bad", 3),
        ("(ROOT (NP (DT a) (NN film)))", "a film", 4),
        ("(3 stars)", "stars", 1),
        ("(not (so bad))", "not so bad", 5),
        ("(I (really liked) (this film))", "I really liked this film", 8),
        ("((3) (stars))", "3 stars", 3),
        ("(WE (DID (NOT LAUGH)))", "WE DID NOT LAUGH", 7),
        ("(I (LOVE it))", "I LOVE it", 5),
        ("(IN (TO IT))", "IN TO IT", 5),
        ("(TOP (NOTCH ACTING))", "TOP NOTCH ACTING", 5),
        ("(10 (OUT (OF 10)))", "10 OUT OF 10", 7),
        ("((3 stars) only)", "3 stars only", 5),
        ("(3 (2 not) (7 bad))", "not bad", 3),
        ("( (S (NP-SBJ-1 (PRP IT)) (VP (VBZ WORKS))))", "IT WORKS", 5),
        ("(IP (NP (PN 我)) (VP (VV 喜欢)))", "我 喜欢", 5),
        ("(S (NP (ART der) (NN Film)) (VVFIN läuft))", "der Film läuft", 5),
        ("(SO BAD)", "SO BAD", 3),
        ("(很 (好 看))", "很 好 看", 5),
        ("(good)", "good", 1),
    ],
)
def test_labels_are_told_from_words(text, words, nodes):
    tree = one_tree(text, {"1", "2", "3"})
    assert (tree.words, len(tree.parents)) == (tuple(words.split()), nodes)


def test_a_plain_sentence_is_cut_as_treebanks_are():
    words = ("It", "'s", "well-made", ",", "is", "n't", "it", "?", "好", "看")
    assert flat_tree("It's well-made, isn't it? 好看") == ((-1, *[0] * 10), (None,) * 11, words)
    assert list(map(is_sentence, ["(Almost) perfect.", " (a b)", "(a b) c)"])) == [
        True,
        False,
        False,
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("(3 (2 a) (2 b)", "never closed"),
        ("(3 (2 a) (2 :)))", "closes no bracket.*-RRB-"),
        ("(3 (2 a) (2))", "got only '2'"),
        ("(())", "hold no word"),
        ("a plain sentence", "'a' stands outside"),
    ],
)
def test_a_mistake_names_its_file_and_line(tmp_path, line, message):
    path = tmp_path / "t.txt"
    path.write_text(f"(1\n  (1 fine))\n{line}\n(1 fine)\n")
    with pytest.raises(DataError, match=rf"t\.txt:3: .*{message}"):
        read(Source([path]), print)


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("(1 a)\n(1 (1 b) (1 c)\n(1 d)\n(1 (1 e) (1 f)))\n(1 g)", 2),
        ("  (1 (1 b) (1 c)\n\n  (1 e))", 1),
        ("(1 a)\n(S\n  (A a)\n  (B b)\n(S\n  (A c)\n  (B d)))", 2),
    ],
)
def test_a_bracket_too_many_does_not_make_up_for_one_too_few(text, line):
    with pytest.raises(DataError, match=f"example 1:{line}: this tree is still open"):
        read(Source([text]), print)


@pytest.mark.parametrize(
    ("text", "count"),
    [("(S\n(A a)\n(B b)\n)\n(A a)", 2), ("(S (A a)\n(B b))\n" * 3, 3), ("(S (A a)\n\t(B b)\n)", 1)],
)
def test_a_tree_may_go_on_over_lines(text, count):
    assert len(labelled_trees(text)) == count


def test_the_limit_of_size(monkeypatch):
    monkeypatch.setattr(data, "MAX_NODES", 5)
    assert len(one_tree("(1 (1 a) (1 b) (1 c) (1 d))", {"1"}).parents) == 5
    for text in ("(a b c d e)", "(" * 100):
        with pytest.raises(DataError, match="limit of 5 nodes"):
            one_tree(text, ())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gb18030"])
def test_files_as_people_save_them(tmp_path, encoding):
    text = "(好 (中 这部电影) (好 非常好看))\n\n(差 (中 故事情节)\n (差 十分无聊))"
    path = tmp_path / "t.txt"
    path.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert read(Source([path]), print) == read(Source([text]), print)


def test_trees_without_labels_are_not_learnt_from():
    notices = []
    assert len(read(Source(["(_ a b)", "(1 c)"]), notices.append)) == 1
    assert notices == ["Left out 1 of 2 trees, with no label."]
    words = [a + b for a in "abcdef" for b in "uvwxyz"]
    unlabelled = [f"(({word} film) (is {word}))" for word in words]
    with pytest.raises(DataError, match="brackets start with 37 different ones, such as 'au'"):
        labels_of(read(Source(unlabelled), print))


@needs_corpora
def test_the_sentiment_treebank():
    trees = read(Source([CORPORA / "trees" / "sst.valid.txt"]), print)
    assert (len(trees), labels_of(trees)) == (1101, list("01234"))
    assert all(len(tree.parents) == 2 * len(tree.words) - 1 for tree in trees)
