"""A small 200 reply whose head is a template. Building an ordinary one costs about as much as deciding."""

import time
from email.utils import formatdate
from functools import lru_cache
from http import HTTPStatus

from aiohttp import HttpVersion, HttpVersion11, web


@lru_cache(maxsize=16)
def head_template(status: int, second: int, version: HttpVersion, keep_alive: bool) -> bytes:
    """Takes further header lines, the body's length and the body."""
    connection = "close" if not keep_alive else "" if version == HttpVersion11 else "keep-alive"
    lines = [f"HTTP/{version.major}.{version.minor} {status} {HTTPStatus(status).phrase}"]
    lines += [f"Date: {formatdate(second, usegmt=True)}"]
    lines += [f"Connection: {connection}"] if connection else []
    return "\r\n".join([*lines, "%sContent-Length: %d", "", "%s"]).encode()


class QuickOk(web.StreamResponse):
    """Offers what aiohttp's server asks of a reply, and no more. For a route without middleware."""

    def __init__(self, headers: bytes, body: bytes = b"") -> None:
        """`headers` are whole lines, written as they are: never a client's text."""
        self._parts: tuple[bytes, int, bytes] | None = headers, len(body), body
        self._keep_alive = None

    async def prepare(self, request: web.BaseRequest) -> None:
        if self._parts is None:
            return
        if (transport := request.transport) is None or transport.is_closing():
            raise ConnectionResetError
        if self._keep_alive is None:
            self._keep_alive = request.keep_alive
        transport.write(head_template(200, int(time.time()), request.version, self._keep_alive) % self._parts)
        self._parts = None
        if request.protocol.writing_paused:
            await request.writer.drain()

    async def write_eof(self, data: bytes = b"") -> None:
        """`prepare` has sent it all."""
