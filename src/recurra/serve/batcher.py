"""Where predictions wait and run. Short requests are batched, and long ones take turns.

Each of the two queues has one thread, since more would only compete for the GIL. More cores take
more workers.
"""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain, groupby, islice
from typing import Any, NamedTuple, TypeVar

from starlette.requests import ClientDisconnect, Request

from recurra.errors import RecurraError
from recurra.serve.reload import Loaded
from recurra.serve.schemas import Record, Refusal
from recurra.tasks.batching import filled_batches

T = TypeVar("T")

MAX_WAITING_SHORT = 256
MAX_WAITING_LONG = 32
# A request with no more text than this is short, and never waits for a long one.
_SHORT_CHARACTERS = 500
# This many characters of a name in `lookups` take about as long as one of a text.
_NAME_CHARACTERS = 10
# A long request gives up its turn after about this much text.
_TURN_CHARACTERS = 4000


class Query(NamedTuple):
    """Texts for a model, with the keyword arguments of its `predict`."""

    loaded: Loaded
    texts: list[str]
    options: dict[str, Any]


class Batcher:
    """Sends each request to the queue for its size. `report` is given every batch's answers."""

    def __init__(self, report: Callable[[list[Record]], None]) -> None:
        self._report = report
        self._short = ShortQueue(MAX_WAITING_SHORT, self._answer)
        self.long = LongQueue(MAX_WAITING_LONG)

    async def predict(self, request: Request, query: Query) -> list[Record]:
        """The JSON of each text's prediction."""
        choices = sum(map(len, query.options.get("choices", ())))  # They are read with every text.
        sizes = [
            max(len(text) + choices, query.loaded.task.least_characters) for text in query.texts
        ]
        names = chain.from_iterable(query.options.get("lookups", {}).values())
        listed = sum(1 + len(name) // _NAME_CHARACTERS for name in names)
        if sum(sizes) + listed <= _SHORT_CHARACTERS:
            return await self._short.run(query)
        if listed:  # The names are indexed once, and not again for each turn.
            options, loaded = dict(query.options), query.loaded
            index = partial(loaded.model.with_lookups, options.pop("lookups"))
            (model,) = await self.long.run(request, [index])
            query = Query(replace(loaded, model=model), query.texts, options)
        batches = filled_batches(range(len(sizes)), sizes.__getitem__, _TURN_CHARACTERS)
        turns = [partial(self._answer_part, query, places) for places in batches]
        return list(chain.from_iterable(await self.long.run(request, turns)))

    def _answer(self, query: Query) -> list[Record]:
        records = [
            each.to_json() for each in query.loaded.model.predict(query.texts, **query.options)
        ]
        self._report(records)
        return records

    def _answer_part(self, query: Query, places: list[int]) -> list[Record]:
        try:
            return self._answer(query._replace(texts=[query.texts[place] for place in places]))
        except RecurraError as error:
            raise _with_place(error, query, places) from None


def _with_place(error: RecurraError, query: Query, places: list[int]) -> RecurraError:
    """Name the text that the model refuses. It is one of those at `places`."""
    if len(query.texts) > 1:
        for place in places:
            try:
                query.loaded.model.predict(query.texts[place], **query.options)
            except RecurraError as own:
                return RecurraError(f"In texts[{place}]: {own}")
    return error


class _Queue:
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


class LongQueue(_Queue):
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


class ShortQueue(_Queue):
    """Requests that are waiting at the same moment become one batch. None waits for company.

    Predicting each request alone would cost a quarter of the throughput.
    """

    def __init__(self, places: int, predict: Callable[[Query], list[Record]]) -> None:
        super().__init__("short", places)
        self._predict = predict
        self._waiting: list[tuple[Query, asyncio.Future[list[Record] | Exception]]] = []
        self._draining: asyncio.Task[None] | None = None

    async def run(self, query: Query) -> list[Record]:
        with self._place():
            future: asyncio.Future[list[Record] | Exception] = asyncio.Future()
            self._waiting.append((query, future))
            if self._draining is None or self._draining.done():
                self._draining = asyncio.create_task(self._drain())
            outcome = await future
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    async def _drain(self) -> None:
        while self._waiting:
            queries, futures = zip(*self._waiting, strict=True)
            self._waiting.clear()
            if all(query.loaded.is_quick for query in queries):
                # Handing over to the thread would cost one client 30% of its throughput.
                outcomes = self._outcomes(queries)
            else:
                outcomes = await asyncio.wrap_future(self._thread.submit(self._outcomes, queries))
            for future, outcome in zip(futures, outcomes, strict=True):
                if not future.cancelled():
                    future.set_result(outcome)

    def _outcomes(self, queries: Sequence[Query]) -> list[list[Record] | Exception]:
        alike = groupby(queries, key=lambda query: (query.loaded, query.options))
        return [outcome for _, group in alike for outcome in self._together(list(group))]

    def _together(self, queries: list[Query]) -> list[list[Record] | Exception]:
        texts = [text for query in queries for text in query.texts]
        try:
            records = iter(self._predict(queries[0]._replace(texts=texts)))
        except Exception as error:
            if len(queries) == 1:
                return [error]
            # One client's mistake is neither another's failure nor another's to read.
            return [outcome for query in queries for outcome in self._together([query])]
        return [list(islice(records, len(query.texts))) for query in queries]
