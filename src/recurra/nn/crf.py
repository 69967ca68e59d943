"""A linear-chain conditional random field over the compiled kernels."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn

from recurra.kernels.cpu.crf import CRFError, Floats, sentence_bounds
from recurra.kernels.cpu.crf_decoder import Decoder
from recurra.kernels.cpu.crf_loss import Likelihood

Integers = Tensor | NDArray[np.integer[Any]] | Sequence[int]


class CRF(nn.Module):
    """Scores whole sequences of tags, and gives those that break its constraints no probability.

    Sentences are laid end to end without padding: `emissions [tokens, num_tags]`, with
    `lengths [batch]` that add up to `tokens` and may be zero. An emission of -inf forbids that
    tag at that token. The work is done in float32 on the CPU, whatever the tensors' device.

    Args:
        num_tags: The number of tags.
        allowed_transitions: Booleans `[from, to]`. By default any tag may follow any other.
        allowed_start: Booleans `[num_tags]`, the tags that may begin a sentence.
        allowed_end: Booleans `[num_tags]`, the tags that may end one.

    The parameters `transitions [from, to]`, `start` and `end` begin at zero. Their forbidden
    entries are ignored, and get a gradient of zero.
    """

    allowed_transitions: Tensor
    allowed_start: Tensor
    allowed_end: Tensor

    def __init__(
        self,
        num_tags: int,
        allowed_transitions: ArrayLike | None = None,
        allowed_start: ArrayLike | None = None,
        allowed_end: ArrayLike | None = None,
    ) -> None:
        super().__init__()
        if num_tags < 1:
            raise CRFError(f"Expected at least one tag, but got num_tags={num_tags}.")
        self.num_tags = num_tags
        self.transitions = nn.Parameter(torch.zeros(num_tags, num_tags))
        self.start = nn.Parameter(torch.zeros(num_tags))
        self.end = nn.Parameter(torch.zeros(num_tags))
        self._constrain("allowed_transitions", allowed_transitions, self.transitions)
        self._constrain("allowed_start", allowed_start, self.start)
        self._constrain("allowed_end", allowed_end, self.end)

    def forward(self, emissions: Tensor, tags: Integers, lengths: Integers) -> Tensor:
        """`[batch]`: each sentence's negative log-likelihood of its `tags [tokens]`."""
        loss: Callable[..., Tensor] = _Loss.apply
        if torch.compiler.is_compiling():  # Dynamo would trace the NumPy code and move its arrays.
            loss = torch.compiler.disable(loss)
        return loss(emissions, self.transitions, self.start, self.end, self, tags, lengths)

    def decode(self, emissions: Tensor, lengths: Integers) -> Tensor:
        """`[tokens]`: the tags of each sentence's best legal path."""
        tags = self.decoder().viterbi(_floats("emissions", emissions), _array(lengths))
        return torch.from_numpy(tags).to(emissions.device)

    def decoder(self) -> Decoder:
        """A decoder of the present weights, which gives probabilities too and needs no PyTorch."""
        return Decoder(*self.moves())

    def moves(self) -> tuple[Floats, Floats, Floats]:
        """The present `transitions`, `start` and `end` as arrays, with -inf where forbidden."""
        return self._constrained(self.transitions, self.start, self.end)

    def extra_repr(self) -> str:
        return f"num_tags={self.num_tags}"

    def _constrain(self, name: str, given: ArrayLike | None, scores: Tensor) -> None:
        if given is None:
            allowed = torch.ones_like(scores, dtype=torch.bool)
        else:
            allowed = torch.from_numpy(np.array(_array(given))).to(scores.device)
        if allowed.dtype != torch.bool or allowed.shape != scores.shape:
            raise CRFError(
                f"Expected {name} as torch.bool {list(scores.shape)}, true where allowed, "
                f"but got {allowed.dtype} {list(allowed.shape)}."
            )
        self.register_buffer(name, allowed)

    def _constrained(
        self, transitions: Tensor, start: Tensor, end: Tensor
    ) -> tuple[Floats, Floats, Floats]:
        def masked(scores: Tensor, allowed: Tensor) -> Floats:
            return np.where(_array(allowed), _floats("weights", scores), np.float32(-np.inf))

        return (
            masked(transitions, self.allowed_transitions),
            masked(start, self.allowed_start),
            masked(end, self.allowed_end),
        )

    def _refuse_forbidden(self, tags: NDArray[Any], lengths: NDArray[Any]) -> None:
        bounds = sentence_bounds(lengths, len(tags))
        moves = _array(self.allowed_transitions)
        for sentence, path in enumerate(np.split(tags, bounds[1:-1])):
            if not len(path):
                continue
            broken = np.flatnonzero(~moves[path[:-1], path[1:]])
            if not self.allowed_start[int(path[0])]:
                fault = f"starts with tag {path[0]}"
            elif len(broken):
                fault = f"has tag {path[broken[0] + 1]} after tag {path[broken[0]]}"
            elif not self.allowed_end[int(path[-1])]:
                fault = f"ends with tag {path[-1]}"
            else:
                continue
            raise CRFError(
                f"Expected tags that the CRF allows, but sentence {sentence} {fault}. "
                "Correct the tags or the constraints."
            )


class _Loss(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        emissions: Tensor,
        transitions: Tensor,
        start: Tensor,
        end: Tensor,
        crf: CRF,
        tags: Integers,
        lengths: Integers,
    ) -> Tensor:
        path, sizes = _array(tags), _array(lengths)
        scores = crf._constrained(transitions, start, end)
        ctx.likelihood = Likelihood(_floats("emissions", emissions), path, sizes, *scores)
        ctx.devices = [tensor.device for tensor in (emissions, transitions, start, end)]
        losses = ctx.likelihood.losses
        if np.isinf(losses).any():
            crf._refuse_forbidden(path, sizes)
        return torch.from_numpy(losses).to(emissions.device)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise CRFError("The CRF has no second derivative. Leave out create_graph=True.")
        gradients = ctx.likelihood.gradients(_array(upstream[0]))
        placed = map(Tensor.to, map(torch.from_numpy, gradients), ctx.devices)
        return *placed, None, None, None


def _array(values: Tensor | ArrayLike) -> NDArray[Any]:
    return values.numpy(force=True) if isinstance(values, Tensor) else np.asarray(values)


def _floats(name: str, tensor: Tensor) -> Floats:
    # float64 is refused because rounding it quietly would spoil what it is used for.
    kind = tensor.dtype if isinstance(tensor, Tensor) else type(tensor).__name__
    if kind not in (torch.float32, torch.float16, torch.bfloat16):
        raise CRFError(
            f"Expected the CRF's {name} as a float32, float16 or bfloat16 tensor, but got {kind}."
        )
    return _array(tensor.float())
