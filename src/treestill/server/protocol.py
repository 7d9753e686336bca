"""uvicorn's HTTP protocol, with the connection limits that it lacks."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

HEADER_TIMEOUT_SECONDS = 10.0
WRITE_TIMEOUT_SECONDS = 60.0
MAX_HEADER_BYTES = 128 * 1024


class BoundedHttpProtocol(HttpToolsProtocol):
    """Closes a connection whose headers are late or too large, or whose client stops reading."""

    _header_timer: asyncio.TimerHandle | None = None
    _write_timer: asyncio.TimerHandle | None = None
    _header_bytes = 0
    _is_reading_body = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        """Start the timeout for the first request's headers."""
        super().connection_made(transport)
        self._start_header_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        """Cancel the timeouts."""
        self._cancel_header_timer()
        self._cancel_write_timer()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        """Feed `data` to the parser, and enforce the limits while headers are incomplete."""
        if not self._is_reading_body:
            self._header_bytes += len(data)
        super().data_received(data)
        if self._header_bytes > MAX_HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response(f"the request headers exceed {MAX_HEADER_BYTES} bytes\n")
        elif self.cycle is None or self.cycle.response_complete:
            # Any data cancels uvicorn's keep-alive timeout, even if it completes no request.
            self._start_header_timer()

    def on_headers_complete(self) -> None:
        """Lift the limits on headers."""
        self._cancel_header_timer()
        self._header_bytes = 0
        self._is_reading_body = True
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        """Count further data as the next request's headers."""
        self._is_reading_body = False
        super().on_message_complete()

    def pause_writing(self) -> None:
        """Start the timeout for the client to read the buffered part of the response."""
        super().pause_writing()
        self._write_timer = self.loop.call_later(WRITE_TIMEOUT_SECONDS, self.transport.abort)

    def resume_writing(self) -> None:
        """Cancel the write timeout."""
        self._cancel_write_timer()
        super().resume_writing()

    def _start_header_timer(self) -> None:
        if self._header_timer is None:
            self._header_timer = self.loop.call_later(HEADER_TIMEOUT_SECONDS, self.transport.close)

    def _cancel_header_timer(self) -> None:
        if self._header_timer is not None:
            self._header_timer.cancel()
            self._header_timer = None

    def _cancel_write_timer(self) -> None:
        if self._write_timer is not None:
            self._write_timer.cancel()
            self._write_timer = None
