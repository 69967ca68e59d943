"""Sharing a flood of lines among processes, since most of a slot prediction's time is Python's."""

import pickle
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import pairwise
from typing import Any, Generic, Self, TypeVar

from recurra.cli.process import collect_rarely
from recurra.kernels.cpu import threads

T = TypeVar("T")
Job = Callable[[list[str]], list[T]]

_MOST_WORKERS = 3
# Fewer lines than this are answered in less time than a worker takes to start, or to be asked.
_LINES_TO_START, _LINES_TO_SHARE = 2000, 200
_GONE = (OSError, EOFError, pickle.UnpicklingError)


class Workers(Generic[T]):
    """Calls `job`, and gives parts of a large batch to other processes once they are ready."""

    def __init__(self, job: Job[T]) -> None:
        self._job, self._lines = job, 0
        self._count = min(threads.available() - 1, _MOST_WORKERS)
        self._started: list[_Worker] = []
        self._ready: list[_Worker] = []
        self._starter = ThreadPoolExecutor(_MOST_WORKERS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self._started:
            worker.process.kill()
        self._starter.shutdown()
        for worker in self._started:
            with suppress(OSError), worker.process:  # Closes its pipes, and waits for it.
                pass

    def __call__(self, texts: list[str]) -> list[T]:
        if len(texts) < _LINES_TO_SHARE:
            return self._job(texts)
        self._lines += len(texts)
        while self._lines >= _LINES_TO_START and len(self._started) < self._count:
            self._started.append(_Worker())
            self._starter.submit(self._prepare, self._started[-1])
        ready = list(self._ready)
        cuts = [len(texts) * part // (len(ready) + 1) for part in range(len(ready) + 2)]
        own, *parts = (texts[start:stop] for start, stop in pairwise(cuts))
        for worker, part in zip(ready, parts, strict=True):
            with suppress(*_GONE):
                worker.send(part)
        with threads.at_most(1 if self._started else threads.available()):
            answers = self._job(own)
        for worker, part in zip(ready, parts, strict=True):
            try:
                answers += worker.receive()
            except _GONE:  # Killed for its memory, say. No line is lost with it.
                self._ready.remove(worker)
                answers += self._job(part)
        return answers

    def _prepare(self, worker: "_Worker") -> None:
        worker.send(self._job)
        worker.receive()
        self._ready.append(worker)


class _Worker:
    """A process that ends with its input. It has its own session, out of reach of Ctrl-C."""

    def __init__(self) -> None:
        command = [sys.executable, "-P", "-c", f"import {__name__}; {__name__}.work()"]
        pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        self.process = subprocess.Popen(command, start_new_session=True, **pipes)

    def send(self, message: object) -> None:
        assert self.process.stdin
        pickle.dump(message, self.process.stdin)
        self.process.stdin.flush()

    def receive(self) -> Any:
        assert self.process.stdout
        return pickle.load(self.process.stdout)


def work() -> None:
    """A worker's life: take a job, say so, and answer batches."""
    collect_rarely()
    with suppress(*_GONE), threads.at_most(1), open(1, "wb", closefd=False) as answers:
        job, answer = pickle.load(sys.stdin.buffer), None
        while True:
            pickle.dump(answer, answers)
            answers.flush()
            answer = job(pickle.load(sys.stdin.buffer))
