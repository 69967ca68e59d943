"""Users' text inside messages."""

_LONGEST = 60


def quote(value: object) -> str:
    """Show a value in a message: short, on one line, and with control characters escaped."""
    if isinstance(value, str):
        return repr(value if len(value) <= _LONGEST else value[:_LONGEST] + "…")
    if value is None:
        return "nothing"
    if isinstance(value, bool | float) or (isinstance(value, int) and abs(value) < 10**18):
        return repr(value)
    names = {dict: "an object", list: "a list", int: "a huge number"}
    return names.get(type(value), f"a {type(value).__name__}")


def printable(text: str) -> str:
    """The text with whatever a terminal might obey, or not show, written as an escape."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
