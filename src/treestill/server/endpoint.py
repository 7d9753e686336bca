"""The life of a request that parses text: admission, reading the body, scheduling, the response."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from treestill.server.scheduler import MAX_SHORT_CHARACTERS, AnyJob, Scheduler

BILLING_HEADER = "X-Billing-Input-NFC-Len"
MAX_PENDING_REQUESTS = 512
BODY_TIMEOUT_SECONDS = 60.0

_MAX_BUFFERED_FACTOR = 4
"""The bodies in memory may total this many times the size limit of one request."""
_SMALL_BYTES = 32 * 1024
"""A request up to this size is decoded on the event loop, and accepted when the buffer is full."""

JobBuilder = Callable[[bytes, str, bytes], AnyJob]
"""Validates the query string, content type and body of a request."""


@dataclass
class Capacity:
    """The limits of one server process, and its current load.

    Only bytes that have arrived and requests that are complete count, so a client that declares a
    body and sends nothing takes no capacity from others.
    """

    max_request_bytes: int
    buffered_bytes: int = 0
    pending_requests: int = 0

    def check_buffer_space(self, byte_count: int) -> None:
        """Raise a 503 error unless `byte_count` more bytes of large requests fit in memory."""
        if self.buffered_bytes + byte_count > _MAX_BUFFERED_FACTOR * self.max_request_bytes:
            raise _build_busy_error()

    @contextmanager
    def reserve_bytes(self) -> Iterator[Callable[[int], None]]:
        """Yield a function that reserves buffer space until the context ends."""
        reserved_bytes = 0

        def reserve(byte_count: int) -> None:
            nonlocal reserved_bytes
            self.check_buffer_space(byte_count)
            reserved_bytes += byte_count
            self.buffered_bytes += byte_count

        try:
            yield reserve
        finally:
            self.buffered_bytes -= reserved_bytes

    @contextmanager
    def admit_request(self) -> Iterator[None]:
        """Count a pending request, or raise a 503 error if there are too many."""
        if self.pending_requests >= MAX_PENDING_REQUESTS:
            raise _build_busy_error()
        self.pending_requests += 1
        try:
            yield
        finally:
            self.pending_requests -= 1


def _build_busy_error() -> HTTPException:
    return HTTPException(503, "the server is busy; retry shortly", {"Retry-After": "1"})


@dataclass
class JobEndpoint:
    """An ASGI endpoint that turns a request into a job, and responds with the job's output.

    Attributes:
        content_types: The media types that a request body may have.
        is_billed: Whether responses have UDPipe's header with the length of all word forms.
    """

    build_job: JobBuilder
    content_types: tuple[str, ...]
    capacity: Capacity
    scheduler: Scheduler
    is_billed: bool = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Answer one request."""
        request = Request(scope, receive)
        with self.capacity.reserve_bytes() as reserve:
            try:
                body = await self._read_body(request, reserve)
                with self.capacity.admit_request():
                    response = await self._run_job(request, body)
            except ClientDisconnect:
                return
            await response(scope, receive, send)

    async def _read_body(self, request: Request, reserve: Callable[[int], None]) -> bytes:
        query_size, body_size = len(request.scope["query_string"]), self._get_body_size(request)
        size, limit = query_size + body_size, self.capacity.max_request_bytes
        if size > limit:
            raise HTTPException(
                400, f"the request is too large: {size} bytes; the limit is {limit}"
            )
        is_large = size > _SMALL_BYTES
        if is_large:
            self.capacity.check_buffer_space(size)
            reserve(query_size)
        if not body_size:
            return b""
        chunks = []
        try:
            async with asyncio.timeout(BODY_TIMEOUT_SECONDS):
                async for chunk in request.stream():
                    if is_large:
                        reserve(len(chunk))
                    chunks.append(chunk)
        except TimeoutError:
            message = f"the request body did not arrive within {BODY_TIMEOUT_SECONDS:g} seconds"
            raise HTTPException(408, message) from None
        return b"".join(chunks)

    def _get_body_size(self, request: Request) -> int:
        if request.method != "POST":
            return 0
        length = request.headers.get("content-length", "")
        if not length.isdecimal() or "transfer-encoding" in request.headers:
            raise HTTPException(400, "a POST requires Content-Length and no Transfer-Encoding")
        content_type = request.headers.get("content-type", "")
        if int(length) and not content_type.lower().startswith(self.content_types):
            expected = " or ".join(self.content_types)
            raise HTTPException(400, f"Content-Type is {content_type!r:.100}; expected {expected}")
        return int(length)

    async def _run_job(self, request: Request, body: bytes) -> Response:
        query, content_type = request.scope["query_string"], request.headers.get("content-type", "")
        build_job = partial(self.build_job, query, content_type, body)
        is_large = len(query) + len(body) > _SMALL_BYTES
        job = await self.scheduler.run_step(build_job) if is_large else build_job()
        if job.size <= MAX_SHORT_CHARACTERS:
            output = await self.scheduler.run_short(job, request.is_disconnected)
            return Response(output.body, headers=self._build_headers(job, output.form_length))
        parts = await self.scheduler.run_long(job, request.is_disconnected)
        headers = self._build_headers(job, parts.form_length)
        headers["Content-Length"] = str(parts.byte_count)
        return StreamingResponse(parts.drain(), headers=headers)

    def _build_headers(self, job: AnyJob, form_length: int) -> dict[str, str]:
        headers = dict(job.headers)
        if self.is_billed:
            headers[BILLING_HEADER] = str(form_length)
        return headers
