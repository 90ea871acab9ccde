"""A worker passes every route but its own on to the coordinator, a piece at a time."""

from pathlib import Path

import aiohttp
from aiohttp import web
from multidict import CIMultiDict, CIMultiDictProxy
from yarl import URL

from verdictd.web.replies import RETRY_LATER, check_body_size

#: Set by the worker, whatever the client sent.
PEER_HEADER = "X-Verdictd-Peer"

_ONE_HOP = {"connection", "keep-alive", "transfer-encoding", "upgrade", "expect", "te", PEER_HEADER.lower()}
_MOST_AT_ONCE = 64


def _passed_on(headers: CIMultiDictProxy[str]) -> CIMultiDict[str]:
    return CIMultiDict((name, value) for name, value in headers.items() if name.lower() not in _ONE_HOP)


def _session(socket: Path) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.UnixConnector(str(socket), limit=_MOST_AT_ONCE),
        timeout=aiohttp.ClientTimeout(total=300, connect=10),
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
    )


class Relay:
    def __init__(self, socket: Path) -> None:
        # Apart, so that writes which wait for the database never keep a scrape waiting.
        self._reads, self._writes = _session(socket), _session(socket)

    async def close(self) -> None:
        await self._reads.close()
        await self._writes.close()

    async def forward(self, request: web.BaseRequest) -> web.StreamResponse:
        check_body_size(request.content_length)
        headers = _passed_on(request.headers)
        headers[PEER_HEADER] = request.remote or ""
        target = URL(f"http://coordinator/{request.rel_url.raw_path_qs.lstrip('/')}", encoded=True)
        body = request.content if request.body_exists else None
        try:
            inner = await (self._reads if body is None else self._writes).request(
                request.method, target, headers=headers, data=body, allow_redirects=False
            )
        except (aiohttp.ClientError, TimeoutError):
            raise web.HTTPServiceUnavailable(text="the daemon is busy", headers=RETRY_LATER) from None
        async with inner:
            reply = web.StreamResponse(status=inner.status, headers=_passed_on(inner.headers))
            await reply.prepare(request)
            async for chunk in inner.content.iter_any():
                await reply.write(chunk)
            return reply
