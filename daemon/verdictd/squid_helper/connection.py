"""The Squid helper keeps one connection to the daemon open.

It speaks just the HTTP that one route needs, since `http.client` takes longer over a reply's headers than
the daemon takes over a decision.
"""

import re
import socket
import time
from urllib.parse import quote, urlsplit

from verdictd.base.errors import UserError

_ANSWERS = re.compile(rb"(?:(?:\d+ )?(?:OK|ERR)\b.*\n)*+")
_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.I)
_READ_BYTES = 2**16
_RETRY_SECONDS = 0.05
#: A daemon takes its port first and then loads its lists, for which it gets this many time-outs.
_START_TIMEOUTS = 10
#: A load balancer answers with these while the daemon behind it restarts.
_PASSING_STATUSES = (b" 502 ", b" 503 ", b" 504 ")


class WrongAnswerError(OSError):
    """Something answered, and asking it again would not help."""


class DaemonConnection:
    def __init__(self, daemon: str, route: str, timeout: float) -> None:
        self.daemon, self._timeout = daemon, timeout
        try:
            url = urlsplit(daemon if "://" in daemon else f"http://{daemon}")
            self._address = url.hostname or "", url.port or (443 if url.scheme == "https" else 80)
            if url.scheme not in ("http", "https") or not self._address[0].encode("idna"):
                raise ValueError(daemon)
        except ValueError:
            raise UserError(f"--daemon must be a URL such as http://127.0.0.1:8470, not {daemon!r}") from None
        self._is_tls = url.scheme == "https"
        head = f"POST {quote(url.path.rstrip('/'))}{route} HTTP/1.1\r\nHost: {url.netloc}\r\nContent-Length: "
        self._head = head.encode()
        self._socket: socket.socket | None = None

    def post(self, body: bytes) -> bytes:
        """Waits out a restart: it asks again until the time-out, and then raises `OSError`."""
        deadline = time.monotonic() + self._timeout
        connect_seconds = answer_seconds = self._timeout
        while True:
            try:
                return self._attempt(body, connect_seconds, answer_seconds)
            except (TimeoutError, WrongAnswerError):
                raise
            except OSError:
                connect_seconds = deadline - time.monotonic() - _RETRY_SECONDS
                if connect_seconds <= 0:
                    raise
            # The daemon has gone, so whatever takes a connection next is one that is starting.
            answer_seconds = self._timeout * _START_TIMEOUTS
            time.sleep(_RETRY_SECONDS)

    def post_once(self, body: bytes) -> bytes:
        return self._attempt(body, self._timeout, self._timeout)

    def _attempt(self, body: bytes, connect_seconds: float, answer_seconds: float) -> bytes:
        try:
            self._socket = self._socket or self._connect(connect_seconds)
            if self._socket.gettimeout() != answer_seconds:
                self._socket.settimeout(answer_seconds)
            return self._exchange(self._socket, body)
        except OSError:
            if self._socket:
                self._socket.close()
            self._socket = None
            raise

    def _connect(self, seconds: float) -> socket.socket:
        link = socket.create_connection(self._address, seconds)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self._is_tls:
            import ssl

            return ssl.create_default_context().wrap_socket(link, server_hostname=self._address[0])
        return link

    def _exchange(self, link: socket.socket, body: bytes) -> bytes:
        link.sendall(b"%s%d\r\n\r\n%s" % (self._head, len(body), body))
        reply = _receive(link)
        while b"\r\n\r\n" not in reply and len(reply) < _READ_BYTES:
            reply += _receive(link)
        head, _, content = reply.partition(b"\r\n\r\n")
        if head[8:13] != b" 200 " or not (length := _LENGTH.search(head)):
            kind = ConnectionError if head[8:13] in _PASSING_STATUSES else WrongAnswerError
            raise kind(f"it answered {head.splitlines()[0][:80] if head else head!r}")
        while len(content) < int(length[1]):
            content += _receive(link)
        if content.count(b"\n") != body.count(b"\n") or not _ANSWERS.fullmatch(content):
            raise WrongAnswerError("its answer is not verdictd's")
        return content


def _receive(link: socket.socket) -> bytes:
    if not (data := link.recv(_READ_BYTES)):
        raise ConnectionError("it closed the connection")
    return data
