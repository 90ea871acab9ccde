"""`POST /v1/decide` without a task, a request or a reply object. Those cost as much as deciding.

A client sends the same few heads again and again, so aiohttp's parser reads each once. A connection stays
here only while each read is exactly one such request. From its first other byte on it is aiohttp's for good,
so the two can never disagree on where a request ends.
"""

import asyncio
from functools import lru_cache

import orjson
from aiohttp import HttpVersion11
from aiohttp.base_protocol import BaseProtocol
from aiohttp.http import HttpProcessingError, HttpRequestParser

from verdictd.base.errors import UserError
from verdictd.engine.answers import answer
from verdictd.engine.deciding import Snapshot
from verdictd.engine.decisions import Decision
from verdictd.engine.enforcement import Outcome
from verdictd.web.replies import status_of
from verdictd.worker.adapters.api import JSON_TYPE, request_from
from verdictd.worker.decider import Decider
from verdictd.worker.quick import head_template

_START = b"POST /v1/decide HTTP/1.1\r\n"
_LONGEST_READ = 2**13


@lru_cache(maxsize=1024)
def _body_size(head: bytes) -> int | None:
    """None unless the head asks for nothing but an answer on a connection that stays open."""
    loop = asyncio.get_running_loop()
    try:
        [(message, _)], _, _ = HttpRequestParser(BaseProtocol(loop), loop, 2**16).feed_data(
            head + b"\r\n\r\n"
        )
    except (HttpProcessingError, ValueError):
        return None
    unusual = message.should_close or message.upgrade or message.chunked or message.compression
    if unusual or "Expect" in message.headers or "Content-Length" not in message.headers:
        return None
    return int(message.headers["Content-Length"])


class Express:
    """Of one connection."""

    __slots__ = ("_decider", "_is_waiting", "_transport")

    def __init__(self, decider: Decider, transport: asyncio.Transport) -> None:
        self._decider, self._transport, self._is_waiting = decider, transport, False

    def take(self, data: bytes) -> bool:
        """False, with nothing done, if the data is not for this path."""
        if self._is_waiting or len(data) > _LONGEST_READ or not data.startswith(_START):
            return False
        head, _, body = data.partition(b"\r\n\r\n")
        if not body or _body_size(head) != len(body):
            return False
        try:
            request = request_from(orjson.loads(body))
        except (orjson.JSONDecodeError, UserError):
            return False
        self._is_waiting = True
        self._decider.submit(request, self._reply)
        return True

    def _reply(self, outcome: Outcome, snapshot: Snapshot, at: float) -> None:
        self._is_waiting = False
        if not self._transport.is_closing():
            if isinstance(outcome, Decision):
                status, body = 200, orjson.dumps(answer(outcome, snapshot, self._decider.receipts, at))
            else:
                status, body = status_of(outcome.error), orjson.dumps({"error": str(outcome.error)})
            self._transport.write(
                head_template(status, int(at), HttpVersion11, True) % (JSON_TYPE, len(body), body)
            )
