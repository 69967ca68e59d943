"""Dates, times and numbers in English and Chinese. What is not certain stays text."""

from recurra.tasks.slots.values.resolver import (
    KINDS,
    ClockError,
    KindError,
    Resolver,
    check_kinds,
    moment,
)

__all__ = ["KINDS", "ClockError", "KindError", "Resolver", "check_kinds", "moment"]
