"""What a slot model learns besides the user's examples, from a teacher or from itself."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from random import Random

import numpy as np
from numpy.typing import NDArray

from recurra.program.words import frame
from recurra.tasks.base import Notify
from recurra.tasks.holdout import shuffled_groups
from recurra.tasks.slots.calibration import SELF_TAUGHT, TAUGHT, USUAL, Calibration
from recurra.tasks.slots.corpus import Corpus, Phrase, Sentence, digest
from recurra.tasks.slots.data import Example
from recurra.tasks.slots.model import SlotModel
from recurra.tasks.slots.network import SlotNetwork
from recurra.tasks.slots.scope import look_foreign
from recurra.tasks.slots.settings import Settings
from recurra.tasks.slots.teaching.encoder import Encoder, locate
from recurra.tasks.slots.teaching.pseudo_labels import (
    PseudoLabel,
    familiarity,
    is_chatter,
    label_with,
)
from recurra.tasks.slots.teaching.synthesis import Values, make_up
from recurra.tasks.slots.teaching.teacher import Teacher
from recurra.text.tokens import MAX_CHARACTERS
from recurra.text.vectors import Vectors
from recurra.training import Run

MOST_LINES = 30_000
_LONGEST_LINE = 100  # tokens
# This many sentences are made up, less a few for each line of the logs, which teaches more.
_MADE_UP, _MADE_UP_A_LINE = 15_000, 3
# Reading a piece alone takes this share of the time of labelling a sentence.
_PIECE_SHARE = 0.25
_MOST_COMPARED = 2000
# The share of its own labels that a model learns from, the surest of each intent.
_SUREST = 0.9
# Up to this share of the lines that look like chatter may only be unusual requests.
_MUCH_CHATTER = 0.1


@dataclass(frozen=True)
class Lessons:
    """Sentences that a model has labelled.

    Attributes:
        logs: Those of the user's unlabelled lines that are in scope.
        made_up: Variations on the examples and the logs, and lines that may be in scope. They
            teach the network, and add nothing to the vocabulary or the scope.
        intents: `[logs + made_up, intents]`, the teacher's probabilities, if there is a teacher.
        vectors: The teacher's word vectors.
        calibration: What suits such a model, where there is no validation data.
        chatter: The lines that the scope learns to turn away.
        identity: What tells them from other lessons, without their text.
    """

    logs: Sequence[Sentence] = ()
    made_up: Sequence[Sentence] = ()
    intents: NDArray[np.float32] | None = None
    vectors: Vectors | None = None
    calibration: Calibration = USUAL
    chatter: Sequence[Phrase] = ()
    identity: dict[str, object] = field(default_factory=dict)


def new_phrases(
    texts: Sequence[str], corpus: Corpus, held_out: Iterable[Example], notify: Notify
) -> list[Phrase]:
    """The distinct lines that are no example, in an order that looks random."""
    if len(texts) > MOST_LINES:
        notify(f"Of {len(texts):,} unlabelled lines, a random {MOST_LINES:,} are used.")
    chosen = [text for text, *_ in shuffled_groups(texts, str)[:MOST_LINES]]
    phrases = [corpus.phrase(text) for text in chosen if len(text) <= MAX_CHARACTERS]
    phrases = [phrase for phrase in phrases if len(phrase.words) <= _LONGEST_LINE]
    if long := len(chosen) - len(phrases):
        notify(f"Left out: {long:,} unlabelled lines of more than {_LONGEST_LINE} tokens.")
    labelled = {sentence.phrase.words for sentence in corpus.sentences}
    labelled |= {(), *(corpus.phrase(example.text).words for example in held_out)}
    # A message that is sent again with a `!` must not pass for a second person's.
    new = (phrase for phrase in phrases if phrase.words not in labelled)
    return list({tuple(filter(str.isalnum, phrase.words)): phrase for phrase in new}.values())


def from_itself(
    model: SlotModel,
    network: SlotNetwork,
    corpus: Corpus,
    phrases: Sequence[Phrase],
    notify: Notify,
) -> Lessons:
    """Self-training: the surest of a first model's labels."""
    labels, familiarities = label_with(model, network, corpus, phrases)
    proper = ~is_chatter(familiarities)
    chatter, _ = _sort_out(corpus, phrases, proper, notify)
    by_intent: dict[int | None, list[tuple[float, Sentence]]] = {}
    for phrase, label in compress(zip(phrases, labels, strict=True), proper):
        sentence = label.of(phrase)
        by_intent.setdefault(sentence.intent, []).append((label.intents.max(initial=0), sentence))
    logs = [
        sentence
        for own in by_intent.values()
        for _, sentence in sorted(own, key=lambda each: -each[0])[: round(_SUREST * len(own))]
    ]
    return Lessons(
        logs,
        calibration=SELF_TAUGHT,
        chatter=chatter,
        identity={"the unlabelled text": digest(phrases)},
    )


def from_teacher(
    corpus: Corpus, phrases: Sequence[Phrase], settings: Settings, run: Run, notify: Notify
) -> Lessons:
    """Fine-tune the teacher, and let it label the lines in scope and some made-up sentences."""
    assert settings.teacher is not None
    encoder = Encoder(os.fspath(settings.teacher), locate(settings.teacher))
    teacher = Teacher(encoder, corpus, settings, run)
    identity = {**teacher.identity(), "the unlabelled text": digest(phrases)}
    # These serve if time is short, and show before any training that the table can be read.
    vectors = teacher.vectors(in_context=False) if settings.vectors is None else None
    notify(f"Fine-tuning the teacher, {encoder.name}.")
    affordable = teacher.fine_tune()
    for_pieces = _PIECE_SHARE * encoder.vocabulary_size
    in_context = vectors is not None and affordable >= 2 * for_pieces
    most = int(min(affordable - in_context * for_pieces, 2 * MOST_LINES))

    # A line is read twice: once to tell whether it is chatter, and once for its labels.
    phrases = [phrase for phrase in phrases if encoder.fits(phrase.words)]
    if len(phrases) > most // 2:
        notify(f"There is time for {most // 2:,} of the {len(phrases):,} unlabelled lines.")
    chatter: Sequence[Phrase] = ()
    doubtful: Sequence[Phrase] = ()
    if phrases := phrases[: most // 2]:
        most -= len(phrases)
        notify("Looking for unrelated chatter in the unlabelled lines.")
        proper = ~is_chatter(_familiarities(teacher, corpus, phrases))
        chatter, doubtful = _sort_out(corpus, phrases, proper, notify)
        phrases = list(compress(phrases, proper))
    lines = len(phrases) + len(doubtful)
    count = max(min(_MADE_UP - _MADE_UP_A_LINE * lines, most - lines), 0)
    notify(f"The teacher labels {lines:,} lines and {count:,} made-up sentences.")
    logs = _labelled(teacher, dict.fromkeys(phrases, ()), are_logs=True)
    extended = corpus.extended([sentence for sentence, _ in logs])
    made = dict.fromkeys(doubtful, ()) | make_up(extended, encoder, count, Random(settings.seed))
    values = Values(extended)
    made_up = [pair for pair in _labelled(teacher, made, are_logs=False) if values.cover(pair[0])]
    chances = [label.intents for _, label in (*logs, *made_up)]
    return Lessons(
        [sentence for sentence, _ in logs],
        [sentence for sentence, _ in made_up],
        np.array(chances, np.float32).reshape(len(chances), len(corpus.intents)),
        teacher.vectors(in_context=True) if in_context else vectors,
        TAUGHT,
        chatter,
        identity,
    )


def _familiarities(
    teacher: Teacher, corpus: Corpus, phrases: Sequence[Phrase]
) -> NDArray[np.float64]:
    # Sentences from one template would make the examples look nearer to each other than they are.
    fitting = (s for s in corpus.sentences if teacher.encoder.fits(s.phrase.words))
    groups = shuffled_groups(fitting, lambda s: " ".join(frame(s.phrase.words, s.spans)))
    examples = [group[0] for group in groups[:_MOST_COMPARED]]
    return familiarity(*teacher.similarities(examples, [phrase.words for phrase in phrases]))


def _labelled(
    teacher: Teacher, asked: Mapping[Phrase, tuple[int, ...]], *, are_logs: bool
) -> list[tuple[Sentence, PseudoLabel]]:
    labels = teacher.label([p.words for p in asked], list(asked.values()), are_logs=are_logs)
    pairs = zip(asked, labels, strict=True)
    return [(label.of(phrase)._replace(asked=asked[phrase]), label) for phrase, label in pairs]


def _sort_out(
    corpus: Corpus, phrases: Sequence[Phrase], proper: NDArray[np.bool_], notify: Notify
) -> tuple[list[Phrase], list[Phrase]]:
    """Of the lines that are not `proper`, those that are surely chatter, and the doubtful ones.

    Real requests can be far from examples that one person wrote, so distance alone proves nothing.
    """
    unlike = list(compress(phrases, ~proper))
    notify(
        f"New unlabelled lines: {len(proper):,}, of which {len(unlike):,} are unlike the examples "
        "and are not learnt as in scope."
    )
    if len(unlike) <= _MUCH_CHATTER * len(proper):
        return [], []
    foreign = np.array(look_foreign(corpus.examples, unlike))
    return list(compress(unlike, foreign)), list(compress(unlike, ~foreign))
