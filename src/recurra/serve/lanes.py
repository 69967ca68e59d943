"""Work that is kept off the event loop."""

import asyncio
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from starlette.requests import ClientDisconnect, Request

from recurra.serve.responses import Refusal

T = TypeVar("T")


class Lane:
    """One thread, at which a bounded number of requests take turns.

    More threads would only compete for the GIL. More cores are used through more workers.
    """

    def __init__(self, name: str, places: int) -> None:
        self._name, self._places, self._taken = name, places, 0
        self._turn = asyncio.Lock()
        self._thread = ThreadPoolExecutor(1, f"recurra-{name}")

    async def run(self, request: Request, jobs: Iterable[Callable[[], T]]) -> list[T]:
        """The results of a request's jobs. They stop if its client goes away."""
        if self._taken >= self._places:
            raise Refusal(
                503,
                f"{self._places} {self._name} requests are waiting already. Try again shortly.",
                {"retry-after": "1"},
            )
        self._taken += 1
        try:
            results = []
            for job in jobs:
                async with self._turn:
                    if await request.is_disconnected():
                        raise ClientDisconnect
                    results.append(await asyncio.wrap_future(self._thread.submit(job)))
            return results
        finally:
            self._taken -= 1
