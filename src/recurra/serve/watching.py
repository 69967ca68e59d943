"""Picking up a replaced model file."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from recurra.errors import RecurraError
from recurra.serve import memory
from recurra.serve.loading import Loaded, load
from recurra.serve.options import Options

POLL_SECONDS = 0.25
# A refusal may have had a passing cause, such as a lack of memory or of file descriptors.
_RETRY_SECONDS = 30

_log = logging.getLogger(__name__)


class Watcher:
    """Holds the last good model at a path.

    It polls, because events are missed on network and container mounts, and when a symbolic link
    above the file is swapped.

    Attributes:
        current: The model to answer with.
        problem: Why the file that is there now is not being served.
    """

    def __init__(
        self, options: Options, on_reload: Callable[[bool], None], spare: Path | None = None
    ) -> None:
        """`spare` is where workers keep the last good model, for one that starts later."""
        self.path = Path(options.model)
        self.problem: str | None = None
        self._threshold, self._on_reload, self._spare = options.scope_threshold, on_reload, spare
        self._seen = self._tried = self._signature()
        self._retry_at = 0.0
        self.current = self._first()

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Within the block, a thread polls the file."""
        stopped = threading.Event()

        def watch() -> None:
            while not stopped.wait(POLL_SECONDS):
                self.poll()

        threading.Thread(target=watch, name="recurra-watcher", daemon=True).start()
        try:
            yield
        finally:
            stopped.set()

    def poll(self) -> None:
        """Load the file if it has changed, and has since stood still for one poll."""
        before, self._seen = self._seen, self._signature()
        changed = self._seen != self._tried
        retry = self.problem is not None and time.monotonic() >= self._retry_at
        if self._seen != before or not (changed or retry):
            return
        outcome = self._attempt(self.current.model.task)
        if self._signature() != self._seen:  # It was written to meanwhile.
            return
        self._tried, self._retry_at = self._seen, time.monotonic() + _RETRY_SECONDS
        if isinstance(outcome, Loaded):
            self._keep_spare(outcome)
            self.current, self.problem = outcome, None
            self._on_reload(True)
            _log.info("Reloaded %s, SHA-256 %s.", self.path, outcome.sha256[:12])
            memory.give_back()
        elif changed:
            self.problem = outcome
            self._on_reload(False)
            _log.warning("Still serving the previous model. %s", outcome)

    def _first(self) -> Loaded:
        if self._spare is None or not self._spare.exists():
            loaded = load(self.path, self._threshold)
            self._keep_spare(loaded)
            return loaded
        spare = load(self._spare, self._threshold)
        outcome = self._attempt(spare.model.task)
        if isinstance(outcome, Loaded):
            return outcome
        self.problem = outcome
        return spare

    def _attempt(self, task: str) -> Loaded | str:
        try:
            return load(self.path, self._threshold, task)
        except RecurraError as error:
            return str(error)
        except Exception as error:  # Nothing in a file may end the watch.
            return f"{self.path} could not be loaded: {error!r}."

    def _keep_spare(self, loaded: Loaded) -> None:
        if self._spare is not None:
            with suppress(RecurraError, OSError):  # A full disk is no reason to stop serving.
                loaded.model.save(self._spare)

    def _signature(self) -> tuple[int, ...] | None:
        try:
            status = self.path.stat()
        except OSError:
            return None
        # `cp -p` and `rsync --inplace` keep the inode and set the mtime, but cannot set the ctime.
        return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
