"""Running under uvicorn: the socket, the HTTP protocol, the worker processes, and stopping."""

import asyncio
import errno
import gc
import logging
import multiprocessing
import os
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import uvicorn
from fastapi import FastAPI
from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from prometheus_client import disable_created_metrics
from uvicorn.config import STARTUP_FAILURE
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol
from uvicorn.supervisors import Multiprocess

from recurra.errors import RecurraError
from recurra.serve.access import is_loopback
from recurra.serve.app import Options, create_app
from recurra.serve.metrics import SHARED_FOLDER
from recurra.serve.reload import load, share_one_heap
from recurra.serve.schemas import Refusal

MAX_HEAD_BYTES = 2**16
ARRIVAL_SECONDS = 30.0
"""For a whole request to arrive."""

# At Python's 700, the objects of requests in flight grow old, and bring on a full collection about
# once a second, which stops every request for 70 ms.
_YOUNG_OBJECTS = 20_000
# Within the 30 s after which Kubernetes kills a process.
_GRACE_SECONDS = 25
# Longer than the minute for which proxies keep a connection, so that they are the ones to close it.
_KEEP_ALIVE_SECONDS = 75
# The event loop waits this long for the GIL after each system call, while a queue's thread is busy.
# With Python's own 5 ms, answers beside a long request take half as long again.
_SWITCH_SECONDS = 0.0005

_LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"timed": {"format": "%(asctime)s %(message)s", "datefmt": "%Y-%m-%d %H:%M:%S"}},
    "handlers": {"stderr": {"()": "recurra.serve.logs.StandardErrorHandler", "formatter": "timed"}},
    "loggers": {
        "recurra.serve": {"handlers": ["stderr"], "level": "INFO", "propagate": False},
        "uvicorn": {"handlers": ["stderr"], "level": "WARNING", "propagate": False},
    },
}

_log = logging.getLogger(__name__)


def run(options: Options, port: int = 8000, workers: int = 1) -> None:
    """Serve until SIGINT or SIGTERM, then finish the requests in flight and return."""
    with _bound(options.host, port) as listener:
        options = replace(options, host=listener.getsockname()[0])
        if workers == 1:
            server = uvicorn.Server(configuration(_worker(options)))
            # uvicorn passes the signal on once it has stopped, which would end in an error status.
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, lambda *_: setattr(server, "should_exit", True))
            _announce(options, listener)
            server.run([listener])
        else:
            _supervise(options, listener, workers)
    _log.info("Stopped.")


def _supervise(options: Options, listener: socket.socket, workers: int) -> None:
    with TemporaryDirectory(prefix="recurra-serve-") as folder:
        spare = Path(folder, "spare.recurra")
        # Here a bad file gives one message, instead of a traceback from each worker.
        load(Path(options.model), options.scope_threshold).model.save(spare)
        os.environ[SHARED_FOLDER] = folder
        config = configuration(
            partial(_worker, options, spare),
            factory=True,
            workers=workers,
            callback_notify=_stop_if_orphaned,
            timeout_notify=0,
            timeout_worker_healthcheck=60,  # On a busy machine, starting takes more than 5 s.
        )
        supervisor = Multiprocess(config, [listener])
        _announce(options, listener)
        supervisor.run()
    if any(process.exitcode == STARTUP_FAILURE for process in supervisor.processes):
        raise RecurraError("A worker could not start, for the reason above.")


def _worker(options: Options, spare: Path | None = None) -> FastAPI:
    app = create_app(options, spare)
    share_one_heap()
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.set_threshold(_YOUNG_OBJECTS)
    disable_created_metrics()  # type: ignore[no-untyped-call]
    return app


async def _stop_if_orphaned() -> None:
    """A worker whose supervisor was killed would hold the port for ever."""
    parent = multiprocessing.parent_process()
    if parent and not parent.is_alive():
        signal.raise_signal(signal.SIGTERM)


def configuration(app: Any, **options: Any) -> uvicorn.Config:
    """uvicorn's settings for `app`."""
    return uvicorn.Config(
        app,
        http=_Connection,
        ws="none",
        lifespan="on",
        access_log=False,  # Its lines would hold `?token=`.
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_GRACE_SECONDS,
        **{"workers": 1, "log_config": _LOGGING, **options},
    )


@contextmanager
def _bound(host: str, port: int) -> Iterator[socket.socket]:
    """A listening socket. Connections wait in its queue until a worker is ready."""
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, _, _, _, address = min(found, key=lambda each: each[0] != socket.AF_INET)
        both = address[0] == "::" and socket.has_dualstack_ipv6()
        listener = socket.create_server(address, family=family, dualstack_ipv6=both)
    except (OSError, UnicodeError) as error:
        code = getattr(error, "errno", None)
        advice = {
            errno.EADDRINUSE: "another program is using that port. Stop it, or choose a --port",
            errno.EACCES: "that port is reserved. Choose a --port above 1023",
        }.get(code or 0, "that is not an address of this machine. Try --host 127.0.0.1")
        raise RecurraError(f"Cannot listen on {host}, port {port}: {advice}.") from None
    with listener:
        # Connections inherit this. Without it, asyncio's own loop would delay each answer by 40 ms.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        yield listener


def _announce(options: Options, listener: socket.socket) -> None:
    host, port = listener.getsockname()[:2]
    shown = f"[{host}]" if ":" in host else host
    _log.info("Serving %s at http://%s:%d until Ctrl-C.", options.model, shown, port)
    if options.token is None and not is_loopback(host):
        _log.warning("Anyone who can reach this port can use the model. Set RECURRA_TOKEN.")


class _Connection(HttpToolsProtocol):
    """uvicorn's httptools protocol, with the limits on headers and on the time to arrive.

    uvicorn has no limit on that time, and one on headers only in its h11 protocol, which costs a
    third of the throughput.

    This also passes over an offer to upgrade to HTTP/2, which Java's client makes by default and at
    which httptools would drop the body.
    """

    _deadline: asyncio.TimerHandle
    _unparsed = 0  # Bytes since the parser last gave a request's head or some of its body.

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_clock()

    def connection_lost(self, exc: Exception | None) -> None:
        self._deadline.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        self._unparsed += len(data)
        try:
            while data := self._feed(data):
                pass
        except HttpParserError:
            self._refuse(400, "Expected a request in HTTP/1.1, without TLS.")
        if self._unparsed > MAX_HEAD_BYTES:
            self._refuse(431, f"Expected headers of at most {MAX_HEAD_BYTES:,} bytes.")

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._deadline.cancel()
        self._start_clock()

    def on_headers_complete(self) -> None:
        self._unparsed = 0
        if not self.parser.should_upgrade():
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._unparsed = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        # After an early refusal uvicorn lets the connection idle for ever, so the clock runs on.
        if not self.parser.should_upgrade() and not self.cycle.response_complete:
            self._deadline.cancel()
            super().on_message_complete()

    def _feed(self, data: bytes) -> bytes:
        """Parse `data`. If it offers an upgrade, give it back without the offer, to parse anew."""
        try:
            self.parser.feed_data(data)
        except HttpParserUpgrade as offer:
            kept = [header for header in self.headers if header[0] != b"upgrade"]
            if len(kept) == len(self.headers):  # CONNECT
                raise HttpParserError from None
            start = b"%b %b HTTP/1.1\r\n" % (self.parser.get_method(), self.url)
            self.parser = HttpRequestParser(self)
            return start + _lines(kept) + data[offer.args[0] :]
        return b""

    def _start_clock(self) -> None:
        self._deadline = self.loop.call_later(ARRIVAL_SECONDS, self.transport.close)

    def _refuse(self, code: int, message: str) -> None:
        if not self.transport.is_closing():
            response = Refusal(code, message, {"connection": "close"}).response()
            self.transport.write(STATUS_LINE[code] + _lines(response.raw_headers) + response.body)
            self.transport.close()


def _lines(headers: list[tuple[bytes, bytes]]) -> bytes:
    return b"".join(b"%b: %b\r\n" % header for header in headers) + b"\r\n"
