"""Rounding sizes up to whole vectors, tiles and blocks."""


def ceiling(number: int, divisor: int) -> int:
    return -(-number // divisor)


def round_up(number: int, multiple: int) -> int:
    return ceiling(number, multiple) * multiple
