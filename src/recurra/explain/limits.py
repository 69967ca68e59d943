"""What keeps a page quick to make and small, whatever the model and the text."""

import math

from recurra.errors import RecurraError

MAX_CHARACTERS = 10_000
MAX_TOKENS = 300
MAX_PAGE_BYTES = 10_000_000
# Hiding each token in turn reads the text once for each of its tokens. This many multiplications
# take a few seconds on one core.
_MAX_WORK = 10**11


class ExplainError(RecurraError):
    """A model or an input that no page can be made for."""


def check_text(text: str) -> None:
    if not isinstance(text, str):
        raise ExplainError(f"Expected a text as a str, but got {type(text).__name__}.")
    if len(text) > MAX_CHARACTERS:
        raise ExplainError(
            f"Expected at most {MAX_CHARACTERS:,} characters to explain, but got {len(text):,}. "
            "Give a shorter input."
        )
    if not text.strip():
        raise ExplainError("Expected an input to explain, but it is empty.")


def check_tokens(count: int, weights: int = 1) -> None:
    """Refuse too few or too many tokens, when each pair of them costs `weights` multiplications."""
    if not count:
        raise ExplainError("Expected an input to explain, but the model finds no token in it.")
    most = min(MAX_TOKENS, math.isqrt(_MAX_WORK // weights))
    if count > most:
        reason = " with a model this large" if most < MAX_TOKENS else ""
        raise ExplainError(
            f"Expected at most {most} tokens to explain{reason}, but got {count:,}. "
            "Give a shorter input."
        )
