"""Fetches one feed, and tells a good download from one that must not replace the last good copy."""

import asyncio
import mmap
import os
import time
import zlib
from contextlib import suppress
from dataclasses import dataclass, replace
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from pathlib import Path
from typing import IO, Self

import aiohttp
import orjson

from verdictd.base.errors import UserError
from verdictd.base.files import replacing
from verdictd.lists.sources import check_feed_size
from verdictd.policy.feeds import Feed

_TIMEOUT = aiohttp.ClientTimeout(total=900, connect=15, sock_read=30)
#: A list that loses over half of its entries is refused, unless it loses fewer than this.
_SLIGHT_LOSS = 5
_LONGEST_RETRY_AFTER_SECONDS = 86400.0
#: With this, zlib reads both of HTTP's `gzip` and `deflate`.
_EITHER_HEADER = zlib.MAX_WBITS | 32
_PIECE_BYTES = 2**20
_CUT_OFF = "the download was cut off"
#: The first that fits an error counts.
_CAUSES: dict[type[Exception], str] = {
    aiohttp.ConnectionTimeoutError: "the server or the proxy did not take the connection in time",
    TimeoutError: "the server did not answer in time",
    aiohttp.ClientPayloadError: _CUT_OFF,
    aiohttp.ClientConnectionError: "the connection was closed before the answer was complete",
    aiohttp.TooManyRedirects: "the server redirects too many times",
    aiohttp.RedirectClientError: "the server redirects to something that is not an http(s) URL",
    aiohttp.ClientResponseError: "the answer is not valid HTTP",
    zlib.error: "the download is not compressed as its Content-Encoding says",
    Exception: "the feed's URL, or the proxy in https_proxy or http_proxy, is not a valid address",
}


class StatusError(UserError):
    """The server, or the proxy on the way to it, answered with something other than the list."""

    def __init__(self, sender: str, status: int, retry_after: str) -> None:
        #: It wants to be left alone for this many seconds.
        self.wait = min(_seconds_until(retry_after), _LONGEST_RETRY_AFTER_SECONDS)
        cause = f"the {sender} answered with status {status}"
        if status == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
            cause = (
                "the proxy wants a valid user name and password (status 407); "
                "set https_proxy and http_proxy to http://USER:PASSWORD@HOST:PORT"
            )
        super().__init__(f"{cause}, and asked for a pause of {self.wait:,.0f} s" if self.wait > 0 else cause)


def _seconds_until(retry_after: str) -> float:
    with suppress(ValueError, OverflowError):
        if retry_after.isdigit():
            return float(retry_after)
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return 0


@dataclass
class CopyFacts:
    """This is what is known of a download that is kept."""

    #: The server last sent it then, or said that it is current.
    checked_at: float = 0
    etag: str = ""
    modified: str = ""

    @classmethod
    def beside(cls, copy: Path) -> Self:
        with suppress(OSError, ValueError, TypeError):
            return cls(**orjson.loads(copy.with_suffix(".json").read_bytes()))
        return cls()

    def save(self, copy: Path) -> None:
        with replacing(copy.with_suffix(".json")) as file:
            file.write(orjson.dumps(self))


async def download(source: str, target: Path, held: CopyFacts | None) -> CopyFacts | None:
    """Returns None if the copy that is held is current. No message names the URL, which may hold a key."""
    conditions = {"If-None-Match": held.etag, "If-Modified-Since": held.modified} if held else {}
    headers = {name: value for name, value in conditions.items() if value}
    headers |= {"User-Agent": "verdictd", "Accept-Encoding": "gzip"}
    _complete_proxy_settings()
    try:
        async with (
            aiohttp.ClientSession(timeout=_TIMEOUT, trust_env=True, auto_decompress=False) as session,
            session.get(source, headers=headers, max_redirects=5) as reply,
        ):
            if reply.status == HTTPStatus.NOT_MODIFIED and held:
                return None
            if reply.status != HTTPStatus.OK:
                raise StatusError("server", reply.status, reply.headers.get("Retry-After", ""))
            await _save(reply, target)
            etag, modified = (reply.headers.get(name, "") for name in ("ETag", "Last-Modified"))
            return CopyFacts(0, etag if etag.isascii() else "", modified if modified.isascii() else "")
    except aiohttp.ClientHttpProxyError as error:
        retry_after = error.headers.get("Retry-After", "") if error.headers else ""
        raise StatusError("proxy", error.status, retry_after) from None
    except (aiohttp.ClientError, TimeoutError, ValueError, zlib.error) as error:
        raise UserError(_cause(error)) from None


def _complete_proxy_settings() -> None:
    """curl and apt read `host:3128` as an HTTP proxy, while aiohttp needs the scheme."""
    for name, value in os.environ.items():
        if name.lower() in ("http_proxy", "https_proxy") and value and "://" not in value:
            os.environ[name] = f"http://{value}"


def _cause(error: Exception) -> str:
    """aiohttp's own messages quote the feed's URL or the proxy's, so none is passed on."""
    match error:
        case aiohttp.ClientConnectorCertificateError():
            return f"the certificate of {error.host} is not trusted: {error.certificate_error}"
        case aiohttp.ClientSSLError():
            return f"no TLS connection could be made with {error.host}: {error.os_error}"
        case aiohttp.ClientConnectorDNSError():
            return f"the name {error.host} could not be looked up: {error.strerror}"
        case aiohttp.ClientConnectorError():
            whom = "the proxy" if isinstance(error, aiohttp.ClientProxyConnectionError) else "the server"
            why = os.strerror(error.errno) if error.errno else "no address of it answers"
            return f"can't connect to {whom} at {error.host}:{error.port}: {why}"
    return next(cause for kind, cause in _CAUSES.items() if isinstance(error, kind))


class _Unpacker:
    """It undoes a Content-Encoding. aiohttp would do that too, but takes a cut-off gzip stream for whole."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._stream = zlib.decompressobj(_EITHER_HEADER)

    @property
    def is_whole(self) -> bool:
        return self._stream.eof

    def write(self, packed: bytes) -> None:
        while packed:
            if self._stream.eof:  # gzip may have several members
                self._stream = zlib.decompressobj(_EITHER_HEADER)
            self._file.write(self._stream.decompress(packed, _PIECE_BYTES))
            check_feed_size(self._file.tell())
            packed = self._stream.unused_data or self._stream.unconsumed_tail


async def _save(reply: aiohttp.ClientResponse, target: Path) -> None:
    """Raises `UserError` unless all of the body arrives."""
    check_feed_size(reply.content_length or 0)
    target.parent.mkdir(exist_ok=True)
    is_packed = reply.headers.get("Content-Encoding", "").lower() in ("gzip", "x-gzip", "deflate")
    last = b""
    with target.open("wb") as file:
        unpacker = _Unpacker(file)
        async for chunk in reply.content.iter_any():
            check_feed_size(file.tell() + len(chunk))
            await asyncio.to_thread(unpacker.write if is_packed else file.write, chunk)
            last = (last + chunk[-64:])[-64:]
        file.flush()
        await asyncio.to_thread(os.fsync, file.fileno())
    if is_packed and not unpacker.is_whole:
        raise UserError(_CUT_OFF)
    is_framed = is_packed or reply.content_length is not None or "Transfer-Encoding" in reply.headers
    if not is_framed and last.isascii() and last[-1:] not in (b"", b"\n", b"\r", b"\0"):
        raise UserError("the download has no stated length and ends within a line, so may be cut off")


def remove_keys(feed: Feed, file: Path, facts: CopyFacts) -> CopyFacts:
    """Blocks. Blanks a key that the server repeats in a comment or an ETag, since both would be stored."""
    for key in feed.variables.values() if file.stat().st_size else ():
        with file.open("r+b") as opened, mmap.mmap(opened.fileno(), 0) as text:
            secret, end = os.fsencode(key), 0
            while text[:2] != b"PK" and (start := text.find(secret, end)) >= 0:  # a zip file has checksums
                end = start + len(secret)
                if text[text.rfind(b"\n", 0, start) + 1] in b"#;!":
                    text[start:end] = b"*" * len(secret)
    return facts if feed.without_keys(facts.etag) == facts.etag else replace(facts, etag="")


def require_plausible(before: Feed, after: Feed, copy: Path) -> None:
    """Each category is judged apart, so that a large one can't hide the loss of a small one."""
    if not after.entries_by_category.total():
        lacking = f"; it has no folder `{after.missing_folders[0]}`" if after.missing_folders else ""
        raise UserError(f"the download holds no entries{lacking}")
    for category, had in before.entries_by_category.items():
        has = after.entries_by_category[category]
        if has * 2 < had and had - has >= _SLIGHT_LOSS:
            what = f"its category `{category}`" if before.folders else "it"
            raise UserError(f"{what} shrank from {had:,} entries to {has:,}; to accept that, delete {copy}")
