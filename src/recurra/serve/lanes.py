"""Where predictions wait and run. Short requests and long ones have a lane each.

A lane has one thread, since more would only compete for the GIL. More cores take more workers.
"""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import groupby, islice
from typing import Any, NamedTuple, TypeVar

from starlette.requests import ClientDisconnect, Request

from recurra.serve.loading import Loaded
from recurra.serve.responses import Record, Refusal

T = TypeVar("T")


class Job(NamedTuple):
    """Texts for a model, with the keyword arguments of its `predict`."""

    loaded: Loaded
    texts: list[str]
    options: dict[str, Any]


class _Lane:
    def __init__(self, name: str, places: int) -> None:
        self._name, self._places, self._taken = name, places, 0
        self._thread = ThreadPoolExecutor(1, f"recurra-{name}")

    @contextmanager
    def _place(self) -> Iterator[None]:
        if self._taken >= self._places:
            raise Refusal(
                503,
                f"{self._places} {self._name} requests are waiting already. Try again shortly.",
                {"retry-after": "1"},
            )
        self._taken += 1
        try:
            yield
        finally:
            self._taken -= 1


class LongLane(_Lane):
    """Requests take turns, one piece of work at a time."""

    def __init__(self, places: int) -> None:
        super().__init__("long", places)
        self._turn = asyncio.Lock()

    async def run(self, request: Request, pieces: Iterable[Callable[[], T]]) -> list[T]:
        """The result of each piece. The work stops if the client goes away."""
        results = []
        with self._place():
            for piece in pieces:
                async with self._turn:
                    if await request.is_disconnected():
                        raise ClientDisconnect
                    results.append(await asyncio.wrap_future(self._thread.submit(piece)))
        return results


class ShortLane(_Lane):
    """Requests that are waiting at the same moment become one batch. None waits for company."""

    def __init__(self, places: int, predict: Callable[[Job], list[Record]]) -> None:
        super().__init__("short", places)
        self._predict = predict
        self._waiting: list[tuple[Job, asyncio.Future[list[Record] | Exception]]] = []
        self._draining: asyncio.Task[None] | None = None

    async def run(self, job: Job) -> list[Record]:
        with self._place():
            future: asyncio.Future[list[Record] | Exception] = asyncio.Future()
            self._waiting.append((job, future))
            if self._draining is None or self._draining.done():
                self._draining = asyncio.create_task(self._drain())
            outcome = await future
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    async def _drain(self) -> None:
        while self._waiting:
            jobs, futures = zip(*self._waiting, strict=True)
            self._waiting.clear()
            if all(job.loaded.is_quick for job in jobs):
                outcomes = self._outcomes(jobs)  # Handing over to the thread would cost more.
            else:
                outcomes = await asyncio.wrap_future(self._thread.submit(self._outcomes, jobs))
            for future, outcome in zip(futures, outcomes, strict=True):
                if not future.cancelled():
                    future.set_result(outcome)

    def _outcomes(self, jobs: Sequence[Job]) -> list[list[Record] | Exception]:
        alike = groupby(jobs, key=lambda job: (job.loaded, job.options))
        return [outcome for _, group in alike for outcome in self._together(list(group))]

    def _together(self, jobs: list[Job]) -> list[list[Record] | Exception]:
        texts = [text for job in jobs for text in job.texts]
        try:
            records = iter(self._predict(jobs[0]._replace(texts=texts)))
        except Exception as error:
            if len(jobs) == 1:
                return [error]
            # One client's mistake is neither another's failure nor another's to read.
            return [outcome for job in jobs for outcome in self._together([job])]
        return [list(islice(records, len(job.texts))) for job in jobs]
