"""How much one request may ask for. docs/serving.md lists these."""

from recurra.text.tokens import MAX_CHARACTERS

BODY_BYTES = 2**20
HEAD_BYTES = 2**16
TEXT_CHARACTERS = MAX_CHARACTERS
TEXTS = 1000
CHOICES = 100
PAYLOAD_VALUES = 256

ARRIVAL_SECONDS = 30.0
"""For a whole request to arrive."""

SHORT_CHARACTERS = 500
"""A request with no more text than this is short, and never waits for a long one."""

WAITING_SHORT = 256
WAITING_LONG = 32
