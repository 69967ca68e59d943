"""uvicorn's quick HTTP protocol, with the limits that it lacks."""

import asyncio

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from recurra.serve import limits
from recurra.serve.responses import Refusal


class Connection(HttpToolsProtocol):
    """Refuses headers without end, and closes on a request that never finishes arriving.

    It also passes over an offer to upgrade to HTTP/2, which Java's client makes by default and at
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
        if self._unparsed > limits.HEAD_BYTES:
            self._refuse(431, f"Expected headers of at most {limits.HEAD_BYTES:,} bytes.")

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
        self._deadline = self.loop.call_later(limits.ARRIVAL_SECONDS, self.transport.close)

    def _refuse(self, code: int, message: str) -> None:
        if not self.transport.is_closing():
            response = Refusal(code, message, {"connection": "close"}).response()
            self.transport.write(STATUS_LINE[code] + _lines(response.raw_headers) + response.body)
            self.transport.close()


def _lines(headers: list[tuple[bytes, bytes]]) -> bytes:
    return b"".join(b"%b: %b\r\n" % header for header in headers) + b"\r\n"
