"""A worker passes every route but its own on to the coordinator, and streams the reply back."""

from io import BytesIO
from pathlib import Path

import aiohttp
from yarl import URL

from verdictd.web.messages import RETRY_HEADER, HttpRequest, Reply
from verdictd.web.server import Connection

#: These headers are about one connection, or about how a body is framed on it.
_ONE_HOP = {
    b"connection",
    b"keep-alive",
    b"transfer-encoding",
    b"content-length",
    b"upgrade",
    b"expect",
    b"te",
}
_MOST_AT_ONCE = 64


class Relay:
    def __init__(self, socket: Path) -> None:
        # They are apart, so that writes which wait for the database never keep a scrape waiting.
        self._reads, self._writes = _session(socket), _session(socket)

    async def close(self) -> None:
        await self._reads.close()
        await self._writes.close()

    async def forward(self, http: HttpRequest, connection: Connection) -> Reply | None:
        headers = [
            (name.decode(), value.decode(errors="replace"))
            for name, values in http.headers.items()
            for value in values.split(b"\n")
            if name not in _ONE_HOP
        ]
        target = URL(f"http://coordinator/{http.target.lstrip(b'/').decode(errors='replace')}", encoded=True)
        session, body = (self._writes, BytesIO(http.body)) if http.body else (self._reads, None)
        try:
            reply = await session.request(
                http.method.decode(), target, headers=headers, data=body, allow_redirects=False
            )
        except (aiohttp.ClientError, TimeoutError):
            return Reply.error(503, "the daemon is busy", RETRY_HEADER)
        async with reply:
            lines = [b"%s: %s\r\n" % each for each in reply.raw_headers if each[0].lower() not in _ONE_HOP]
            await connection.stream(
                reply.status, b"".join(lines), reply.content_length, reply.content.iter_any()
            )
        return None


def _session(socket: Path) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.UnixConnector(str(socket), limit=_MOST_AT_ONCE),
        timeout=aiohttp.ClientTimeout(total=300, connect=10),
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
    )
