"""Train a recurrent language model by truncated backpropagation through time."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict

import numpy as np
import torch
from torch import Tensor, nn

from recurra import training
from recurra.cells import find_sequence_cell
from recurra.graph import Cell, serialisation
from recurra.program import ProgramBuilder
from recurra.tasks.base import Notify
from recurra.tasks.lm.data import Corpus, Streams, Window, frequencies, gather, hold_out
from recurra.tasks.lm.metrics import perplexity
from recurra.tasks.lm.model import TASK, LanguageModel
from recurra.tasks.lm.network import Network, Sampler, sampled_loss
from recurra.tasks.lm.recipe import Recipe, fit
from recurra.tasks.lm.settings import Settings
from recurra.tasks.lm.vocabulary import END, Ids, Vocabulary
from recurra.training import CarriedState, Group, Options, Run, Step, Validation, seeded

# The end of a run draws more tokens for the softmax, which makes its gradient less noisy.
_LATE, _LATE_FACTOR = 0.85, 3
# Early on there is nothing to overfit, and noise can keep a faint, distant cue from being found.
_DROPOUT_WARMUP = 0.5
_VALIDATION_STREAMS, _MOST_LOGITS = 16, 2**22


def train(
    corpus: Corpus, valid: Ids | None, settings: Settings, run: Run, notify: Notify
) -> LanguageModel:
    """Train a model, and write it to `run.output` if there is one."""
    cell = find_sequence_cell(settings.cell)
    if settings.epochs is not None or settings.minutes is not None:
        Options(epochs=settings.epochs, minutes=settings.minutes)  # The recipe needs sound ones.
    ids, held = hold_out(corpus.ids) if valid is None else (corpus.ids, valid)
    gpu = training.resolve_device(run.device).type == "cuda"
    recipe = fit(settings, len(ids), len(corpus.vocabulary), gpu=gpu)
    objective = LanguageObjective(corpus.vocabulary, ids, held, cell, recipe, settings.seed)
    if run.progress:
        if held is None:
            notify("That is too little to set any aside. For scores, give --valid DATA.")
        elif valid is None:
            notify(f"{len(held):,} of them are set aside to validate.")
        notify(
            f"Network: {cell.name}, {recipe.layers} × {recipe.hidden} units, embeddings of "
            f"{recipe.embedding}, dropout {recipe.dropout:g}, "
            f"{recipe.batch} windows of {recipe.window} a step."
        )
    return training.train_model(objective, objective.options(), run, objective.build_model)


class LanguageObjective:
    """The cross-entropy of each next token, with a full or a sampled softmax."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        ids: Ids,
        valid: Ids | None,
        cell: Cell,
        recipe: Recipe,
        seed: int,
    ) -> None:
        self._vocabulary, self._ids, self._valid = vocabulary, ids, valid
        self._cell, self._recipe, self._seed = cell, recipe, seed
        shares = frequencies(ids, len(vocabulary), smoothing=0.5)
        with seeded(seed):
            self.model = Network(cell, recipe, shares)
        self._carried = CarriedState(recipe.batch, recipe.layers, self.model.state_widths)
        self.network = nn.ModuleList([self.model, self._carried])
        sizes = (recipe.samples, _LATE_FACTOR * recipe.samples) if recipe.samples else ()
        self._samplers = [Sampler(shares, size) for size in sizes]

    def options(self) -> Options:
        recipe = self._recipe
        return Options(
            epochs=recipe.epochs,
            minutes=recipe.minutes,
            seed=self._seed,
            learning_rate=recipe.learning_rate,
            betas=(0.9, 0.995),
            warmup=0.03,
            clip=1.0,
            # Averaging does the end of the decay's work, and regularises too.
            average=0.1,
            final_rate=0.3,
            validate_every=recipe.validate_every,
            large_products=recipe.hidden >= training.LARGE_WIDTH,
        )

    def batches(self, seed: int, epoch: int) -> Streams:
        offset = int(np.random.default_rng([seed, epoch]).integers(len(self._ids)))
        return Streams(len(self._ids), self._recipe.batch, self._recipe.window, offset)

    def loss(self, batch: Sequence[Window], step: Step) -> tuple[Tensor, float]:
        self.model.set_dropout(self._recipe.dropout * min(1, step.progress / _DROPOUT_WARMUP))
        tokens = gather(self._ids, batch, self._recipe.window)
        # A prompt starts from no state after a line end, so that must be practised now and then.
        keep = [
            not (each.first or (token == END and each.start % 3 == 0))
            for each, token in zip(batch, tokens[0], strict=True)
        ]
        places = torch.tensor([each.stream for each in batch], device=step.device)
        states = self._carried.read(places, torch.tensor(keep, device=step.device))
        if self._samplers:
            loss, states = self._sampled_loss(tokens, states, step)
        else:
            loss, states = self._full_loss(
                torch.as_tensor(tokens, device=step.device), states, step.rng
            )
        self._carried.write(places, states)
        return loss, tokens[1:].size

    def validate(self) -> Validation | None:
        if self._valid is None:
            return None
        length = min(len(self._valid), self._recipe.validation_tokens)
        count = max(1, min(_VALIDATION_STREAMS, length // 500))
        (batch,) = Streams(len(self._valid), count, len(self._valid))
        tokens = torch.as_tensor(gather(self._valid, batch, length // count))
        tokens = tokens.to(self.model.bias.device)
        window = max(1, _MOST_LOGITS // (count * max(len(self._vocabulary), 2000)))
        total, states = 0.0, list[Tensor]()
        for start in range(0, len(tokens) - 1, window):
            loss, states = self._full_loss(tokens[start : start + window + 1], states)
            total += float(loss)
        mean = total / tokens[1:].numel()
        return Validation(-mean, {"valid loss": mean, "perplexity": perplexity(mean)})

    def groups(self) -> Sequence[Group]:
        (table,) = self.model.embedding.parameters()
        rate, decay = self._recipe.embedding_rate, self._recipe.weight_decay
        rest = [p for p in self.model.parameters() if p is not table]
        return [Group([table], rate, decay / rate), *training.weight_decay_groups(rest, decay)]

    def identity(self) -> Mapping[str, object]:
        recipe = self._recipe
        return {
            "the text": [zlib.crc32(self._ids.data), len(self._ids), self._vocabulary.tokens],
            "the validation text": self._valid is not None and zlib.crc32(self._valid.data),
            "the cell": serialisation.to_json(self._cell.trace(recipe.embedding, recipe.hidden)),
            **asdict(recipe),
        }

    def build_model(self) -> LanguageModel:
        """The predictor, once training is over."""
        builder = ProgramBuilder()
        self.model.emit(builder)
        return LanguageModel(builder.file(TASK, {"vocabulary": self._vocabulary.to_json()}))

    def _full_loss(
        self, tokens: Tensor, states: list[Tensor], rng: np.random.Generator | None = None
    ) -> tuple[Tensor, list[Tensor]]:
        logits, states = self.model(tokens[:-1], states, rng)
        targets = tokens[1:].flatten()
        return nn.functional.cross_entropy(logits.flatten(0, 1), targets, reduction="sum"), states

    def _sampled_loss(
        self, tokens: Ids, states: list[Tensor], step: Step
    ) -> tuple[Tensor, list[Tensor]]:
        sample = self._samplers[step.progress > _LATE].draw(step.rng)
        # One look-up of each row that is needed gives one small gradient for the whole table.
        needed, places = np.unique(np.append(tokens, sample.tokens), return_inverse=True)
        rows = self.model.embedding(torch.as_tensor(needed, device=step.device))
        found = rows.index_select(0, torch.as_tensor(places, device=step.device))
        embedded, negatives = found.split([tokens.size, len(sample.tokens)])
        embedded = embedded.unflatten(0, tokens.shape)
        outputs, states = self.model.outputs(embedded[:-1], states, step.rng)
        loss = sampled_loss(
            outputs.flatten(0, 1),
            embedded[1:].flatten(0, 1),
            negatives,
            self.model.bias - sample.log_chances.to(step.device),
            torch.as_tensor(tokens[1:].ravel(), device=step.device),
            torch.as_tensor(sample.tokens, device=step.device),
        )
        return loss, states
