"""The output layer and its label-smoothed cross-entropy, as one operation."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, linear

# Tokens whose scores are held at once: enough for fast products, and few enough for the cache.
_CHUNK = 512


def smoothed_loss(
    outputs: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, smoothing: float
) -> Tensor:
    """PyTorch's summed `cross_entropy` of the scores `linear(outputs, weight, bias)`."""
    if outputs.is_cpu and not torch.is_autocast_enabled("cpu"):
        loss: Tensor = _Fused.apply(outputs, weight, bias, targets, smoothing)  # type: ignore[no-untyped-call]
        return loss
    scores = linear(outputs, weight, bias)
    return cross_entropy(scores, targets, reduction="sum", label_smoothing=smoothing)


class _Fused(torch.autograd.Function):
    """Autograd writes five arrays of [tokens, vocabulary], which takes a tenth of a training step.

    The scores' gradient is just the probabilities less the smoothed targets, so here one array
    becomes each in turn, and the forward pass finishes the gradients.
    """

    @staticmethod
    def forward(
        ctx: Any, outputs: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, smoothing: float
    ) -> Tensor:
        loss = outputs.new_zeros(())
        d_outputs = outputs.new_empty(outputs.shape)
        d_weight, d_bias = torch.zeros_like(weight), torch.zeros_like(bias)
        parts = -(-len(outputs) // _CHUNK)
        chunks = (each.chunk(parts) for each in (outputs, d_outputs, targets[:, None]))
        for x, d_x, wanted in zip(*chunks, strict=True):
            scores = linear(x, weight, bias)
            scores -= scores.amax(1, keepdim=True)
            loss -= (1 - smoothing) * scores.gather(1, wanted).sum()
            loss -= smoothing * scores.mean(1).sum()
            totals = scores.exp_().sum(1, keepdim=True)
            loss += totals.log().sum()
            d_scores = scores.div_(totals).sub_(smoothing / len(bias))
            d_scores.scatter_add_(1, wanted, torch.full_like(totals, smoothing - 1))
            torch.mm(d_scores, weight, out=d_x)
            d_weight.addmm_(d_scores.T, x)
            d_bias += d_scores.sum(0)
        ctx.save_for_backward(d_outputs, d_weight, d_bias)
        return loss

    @staticmethod
    def backward(ctx: Any, d_loss: Tensor) -> tuple[Tensor | None, ...]:
        return *(gradient * d_loss for gradient in ctx.saved_tensors), None, None
