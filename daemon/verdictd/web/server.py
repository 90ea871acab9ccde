"""This HTTP server bounds what idle, slow and stalled clients can hold. It knows of no route.

A connection has one request answered at a time, and needs no task for that. When a bound is reached, the
client that has stalled longest is dropped, so a health check always gets in.
"""

import asyncio
import logging
import resource
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from email.utils import formatdate
from http import HTTPStatus
from time import monotonic
from typing import NamedTuple, cast

from verdictd.base.errors import UserError
from verdictd.web.messages import RETRY_HEADER, HttpRequest, Reply
from verdictd.web.parsing import RequestReader

log = logging.getLogger(__name__)

_IDLE_SECONDS, _TRANSFER_SECONDS, _SLOT_WAIT_SECONDS = 120, 20, 15
_MAX_CONNECTIONS, _SPARE_DESCRIPTORS = 4096, 256
#: The parser gets this much at a time, which bounds the pipelined requests that wait in memory.
_PIECE_BYTES = 2**13
#: Only so many unfinished heads may be past this size at once.
_LARGE_HEAD, _MAX_LARGE_HEADS = 2**14, 128
#: A larger body needs a slot.
_LARGE_BODY = 2**16
_SLOTS, _MAX_WAITING = 4, 64
_STATUS_LINES = {s.value: f"HTTP/1.1 {s.value} {s.phrase}\r\n".encode() for s in HTTPStatus}
_TOO_SLOW = Reply.error(408, f"the body took longer than {_TRANSFER_SECONDS} seconds")
_OVERLOADED = Reply.error(503, "too many large requests at once", RETRY_HEADER)


class Slots:
    """Large requests are worked on a few at a time. The next few wait, unread; the rest are refused."""

    def __init__(self, on_refusal: Callable[[], None]) -> None:
        self.on_refusal = on_refusal
        self._line: list[Connection] = []

    def join(self, connection: "Connection") -> bool:
        self._line.append(connection)
        return len(self._line) <= _SLOTS + _MAX_WAITING

    def is_held_by(self, connection: "Connection") -> bool:
        return connection in self._line[:_SLOTS]

    def leave(self, connection: "Connection") -> None:
        was_held = self.is_held_by(connection)
        self._line.remove(connection)
        if was_held and len(self._line) >= _SLOTS:
            self._line[_SLOTS - 1].wake()


class BodyLimit(NamedTuple):
    size: int
    #: This answers a larger body.
    refusal: Reply
    slots: Slots | None = None


class HttpServer:
    def __init__(
        self,
        handle: Callable[[HttpRequest, "Connection"], None],
        body_limit: Callable[[HttpRequest, "Connection"], BodyLimit | None],
    ) -> None:
        """`handle` answers through the connection, or raises `UserError`.

        `body_limit` is asked about a body that is still on its way. If it returns None, the request is
        handled at once and its body is thrown away.
        """
        self.handle, self.body_limit = handle, body_limit
        self.is_draining = False
        self.large_heads: dict[Connection, None] = {}
        self._connections: dict[Connection, None] = {}
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self._most = min(_MAX_CONNECTIONS, max(descriptors - _SPARE_DESCRIPTORS, descriptors // 2))

    async def start(self, listener: socket.socket) -> None:
        self.loop = asyncio.get_running_loop()
        self._tick()
        self._listening = await self.loop.create_server(
            lambda: Connection(self), sock=listener, backlog=_MAX_CONNECTIONS
        )

    async def stop(self, grace: float = 0, patience: float = 0.1) -> None:
        """Tells clients to close for `grace` seconds, then gives begun requests `patience` seconds to end."""
        self.is_draining = True
        self._listening.close()
        await asyncio.sleep(grace)
        deadline = monotonic() + patience
        while any(each.is_busy for each in self._connections) and monotonic() < deadline:
            await asyncio.sleep(0.02)
        self._timer.cancel()
        for connection in list(self._connections):
            connection.drop()
        await asyncio.sleep(0)

    def add(self, connection: "Connection") -> None:
        if len(self._connections) >= self._most:
            for stalest in sorted(self._connections, key=lambda each: each.since)[: self._most // 16]:
                stalest.drop()
        self._connections[connection] = None

    def remove(self, connection: "Connection") -> None:
        self._connections.pop(connection, None)
        self.large_heads.pop(connection, None)

    def _tick(self) -> None:
        self._timer = self.loop.call_later(1, self._tick)
        date = f"Date: {formatdate(usegmt=True)}\r\n".encode()
        self.first_lines = {status: line + date for status, line in _STATUS_LINES.items()}
        long_ago = monotonic() - _SLOT_WAIT_SECONDS
        for connection in [each for each in self._connections if each.since < long_ago]:
            connection.time_out()


class Connection(asyncio.Protocol):
    """A handler answers each request once: with `respond`, or with `stream` inside `respond_later`."""

    def __init__(self, server: HttpServer) -> None:
        self._server, self._reader = server, RequestReader()
        #: The client's time runs from this moment: its last reply, or the start of its body.
        self.since = monotonic()
        #: Reading is paused while these bytes wait for the parser.
        self._unread = bytearray()
        #: This is the request that the handler has, and the task that works on it, if any.
        self._handled: HttpRequest | None = None
        self._task: asyncio.Task[None] | None = None
        #: These are set from the first look at an unfinished body until its reply has left.
        self._limit: BodyLimit | None = None
        self._slots: Slots | None = None
        self._writable = asyncio.Event()
        self._writable.set()
        self._is_closing = self._has_sent_all = False

    @property
    def is_busy(self) -> bool:
        return bool(self._reader.requests or not self._writable.is_set())

    def respond(self, reply: Reply) -> None:
        request, body = self._handled, reply.body
        assert request is not None
        start = self._server.first_lines[reply.status]
        if request.version != "1.1" or not request.keep_alive or self._server.is_draining:
            start += self._connection_header(request)
        if not self._transport.is_closing():
            sent = b"" if request.method == b"HEAD" else body
            self._transport.write(
                b"%s%sContent-Length: %d\r\n\r\n%s" % (start, reply.headers, len(body), sent)
            )
        self._finish(request)

    def respond_later(self, work: Awaitable[Reply | None]) -> None:
        """`work` returns None if it has streamed its reply."""

        async def wait() -> None:
            try:
                reply = await work
            except Exception as error:
                reply = _reply_to(error)
            if reply:
                self.respond(reply)

        self._task = self._server.loop.create_task(wait())

    async def stream(self, status: int, headers: bytes, size: int | None, body: AsyncIterator[bytes]) -> None:
        """Sends a reply as fast as the client reads. If `body` fails, the client sees the reply break off."""
        request = self._handled
        assert request is not None
        is_chunked = False
        if size is not None:
            headers += b"Content-Length: %d\r\n" % size
        elif request.method != b"HEAD" and status not in (204, 304):
            is_chunked = request.version == "1.1"
            headers += b"Transfer-Encoding: chunked\r\n" * is_chunked
            request.keep_alive &= is_chunked
        try:
            await self._send(_STATUS_LINES[status] + self._connection_header(request) + headers + b"\r\n")
            async for piece in body:
                await self._send(b"%x\r\n%s\r\n" % (len(piece), piece) if is_chunked else piece)
            await self._send(b"0\r\n\r\n" * is_chunked)
        except Exception:
            self.drop()
        self._finish(request)

    def wake(self) -> None:
        self.since = monotonic()
        self._server.loop.call_soon(self._advance)

    def drop(self) -> None:
        self._server.remove(self)
        self._transport.abort()

    def time_out(self) -> None:
        """Ends whatever the client has taken too long over."""
        waited = monotonic() - self.since
        if self._is_closing or not self._writable.is_set() or not self._reader.requests:
            if waited > (_TRANSFER_SECONDS if self._slots or self._is_closing else _IDLE_SECONDS):
                self.drop()
        elif self._limit and not self._handled:
            if self._slots and not self._slots.is_held_by(self):
                self._slots.on_refusal()
                self._refuse(_OVERLOADED)
            elif waited > _TRANSFER_SECONDS:
                self._refuse(_TOO_SLOW)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        #: Both addresses are empty if the client has gone already.
        self.peer: str = (transport.get_extra_info("peername") or [""])[0]
        self.own_address: str = (transport.get_extra_info("sockname") or [""])[0]
        self._server.add(self)

    def data_received(self, data: bytes) -> None:
        if self._is_closing:
            return
        reader = self._reader
        if reader.requests or reader.unfinished or reader.refusal or self._unread or len(data) > _PIECE_BYTES:
            self._unread += data
        else:  # one whole request in a read is by far the commonest case, and needs none of the care below
            reader.feed(data)
            if (
                reader.requests
                and not (reader.unfinished or self._server.large_heads)
                and self._writable.is_set()
            ):
                self._handle(reader.requests[0])
                return
        self._advance()

    def eof_received(self) -> bool:
        """A client that has stopped sending still gets the answers to its whole requests."""
        self._has_sent_all = True
        self.wake()
        return not self._is_closing

    def connection_lost(self, exc: Exception | None) -> None:
        self._server.remove(self)
        self.resume_writing()

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()
        self._server.loop.call_soon(self._advance)

    def _advance(self) -> None:
        """Reads on until a request can be handled, unless an earlier one or its reply is still here."""
        reader = self._reader
        while not self._handled and self._writable.is_set():
            self._is_closing |= self._transport.is_closing()
            if self._slots and (self._is_closing or not self._limit):
                self._slots.leave(self)
                self._slots = None
            if self._is_closing:
                self._unread.clear()
                reader.close()
                break
            if reader.requests:
                request = reader.requests[0]
                if (request is not reader.unfinished and not self._limit) or self._has_body(request):
                    self._handle(request)
                    break
            if not self._read_on():
                break
        if reader.head_bytes > _LARGE_HEAD or self._server.large_heads:
            self._count_head()
        if self._unread and not (self._is_closing or self._transport.is_closing()):
            self._transport.pause_reading()

    def _read_on(self) -> bool:
        """Returns whether the reader has got further."""
        reader = self._reader
        if self._is_closing or (self._slots and not self._slots.is_held_by(self)):
            return False
        if reader.refusal:
            self._refuse(reader.refusal)
        elif self._unread:
            if not reader.requests:  # this is the rest of a body whose request has been answered
                reader.body.clear()
            reader.feed(bytes(self._unread[:_PIECE_BYTES]))
            del self._unread[:_PIECE_BYTES]
            if not self._unread:
                self._transport.resume_reading()
            return True
        elif self._has_sent_all:
            self._close()
        return False

    def _has_body(self, request: HttpRequest) -> bool:
        """Returns whether the wait for the request's body is over. Refuses one that can't be taken."""
        is_whole = request is not self._reader.unfinished
        size = len(request.body if is_whole else self._reader.body)
        size = max(size, int(request.headers.get(b"content-length", b"").strip().lstrip(b"0") or 0))
        limit = self._limit or self._server.body_limit(request, self)
        if limit and size > limit.size:
            self._refuse(limit.refusal)
            return False
        if not self._limit:
            self._limit, self.since = limit, monotonic()
            if b"expect" in request.headers and request.version == "1.1":
                self._transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        if is_whole or not limit:
            return True
        if size > _LARGE_BODY and limit.slots and not self._slots:
            self._slots = limit.slots
            if not self._slots.join(self):
                self._slots.on_refusal()
                self._refuse(_OVERLOADED)
        return False

    def _handle(self, request: HttpRequest) -> None:
        self._handled = request
        try:
            self._server.handle(request, self)
        except Exception as error:
            self.respond(_reply_to(error))

    def _count_head(self) -> None:
        large_heads = self._server.large_heads
        if self._reader.head_bytes <= _LARGE_HEAD or self._is_closing:
            large_heads.pop(self, None)
        else:
            large_heads[self] = None
            if len(large_heads) > _MAX_LARGE_HEADS:
                next(iter(large_heads)).drop()

    def _connection_header(self, request: HttpRequest) -> bytes:
        if self._server.is_draining or not request.keep_alive:
            request.keep_alive = False
            return b"Connection: close\r\n"
        return b"" if request.version == "1.1" else b"Connection: keep-alive\r\n"

    async def _send(self, data: bytes) -> None:
        if self._transport.is_closing():
            raise ConnectionResetError
        self._transport.write(data)
        self.since = monotonic()
        await self._writable.wait()

    def _refuse(self, refusal: Reply) -> None:
        """Answers what can't be read to its end, and closes."""
        requests = self._reader.requests
        if self._reader.unfinished and not requests:  # it has had its answer
            self._close()
            return
        if not requests:
            requests.append(HttpRequest(b"", b"", {}, "1.1", keep_alive=False))
        self._handled = requests[0]
        self._handled.keep_alive = False
        self.respond(refusal)

    def _finish(self, request: HttpRequest) -> None:
        reader = self._reader
        reader.requests.popleft()
        self._handled = self._limit = None
        self.since = monotonic()
        if not request.keep_alive:
            self._close()
        elif reader.requests or reader.refusal or self._unread or self._slots or self._has_sent_all:
            self.wake()  # in the loop's next turn, so that pipelined requests hold up no other client

    def _close(self) -> None:
        """Lets a client that is still sending finish, or a reset would destroy the unread reply."""
        reader, self._is_closing = self._reader, True
        is_sending = reader.unfinished or reader.refusal or reader.requests or self._unread
        if is_sending and not (self._has_sent_all or self._transport.is_closing()):
            self._transport.resume_reading()
            with suppress(OSError):
                self._transport.write_eof()
        else:
            self._transport.close()
        self.wake()


def _reply_to(error: Exception) -> Reply:
    if isinstance(error, UserError):
        return Reply.of(error)
    log.error("Answering a request failed", exc_info=error)
    return Reply.error(500, "Internal Server Error")
