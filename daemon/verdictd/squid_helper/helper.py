"""The helper sends all the lines that Squid has queued to the daemon, unread and in one request."""

import os
import re
import sys
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from verdictd.base.vocabulary import MAX_BATCH_ITEMS, MAX_URL_BYTES
from verdictd.squid_helper.connection import DaemonConnection

_READ_BYTES = 2**16
#: This holds the longest URL with every byte escaped, and who asked.
_MAX_LINE_BYTES = 4 * MAX_URL_BYTES
#: Squid reads 32 KiB at a time, and loses an answer if a read ends inside its id. So it gets whole lines,
#: and time to read one piece before the next.
_PIECE_BYTES = 2**14
_PIECE_SECONDS = 0.002
#: A request waits no longer than this once the daemon is known to be down.
_DOWN_SECONDS = 0.25
_CHANNEL = re.compile(rb" *(\d+)(?:[ \r]|$)")
_NOTE = re.compile(rb"( verdictd\w*)=")


class Helper:
    def __init__(
        self, connection: DaemonConnection, *, blocks_on_error: bool, underscores_notes: bool
    ) -> None:
        self._connection, self._underscores_notes = connection, underscores_notes
        self._fallback = b"OK verdictd=unavailable" if blocks_on_error else b"ERR"
        self._is_down = False
        self._background = ThreadPoolExecutor(1)
        #: This request went to a daemon that was down, and may still be waiting for its answer.
        self._trial: Future[bytes] | None = None

    def run(self) -> None:
        """Runs until Squid closes the input."""
        with suppress(AttributeError, OSError):
            # Waking must not interrupt Squid, or on a busy machine each request would be a batch of its own.
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        for lines in _batches():
            answers = self._ask(lines)
            # The names change here and not in the daemon, so that they suit Squid whichever release answers.
            _write(_NOTE.sub(rb"\1_=", answers) if self._underscores_notes else answers)

    def _ask(self, lines: bytes) -> bytes:
        try:
            if self._trial is None or self._trial.done():
                return self._try_again(lines) if self._is_down else self._connection.post(lines)
        except OSError as error:
            if not self._is_down:
                self._is_down = True
                outcome = "let through" if self._fallback == b"ERR" else "refused"
                cause = error.strerror or error
                _log(f"can't ask {self._connection.daemon} ({cause}); requests are {outcome}")
        return self._unanswered(lines)

    def _unanswered(self, lines: bytes) -> bytes:
        return b"".join([_channel(line) + self._fallback + b"\n" for line in lines.split(b"\n")[:-1]])

    def _try_again(self, lines: bytes) -> bytes:
        """Asks in the background, so that no request waits for a time-out of its own."""

        def ask() -> bytes:
            answers = self._connection.post_once(lines)
            self._is_down = False
            _log(f"{self._connection.daemon} answers again")
            return answers

        self._trial = self._background.submit(ask)
        try:
            return self._trial.result(_DOWN_SECONDS)
        except TimeoutError:
            return self._unanswered(lines)


def _batches() -> Iterator[bytes]:
    """Yields whole lines. One past the limit is cut down to its id, which the daemon refuses."""
    partial, is_too_long = b"", False
    while data := os.read(0, _READ_BYTES):
        if is_too_long:
            _, newline, data = data.partition(b"\n")
            data, is_too_long = newline + data, not newline
        lines, newline, partial = (partial + data).rpartition(b"\n")
        if len(partial) > _MAX_LINE_BYTES:
            partial, is_too_long = _channel(partial[:32]) + b"-", True
        if lines.count(b"\n") >= MAX_BATCH_ITEMS:
            each = lines.split(b"\n")
            for start in range(0, len(each), MAX_BATCH_ITEMS):
                yield b"\n".join(each[start : start + MAX_BATCH_ITEMS]) + b"\n"
        elif newline:
            yield lines + newline
    if partial:
        yield partial + b"\n"


def _write(answers: bytes) -> None:
    start = 0
    while True:
        end = answers.find(b"\n", start + _PIECE_BYTES) + 1 or len(answers)
        sys.stdout.buffer.write(answers[start:end])
        sys.stdout.buffer.flush()
        if (start := end) == len(answers):
            return
        time.sleep(_PIECE_SECONDS)


def _channel(line: bytes) -> bytes:
    found = _CHANNEL.match(line)
    return found[1] + b" " if found else b""


def _log(message: str) -> None:
    print(f"verdictd squid-helper: {message}", file=sys.stderr, flush=True)
