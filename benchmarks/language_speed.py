"""Tokens a second of the language model, beside the same model on `torch.nn.LSTM`.

    python benchmarks/language_speed.py

Run it on an idle machine, with the `bench` extra installed. It prints a Markdown table.
Both sides use every core that the process may, so `taskset -c 0` measures one.
"""

from dataclasses import replace
from itertools import count

import numpy as np
import torch
from layers import race

from recurra.cells import find
from recurra.cli.train import keep_freed_memory
from recurra.export.int8 import rounded
from recurra.tasks.lm.recipe import fit
from recurra.tasks.lm.settings import Settings
from recurra.tasks.lm.training import LanguageObjective
from recurra.tasks.lm.vocabulary import END, MARKER, Tokenizer, Vocabulary
from recurra.training import Step
from recurra.training.optimizer import Optimizer

# The tokens, vocabulary and minutes of Tiny Shakespeare and of the Penn Treebank.
TEXTS = {"characters": (1_003_854, 66, 3), "words": (929_589, 10_000, 30)}
GENERATED = 100


def twins(tokens, size, minutes, **changes):
    """Two objectives of equal weights, on Zipf-distributed text. The second runs on `nn.LSTM`."""
    shares = 1 / np.arange(1, size + 1)
    ids = np.random.default_rng(0).choice(size, tokens, p=shares / shares.sum())
    vocabulary = Vocabulary(
        Tokenizer("word"), ["\n", MARKER, *map(str, range(2, size))], marked=True
    )
    recipe = fit(Settings(minutes=minutes), tokens, size)
    ours, stock = (
        LanguageObjective(vocabulary, ids, None, find("lstm"), each, seed=0)
        for each in (recipe, replace(recipe, **changes))
    )
    weights = ours.model.recurrent.state_dict()
    lstm = stock.model.recurrent = torch.nn.LSTM(recipe.embedding, recipe.hidden)
    with torch.no_grad():
        for name, letter in (("weight_ih", "W"), ("weight_hh", "U"), ("bias_ih", "b")):
            stacked = torch.cat([weights[f"{letter}_{gate}_l0"] for gate in "ifgo"])
            getattr(lstm, f"{name}_l0").copy_(stacked)
        lstm.bias_hh_l0.zero_()
    return recipe, ours, stock


def training(task, *, autocast=False):
    """A whole step: batching, the loss, its gradients, clipping and AdamW."""
    optimizer = Optimizer(task.network, task.groups(), task.options())
    batches, steps, rng = task.batches(0, 0), count(), np.random.default_rng(0)
    task.network.train()

    def run():
        number = next(steps)
        task.network.zero_grad()
        with torch.autocast("cpu", enabled=autocast):
            loss, tokens = task.loss(batches[number % len(batches)], Step(number, 0.5, "cpu", rng))
        loss.backward()
        optimizer.step(1e-3, tokens)

    return run


@torch.inference_mode()
def stock_generation(network, pick=lambda logits: torch.multinomial(logits.softmax(-1), 1)):
    token, states, drawn = torch.tensor([[END]]), (), []
    for _ in range(GENERATED):
        logits, states = network(token, states)
        token = pick(logits[0])
        drawn.append(token.item())
    return drawn


def contests(text):
    """Each row's work, its recipe, the tokens of a call, our call and the rival's."""
    recipe, ours, stock = twins(*text)
    model, network = ours.build_model(), stock.model.eval()
    greedy = stock_generation(network, lambda logits: logits.argmax(-1, keepdim=True))
    generated = "".join(model.generate(length=GENERATED, temperature=0))
    assert model.vocabulary.encode(generated).tolist() == greedy
    yield (
        "generation",
        recipe,
        GENERATED,
        lambda: list(model.generate(length=GENERATED)),
        lambda: stock_generation(network),
    )
    both = [lambda m=m: list(m.generate(length=GENERATED)) for m in (rounded(model), model)]
    yield "generation in int8, rival Recurra in float32", recipe, GENERATED, *both
    tokens = recipe.batch * recipe.window
    yield "training", recipe, tokens, training(ours), training(stock)
    mixed = (training(each, autocast=True) for each in (ours, stock))
    yield "training, both in bfloat16", recipe, tokens, *mixed
    if recipe.samples:
        full = twins(*text, samples=0)[2]
        yield "training, rival with a full softmax", recipe, tokens, training(ours), training(full)


def main():
    keep_freed_memory()
    print("| Model | Work | Recurra | Rival | Ratio |\n|---|---|--:|--:|--:|")
    for name, text in TEXTS.items():
        for work, recipe, tokens, *runs in contests(text):
            ours, stock = (tokens / seconds for seconds in race(*runs))
            print(
                f"| {name}, {recipe.hidden} units | {work} "
                f"| {ours:,.0f} | {stock:,.0f} | {ours / stock:.2f}× |",
                flush=True,
            )


if __name__ == "__main__":
    main()
