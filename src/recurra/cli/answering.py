"""From a batch of inputs to the text that `recurra predict` prints for each."""

import re
from dataclasses import dataclass
from typing import Any

from recurra.errors import RecurraError
from recurra.tasks import find
from recurra.tasks.base import Model
from recurra.text.terminal import json_line

_NOT_TEXT = re.compile(r"[\x00\ud800-\udfff]")


@dataclass(frozen=True)
class Answerer:
    """A model with the keyword arguments of its `predict`. It pickles, to go to a worker."""

    model: Model
    options: dict[str, Any]
    as_json: bool

    def __call__(self, texts: list[str]) -> list[str | RecurraError]:
        """An answer or an error for each text. One bad text costs the others nothing."""
        try:
            if any(map(_NOT_TEXT.search, texts)):
                raise RecurraError("Expected text, but got other bytes. Use --encoding, or UTF-8.")
            predictions = self.model.predict(texts, **self.options)
        except RecurraError as error:
            if len(texts) == 1:
                return [RecurraError(str(error))]  # A subclass might not survive pickling.
            return [answer for text in texts for answer in self([text])]
        if self.as_json:
            return [json_line(prediction.to_json()) for prediction in predictions]
        describe = find(self.model.task).format_prediction
        return ["\n".join(describe(prediction)) for prediction in predictions]
