"""This module turns one connection's bytes into requests, within limits. It does no I/O.

httptools settles where each request ends, and refuses every form of framing that could be read in two ways.
"""

import re
from collections import deque
from typing import Any

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser

from verdictd.base.vocabulary import MAX_URL_BYTES
from verdictd.web.messages import HttpRequest, Reply

#: These leave room for the longest URL, percent-encoded into a query or sent in a header.
MAX_TARGET_BYTES, MAX_HEADER_BYTES = 4 * MAX_URL_BYTES, 2 * MAX_URL_BYTES
#: These options give aiohttp's server the same limits.
HEAD_LIMITS: dict[str, Any] = {"max_line_size": MAX_TARGET_BYTES, "max_field_size": MAX_HEADER_BYTES}

_MAX_HEAD_BYTES = 2**20
_MAX_HEADERS = 128
_SCHEME_AND_HOST = re.compile(rb"^\w+://[^/?]*/?")
_MALFORMED = Reply.error(400, "Bad Request")
_TOO_LONG = Reply.error(414, "the request line or a header is too long; the limit for a URL is 64 KiB")
#: A head and the size of its body give the target, the headers and the version.
_KNOWN_HEADS: dict[tuple[bytes, int], tuple[bytes, dict[bytes, bytes], str]] = {}
_MAX_KNOWN_HEADS = 1024


class RequestReader:
    """httptools calls the methods named `on_...`, and reports whatever they raise as its own error."""

    def __init__(self) -> None:
        #: A request is here from the end of its head until whoever answers it takes it out.
        self.requests: deque[HttpRequest] = deque()
        #: This is the request whose body has not ended yet, and that much of its body.
        self.unfinished: HttpRequest | None = None
        self.body = bytearray()
        #: This counts the bytes since the last that belonged to a body or ended a request.
        self.head_bytes = 0
        #: This answers what came after the last good request. Nothing more can be read then.
        self.refusal: Reply | None = None
        self._is_within_request, self._target = False, b""
        self._headers: dict[bytes, bytes] = {}
        self._parser = HttpRequestParser(self)

    def feed(self, data: bytes) -> None:
        """Takes a few KiB at a time, since the limits are checked between the pieces.

        A client of the API sends the same few heads again and again, so each of those is parsed only once.
        """
        if self._is_within_request or self.requests or data[:4] != b"POST":
            self._parse(data)
            return
        head, _, body = data.partition(b"\r\n\r\n")
        if known := _KNOWN_HEADS.get((head, len(body))):
            target, headers, version = known
            self.requests.append(HttpRequest(b"POST", target, headers, version, True, body))
            return
        self._parse(data)
        if body and self.requests and (last := self.requests[-1]).keep_alive and last.body == body:
            if len(_KNOWN_HEADS) >= _MAX_KNOWN_HEADS:
                _KNOWN_HEADS.clear()
            _KNOWN_HEADS[head, len(body)] = last.target, last.headers, last.version

    def _parse(self, data: bytes) -> None:
        self.head_bytes += len(data)
        while data:
            try:
                self._parser.feed_data(data)
                break
            except HttpParserUpgrade as upgrade:
                data = self._without_upgrade() + data[upgrade.args[0] :]
            except HttpParserError:
                self._refuse(_TOO_LONG if self._is_too_long() else _MALFORMED)
                return
        if self.head_bytes or self._is_within_request:
            if self.head_bytes > _MAX_HEAD_BYTES or self._is_too_long():
                self._refuse(_TOO_LONG)
            elif len(self._headers) > _MAX_HEADERS:
                self._refuse(_MALFORMED)

    def close(self) -> None:
        """Frees all that is held. The parser and this object would otherwise keep each other alive."""
        self.requests.clear()
        self.body.clear()
        self._headers.clear()
        self._target, self.unfinished, self._parser = b"", None, HttpRequestParser(None)

    def on_message_begin(self) -> None:
        self._is_within_request = True

    def on_url(self, piece: bytes) -> None:
        self._target += piece

    def on_header(self, name: bytes, value: bytes) -> None:
        if (name := name.lower()) in self._headers:
            value = b"%s\n%s" % (self._headers[name], value)
            if name == b"host" or value.count(b"\n") > _MAX_HEADERS:
                raise HttpParserError
        self._headers[name] = value

    def on_headers_complete(self) -> None:
        parser, target, headers = self._parser, self._target, self._headers
        method, version = parser.get_method(), parser.get_http_version()
        if len(headers) > _MAX_HEADERS or (self.head_bytes > MAX_HEADER_BYTES and self._is_too_long()):
            raise HttpParserError
        if method == b"CONNECT" or (b"host" not in headers and version == "1.1"):
            raise HttpParserError
        if target[0] != ord("/"):
            target = _SCHEME_AND_HOST.sub(b"/", target)
        self.unfinished = request = HttpRequest(method, target, headers, version, parser.should_keep_alive())
        self.requests.append(request)
        self._target, self._headers = b"", {}

    def on_body(self, piece: bytes) -> None:
        self.body += piece
        self.head_bytes = 0

    def on_message_complete(self) -> None:
        assert self.unfinished is not None
        self.unfinished.body = bytes(self.body)
        self.body.clear()
        self._headers.clear()  # or a chunked body's trailers would pass for headers of the next request
        self.unfinished, self.head_bytes, self._is_within_request = None, 0, False

    def _is_too_long(self) -> bool:
        longest = max(map(len, self._headers.values()), default=0)
        return len(self._target) > MAX_TARGET_BYTES or longest > MAX_HEADER_BYTES

    def _refuse(self, refusal: Reply) -> None:
        self.refusal = refusal
        if self.requests and self.requests[-1] is self.unfinished:
            self.requests.pop()
            self.unfinished = None

    def _without_upgrade(self) -> bytes:
        """Returns the last head, to be read again. httptools skips the body of a request for an upgrade."""
        request, self._parser = self.requests.pop(), HttpRequestParser(self)
        lines = [b"%s %s HTTP/%s" % (request.method, request.target, request.version.encode())]
        for name, values in request.headers.items():
            lines += (b"%s: %s" % (name, value) for value in values.split(b"\n") if name != b"upgrade")
        return b"\r\n".join([*lines, b"", b""])
