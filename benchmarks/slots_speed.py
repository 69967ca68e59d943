"""The slot model beside the same network on stock `nn.LSTM` and pytorch-crf.

    python benchmarks/slots_speed.py TRAIN_DATA [--threads N]

Both sides share the features, augmentation, loss, training loop and optimiser, and start from the
same weights. Only the recurrent layer and the CRF differ. Their rounds are interleaved.
"""

import argparse
import copy
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import accumulate

import numpy as np
import torch
import torchcrf
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from recurra import training
from recurra.cli.train import keep_freed_memory
from recurra.nn import CRF, Recurrent
from recurra.program.interpreter import interpret, spans_of_tags
from recurra.tasks.slots.data import read
from recurra.tasks.slots.model import Reading, SlotModel
from recurra.tasks.slots.network import SlotNetwork
from recurra.tasks.slots.prediction import Prediction
from recurra.tasks.slots.settings import Settings
from recurra.tasks.slots.training import SlotObjective

ROUNDS = 5
SENTENCES = 500


def padded(values: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """`[batch, time, ...]` from tokens laid end to end, and the mask of the real ones."""
    mask = torch.arange(int(lengths.max())) < lengths[:, None]
    whole = values.new_zeros(*mask.shape, *values.shape[1:])
    return whole.index_put((mask,), values), mask


class StockLSTM(nn.Module):
    def __init__(self, ours: Recurrent) -> None:
        super().__init__()
        size = ours.input_size
        self.lstm = nn.LSTM(size, ours.hidden_size, bidirectional=True, batch_first=True)
        for name, weight in self.lstm.named_parameters():
            kind, _, suffix = name.partition("_l0")
            letter = {"weight_ih": "W", "weight_hh": "U"}.get(kind, "b")
            gates = [getattr(ours, f"{letter}_{gate}_l0{suffix}") for gate in "ifgo"]
            weight.data = torch.cat(gates).detach() * (kind != "bias_hh")

    def ragged(self, tokens: Tensor, lengths: Tensor) -> tuple[Tensor, None]:
        inputs, mask = padded(tokens, lengths)
        packed = pack_padded_sequence(inputs, lengths, batch_first=True, enforce_sorted=False)
        return pad_packed_sequence(self.lstm(packed)[0], batch_first=True)[0][mask], None


class StockCRF(nn.Module):
    """pytorch-crf has no constraints, so illegal moves get a low score."""

    def __init__(self, ours: CRF) -> None:
        super().__init__()
        self.crf = torchcrf.CRF(ours.num_tags, batch_first=True)
        self.crf.transitions.data = ours.transitions.detach().where(ours.allowed_transitions, -50)
        self.crf.start_transitions.data = ours.start.detach().where(ours.allowed_start, -50)
        self.crf.end_transitions.data = ours.end.detach().clone()

    def forward(self, emissions: Tensor, tags: Tensor, lengths: Tensor) -> Tensor:
        scores, mask = padded(emissions, lengths)
        return -self.crf(scores, padded(tags, lengths)[0], mask, reduction="none")


def on_stock_layers(network: SlotNetwork) -> SlotNetwork:
    stock = copy.deepcopy(network)
    stock.encoder, stock.crf = StockLSTM(network.encoder), StockCRF(network.crf)
    return stock


@cache
def looked_up(model: SlotModel, text: str) -> tuple[Reading, Tensor, Tensor, Tensor]:
    """The tokens, their rows with the offsets of each token's, and the SVM's margins."""
    reading = model.read(text)
    given = dict(zip(model.inputs, model.arguments([reading])[1:], strict=True))
    values = interpret(model.program, given, ["features", "margins"])
    rows = torch.tensor([row for own in values["features"] for row in own])
    offsets = torch.tensor([0, *accumulate(map(len, values["features"][:-1]))])
    return reading, rows, offsets, torch.from_numpy(values["margins"][0]).float()


@torch.inference_mode()
def stock_predict(network: SlotNetwork, model: SlotModel, text: str, *, confidences: bool) -> tuple:
    """The intent, the spans and their probabilities. It is spared all but the network and CRF."""
    reading, rows, offsets, margins = looked_up(model, text)
    embedded = nn.functional.embedding_bag(rows, network.table.weight, offsets, mode="sum")
    states = torch.cat([network.encoder.lstm(embedded[None])[0][0], embedded], 1)
    chances = (network.intents(states.amax(0)) + margins).softmax(0)
    scores = network.tags(states) + chances @ network.intent_tags
    (path,) = network.crf.crf.decode(scores[None], torch.ones(1, len(scores), dtype=torch.bool))
    runs = list(spans_of_tags(path))
    spans = [
        (model.labels[label].slot, reading.tokens.starts[first], reading.tokens.ends[stop - 1])
        for label, first, stop in runs
    ]
    sure = span_probabilities(network.crf.crf, scores, path, runs) if confidences and runs else []
    return model.intents[int(chances.argmax())], spans, sure


def span_probabilities(crf: torchcrf.CRF, scores: Tensor, path: list, runs: list) -> list[float]:
    """One batched forward pass: over all paths, and over those that have each span."""
    barred = np.zeros((len(path), len(runs) + 1, crf.num_tags), np.float32)
    for number, (label, first, stop) in enumerate(runs, 1):
        barred[first:stop, number] = -1e4
        barred[range(first, stop), number, path[first:stop]] = 0
        barred[stop : stop + 1, number, 2 * label + 2] = -1e4
    mask = torch.ones(barred.shape[:2], dtype=torch.bool)
    totals = crf._compute_normalizer(scores[:, None] + torch.from_numpy(barred), mask)
    return (totals[1:] - totals[0]).exp().tolist()


def agrees(stock: tuple, ours: Prediction) -> bool:
    intent, spans, sure = stock
    same = (intent, spans) == (ours.intent, [(s.slot, s.start, s.end) for s in ours.slots])
    return same and np.allclose(sure, [slot.confidence for slot in ours.slots], atol=1e-3)


def epoch_share(objective: SlotObjective, network: SlotNetwork, part: int) -> None:
    """Train `network` on one of the `ROUNDS` parts of an epoch."""
    share = copy.copy(objective)
    share.network = network
    share.batches = lambda seed, epoch: objective.batches(seed, epoch)[part::ROUNDS]
    share.identity = dict
    training.train(share, replace(objective.options(), epochs=1))


def interleaved(*jobs: Callable[[int], object]) -> list[list[float]]:
    """Each job's seconds in each round."""
    seconds: list[list[float]] = [[] for _ in jobs]
    for part in range(ROUNDS):
        for job, own in zip(jobs, seconds, strict=True):
            time.sleep(0.05)  # The other side's threads stop spinning.
            started = time.perf_counter()
            job(part)
            own.append(time.perf_counter() - started)
    return seconds


def check_same_loss(objective: SlotObjective, stock: SlotNetwork) -> None:
    losses = []
    for network in (objective.network, stock):
        own = copy.copy(objective)
        own.network = network
        step = training.Step(0, 0.0, torch.device("cpu"), np.random.default_rng(0))
        loss = own.loss(objective.batches(0, 0)[0], step)[0]
        loss.backward()  # Also compiles our kernels before anything is timed.
        losses.append(loss.item())
    np.testing.assert_allclose(*losses, rtol=1e-4)


def report(name: str, ours: float, stock: float, unit: str) -> None:
    print(f"{name:<36}{ours:9.2f} {unit}{stock:9.2f} {unit}{stock / ours:7.1f}x")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", help="labelled examples with intents and slots")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    options = parser.parse_args(arguments)
    torch.set_num_threads(options.threads)
    keep_freed_memory()

    data = read(options.data)
    objective = SlotObjective(data, (), Settings())
    stock = on_stock_layers(objective.network)
    check_same_loss(objective, stock)
    print(f"{f'threads: {options.threads}':<36}{'Recurra':>12}{'stock':>12}{'ratio':>8}")
    seconds = interleaved(
        lambda part: epoch_share(objective, objective.network, part),
        lambda part: epoch_share(objective, stock, part),
    )
    report("epoch", *map(sum, seconds), "s ")

    model, stock = objective.model(), on_stock_layers(objective.network).eval()
    stock.tags.weight.data = stock.tag_weights().detach()
    texts = [example.text for example in data.examples[:: len(data.examples) // SENTENCES or 1]]
    predict = partial(stock_predict, stock, model)
    same = sum(agrees(predict(p.text, confidences=True), p) for p in model.predict(texts))
    seconds = interleaved(
        lambda _: [model.predict(text) for text in texts],
        lambda _: [predict(text, confidences=True) for text in texts],
        lambda _: [predict(text, confidences=False) for text in texts],
        lambda _: model.predict(texts),
    )
    ours, theirs, bare, bulk = (1000 * statistics.median(own) / len(texts) for own in seconds)
    report("prediction", ours, theirs, "ms")
    report("the same, stock without confidences", ours, bare, "ms")
    print(f"The answers agree on {same} of {len(texts)} sentences.")
    print(f"Given as one list, Recurra reads {1000 / bulk:,.0f} sentences a second.")


if __name__ == "__main__":
    main()
