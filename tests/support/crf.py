"""Random CRFs, and two float64 truths about them: every path, and the textbook recursion."""

import itertools
from typing import NamedTuple

import numpy as np
import torch


class Scores(NamedTuple):
    transitions: np.ndarray
    start: np.ndarray
    end: np.ndarray


def bio(tags):
    """Allowed transitions and starts, where 0 is outside, odd tags begin and even ones go on."""
    inside = np.arange(2, tags, 2)
    transitions, start = np.ones((tags, tags), bool), np.ones(tags, bool)
    transitions[:, inside] = start[inside] = False
    transitions[inside - 1, inside] = transitions[inside, inside] = True
    return transitions, start


def normal(rng, *shape, scale=1.0):
    return (rng.normal(size=shape) * scale).astype(np.float32)


def bio_scores(rng, tags, scale=1.0):
    scores = Scores(*(normal(rng, *shape, scale=scale) for shape in [(tags, tags), [tags], [tags]]))
    transitions, start = bio(tags)
    scores.transitions[~transitions] = scores.start[~start] = -np.inf
    return scores


def random_problem(rng, scale):
    """A tiny CRF and a sentence, with a third of all scores forbidden but one path left legal."""
    tags, length = rng.integers(1, 6, size=2)
    path = rng.integers(tags, size=length)
    shapes = [(length, tags), (tags, tags), [tags], [tags]]
    kept = [(np.arange(length), path), (path[:-1], path[1:]), path[0], path[-1]]
    arrays = []
    for shape, on_path in zip(shapes, kept, strict=True):
        # Sixteenths add up exactly, so even huge scores leave the tolerances tight.
        scores = np.round(normal(rng, *shape, scale=scale) * 16) / 16
        forbidden = rng.random(shape) < 1 / 3
        forbidden[on_path] = False
        arrays.append(np.where(forbidden, np.float32(-np.inf), scores))
    return arrays[0], Scores(*arrays[1:]), path


def path_scores(paths, emissions, scores):
    """`paths` is `[paths, length]`."""
    transitions, start, end = (part.astype(np.float64) for part in scores)
    emitted = emissions.astype(np.float64)[np.arange(len(emissions)), paths].sum(1)
    moved = transitions[paths[:, :-1], paths[:, 1:]].sum(1)
    return start[paths[:, 0]] + emitted + moved + end[paths[:, -1]]


def every_path(emissions, scores):
    """All paths `[paths, length]`, and the logarithms of their probabilities."""
    paths = np.array(list(itertools.product(range(emissions.shape[1]), repeat=len(emissions))))
    totals = path_scores(paths, emissions, scores)
    return paths, totals - np.logaddexp.reduce(totals)


def recursion(emissions, tags, lengths, scores, weights):
    """The losses, and autograd's gradients of `weights @ losses`."""
    leaves = [
        torch.tensor(a, dtype=torch.float64, requires_grad=True) for a in (emissions, *scores)
    ]
    # Autograd makes NaN of -inf, and this is as forbidden.
    emitted, moves, start, end = (leaf.clamp(min=-1e9) for leaf in leaves)
    losses = []
    for rows, path in zip(emitted.split(lengths), torch.tensor(tags).split(lengths), strict=True):
        if not len(path):
            losses.append(rows.sum())
            continue
        alpha = start + rows[0]
        for row in rows[1:]:
            alpha = (alpha[:, None] + moves).logsumexp(0) + row
        gold = rows.gather(1, path[:, None]).sum() + moves[path[:-1], path[1:]].sum()
        losses.append((alpha + end).logsumexp(0) - gold - start[path[0]] - end[path[-1]])
    losses = torch.stack(losses)
    gradients = torch.autograd.grad(losses, leaves, torch.tensor(weights, dtype=torch.float64))
    return losses.detach().numpy(), [gradient.numpy() for gradient in gradients]


def assert_close(actual, expected, tolerance=1e-5):
    """Equal to within `tolerance` of the largest expected value, or of one."""
    scale = np.abs(expected).max(initial=1)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale, equal_nan=False)
