"""Made-up sentences, which show the student what its teacher knows beyond the examples."""

from collections.abc import Iterable, Sequence
from random import Random

import torch
from torch.nn import functional

from recurra.program.words import TokenSpan
from recurra.tasks.slots.corpus import Corpus, Phrase, Sentence
from recurra.tasks.slots.scope import everyday, languages
from recurra.tasks.slots.teaching.encoder import Encoder
from recurra.text.tokens import is_unspaced, split

_SWAP, _FROM_LOOKUP = 0.5, 0.5
# The chances that a word gives way to a similar one, in a slot and outside.
_REPLACE_IN_SLOT, _REPLACE = 0.4, 0.15
_DELETE = 0.05
# The chance that a sentence goes on as another of its intent does.
_SPLICE = 0.4
# The largest share of the sentences that comes from the stock.
_EVERYDAY = 0.2
_NEIGHBOURS = 24
_MOST_WORDS = 40_000
_TRIES = 3


class Values:
    """The values that each slot has in the examples of each intent, and in the user's lists."""

    def __init__(self, corpus: Corpus) -> None:
        self._listed = [corpus.lookups.get(entity, []) for entity in corpus.entities]
        self._seen: dict[tuple[int | None, int], list[Phrase]] = {}
        for sentence in corpus.sentences:
            for label, first, stop in sentence.spans:
                value = sentence.phrase.part(first, stop)
                self._seen.setdefault((sentence.intent, label), []).append(value)

    def cover(self, sentence: Sentence) -> bool:
        """Whether each of the sentence's slots has been seen with its intent."""
        return all((sentence.intent, span.label) in self._seen for span in sentence.spans)

    def swapped(self, sentence: Sentence, chance: float, random: Random) -> Sentence:
        """The sentence, with another value in each slot by this `chance`."""
        parts, spans, done, length = [], [], 0, 0
        for label, first, stop in sentence.spans:
            value = sentence.phrase.part(first, stop)
            if random.random() < chance:
                listed = self._listed[label] if random.random() < _FROM_LOOKUP else None
                value = random.choice(listed or self._seen[sentence.intent, label])
            parts += [sentence.phrase.part(done, first), value]
            length += first - done + len(value.words)
            spans.append(TokenSpan(label, length - len(value.words), length))
            done = stop
        phrase = _joined([*parts, sentence.phrase.part(done, None)])
        return sentence._replace(phrase=phrase, spans=tuple(spans))


def make_up(
    corpus: Corpus, encoder: Encoder, count: int, random: Random
) -> dict[Phrase, tuple[int, ...]]:
    """Up to `count` new sentences: variations on the corpus's, and some of the everyday stock.

    Each comes with the labels that its original was asked for.
    """
    if not count:
        return {}
    values, similar = Values(corpus), _similar_words(corpus.word_counts, encoder)
    by_intent: dict[int | None, list[Sentence]] = {}
    for sentence in corpus.sentences:
        by_intent.setdefault(sentence.intent, []).append(sentence)
    stock = (line for name in languages(corpus.examples) for own in everyday(name) for line in own)
    natural = [p for p in map(corpus.phrase, stock) if p.words and encoder.fits(p.words)]
    random.shuffle(natural)
    made: dict[Phrase, tuple[int, ...]] = dict.fromkeys(natural[: int(_EVERYDAY * count)], ())
    for _ in range(_TRIES * count):
        sentence = random.choice(corpus.sentences)
        if random.random() < _SPLICE:
            sentence = _spliced(sentence, random.choice(by_intent[sentence.intent]), random)
        phrase = _reworded(values.swapped(sentence, _SWAP, random), similar, random)
        if phrase.words and len(made) < count and encoder.fits(phrase.words):
            made[phrase] = sentence.asked
        if len(made) == count:
            break
    return made


def _spliced(head: Sentence, tail: Sentence, random: Random) -> Sentence:
    """One's start and the other's end, which meet at a word or a slot that both have, if any."""
    heads, tails = _places(head), _places(tail)
    meetings = [(a, b) for a in heads for b in tails if a and b and heads[a] == tails[b]]
    if meetings:
        cut, start = random.choice(meetings)
    else:
        cut = random.choice(list(heads))
        wanted = cut / len(head.phrase.words) * len(tail.phrase.words)
        start = min(tails, key=lambda place: abs(place - wanted))
    spans = [span for span in head.spans if span.stop <= cut] + [
        TokenSpan(label, first + cut - start, stop + cut - start)
        for label, first, stop in tail.spans
        if first >= start
    ]
    phrase = _joined([head.phrase.part(0, cut), tail.phrase.part(start, None)])
    return head._replace(phrase=phrase, spans=tuple(spans))


def _places(sentence: Sentence) -> dict[int, str | int]:
    """Where a sentence can be cut, with the word or the label that comes next."""
    places: dict[int, str | int] = dict(enumerate(sentence.phrase.words))
    for label, first, stop in sentence.spans:
        places[first] = label
        for inner in range(first + 1, stop):
            del places[inner]
    return places


def _reworded(sentence: Sentence, similar: dict[str, list[str]], random: Random) -> Phrase:
    inside = {place for _, first, stop in sentence.spans for place in range(first, stop)}
    parts = []
    for place, word in enumerate(sentence.phrase.words):
        chance = _REPLACE_IN_SLOT if place in inside else _REPLACE
        if word in similar and random.random() < chance:
            parts.append(Phrase((random.choice(similar[word]),), ((),)))
        elif place in inside or random.random() >= _DELETE:
            parts.append(sentence.phrase.part(place, place + 1))
    return _joined(parts)


def _joined(parts: Sequence[Phrase]) -> Phrase:
    return Phrase(
        tuple(word for part in parts for word in part.words),
        tuple(marks for part in parts for marks in part.marks),
    )


def _similar_words(words: Iterable[str], encoder: Encoder) -> dict[str, list[str]]:
    """For each word, those of its kind that are nearest in the encoder's table of tokens."""
    table = encoder.table.detach() - encoder.table.detach().mean(0)
    known = [w for w in encoder.words() if split(w).words == [w]][:_MOST_WORDS]
    similar = {}
    for kind in {_kind(word) for word in words if word.isalnum()}:
        own, candidates = ([w for w in each if _kind(w) == kind] for each in (words, known))
        if not candidates:
            continue
        rows = functional.normalize(table[[encoder.pieces(word)[0] for word in candidates]])
        asked = torch.stack([table[encoder.pieces(word)].mean(0) for word in own])
        count = min(_NEIGHBOURS, len(candidates))
        nearest = torch.cat([(part @ rows.T).topk(count)[1] for part in asked.split(256)])
        for word, numbers in zip(own, nearest.tolist(), strict=True):
            similar[word] = [candidates[number] for number in numbers]
    return similar


def _kind(word: str) -> tuple[bool, ...]:
    return word.isalnum(), word.isdigit(), is_unspaced(word)
