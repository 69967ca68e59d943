"""Holding Ctrl-C and SIGTERM back until a step is over and a checkpoint can be written."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def deferred() -> Iterator[Callable[[], bool]]:
    """Yield a function that tells whether a signal has come, and deliver it after the block.

    The caller's handlers then do what they would have done at once: by default, Ctrl-C raises
    KeyboardInterrupt and SIGTERM ends the process. A third Ctrl-C is not held back.
    """
    received: list[int] = []

    def hold(number: int, frame: object) -> None:
        # Not the second: a wrapper such as `timeout` passes on what the whole group already got.
        if number == signal.SIGINT and len(received) >= 2:
            raise KeyboardInterrupt
        received.append(number)

    previous = {}
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                previous[number] = signal.signal(number, hold)
    try:
        yield lambda: bool(received)
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])
