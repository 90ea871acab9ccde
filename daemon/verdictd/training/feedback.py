"""Sends files of labels to a daemon.

`http.client` reads no proxy variable and follows no redirect, so the token goes to the daemon alone.
A label replaces any earlier one for its id or URL, which makes it safe to send a chunk twice.
"""

import http.client
import os
import re
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, NoReturn
from urllib.parse import urlsplit

import orjson

from verdictd.base.errors import UserError
from verdictd.base.state_folder import StateFolder
from verdictd.base.terminal import notice, progress_bar, working
from verdictd.base.text import printable
from verdictd.base.vocabulary import MAX_BATCH_ITEMS, MAX_BODY_BYTES
from verdictd.training.label_files import Row, read_labelled
from verdictd.training.label_names import STANDARD_LABELS, LabelMap, check_label

_CONNECTIONS = {"http": http.client.HTTPConnection, "https": http.client.HTTPSConnection}
_CONNECT_SECONDS = 5
_REPLY_SECONDS = 120
_ITEM = re.compile(r"item (\d+): (.*)", re.S)
#: Anything shorter is a row number, or an id that a spreadsheet took for a number.
_SHORTEST_ID = 16


class _Chunk(NamedTuple):
    #: The labels stand on these lines of the file.
    lines: list[int]
    #: This is a JSON list.
    body: bytes


class _Reply(NamedTuple):
    #: This is 0 where no reply came.
    status: int
    error: str
    answer: dict[str, Any]
    pause: int = 1


def send_labels(
    files: Sequence[tuple[Path, str]],
    label_map: LabelMap,
    daemon: str,
    state: StateFolder,
    patience: float,
    *,
    ignore_ids: bool,
    dry_run: bool,
) -> int:
    """Checks the `named_files`, sends them unless this is a dry run, and returns the number of labels."""
    # A dry run needs a daemon and a token only to ask about a label beyond the standard ones.
    client = cache(lambda: _DaemonClient(daemon, _token(state), patience))
    if not dry_run:
        client()

    def check(label: str) -> None:
        try:
            labels = client().labels()
            problem = f"this daemon takes {', '.join(labels)}"
        except UserError as error:
            labels = list(STANDARD_LABELS)
            problem = f"every daemon takes {', '.join(labels)}, and this one named no others: {error}"
        if label not in labels:
            check_label(label, labels)  # for its hint at what was meant
            raise UserError(f"{label!r} is no label; {problem}")

    with tempfile.TemporaryFile() as spool:
        total = 0
        for file, label in files:
            before = total
            with working(f"Checking {file}"):
                rows = read_labelled(file, None, check, label_map, label)
                for chunk in _chunks(file, rows, ignore_ids, is_list=bool(label)):
                    spool.write(
                        orjson.dumps([printable(str(file)), chunk.lines]) + b"\n" + chunk.body + b"\n"
                    )
                    total += len(chunk.lines)
            if total == before:
                raise UserError(f"{file} holds no labels")
        if not dry_run:
            spool.seek(0)
            with progress_bar(logged=total > MAX_BATCH_ITEMS) as progress:
                for place, body in zip(spool, spool, strict=True):
                    name, lines = orjson.loads(place)
                    client().send(Path(name), _Chunk(lines, body[:-1]))
                    progress("Sending", client().accepted / total)
    return total


def _token(state: StateFolder) -> str:
    token = os.environ.get("VERDICTD_TOKEN", "").strip()
    try:
        token = token or state.token.read_text("utf-8", "replace").strip()
    except OSError as error:
        cause = f"can't read the token at {state.token} ({error.strerror})"
        raise UserError(f"{cause}; set VERDICTD_TOKEN, or name the daemon's folder with --state") from None
    if not token.isprintable():
        raise UserError("the token must be one line of text")
    return token


def _chunks(file: Path, rows: Iterable[Row], ignore_ids: bool, *, is_list: bool) -> Iterator[_Chunk]:
    """Yields chunks as large as the daemon's limits allow. A published list may number its rows."""
    lines: list[int] = []
    body = bytearray()
    for row in rows:
        item = {"url": row.text, "label": row.label}
        if row.id and not ignore_ids and not (is_list and len(row.id) < _SHORTEST_ID):
            if len(row.id) < _SHORTEST_ID:
                advice = "if the column is something else, add --ignore-ids"
                raise UserError(f"{file}:{row.line}: {row.id!r} is no decision's id; {advice}")
            item["id"] = row.id.lower()
        encoded = orjson.dumps(item)
        if len(lines) == MAX_BATCH_ITEMS or len(body) + len(encoded) + 2 > MAX_BODY_BYTES:
            yield _Chunk(lines, b"[" + body[1:] + b"]")
            lines, body = [], bytearray()
        lines.append(row.line)
        body += b"," + encoded
    if lines:
        yield _Chunk(lines, b"[" + body[1:] + b"]")


class _DaemonClient:
    def __init__(self, daemon: str, token: str, patience: float) -> None:
        try:
            address = urlsplit(daemon if "://" in daemon else f"http://{daemon}")
            self._connection = _CONNECTIONS[address.scheme](address.netloc, timeout=_CONNECT_SECONDS)
            if not address.hostname or address.port == 0:
                raise ValueError(daemon)
        except (ValueError, KeyError, http.client.InvalidURL):
            raise UserError("--daemon must be a URL such as http://127.0.0.1:8470") from None
        self._daemon, self._path, self._patience = daemon, address.path.rstrip("/"), patience
        self._headers = {"Authorization": f"Bearer {token}".encode(), "Content-Type": b"application/json"}
        self._has_answered = False
        self.accepted = 0

    def labels(self) -> list[str]:
        """Returns the labels that the daemon takes: those of its model and its policy."""
        reply = self._patiently("GET", "/v1/quality")
        if reply.status != 200:
            raise UserError(reply.error)
        return list(map(str, reply.answer.get("labels") or STANDARD_LABELS))

    def send(self, file: Path, chunk: _Chunk) -> None:
        reply = self._patiently("POST", "/v1/feedback", chunk.body)
        if reply.status != 200 or reply.answer.get("accepted") != len(chunk.lines):
            self._give_up(file, chunk, reply.error)
        self.accepted += len(chunk.lines)

    def _patiently(self, method: str, route: str, body: bytes | None = None) -> _Reply:
        """Waits for a daemon that is busy, or that has answered before and may be restarting."""
        deadline, told = time.monotonic() + self._patience, False
        while (reply := self._ask(method, route, body)).status == 503 or (
            reply.status in (0, 502, 504) and self._has_answered
        ):
            if time.monotonic() + reply.pause > deadline:
                break
            if not told:
                notice(f"Trying again for up to {self._patience:g} seconds: {reply.error}")
            told = self._has_answered = True
            time.sleep(reply.pause)
        self._has_answered = True
        return reply

    def _ask(self, method: str, route: str, body: bytes | None) -> _Reply:
        try:
            with closing(self._connection) as connection:
                connection.connect()
                connection.sock.settimeout(_REPLY_SECONDS)
                with suppress(BrokenPipeError, ConnectionResetError):  # a refusal can come before all is sent
                    connection.request(method, self._path + route, body, self._headers)
                with connection.getresponse() as reply:
                    content = reply.read(MAX_BODY_BYTES)
        except (OSError, ValueError, http.client.HTTPException) as error:
            return _Reply(0, f"no answer from {self._daemon}: {getattr(error, 'strerror', 0) or error}", {})
        answer = {}
        with suppress(ValueError, TypeError):
            answer = dict(orjson.loads(content))
        cause = str(
            answer.get("error") or f"{self._daemon} answered {reply.status}, and not as verdictd would"
        )
        if reply.status == 401:
            cause = "the daemon refused the token; set VERDICTD_TOKEN, or name its folder with --state"
        pause = reply.headers.get("Retry-After", "")
        seconds = min(max(int(pause), 1), 30) if pause.isdecimal() else 1
        return _Reply(reply.status, printable(cause), answer, seconds)

    def _give_up(self, file: Path, chunk: _Chunk, cause: str) -> NoReturn:
        if (item := _ITEM.fullmatch(cause)) and 0 < int(item[1]) <= len(chunk.lines):
            cause = f"{file}:{chunk.lines[int(item[1]) - 1]}: {item[2]}"
        if not self.accepted:
            raise UserError(f"{cause}. No label was accepted")
        taken = f"The {self.accepted:,} labels above line {chunk.lines[0]} were accepted"
        raise UserError(f"{cause}. {taken}; sending the whole file again doubles none of them")
