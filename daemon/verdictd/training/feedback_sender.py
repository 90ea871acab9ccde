"""Posting labels to a daemon.

`http.client` reads no proxy variable and follows no redirect, so the token goes to the daemon alone.
A label replaces any earlier one for its id or URL, which makes it safe to send a chunk twice.
"""

import http.client
import re
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple, NoReturn
from urllib.parse import urlsplit

import orjson

from verdictd.base.errors import UserError
from verdictd.base.terminal import notice
from verdictd.base.text import printable

_CONNECTIONS = {"http": http.client.HTTPConnection, "https": http.client.HTTPSConnection}
_CONNECT_SECONDS = 5
_REPLY_SECONDS = 120
_MAX_REPLY_BYTES = 2**16
_ITEM = re.compile(r"item (\d+): (.*)", re.S)


class Chunk(NamedTuple):
    #: Where each label stands in the file.
    lines: list[int]
    #: A JSON list.
    body: bytes


class _Reply(NamedTuple):
    #: 0 where none came.
    status: int
    error: str
    accepted: object = None
    pause: int = 1


class Sender:
    def __init__(self, daemon: str, token: str, patience: float) -> None:
        try:
            address = urlsplit(daemon if "://" in daemon else f"http://{daemon}")
            self._connection = _CONNECTIONS[address.scheme](address.netloc, timeout=_CONNECT_SECONDS)
            if not address.hostname or address.port == 0:
                raise ValueError(daemon)
        except (ValueError, KeyError, http.client.InvalidURL):
            raise UserError("--daemon must be a URL such as http://127.0.0.1:8470") from None
        self._daemon, self._path, self._patience = daemon, f"{address.path.rstrip('/')}/v1/feedback", patience
        self._headers = {"Authorization": f"Bearer {token}".encode(), "Content-Type": b"application/json"}
        self._has_answered = False
        self.accepted = 0

    def send(self, file: Path, chunk: Chunk) -> None:
        """Waits for a daemon that is busy, or that has answered before and may be restarting."""
        deadline, told = time.monotonic() + self._patience, False
        while (reply := self._post(chunk.body)).status == 503 or (
            reply.status in (0, 502, 504) and self._has_answered
        ):
            if time.monotonic() + reply.pause > deadline:
                break
            if not told:
                notice(f"Trying again for up to {self._patience:g} seconds: {reply.error}")
            told = self._has_answered = True
            time.sleep(reply.pause)
        if reply.status != 200 or reply.accepted != len(chunk.lines):
            self._give_up(file, chunk, reply)
        self._has_answered = True
        self.accepted += len(chunk.lines)

    def _post(self, body: bytes) -> _Reply:
        try:
            with closing(self._connection) as connection:
                connection.connect()
                connection.sock.settimeout(_REPLY_SECONDS)
                with suppress(BrokenPipeError, ConnectionResetError):  # a refusal can come before all is sent
                    connection.request("POST", self._path, body, self._headers)
                with connection.getresponse() as reply:
                    content = reply.read(_MAX_REPLY_BYTES)
        except (OSError, ValueError, http.client.HTTPException) as error:
            return _Reply(0, f"no answer from {self._daemon}: {getattr(error, 'strerror', None) or error}")
        answer = {}
        with suppress(ValueError, TypeError):
            answer = dict(orjson.loads(content))
        cause = str(
            answer.get("error") or f"{self._daemon} answered {reply.status}, and not as verdictd would"
        )
        pause = reply.headers.get("Retry-After", "")
        seconds = min(max(int(pause), 1), 30) if pause.isdecimal() else 1
        return _Reply(reply.status, printable(cause), answer.get("accepted"), seconds)

    def _give_up(self, file: Path, chunk: Chunk, reply: _Reply) -> NoReturn:
        cause = reply.error
        if reply.status == 401:
            cause = "the daemon refused the token; set VERDICTD_TOKEN, or name its folder with --state"
        elif (item := _ITEM.fullmatch(cause)) and 0 < int(item[1]) <= len(chunk.lines):
            cause = f"{file}:{chunk.lines[int(item[1]) - 1]}: {item[2]}"
        if not self.accepted:
            raise UserError(f"{cause}. No label was accepted")
        taken = f"The {self.accepted:,} labels above line {chunk.lines[0]} were accepted"
        raise UserError(f"{cause}. {taken}; sending the whole file again doubles none of them")
