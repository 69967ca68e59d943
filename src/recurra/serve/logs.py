"""Standard output and error for a server, which must answer whether or not anybody reads them."""

import logging
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TextIO

from recurra.serve.schemas import Record
from recurra.tasks.batching import ragged_batches
from recurra.text.terminal import json_line

MAX_WAITING_BYTES = 2**23
_DRAIN_SECONDS = 2
# A write of this size reaches a pipe whole, so workers' lines do not mix.
_BATCH_BYTES = 4096

_log = logging.getLogger(__name__)


class LineWriter:
    """Writes lines on a thread of its own, and drops those that the stream cannot take.

    It goes past the stream's buffer, whose lock a blocked thread would hold as Python exits.
    """

    def __init__(self, stream: TextIO | None, on_lost: Callable[[int], None]) -> None:
        """`on_lost` is told how many lines were dropped, from any thread."""
        self._stream, self._on_lost = stream, on_lost
        self._changed = threading.Condition()
        self._waiting: list[bytes] = []
        self._unwritten_lines = self._unwritten_bytes = 0
        self._writing = False

    def write(self, lines: Iterable[str]) -> None:
        """Queue lines, which are given without their ends."""
        encoded = [f"{line}\n".encode(errors="backslashreplace") for line in lines]
        with self._changed:
            if has_room := self._unwritten_bytes < MAX_WAITING_BYTES:
                self._waiting += encoded
                self._count(encoded, 1)
                if not self._writing:
                    self._writing = True
                    threading.Thread(target=self._run, name="recurra-log", daemon=True).start()
                self._changed.notify_all()
        if not has_room:
            self._on_lost(len(encoded))

    def drain(self) -> None:
        """Before the process ends: wait while the reader reads, and count the rest as lost."""
        with self._changed:
            while self._unwritten_lines and self._changed.wait(_DRAIN_SECONDS):
                pass
            left = self._unwritten_lines
        if left:
            self._on_lost(left)

    def _count(self, lines: list[bytes], sign: int) -> None:
        self._unwritten_lines += sign * len(lines)
        self._unwritten_bytes += sign * sum(map(len, lines))

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting)
                lines, self._waiting = self._waiting, []
            for places in ragged_batches(range(len(lines)), list(map(len, lines)), _BATCH_BYTES):
                batch = [lines[place] for place in places]
                if rest := self._send(b"".join(batch)):
                    self._on_lost(rest.count(b"\n"))
                with self._changed:
                    self._count(batch, -1)
                    self._changed.notify_all()

    def _send(self, data: bytes) -> bytes:
        """Give back what a full disk or a closed pipe did not take."""
        if self._stream is not None:
            with suppress(OSError), open(self._stream.fileno(), "wb", 0, closefd=False) as raw:
                while data and (written := raw.write(data)):
                    data = data[written:]
        return data


class PredictionLog:
    """Prints predictions as JSON lines, and tells of those that are lost."""

    def __init__(self, on_lost: Callable[[int], None]) -> None:
        self._on_lost, self._lost, self._lock = on_lost, 0, threading.Lock()
        self._writer = LineWriter(sys.stdout, self._lose)

    def write(self, records: Iterable[Record]) -> None:
        self._writer.write(map(json_line, records))

    def close(self) -> None:
        self._writer.drain()
        if self._lost:
            _log.warning("%s predictions were not printed.", f"{self._lost:,}")
            for handler in logging.getLogger("recurra.serve").handlers:
                handler.flush()  # A worker ends by its signal, which runs no exit handlers.

    def _lose(self, count: int) -> None:
        self._on_lost(count)
        with self._lock:
            if not self._lost:
                _log.warning("Standard output is full or closed, so predictions are not printed.")
            self._lost += count


class StandardErrorHandler(logging.Handler):
    """A log that never makes its caller wait."""

    def __init__(self) -> None:
        super().__init__()
        self._writer = LineWriter(sys.stderr, lambda _: None)

    def emit(self, record: logging.LogRecord) -> None:
        self._writer.write([self.format(record)])

    def flush(self) -> None:
        self._writer.drain()
