"""Trees from brackets, files and plain sentences. Nothing recurses, so any depth is read."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import regex

from recurra.errors import DataError
from recurra.tasks.base import Notify, Source
from recurra.text.files import TextFile, read_text
from recurra.text.tokens import check_length, is_unspaced, tokenize

MAX_NODES = 100_000
MAX_LABELS = 5_000
NO_LABEL = "_"

# A no-break space between two characters is part of their word.
_ITEM = re.compile(r"[()]|[^\s()]+(?:[\xa0\u2007\u202f][^\s()]+)*")
# Comments, and the markup and notices that treebanks have between their trees.
_COMMENT = re.compile(r"(?:#|;|\*x\*).*|<[^<>\n]*>")
_TAG = re.compile(r"[!-`{-~]+")  # ASCII without small letters, as in NP-SBJ, PRP$ or 3
# The commoner labels of the Penn treebanks of English and Chinese, and of Universal Dependencies.
_PHRASES = (
    "ROOT TOP S SBAR SBARQ SINV SQ FRAG ADJP ADVP CONJP INTJ NP PP PRN PRT QP UCP VP WHADJP "
    "WHADVP WHNP WHPP CLP CP DNP DP DVP IP LCP"
)
_PARTS_OF_SPEECH = (
    "CC CD DT EX FW IN JJ JJR JJS LS MD NN NNS NNP NNPS PDT POS PRP PRP$ RB RBR RBS RP SYM TO UH "
    "VB VBD VBG VBN VBP VBZ WDT WP WP$ WRB . , : `` '' $ # -LRB- -RRB- -NONE- "
    "AD AS DEC DEG DER DEV LC M NR NT P PN PU SP VA VC VE VV "
    "ADJ ADP ADV AUX CCONJ DET NOUN NUM PART PRON PROPN PUNCT SCONJ VERB N V"
)
_FUNCTION_TAGS = re.compile(r"(?<=[A-Z])[-=].+")  # as in NP-SBJ-1
_LINE_START = re.compile(r"^[^\S\n]*(?=\()", re.MULTILINE)
_ESCAPES = {
    "-LRB-": "(",
    "-RRB-": ")",
    "-LSB-": "[",
    "-RSB-": "]",
    "-LCB-": "{",
    "-RCB-": "}",
    "\\/": "/",
    "\\*": "*",
}
_ESCAPE = re.compile("|".join(map(re.escape, _ESCAPES)), re.IGNORECASE | re.ASCII)
_IN_A_WORD = "A bracket in a word is written -LRB- or -RRB-."

# Words as treebanks cut them: `does n't`, `it 's`, but `well-made` and `3.5` whole.
_WORD = regex.compile(
    r"\w+?(?=n['’]t\b)|n['’]t\b|['’](?:s|re|ve|ll|d|m)\b|\w+(?:[-.]\w+)*|\.\.\.|--|(?!\s)\X",
    regex.IGNORECASE,
)
_OPENING_PARENTHESIS = regex.compile(r"\([^()]*\)\s*[^\s()]")

# A treebank has a few labels that are also words, such as `TO`; it does not have this many.
_SUSPECT_LABELS = 20


class Tree(NamedTuple):
    """Nodes in reading order: the root first, and each node before its children."""

    parents: tuple[int, ...]  # -1 for the root
    labels: tuple[str | None, ...]
    words: tuple[str, ...]  # one for each node without children

    @property
    def size(self) -> int:
        """The number of nodes."""
        return len(self.parents)

    def spans(self) -> list[tuple[int, int]]:
        """Each node's first word, and the one after its last."""
        inner = set(self.parents)
        starts, seen = [], 0
        for node in range(self.size):
            starts.append(seen)
            seen += node not in inner
        ends = [start + 1 for start in starts]
        for node in range(self.size - 1, 0, -1):
            ends[self.parents[node]] = max(ends[self.parents[node]], ends[node])
        return list(zip(starts, ends, strict=True))


class BracketError(DataError):
    """Text that is not a tree. `offset` is where in the text the mistake shows."""

    def __init__(self, message: str, offset: int = 0) -> None:
        super().__init__(message)
        self.offset = offset


@dataclass
class _SExpression:
    """A tree's brackets and atoms in reading order, before an atom is called a label or a word."""

    parents: list[int] = field(default_factory=list)
    atoms: list[str | None] = field(default_factory=list)  # None for a bracket
    offsets: list[int] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)  # how many items each holds directly

    def add(self, parent: int, atom: str | None, offset: int) -> int:
        if parent >= 0:
            self.sizes[parent] += 1
        self.parents.append(parent)
        self.atoms.append(atom)
        self.offsets.append(offset)
        self.sizes.append(0)
        return len(self.parents) - 1


def labelled_trees(text: str) -> list[Tree]:
    """The trees of a treebank, where a bracket's first atom is its label."""
    trees, run_on = [], []
    for sexp in _expressions(text):
        trees.append(_tree(sexp, labelled=True))
        if _runs_on(text, sexp.offsets[0], sexp.offsets[-1]):
            run_on.append(sexp.offsets[0])
    # Where most trees are written so, it is the file's layout.
    if 0 < len(run_on) <= max(len(trees) / 2, 1):
        raise BracketError(
            "this tree is still open where a later line starts another. Add its ')', or indent "
            f"the lines that continue it. {_IN_A_WORD}",
            run_on[0],
        )
    return trees


def _runs_on(text: str, start: int, end: int) -> bool:
    """Whether a tree takes in a line that starts as a tree of its own would.

    Brackets alone cannot show that: a `)` too many makes up for one that an earlier tree lacks.
    """
    indents = list(_LINE_START.finditer(text, start + 1, end))
    if not indents:
        return False
    line = text[text.rfind("\n", 0, start) + 1 : start]
    flush = [len(indent[0]) <= len(line) - len(line.lstrip()) for indent in indents]
    # A first line that only opens brackets is no tree with one `)` missing.
    never_indented = all(flush) and ")" not in text[start : indents[0].start()]
    return any(flush) and not never_indented


def one_tree(text: str, known: Collection[str]) -> Tree:
    """The tree of `text`, with or without labels. `known` are labels that it may well have."""
    expressions = _expressions(text)
    sexp, second = next(expressions), next(expressions, None)
    if second:
        raise BracketError(
            "expected one tree, but a second follows. Put brackets around both, or give them apart."
        )
    return _tree(sexp, labelled=_has_labels(sexp, known))


def _expressions(text: str) -> Iterator[_SExpression]:
    position = 0
    while start := _ITEM.search(text, position):
        if start[0] == "(":
            sexp, position = _expression(text, start.start())
            yield sexp
        elif comment := _COMMENT.match(text, start.start()):
            position = comment.end()
        elif start[0] == ")":
            raise BracketError(f"a ')' closes no bracket. Remove it. {_IN_A_WORD}", start.start())
        else:
            raise BracketError(
                f"expected a tree in brackets, such as (3 (2 quite) (4 good)), but "
                f"{start[0][:40]!r} stands outside them. Remove it, or start a comment with #.",
                start.start(),
            )


def _expression(text: str, start: int) -> tuple[_SExpression, int]:
    """The tree whose bracket opens at `start`, and where it ends."""
    sexp, inside = _SExpression(), -1
    for item in _ITEM.finditer(text, start):
        if item[0] == ")":
            if not sexp.sizes[inside]:
                raise BracketError(f"the brackets () hold no word. {_IN_A_WORD}", item.start())
            inside = sexp.parents[inside]
            if inside < 0:
                return sexp, item.end()
        elif len(sexp.atoms) > 3 * MAX_NODES:  # A node is at most a bracket, a label and a word.
            raise _too_large(start)
        elif item[0] == "(":
            inside = sexp.add(inside, None, item.start())
        else:
            sexp.add(inside, item[0], item.start())
    raise BracketError(f"a bracket of this tree is never closed. Add its ')'. {_IN_A_WORD}", start)


def _has_labels(sexp: _SExpression, known: Collection[str]) -> bool:
    """Tell `(3 (2 not) (1 bad))`, and a parser's `(NP (DT a) (NN film))`, from `(not (so bad))`."""
    brackets = [item for item, atom in enumerate(sexp.atoms) if atom is None]
    heads = [(head, sexp.sizes[item]) for item in brackets if (head := sexp.atoms[item + 1])]
    headless = {item for item in brackets if not sexp.atoms[item + 1]}
    if any(size == 1 for _, size in heads) or any(
        atom and parent in headless for atom, parent in zip(sexp.atoms, sexp.parents, strict=True)
    ):
        return False
    unknown = [head for head, _ in heads if head not in known and head != NO_LABEL]
    if not unknown:
        return True
    if len(heads) < 2 or not all(map(_TAG.fullmatch, unknown)):
        return False
    # Capitals alone prove nothing, as in `(IT (IS (NOT GOOD)))`, and nor do `TO` and `IN`.
    categories = [_FUNCTION_TAGS.sub("", head) for head in unknown]
    phrases = set(_PHRASES.split())
    standard = phrases.union(_PARTS_OF_SPEECH.split())
    strange = sum(category not in standard for category in categories)
    has_phrase = len(unknown) < len(heads) or not phrases.isdisjoint(categories)
    return has_phrase and strange < len(heads) / 2


def _tree(sexp: _SExpression, *, labelled: bool) -> Tree:
    parents: list[int] = []
    labels: list[str | None] = []
    words: list[str] = []
    # The Penn Treebank has an empty bracket around each tree.
    item = int(sexp.sizes[0] == 1 and sexp.atoms[1] is None)
    nodes = {sexp.parents[item]: -1}
    while item < len(sexp.atoms):
        nodes[item] = len(parents)
        parents.append(nodes[sexp.parents[item]])
        word, label, size = sexp.atoms[item], None, sexp.sizes[item]
        if word is None and labelled and (label := sexp.atoms[item + 1]):
            if size == 1:
                raise BracketError(
                    f"expected a label and then words or brackets, but got only {label[:40]!r}. "
                    f"Write (LABEL word), with {NO_LABEL} for no label. {_IN_A_WORD}",
                    sexp.offsets[item],
                )
            item, size = item + 1, size - 1
        if size == 1 and (word := sexp.atoms[item + 1]):
            item += 1  # A bracket around one word is that word's node.
        labels.append(None if label == NO_LABEL else label)
        if word:
            words.append(_ESCAPE.sub(lambda escape: _ESCAPES[escape[0].upper()], word))
        item += 1
    if len(parents) > MAX_NODES:
        raise _too_large(sexp.offsets[0])
    return Tree(tuple(parents), tuple(labels), tuple(words))


def _too_large(offset: int) -> BracketError:
    return BracketError(
        f"this tree has more than the limit of {MAX_NODES:,} nodes, or lacks a ')'. "
        "Split it, or close it.",
        offset,
    )


def is_sentence(text: str) -> bool:
    """Whether `text` is not meant as a tree. `(Almost) perfect.` is a sentence."""
    text = text.strip()
    return not text.startswith("(") or bool(
        _OPENING_PARENTHESIS.match(text) and not text.endswith(")")
    )


def flat_tree(text: str) -> Tree:
    """A root whose children are the words of `text`. Each Chinese character is a word."""
    check_length(text)
    words: list[str] = []
    for word in _WORD.findall(text):
        unspaced = any(map(is_unspaced, word))
        words += [word[token.start : token.end] for token in tokenize(word)] if unspaced else [word]
    parents = (-1, *[0] * len(words)) if len(words) > 1 else (-1,) * len(words)
    return Tree(parents, (None,) * len(parents), tuple(words))


def read(source: Source, notify: Notify) -> list[Tree]:
    """Every tree that has a label. A string in brackets is trees, and any other a path."""
    trees: list[Tree] = []
    for number, item in enumerate(source.items, 1):
        if isinstance(item, str) and item.lstrip().startswith("(") and item.rstrip().endswith(")"):
            trees += _trees(TextFile(f"example {number}", item))
        elif isinstance(item, str | os.PathLike):
            file = read_text(Path(item), encoding=source.encoding)
            for notice in file.notices:
                notify(notice)
            trees += _trees(file)
        else:
            raise DataError(
                f"example {number}: expected a path or a tree in brackets, as a string, "
                f"but got a {type(item).__name__}."
            )
    labelled = [tree for tree in trees if any(tree.labels)]
    if not labelled:
        raise DataError("Expected trees with labels, such as (3 (2 quite) (4 good)), but got none.")
    if len(labelled) < len(trees):
        notify(f"Left out {len(trees) - len(labelled):,} of {len(trees):,} trees, with no label.")
    return labelled


def labels_of(trees: Sequence[Tree]) -> list[str]:
    """The labels to learn, sorted. Brackets that start with words instead are refused."""
    labels = sorted({label for tree in trees for label in tree.labels if label})
    words = {word for tree in trees for word in tree.words}
    suspects = [label for label in labels if label in words and label.isalpha()]
    if len(labels) > MAX_LABELS or len(suspects) >= max(_SUSPECT_LABELS, len(labels) / 3):
        examples = ", ".join(repr(label[:20]) for label in (suspects or labels)[:3])
        raise DataError(
            f"Expected at most {MAX_LABELS:,} labels, which are not words of the text, but "
            f"brackets start with {len(labels):,} different ones, such as {examples}. Start each "
            f"bracket with its label, or with {NO_LABEL} for none: (3 ({NO_LABEL} very good))."
        )
    return labels


def _trees(file: TextFile) -> list[Tree]:
    try:
        trees = labelled_trees(file.text)
    except BracketError as error:
        line = file.text.count("\n", 0, error.offset) + 1
        raise DataError(f"{file.name}:{line}: {error}") from None
    if not trees:
        raise DataError(f"{file.name}: expected trees in brackets, but there are none.")
    return trees
