"""Dates, times and numbers in English and Chinese. What is not certain stays text."""

from recurra.tasks.slots.values.resolver import KINDS, KindError, Resolver, check_kinds
from recurra.text.clock import ClockError, moment

__all__ = ["KINDS", "ClockError", "KindError", "Resolver", "check_kinds", "moment"]
