"""aiohttp's low-level server, with bounds on what idle, slow and stalled clients can hold.

When a bound is reached the client that has stalled longest is dropped, so a health check always gets in.
"""

import asyncio
import resource
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from http import HTTPStatus
from typing import Any, cast

from aiohttp import StreamReader, web
from aiohttp.http_exceptions import LineTooLong
from aiohttp.streams import EMPTY_PAYLOAD

from verdictd.base.vocabulary import MAX_URL_BYTES
from verdictd.web.replies import RETRY_LATER, json_reply
from verdictd.worker.express import Express

#: Room for the longest URL, percent-encoded into a query or sent in a header.
HEAD_LIMITS: dict[str, Any] = {"max_line_size": 4 * MAX_URL_BYTES, "max_field_size": 2 * MAX_URL_BYTES}

_IDLE_SECONDS = 120
_MOST_CONNECTIONS = 4096
_SPARE_DESCRIPTORS = 256
#: An unfinished head may grow to the second size, but only so many may be past the first at once.
_LARGE_HEAD, _LARGEST_HEAD, _MOST_LARGE_HEADS = 2**14, 2**20, 128
_SLOTS, _MOST_WAITING, _WAIT_SECONDS = 4, 64, 15


class Connection(web.RequestHandler):
    __slots__ = ("_body", "_express", "_head_bytes", "_server", "used_at")

    def __init__(self, server: "BoundedServer") -> None:
        loop = asyncio.get_running_loop()
        options = {"access_log": None, "auto_decompress": False, "read_bufsize": 2**16, **HEAD_LIMITS}
        super().__init__(server, loop=loop, keepalive_timeout=_IDLE_SECONDS, **options)
        self._server, self._head_bytes = server, 0
        self._body: StreamReader = EMPTY_PAYLOAD
        self.used_at = server.requests_count
        self._express: Express | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._express = self._server.express(cast(asyncio.Transport, transport))

    def begin(self, body: StreamReader) -> None:
        """A request's head is complete."""
        if self._head_bytes > _LARGE_HEAD:
            self._server.large_heads.pop(self, None)
        self._body, self._head_bytes, self.used_at = body, 0, self._server.requests_count

    def data_received(self, data: bytes) -> None:
        if self._express is not None:
            server = self._server
            if not (server.is_draining or self.writing_paused) and self._express.take(data):
                self.keep_alive(True)  # stops aiohttp's idle timer, since it sees none of these requests
                self.used_at = server.requests_count = server.requests_count + 1
                return
            self._express = None
        if self._body.is_eof():
            self._head_bytes += len(data)
            # These bytes may include the start of a body, but not much: aiohttp then pauses reading.
            if self._head_bytes > _LARGEST_HEAD:
                self._server.drop(self)
                return
            if self._head_bytes > _LARGE_HEAD:
                self._server.note_large_head(self)
        super().data_received(data)

    def handle_error(
        self,
        request: web.BaseRequest,
        status: int = 500,
        exc: BaseException | None = None,
        message: str | None = None,
    ) -> web.StreamResponse:
        super().handle_error(request, status, exc, message)
        cause = HTTPStatus(status).phrase
        if isinstance(exc, LineTooLong):
            status, cause = 414, "the request line or a header is too long; the limit for a URL is 64 KiB"
        reply = json_reply({"error": cause}, status)
        reply.force_close()
        return reply


class BoundedServer(web.Server):
    """Its handler must call `request.protocol.begin`."""

    def __init__(
        self,
        handler: Callable[[web.BaseRequest], Awaitable[web.StreamResponse]],
        express: Callable[[asyncio.Transport], Express | None] = lambda _: None,
    ) -> None:
        super().__init__(handler)
        self.express, self.is_draining = express, False
        self.large_heads: dict[Connection, None] = {}
        self._open: dict[Any, asyncio.Transport] = {}
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self._most = min(_MOST_CONNECTIONS, max(descriptors - _SPARE_DESCRIPTORS, descriptors // 2))

    def __call__(self) -> Connection:
        return Connection(self)

    def connection_made(self, handler: Any, transport: asyncio.Transport) -> None:
        super().connection_made(handler, transport)
        if len(self._open) >= self._most:
            for stalest in sorted(self._open, key=lambda each: each.used_at)[: self._most // 16]:
                self.drop(stalest)
        self._open[handler] = transport

    def connection_lost(self, handler: Any, exc: BaseException | None = None) -> None:
        super().connection_lost(handler, exc)
        self._open.pop(handler, None)
        self.large_heads.pop(handler, None)

    def note_large_head(self, connection: Connection) -> None:
        self.large_heads[connection] = None
        if len(self.large_heads) > _MOST_LARGE_HEADS:
            self.drop(next(iter(self.large_heads)))

    def drop(self, connection: Connection) -> None:
        self.large_heads.pop(connection, None)
        if transport := self._open.pop(connection, None):
            transport.abort()


class Slots:
    """Large requests are worked on a few at a time. The next few wait, unread; the rest are refused."""

    def __init__(self, on_refusal: Callable[[], None]) -> None:
        self._free, self._wanted, self._on_refusal = asyncio.Semaphore(_SLOTS), 0, on_refusal

    @asynccontextmanager
    async def taken(self) -> AsyncIterator[None]:
        self._wanted += 1
        try:
            await self._acquire()
            try:
                yield
            finally:
                self._free.release()
        finally:
            self._wanted -= 1

    async def _acquire(self) -> None:
        try:
            async with asyncio.timeout(_WAIT_SECONDS if self._wanted <= _SLOTS + _MOST_WAITING else 0):
                await self._free.acquire()
        except TimeoutError:
            self._on_refusal()
            raise web.HTTPServiceUnavailable(
                text="too many large requests at once", headers=RETRY_LATER
            ) from None
