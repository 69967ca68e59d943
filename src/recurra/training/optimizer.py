"""AdamW with clipping, its learning-rate schedule, and the averaged and best weights."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from recurra.training.objective import Group
from recurra.training.options import Options

_EPSILON = 1e-8
# Weight decay touches every row of a table, so it is gathered over this many steps.
_TABLE_DECAY_STEPS = 16
# The average reads every weight, so it is sampled this often in one time constant, not each step.
_AVERAGE_SAMPLES = 16


def learning_rate(options: Options, progress: float) -> float:
    """A linear warm-up, then the decay."""
    if progress < options.warmup:
        return options.learning_rate * progress / options.warmup
    left = (1 - progress) / (1 - options.warmup)
    if options.decay == "cosine":
        left = (1 - math.cos(math.pi * left)) / 2
    return options.learning_rate * (options.final_rate + (1 - options.final_rate) * left)


def sparse_tables(network: nn.Module) -> list[Tensor]:
    """The trainable weights of the embeddings that were made with `sparse=True`."""
    modules = (m for m in network.modules() if isinstance(m, nn.Embedding | nn.EmbeddingBag))
    return list(dict.fromkeys(m.weight for m in modules if m.sparse and m.weight.requires_grad))


def touched_rows(table: Tensor) -> tuple[Tensor, Tensor]:
    """A table's gradient, as distinct row numbers `[rows]` and their values `[rows, width]`."""
    if table.grad is None:
        return table.new_empty(0, dtype=torch.int64), table.new_empty(0, table.shape[1])
    gradient = (table.grad if table.grad.is_sparse else table.grad.to_sparse(1)).coalesce()
    return gradient.indices()[0], gradient.values()


class Optimizer:
    """Turns the gradients of a summed loss into one clipped AdamW step.

    Its cost does not grow with the size of sparse embedding tables.

    It calls PyTorch's fused kernel as a function: `torch.optim.AdamW` imports Dynamo, which takes
    longer than a small model's whole training.
    """

    def __init__(self, network: nn.Module, groups: Sequence[Group], options: Options) -> None:
        _check_groups(network, groups)
        tables = set(sparse_tables(network))
        self._clip = options.clip
        self._dense: list[_Dense] = []
        self._tables: list[_Table] = []
        for group in groups:
            trainable = [p for p in group.parameters if p.requires_grad]
            self._tables += [_Table(p, group, options.betas[1]) for p in trainable if p in tables]
            if dense := [p for p in trainable if p not in tables]:
                self._dense.append(_Dense(dense, group, options.betas))

    def tensors(self) -> list[Tensor]:
        """All of the optimiser's state."""
        parts: list[_Dense | _Table] = [*self._dense, *self._tables]
        return [tensor for part in parts for tensor in part.tensors()]

    @torch.no_grad()
    def step(self, rate: float, count: float) -> bool:
        """Apply the gradients, divided by `count`. If one is not finite, do nothing and say so."""
        rows = [touched_rows(table.weight) for table in self._tables]
        gradients = [p.grad for part in self._dense for p in part.weights if p.grad is not None]
        gradients += [values for _, values in rows]
        norm = float(nn.utils.get_total_norm(gradients))
        if not math.isfinite(norm):
            return False
        # The mean and the clipping are one division, which the updates do as they read.
        divisor = max(count, norm / self._clip)
        for part in self._dense:
            part.step(rate, divisor)
        for table, (numbers, values) in zip(self._tables, rows, strict=True):
            table.step(rate, divisor, numbers, values)
        return True


class _Dense:
    """The ordinary parameters of one group."""

    def __init__(self, weights: Sequence[Tensor], group: Group, betas: tuple[float, float]) -> None:
        self.weights, self._group, self._betas = weights, group, betas
        self._means = [torch.zeros_like(weight) for weight in weights]
        self._squares = [torch.zeros_like(weight) for weight in weights]
        self._steps = [weight.new_zeros(1, dtype=torch.float32) for weight in weights]

    def tensors(self) -> list[Tensor]:
        return [*self._means, *self._squares, *self._steps]

    def step(self, rate: float, divisor: float) -> None:
        gradients = {i: w.grad for i, w in enumerate(self.weights) if w.grad is not None}
        adamw(
            params=[self.weights[i] for i in gradients],
            grads=list(gradients.values()),
            exp_avgs=[self._means[i] for i in gradients],
            exp_avg_sqs=[self._squares[i] for i in gradients],
            max_exp_avg_sqs=[],
            state_steps=[self._steps[i] for i in gradients],
            fused=True,
            grad_scale=self._steps[0].new_full((), divisor),
            amsgrad=False,
            beta1=self._betas[0],
            beta2=self._betas[1],
            lr=rate * self._group.rate,
            weight_decay=self._group.weight_decay,
            eps=_EPSILON,
            maximize=False,
        )


class _Table:
    """An embedding table under AdamW without momentum, which moves only the rows that were read.

    A row's second moment catches up on the decay it missed when the row is next read, so the
    result is that of the dense update. Momentum would spread the same movement over later steps;
    `SparseAdam` drops those, and so moves a rare word a tenth as far.
    """

    def __init__(self, weight: Tensor, group: Group, beta: float) -> None:
        self.weight, self._group, self._beta = weight, group, beta
        self._squares = torch.zeros_like(weight)
        self._last_read = weight.new_zeros(len(weight), dtype=torch.int64)
        self._steps = torch.zeros(1, dtype=torch.int64)

    def tensors(self) -> list[Tensor]:
        return [self._squares, self._last_read, self._steps]

    def step(self, rate: float, divisor: float, rows: Tensor, gradient: Tensor) -> None:
        step = int(self._steps.add_(1))
        rate *= self._group.rate
        if self._group.weight_decay and step % _TABLE_DECAY_STEPS == 0:
            self.weight.mul_(math.exp(-_TABLE_DECAY_STEPS * rate * self._group.weight_decay))

        missed = step - self._last_read.index_select(0, rows)
        self._last_read.index_fill_(0, rows, step)
        squares = self._squares.index_select(0, rows).mul_((self._beta**missed)[:, None])
        squares.addcmul_(gradient, gradient, value=(1 - self._beta) / divisor**2)
        self._squares.index_copy_(0, rows, squares)

        correction = math.sqrt(1 - self._beta**step)
        scale = squares.sqrt_().add_(_EPSILON * correction)
        moved = self.weight.index_select(0, rows)
        moved.addcdiv_(gradient, scale, value=-rate * correction / divisor)
        self.weight.index_copy_(0, rows, moved)


def _check_groups(network: nn.Module, groups: Sequence[Group]) -> None:
    counts = Counter(parameter for group in groups for parameter in group.parameters)
    for name, parameter in network.named_parameters():
        if parameter.requires_grad and counts[parameter] != 1:
            raise ValueError(f"{name} must be in one group, but is in {counts[parameter]}")


class WeightCopies:
    """Three copies of a network's trainable parameters: live, averaged and best.

    Persistent buffers, such as batch norm's statistics, are kept with the best but not averaged.
    """

    def __init__(self, network: nn.Module, horizon: float) -> None:
        persistent = network.state_dict().keys()
        self._parameters = [p for p in network.parameters() if p.requires_grad]
        self._network = network
        self._buffers = [name for name, _ in network.named_buffers() if name in persistent]
        self._horizon = horizon
        self._average = [p.detach().clone() for p in self._parameters] if horizon else []
        self._averaged_at = torch.zeros(1, dtype=torch.float64)
        self._best = [tensor.clone() for tensor in self.live()]

    def live(self) -> list[Tensor]:
        """The network's own tensors, looked up anew since a module may move their storage."""
        buffers = map(self._network.get_buffer, self._buffers)
        return [tensor.detach() for tensor in (*self._parameters, *buffers)]

    def tensors(self) -> list[Tensor]:
        """Every copy."""
        return [*self.live(), *self._average, self._averaged_at, *self._best]

    def best(self) -> list[Tensor]:
        """The copy that a finished run ends with."""
        return self._best

    def update_average(self, progress: float, *, force: bool = False) -> None:
        """Fold the live weights into the average, if enough of the run has passed."""
        if not self._horizon:
            return
        passed = progress - float(self._averaged_at)
        if passed <= (0 if force else self._horizon / _AVERAGE_SAMPLES):
            return
        # The divisor removes the pull towards the initial weights, as Adam's correction does.
        share = math.expm1(-passed / self._horizon) / math.expm1(-progress / self._horizon)
        for average, parameter in zip(self._average, self._parameters, strict=True):
            average.lerp_(parameter.detach(), share)
        self._averaged_at.fill_(progress)

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Put the average, if there is one, into the network within the block."""
        self._swap_average()
        try:
            yield
        finally:
            self._swap_average()

    def keep_as_best(self) -> None:
        """Remember what is in the network now."""
        _copy(self.live(), self._best)

    def restore_best(self) -> None:
        """Put the remembered weights into the network."""
        _copy(self._best, self.live())

    def _swap_average(self) -> None:
        for average, parameter in zip(self._average, self.live(), strict=False):
            held = parameter.clone()
            parameter.copy_(average)
            average.copy_(held)


def _copy(sources: Sequence[Tensor], targets: Sequence[Tensor]) -> None:
    for source, target in zip(sources, targets, strict=True):
        target.copy_(source)
