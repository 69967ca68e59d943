"""Train n-grams and three cells on the cloze corpora, and see how far back each remembers.

    python examples/guide/cloze.py [--corpora france] [--models gru] [--seeds 0]

The results go to results/cloze.jsonl, from which tables.py and draw.py make the guide's table
and plots. The networks learn from the blank alone, not from every token as a language model does.
"""

import argparse
from collections.abc import Mapping, Sequence

import numpy as np
import results
import torch
from corpora import GRAMMARS, Cloze, Grammar, Tokens
from torch import Tensor, nn
from torch.nn import functional

from recurra import training
from recurra.modelfile import ModelFile
from recurra.nn import Recurrent
from recurra.tasks.lm import ngram
from recurra.tasks.lm.vocabulary import END

NGRAMS = {"5-gram": 5, "16-gram": 16}
CELLS = ("elman", "gru", "lstm")
STARTS = ("remembering", "uniform")
GAPS = (10, 15, 20, 30, 50, 75, 100, 150, 200)
DISTANCES = range(1, GAPS[-1] + 2, 5)
LINES, TESTS, BATCH, EPOCHS, WIDTH, HIDDEN = 8000, 200, 16, 3, 16, 32
RATES = (0.01, 0.003, 0.03)


class Data:
    """Sentences to learn from, others to validate on, and yet others of each gap to test on."""

    def __init__(self, grammar: Grammar) -> None:
        self.train = grammar.mixed(LINES, GAPS[-1], seed=0)
        seen, gaps = set(self.train), (grammar.least_gap, *GAPS)
        self.valid = [cloze for gap in gaps for cloze in grammar.unseen(20, gap, 1, seen)]
        seen.update(self.valid)
        self.tests = {gap: grammar.unseen(TESTS, gap, 2, seen) for gap in gaps}
        lines = [grammar.line(cloze) for cloze in self.train]
        tokens = sorted({token for line in lines for token in line})
        self._numbers = {token: number for number, token in enumerate(tokens, END + 1)}
        self.size = len(tokens) + 1
        self.text = np.concatenate([np.append(self.numbers(line), END) for line in lines])
        self._choices = self.numbers(tuple(answer[0] for answer in grammar.answers))

    def numbers(self, tokens: Tokens) -> np.ndarray:
        return np.array([self._numbers[token] for token in tokens])

    def answers(self, clozes: Sequence[Cloze]) -> np.ndarray:
        """The first token of each answer, which settles the rest."""
        return self.numbers(tuple(cloze.answer[0] for cloze in clozes))

    def accuracy(self, scores: np.ndarray, clozes: Sequence[Cloze]) -> float:
        """How often `scores` [clozes, vocabulary] put the right answer above the other three."""
        chosen = self._choices[scores[:, self._choices].argmax(1)]
        return round(100 * float(np.mean(chosen == self.answers(clozes))), 1)


class Reader:
    """A network that reads up to a blank and fills it, as a task for the training loop."""

    def __init__(self, cell: str, start: str, data: Data) -> None:
        self.data = data
        self.embed = nn.Embedding(data.size, WIDTH)
        self.layer = Recurrent(cell, WIDTH, HIDDEN)
        self.output = nn.Linear(HIDDEN, data.size)
        self.network = nn.ModuleList([self.embed, self.layer, self.output])
        if start == "remembering" and cell == "elman":
            nn.init.orthogonal_(self.layer.U_h_l0)
        elif start == "remembering":
            keeping = {"gru": "b_z_l0", "lstm": "b_f_l0"}[cell]
            self.layer.get_parameter(keeping).data += 1

    def batches(self, seed: int, epoch: int) -> Sequence[Sequence[int]]:
        return np.random.default_rng([seed, epoch]).permutation(LINES).reshape(-1, BATCH).tolist()

    def loss(self, batch: Sequence[int], step: training.Step) -> tuple[Tensor, float]:
        clozes = [self.data.train[number] for number in batch]
        return self._loss(self._read(clozes)[0], clozes), len(clozes)

    def validate(self) -> training.Validation:
        return training.Validation(self.accuracy(self.data.valid), {})

    def groups(self) -> Sequence[training.Group]:
        return [training.Group(list(self.network.parameters()))]

    def identity(self) -> Mapping[str, object]:
        return {}

    def accuracy(self, clozes: Sequence[Cloze]) -> float:
        with torch.no_grad():
            return self.data.accuracy(self._read(clozes)[0].numpy(), clozes)

    def gradients(self) -> dict[int, float]:
        """By distance before the blank: the median norm of the loss's gradient at that input."""
        clozes = self.data.tests[GAPS[-1]]
        scores, inputs, ends = self._read(clozes)
        (gradient,) = torch.autograd.grad(self._loss(scores.double(), clozes), inputs)
        norms = gradient.double().norm(dim=1)  # The squares would underflow float32.
        return {back: float(f"{norms[ends - back].median():.3g}") for back in DISTANCES}

    def _read(self, clozes: Sequence[Cloze]) -> tuple[Tensor, Tensor, Tensor]:
        """Scores [clozes, vocabulary], the inputs [tokens, WIDTH], and where each cloze ends."""
        tokens = tuple(token for cloze in clozes for token in cloze.before)
        lengths = torch.tensor([len(cloze.before) for cloze in clozes])
        inputs, ends = self.embed(torch.from_numpy(self.data.numbers(tokens))), lengths.cumsum(0)
        states, _ = self.layer.ragged(inputs, lengths)
        return self.output(states[ends - 1]), inputs, ends

    def _loss(self, scores: Tensor, clozes: Sequence[Cloze]) -> Tensor:
        answers = torch.from_numpy(self.data.answers(clozes))
        return functional.cross_entropy(scores, answers, reduction="sum")


def run_ngram(order: int, data: Data) -> dict:
    settings, tensors = ngram.fit(data.text, data.size, order)
    scorer = ngram.NgramScorer(ModelFile("lm", {"ngram": settings}, tensors), data.size)

    def accuracy(clozes: Sequence[Cloze]) -> float:
        states = (scorer.advance(scorer.start(), data.numbers(cloze.before)) for cloze in clozes)
        return data.accuracy(np.stack([scorer.next(state) for state in states]), clozes)

    return {"accuracy": {gap: accuracy(clozes) for gap, clozes in data.tests.items()}}


def run_cell(cell: str, start: str, data: Data, seed: int) -> dict:
    """Train at each rate, and test the network that did best on the validation sentences."""
    tried = []
    for rate in RATES:
        with training.seeded(seed):
            reader = Reader(cell, start, data)
        untrained = reader.gradients()
        options = training.Options(epochs=EPOCHS, seed=seed, learning_rate=rate, clip=1.0)
        quality = training.train(reader, options).validation.quality
        tried.append((quality, rate, reader))
        if quality == 100:
            break
    _, rate, reader = max(tried, key=lambda trial: trial[0])
    accuracy = {gap: reader.accuracy(clozes) for gap, clozes in data.tests.items()}
    return {
        "rate": rate,
        "accuracy": accuracy,
        "untrained": untrained,
        "trained": reader.gradients(),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--corpora", nargs="+", choices=GRAMMARS, default=list(GRAMMARS))
    parser.add_argument("--models", nargs="+", choices=[*NGRAMS, *CELLS], default=[*NGRAMS, *CELLS])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    for corpus in arguments.corpora:
        data = Data(GRAMMARS[corpus])
        for model in arguments.models:
            run = {"corpus": corpus, "model": model}
            if model in NGRAMS:
                results.record("cloze", run, run_ngram(NGRAMS[model], data))
                continue
            for start in STARTS:
                for seed in arguments.seeds:
                    found = run_cell(model, start, data, seed)
                    results.record("cloze", run | {"start": start, "seed": seed}, found)
