"""Slot filling: an intent for the sentence, and labelled spans within it."""
