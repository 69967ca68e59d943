"""Dates, times and numbers in English and Chinese. What is not certain stays text."""

from recurra.tasks.slots.values.clock import ClockError, moment
from recurra.tasks.slots.values.resolver import KINDS, KindError, Resolver, check_kinds

__all__ = ["KINDS", "ClockError", "KindError", "Resolver", "check_kinds", "moment"]
