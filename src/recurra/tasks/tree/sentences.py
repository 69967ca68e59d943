"""A plain sentence as a flat tree, for those who have no parser."""

import regex

from recurra.tasks.tree.brackets import Tree
from recurra.text.tokens import check_length, is_unspaced, tokenize

# Words as treebanks cut them: `does n't`, `it 's`, but `well-made` and `3.5` whole.
_WORD = regex.compile(
    r"\w+?(?=n['’]t\b)|n['’]t\b|['’](?:s|re|ve|ll|d|m)\b|\w+(?:[-.]\w+)*|\.\.\.|--|(?!\s)\X",
    regex.IGNORECASE,
)
_OPENING_ASIDE = regex.compile(r"\([^()]*\)\s*[^\s()]")


def is_sentence(text: str) -> bool:
    """Whether `text` is not meant as a tree. `(Almost) perfect.` is a sentence."""
    text = text.strip()
    return not text.startswith("(") or bool(_OPENING_ASIDE.match(text) and not text.endswith(")"))


def flat_tree(text: str) -> Tree:
    """A root whose children are the words of `text`. Each Chinese character is a word."""
    check_length(text)
    words: list[str] = []
    for word in _WORD.findall(text):
        unspaced = any(map(is_unspaced, word))
        words += [word[token.start : token.end] for token in tokenize(word)] if unspaced else [word]
    parents = (-1, *[0] * len(words)) if len(words) > 1 else (-1,) * len(words)
    return Tree(parents, (None,) * len(parents), tuple(words))
