"""Loading the model, and picking up a replaced file."""

import copy
import ctypes
import gc
import hashlib
import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from recurra import api, modelfile, tasks
from recurra.errors import RecurraError
from recurra.tasks.base import Task

_M_ARENA_MAX = -8
POLL_SECONDS = 0.25
# A refusal may have had a passing cause, such as a lack of memory or of file descriptors.
_RETRY_SECONDS = 30

_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Loaded:
    """A model that is ready to answer, with what is known of its file.

    A request keeps to one of these from start to end, whatever happens to the file.
    """

    task: Task[Any]
    model: Any
    sha256: str
    time: datetime

    @property
    def is_quick(self) -> bool:
        return self.task.is_quick(self.model)

    @property
    def intents(self) -> list[str]:
        return self.model.intents if self.task.has_intents else []

    @property
    def slots(self) -> list[str]:
        return self.model.slots if self.task.has_intents else []

    @property
    def kinds(self) -> dict[str, str]:
        return dict(self.model.file.settings["kinds"]) if self.task.has_intents else {}

    @cached_property
    def for_rasa(self) -> "Loaded":
        """This model, ranking all its intents if Rasa's `faq` is the sum of several of them."""
        if not any("/" in intent for intent in self.intents):
            return self
        model = copy.copy(self.model)
        model.ranking_length = len(self.intents)
        return replace(self, model=model)


def load(path: Path, scope_threshold: float | None, like: Loaded | None = None) -> Loaded:
    """Open a model that can be served. If it is to replace `like`, it must have the same task."""
    file = modelfile.read(path)
    if like is not None and file.task != like.task.name:
        raise RecurraError(
            f"Expected another model for {like.task.name}, but {path} is for {file.task[:40]!r}, "
            "whose answers have another shape. Restart the server to change its task."
        )
    task = api.task_of(file)
    # Before the model is loaded, since that of another task would import PyTorch.
    if not task.can_serve:
        able = " or ".join(each.noun for each in tasks.every() if each.can_serve)
        raise RecurraError(
            f"Expected a {able} model to serve, but {path} is for {task.name!r}. "
            "Use `recurra predict`, or `recurra.load` in a server of your own."
        )
    with path.open("rb") as stream:
        sha256 = hashlib.file_digest(stream, "sha256").hexdigest()
    model = api.from_file(file)
    if scope_threshold is not None:
        if "scope_threshold" not in task.model_options:
            raise RecurraError(f"--scope-threshold is for slot models, but {path} is not one.")
        model = task.adjust(model, scope_threshold=scope_threshold)
    task.warm_up(model)
    return Loaded(task, model, sha256, datetime.now(UTC))


class Watcher:
    """Holds the last good model at a path.

    It polls, because events are missed on network and container mounts, and when a symbolic link
    above the file is swapped.

    Attributes:
        current: The model to answer with.
        problem: Why the file that is there now is not being served.
    """

    def __init__(
        self,
        path: Path,
        scope_threshold: float | None,
        on_reload: Callable[[bool], None],
        spare: Path | None = None,
    ) -> None:
        """`spare` is where workers keep the last good model, for one that starts later."""
        self.path = path
        self.problem: str | None = None
        self._threshold, self._on_reload, self._spare = scope_threshold, on_reload, spare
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
        outcome = self._attempt(self.current)
        if self._signature() != self._seen:  # It was written to meanwhile.
            return
        self._tried, self._retry_at = self._seen, time.monotonic() + _RETRY_SECONDS
        if isinstance(outcome, Loaded):
            self._keep_spare(outcome)
            self.current, self.problem = outcome, None
            self._on_reload(True)
            _log.info("Reloaded %s, SHA-256 %s.", self.path, outcome.sha256[:12])
            gc.collect()  # A model has cycles, so its weights would wait for a full collection.
            _glibc("malloc_trim", ctypes.c_size_t(0))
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
        outcome = self._attempt(spare)
        if isinstance(outcome, Loaded):
            return outcome
        self.problem = outcome
        return spare

    def _attempt(self, like: Loaded) -> Loaded | str:
        try:
            return load(self.path, self._threshold, like)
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


def share_one_heap() -> None:
    """Let each thread use what another has freed.

    With `malloc_trim` after a reload, this keeps a worker near 185 MB instead of 235 MB.
    """
    _glibc("mallopt", _M_ARENA_MAX, 1)


def _glibc(name: str, *arguments: object) -> None:
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)
