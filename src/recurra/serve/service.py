"""The state that the routes share, and where each prediction runs."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from starlette.requests import Request

from recurra.errors import RecurraError
from recurra.serve import limits
from recurra.serve.access import Access
from recurra.serve.lanes import Job, LongLane, ShortLane
from recurra.serve.metrics import Metrics
from recurra.serve.options import Options
from recurra.serve.responses import Record, encode
from recurra.serve.watching import Watcher
from recurra.tasks.batching import filled_batches

# A long request gives up its turn after about this much text.
_TURN_CHARACTERS = 4000
# A text takes some time however short it is, and a language model's takes far more.
_LEAST_CHARACTERS = {"slots": 25, "lm": limits.SHORT_CHARACTERS}


class Service:
    """One worker's model, guards, counters and threads."""

    def __init__(self, options: Options, spare: Path | None = None) -> None:
        self.access = Access(options)
        self.metrics = Metrics()
        self.watcher = Watcher(options, self.metrics.count_reload, spare)
        self.task: str = self.watcher.current.model.task
        self.long = LongLane(limits.WAITING_LONG)
        self._short = ShortLane(limits.WAITING_SHORT, self._answer)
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
        if sum(sizes) <= limits.SHORT_CHARACTERS:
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
