"""What a translation model answers."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Translation:
    """`confidence` is the geometric mean of the probabilities of the translation's units."""

    text: str
    translation: str
    confidence: float

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True, eq=False)
class Alignment:
    """Where the decoder's last layer looked as it wrote each unit of a translation.

    `source` and `target` are the units' texts. A space belongs to the unit after it, and the
    last is the end mark, `</s>`. `weights` is [target, source], and each row adds up to 1.
    `probabilities` has one for each unit of the target.
    """

    text: str
    translation: str
    source: tuple[str, ...]
    target: tuple[str, ...]
    weights: NDArray[np.float32]
    probabilities: tuple[float, ...]
