"""Where training runs: the device and its precision, and the processes that torchrun starts."""

import atexit
import gc
import importlib
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.rendezvous import rendezvous
from torch.nn.parallel import DistributedDataParallel

from recurra.errors import RecurraError
from recurra.kernels.cpu import threads
from recurra.nn.backends import cpu
from recurra.training.checkpoint import differences
from recurra.training.objective import CarriedState, Item
from recurra.training.optimizer import sparse_tables, touched_rows
from recurra.training.options import Options, Run, TrainingError


def resolve_device(name: str) -> torch.device:
    """The device that a user's name stands for. Under torchrun, `cuda` is this process's GPU."""
    match = re.fullmatch(r"cpu|(cuda)(?::([0-9]{1,3}))?", str(name).strip().lower())
    if not match:
        raise TrainingError(f"Unknown device {name!r}: expected cpu, cuda or cuda:N.")
    if not match[1]:
        return torch.device("cpu")
    if not torch.backends.cuda.is_built():
        raise TrainingError(
            f"Device {name!r} needs CUDA, but PyTorch {torch.__version__} was built without it. "
            "Install a CUDA build of PyTorch, or use --device cpu."
        )
    if not torch.cuda.is_available():
        raise TrainingError(
            f"Device {name!r} needs a GPU, but PyTorch finds none. "
            "Check the driver and CUDA_VISIBLE_DEVICES, or use --device cpu."
        )
    index, count = int(match[2] or os.environ.get("LOCAL_RANK", 0)), torch.cuda.device_count()
    if index >= count:
        raise TrainingError(
            f"This process needs cuda:{index}, but the last GPU here is cuda:{count - 1}. "
            "Name one that exists, and start at most one process for each."
        )
    return torch.device("cuda", index)


@contextmanager
def on_device(network: nn.Module, device: torch.device) -> Iterator[None]:
    """Keep the network on `device` within the block, and bring it back to the CPU."""
    with torch.cuda.device(device) if device.type == "cuda" else nullcontext():
        try:
            network.to(device)
            yield
        except torch.OutOfMemoryError as error:
            raise TrainingError(
                f"Training ran out of memory on {device}. Use a smaller network or batch, or a "
                f"device with more free memory. PyTorch said: {str(error).splitlines()[0]}"
            ) from error
        finally:
            network.zero_grad()
            network.cpu()


@contextmanager
def within_cpu_quota() -> Iterator[None]:
    """PyTorch starts a thread for each of the host's cores, however few a container may use."""
    before, quota = torch.get_num_threads(), threads.quota()
    if quota is None or before <= quota or "OMP_NUM_THREADS" in os.environ:
        yield
        return
    torch.set_num_threads(quota)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def mixed_precision(
    device: torch.device, options: Options, run: Run
) -> AbstractContextManager[object]:
    """Autocast to bfloat16, which needs no loss scaling, where the hardware has it."""
    if device.type == "cuda":
        gains = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        gains = options.large_products and cpu.HAS_BFLOAT16
    is_wanted = gains and run.precision != "float32"
    return torch.autocast(device.type, torch.bfloat16) if is_wanted else nullcontext()


def is_leader() -> bool:
    """Whether this is the process that reports and writes: the first, or the only one."""
    return _rank_and_size()[0] == 0


def _rank_and_size() -> tuple[int, int]:
    if dist.is_available() and dist.is_initialized():
        return dist.get_rank(), dist.get_world_size()
    if all(name in os.environ for name in ("RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT")):
        return int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    return 0, 1


class ProcessGroup:
    """The processes that train together, and their collective operations.

    Every process must make the same calls in the same order. A lone process is a group of one.
    """

    def __init__(self, network: nn.Module, device: torch.device) -> None:
        self.rank, self.size = _rank_and_size()
        self.is_leader = self.rank == 0
        self._device = device
        self._parameters = list(network.parameters())
        self._tables = sparse_tables(network)
        self._carried = [part for part in network.modules() if isinstance(part, CarriedState)]
        self._parallel: DistributedDataParallel | None = None
        if self.size == 1:
            return
        if not dist.is_initialized():
            _join(device)
        tables = set(self._tables)
        dense = [p for p in self._parameters if p.requires_grad and p not in tables]
        module = _LossModule(dense, device)
        self._parallel = DistributedDataParallel(module, find_unused_parameters=True)

    def backward(
        self, compute: Callable[[Sequence[Item]], tuple[Tensor, float]], batch: Sequence[Item]
    ) -> tuple[float, float]:
        """Set the gradients to those of the whole batch's summed loss.

        Returns the loss and count that `compute` gave for this process's share.
        """
        for parameter in self._parameters:
            parameter.grad = None
        if self._parallel is None:
            loss, count = compute(batch)
            if loss.requires_grad:
                loss.backward()
            return loss.item(), float(count)
        # Striding balances the shares even when the batch is sorted by length.
        loss, count = self._parallel(compute, batch[self.rank :: self.size])
        # DistributedDataParallel takes the mean over processes.
        (loss * self.size).backward()
        for table in self._tables:
            rows, values = map(self._concatenate, touched_rows(table))
            table.grad = torch.sparse_coo_tensor(
                rows[None], values / self.size, table.shape, check_invariants=False
            )
        return loss.item(), float(count)

    def all_sum(self, *numbers: float) -> Sequence[float]:
        """Each number, summed over the processes."""
        if self.size == 1:
            return numbers
        totals = torch.tensor(numbers, dtype=torch.float64, device=self._device)
        dist.all_reduce(totals)
        return totals.tolist()

    def broadcast(self, tensors: Sequence[Tensor]) -> None:
        """Overwrite the tensors with the leader's."""
        if self.size == 1:
            return
        for tensor in tensors:
            sent = tensor.to(self._device).contiguous()
            dist.broadcast(sent, src=0)
            tensor.copy_(sent)

    def collect_carried(self) -> None:
        """Give every process the rows of carried state that the others have kept up to date."""
        for carried in self._carried if self.size > 1 else ():
            own = torch.zeros_like(carried.rows)
            own[self.rank :: self.size] = carried.rows[self.rank :: self.size]
            dist.all_reduce(own)
            carried.rows.copy_(own)

    def on_leader(self, job: Callable[[], Any]) -> Any:
        """Run `job` in the leader alone, and give all its JSON result or its RecurraError."""
        if self.size == 1:
            return job()
        try:
            message = {"result": job() if self.is_leader else None}
        except RecurraError as error:
            self._from_leader({"error": str(error)})
            raise
        message = self._from_leader(message)
        if "error" in message:
            raise TrainingError(message["error"])
        return message["result"]

    def check_same(self, identity: Mapping[str, str]) -> None:
        """Refuse to train if the processes were given different data or settings."""
        found = differences(self.on_leader(lambda: identity), identity)
        if any(self.all_sum(bool(found))):
            raise TrainingError(
                f"The first process and another were started differently ({found or 'see its log'})"
                ". Give every machine the same command and the same data."
            )

    def _from_leader(self, message: dict[str, Any]) -> Any:
        encoded = list(json.dumps(message).encode()) if self.is_leader else []
        sent = torch.tensor(encoded, dtype=torch.uint8, device=self._device)
        return json.loads(bytes(self._concatenate(sent).tolist()))

    def _concatenate(self, part: Tensor) -> Tensor:
        """Join every process's `part`, in rank order, along a first axis of any length."""
        own = [len(part) * (rank == self.rank) for rank in range(self.size)]
        lengths = [int(length) for length in self.all_sum(*own)]
        if not any(lengths):
            return part
        padded = part.new_zeros(max(lengths), *part.shape[1:])
        padded[: len(part)] = part
        parts = [torch.empty_like(padded) for _ in lengths]
        dist.all_gather(parts, padded)
        return torch.cat([part[:length] for part, length in zip(parts, lengths, strict=True)])


class _LossModule(nn.Module):
    """Shows DistributedDataParallel the dense parameters, and a loss as their forward pass.

    Sparse tables stay outside, since NCCL cannot reduce them. The anchor is part of every loss, so
    that a process with an empty share of the batch still has a backward pass to join in with.
    """

    def __init__(self, parameters: Sequence[nn.Parameter], device: torch.device) -> None:
        super().__init__()
        self.dense = nn.ParameterList(parameters)
        self.anchor = nn.Parameter(torch.zeros((), device=device))
        # Any step may leave parameters unused, but PyTorch warns if the first one does not.
        self.never_used = nn.Parameter(torch.zeros((), device=device))

    def forward(
        self, compute: Callable[[Sequence[Item]], tuple[Tensor, float]], share: Sequence[Item]
    ) -> tuple[Tensor, float]:
        loss, count = compute(share) if len(share) else (0.0, 0.0)
        return 0 * self.anchor + loss, count


@contextmanager
def reporting_lost_workers() -> Iterator[None]:
    """Turn a broken connection between processes into an error that says what to do."""
    try:
        yield
    except RuntimeError as error:
        # Gloo's failures are plain RuntimeErrors, known only by the source file they name.
        if _rank_and_size()[1] > 1 and (isinstance(error, dist.DistError) or "gloo" in str(error)):
            cause = re.sub(r"\[/.*?\] ", "", str(error)).splitlines()[0].split(". ")[0]
            raise TrainingError(
                f"Lost contact with another training process ({cause}). "
                "Run the same command with --resume to go on from the last checkpoint."
            ) from error
        raise


def _join(device: torch.device) -> None:
    """Meet the other processes, once: the group stays open for later runs in this process."""
    # DistributedDataParallel imports this, and its default arguments would then hold the group for
    # ever. Gloo's threads would outlive the interpreter, and now and then abort the process.
    importlib.import_module("torch.distributed.nn")
    store, rank, size = next(rendezvous("env://"))
    # After a restart, torchrun's store still holds the dead workers' addresses. Its count of
    # restarts tells the attempts apart, but is sure to agree only within one machine.
    if os.environ.get("LOCAL_WORLD_SIZE") == str(size):
        attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
        store = dist.PrefixStore(attempt, store)  # type: ignore[attr-defined]
    backend = "nccl" if device.type == "cuda" else "gloo"
    dist.init_process_group(backend, store=store, rank=rank, world_size=size)
    atexit.register(_leave)


def _leave() -> None:
    gc.collect()  # An unreachable DistributedDataParallel holds the group too.
    if dist.is_initialized():
        dist.destroy_process_group()
