"""How a task describes its options to the commands, and the options that several tasks have."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

TRAINING, READING = "Model and training", "Reading data"
LABELLED_DATA = "Labelled files or folders, in any mix of formats; - is standard input."


@dataclass(frozen=True)
class Option:
    """One keyword argument of the library, as the command line offers it.

    An option that is not given is not passed on, so its default stands only in the library.

    Attributes:
        help: One sentence for `--help`. Without it the option is hidden.
        metavar: What `--help` calls the value.
        type: Of the value on the command line. A `bool` is a flag, and a `list[str]` may be
            repeated. A setting's is taken from its annotation.
        flag: By default the keyword with dashes. `--no-x` passes False, and `--x/--no-x` either.
        parse: From the command line's value to the library's.
        panel: The title of its group in `--help`.
        training_only: Whether a reading option applies only to the data that is learnt from.
    """

    help: str | None
    metavar: str | None = None
    _: KW_ONLY
    type: Any = None
    flag: str | None = None
    parse: Callable[[Any], Any] | None = None
    panel: str | None = None
    training_only: bool = False


OptionTable = Mapping[str, Option]
"""Each option under its keyword."""


def setting(help: str, metavar: str | None = None, *, flag: str | None = None) -> Option:
    """An option in the panel on the model and its training."""
    return Option(help, metavar, flag=flag, panel=TRAINING)


ONE_WAY = setting("Never look at later tokens.")
VECTORS = setting("Pretrained vectors: a text file, or a Hugging Face model.", "SOURCE")
ENCODING = Option("Of text files; detected if not given.", "NAME", panel=READING)
TOP = Option("How many fillers, or labels of a node.", "N", type=int, panel="Language models")
