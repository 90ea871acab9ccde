"""This module reads past requests from Squid's native, common or combined log, or from a list of URLs."""

import gzip
import re
from collections.abc import Iterator
from datetime import datetime
from io import BufferedReader
from urllib.parse import unquote

from verdictd.base.errors import UserError
from verdictd.lists.dialects import strip_comment
from verdictd.lists.sources import DAMAGE, blocks_of

_READ_BYTES = 2**20
_NATIVE = re.compile(r"(\d{9,10})(?:\.\d+)?\s+-?\d+\s+(\S+)\s+\S+/\d+\s+\d+\s+\S+\s+(\S+)\s+([^/]*[^/ ]) ")
_COMMON = re.compile(r'(\S+) \S+ ([^\[]{1,256}) \[(\d\d/\w{3}/\d{4}(?::\d\d){3} [-+]\d{4})\] "\S+ (\S+?)[ "]')
_SYSLOG_HEAD = re.compile(r"\(?squid[\w-]*\)?(?:\[\d+\])?: +")
_URL = re.compile(r"\S+|\w+://.*")

#: These are the time, address, URL and user as the log spells them, or empty where it has none.
LoggedRequest = tuple[str, str, str, str]


class LogReader:
    def __init__(self) -> None:
        self.unreadable = 0
        #: This is a `file:line`.
        self.first_unreadable: str | None = None

    def batches(self, file: BufferedReader, name: str) -> Iterator[list[LoggedRequest]]:
        """The file may be gzipped, and need not be seekable."""
        source = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
        before = 0
        try:
            for block in blocks_of(iter(lambda: source.read(_READ_BYTES), b"")):
                lines = block.decode().split("\n")[:-1]
                yield self._visits(lines, name, before)
                before += len(lines)
        except DAMAGE as error:
            raise UserError(f"{name}: damaged or cut off ({error})") from None

    def _visits(self, lines: list[str], name: str, before: int) -> list[LoggedRequest]:
        visits: list[LoggedRequest] = []
        for number, line in enumerate(lines, before + 1):
            if visit := _logged(line):
                visits.append(visit)
            elif _URL.fullmatch(text := strip_comment(line)):
                visits.append(("", "", text, ""))
            elif visit := _logged(_SYSLOG_HEAD.split(line.strip(), 1)[-1]):
                visits.append(visit)
            elif text:
                self.unreadable += 1
                self.first_unreadable = self.first_unreadable or f"{name}:{number}"
        return visits


def _logged(line: str) -> LoggedRequest | None:
    if found := _NATIVE.match(line):
        return found[1], found[2], found[3], found[4]
    if found := _COMMON.match(line):
        return found[3], found[1], found[4], found[2]
    return None


def moment_of(time: str) -> float | None:
    """Returns Unix time, or None if there is no time or no such date."""
    try:
        return float(time) if time.isdigit() else datetime.strptime(time, "%d/%b/%Y:%H:%M:%S %z").timestamp()
    except ValueError:
        return None


def user_of(user: str) -> str | None:
    return None if user in ("", "-") else unquote(user)
