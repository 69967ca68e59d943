"""Where predictions wait and run.

A lane has one thread, since more would only compete for the GIL. More cores take more workers.
"""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from starlette.requests import ClientDisconnect, Request

from recurra.errors import RecurraError
from recurra.serve import schemas
from recurra.serve.access import Access, Options
from recurra.serve.metrics import Metrics
from recurra.serve.reload import Loaded, Watcher
from recurra.serve.schemas import Record, Refusal, encode
from recurra.tasks.batching import filled_batches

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


# A long request gives up its turn after about this much text.
_TURN_CHARACTERS = 4000
# A text takes some time however short it is, and a language model's takes far more.
_LEAST_CHARACTERS = {"slots": 25, "lm": schemas.SHORT_CHARACTERS}


class Service:
    """One worker's model, guards, counters and threads."""

    def __init__(self, options: Options, spare: Path | None = None) -> None:
        self.access = Access(options)
        self.metrics = Metrics()
        self.watcher = Watcher(options, self.metrics.count_reload, spare)
        self.task: str = self.watcher.current.model.task
        self.long = LongLane(schemas.WAITING_LONG)
        self._short = ShortLane(schemas.WAITING_SHORT, self._answer)
        self._on_predictions = options.on_predictions

    async def predict(
        self,
        request: Request,
        texts: list[str],
        options: dict[str, Any],
        convert: Callable[[Record], Record] | None = None,
    ) -> bytes:
        """The JSON of each text's prediction, with commas between. `options` are `predict`'s."""
        whole = Job(self.watcher.current, texts, options)

        def written(records: list[Record]) -> bytes:
            return encode(list(map(convert, records)) if convert else records)[1:-1]

        def turn(places: list[int]) -> bytes:
            try:
                return written(self._answer(whole._replace(texts=[texts[n] for n in places])))
            except RecurraError as error:
                raise _with_place(error, whole, places) from None

        extra = sum(map(len, options.get("choices", ())))
        sizes = [max(len(text) + extra, _LEAST_CHARACTERS[self.task]) for text in texts]
        if sum(sizes) <= schemas.SHORT_CHARACTERS:
            return written(await self._short.run(whole))
        batches = filled_batches(range(len(texts)), sizes.__getitem__, _TURN_CHARACTERS)
        turns = [partial(turn, places) for places in batches]
        return b",".join(await self.long.run(request, turns))

    def _answer(self, job: Job) -> list[Record]:
        records = [each.to_json() for each in job.loaded.model.predict(job.texts, **job.options)]
        self.metrics.count_predictions(records)
        if self._on_predictions:
            self._on_predictions(records)
        return records


def _with_place(error: RecurraError, job: Job, places: list[int]) -> RecurraError:
    """Name the text that the model refuses. It is one of those at `places`."""
    if len(job.texts) > 1:
        for place in places:
            try:
                job.loaded.model.predict(job.texts[place], **job.options)
            except RecurraError as own:
                return RecurraError(f"In texts[{place}]: {own}")
    return error
