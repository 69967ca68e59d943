"""The state that the routes share, and where each prediction runs."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from starlette.requests import Request

from recurra.serve import limits
from recurra.serve.access import Access
from recurra.serve.lanes import Lane
from recurra.serve.metrics import Metrics
from recurra.serve.options import Options
from recurra.serve.responses import encode
from recurra.serve.watching import Watcher

Record = dict[str, Any]

# A long request gives up its turn after about this much text.
_TURN_CHARACTERS = 4000


class Service:
    """One worker's model, guards, counters and threads."""

    def __init__(self, options: Options, spare: Path | None = None) -> None:
        self.access = Access(options)
        self.metrics = Metrics()
        self.watcher = Watcher(options, self.metrics.count_reload, spare)
        self.task: str = self.watcher.current.model.task
        self.short = Lane("short", limits.WAITING_SHORT)
        self.long = Lane("long", limits.WAITING_LONG)
        self._on_predictions = options.on_predictions

    async def predict(
        self,
        request: Request,
        texts: list[str],
        options: dict[str, Any],
        convert: Callable[[Record], Record] | None = None,
    ) -> bytes:
        """The JSON of each text's prediction, with commas between. `options` are `predict`'s."""
        loaded = self.watcher.current

        def answer(some: list[str]) -> bytes:
            records = [each.to_json() for each in loaded.model.predict(some, **options)]
            self.metrics.count_predictions(records)
            if self._on_predictions:
                self._on_predictions(records)
            return encode(list(map(convert, records)) if convert else records)[1:-1]

        # Each text is read once for each of its choices.
        choices = options.get("choices", [""])
        sizes = [len(choices) * (len(text) + 1) + sum(map(len, choices)) for text in texts]
        if sum(sizes) > limits.SHORT_CHARACTERS + 1:
            turns = [partial(answer, some) for some in _turns(texts, sizes)]
            return b",".join(await self.long.run(request, turns))
        if loaded.is_quick:  # Handing over to a thread would cost more than the prediction.
            return answer(texts)
        return b"".join(await self.short.run(request, [partial(answer, texts)]))


def _turns(texts: list[str], sizes: list[int]) -> Iterator[list[str]]:
    first = total = 0
    for stop, size in enumerate(sizes, 1):
        total += size
        if total >= _TURN_CHARACTERS or stop == len(texts):
            yield texts[first:stop]
            first, total = stop, 0
