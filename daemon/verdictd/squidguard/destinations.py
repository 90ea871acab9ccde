"""This module reads a `dest` block and its list files, which a policy names where they lie.

It also finds the sites that two destinations share. Only for those does the order of a `pass` line matter.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path

from verdictd.base.errors import UserError
from verdictd.lists.cache import TableCache
from verdictd.lists.compiler import NO_ENTRIES
from verdictd.lists.dialects import SIMPLE_LINES, read_line, strip_comment
from verdictd.lists.entries import Entry, parse_entry
from verdictd.lists.sources import blocks_in, files_of, lines_in, names_urls
from verdictd.squidguard.list_files import find_list, read_expressions
from verdictd.squidguard.syntax import Notes, Statement
from verdictd.squidguard.weeks import Week


@dataclass(eq=False)
class Destination:
    name: str
    line: int
    week: Week
    files: list[Path] = field(default_factory=list)
    #: squidGuard honours these lines, such as a top-level domain, but a list file would skip them.
    entries: list[str] = field(default_factory=list)
    expressions: list[str] = field(default_factory=list)
    redirects: bool = False

    @cached_property
    def sources(self) -> list[Path]:
        """Returns the folder, if it holds these files and no others."""
        if len(self.files) > 1 and {*files_of(self.files[0].parent)} == {*self.files}:
            return [self.files[0].parent]
        return self.files


def read_destination(into: Destination, block: list[Statement], home: Path, notes: Notes) -> None:
    for statement in block:
        keyword, line = statement.keyword, statement.line
        if keyword in ("redirect", "rewrite"):
            into.redirects = True
            notes.left_out(line, f"`{keyword}`: what `{into.name}` refuses gets verdictd's block page")
        elif keyword not in ("domainlist", "urllist", "expressionlist"):
            notes.left_out(line, f"`{keyword}` is unknown in a dest block")
        elif path := find_list(statement, into.name, home, notes):
            try:
                _read_list(into, statement, path, notes)
            except (UserError, OSError) as error:
                notes.left_out(line, f"{path}: {getattr(error, 'strerror', error)}")


def _read_list(into: Destination, statement: Statement, path: Path, notes: Notes) -> None:
    if statement.keyword == "expressionlist":
        into.expressions += read_expressions(path, notes)
        return
    entries = 0
    try:
        entries = TableCache.of_user(None).get(path, is_local=True)[0].entries
        into.files.append(path)
    except UserError as error:  # what it refuses, the policy would
        if not str(error).startswith(NO_ENTRIES):
            raise
    before, has_www = 0, False
    for block in blocks_in(path):
        cells = SIMPLE_LINES.split(block)
        has_www = has_www or b"\nwww." in b"\n" + block
        for number, line in enumerate(cells[3::4], before + 1):
            if line and (entry := _skipped_entry(line.decode(), path, number, notes)):
                into.entries.append(entry)
        before += block.count(b"\n")
    if statement.keyword == "urllist" and entries:
        notes.changed(statement.line, "a URL now covers sub-domains, and whole path segments only")
    if has_www:
        notes.changed(statement.line, "`www.site.example` now covers `site.example` too")


def _skipped_entry(line: str, path: Path, number: int, notes: Notes) -> str | None:
    """Returns the entry of a line that a list file would skip."""
    if line.startswith("."):
        notes.in_list(path, number, "changed", "this now matches; squidGuard is put off by the leading dot")
    try:
        if any(entry.is_one_label for entry, _ in read_line(line, is_url=names_urls(path.name))):
            raise UserError("the line names a top-level domain")
    except UserError as error:
        with suppress(UserError):
            first, *redirect = strip_comment(line).split()
            if not redirect or "://" in redirect[0]:
                entry = str(parse_entry(first))
                what = "its own redirect is not" if redirect else "a list file can't hold a one-label name"
                notes.in_list(path, number, "changed", f"`{entry}` is copied into the policy; {what}")
                return entry
        notes.in_list(path, number, "left out", str(error))
    return None


class EntrySet:
    """An entry is `in` the set if one of the set's entries covers it."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._by_host: dict[str, list[Entry]] = {}
        for entry in entries:
            self._by_host.setdefault(entry.host, []).append(entry)
        self._parents = {parent for host in self._by_host for parent in _upwards(host)}

    def __iter__(self) -> Iterator[Entry]:
        return chain.from_iterable(self._by_host.values())

    def __contains__(self, entry: Entry) -> bool:
        return any(
            entry.segments[: len(wider.segments)] == wider.segments
            and {*wider.parameters} <= {*entry.parameters}
            and wider.port in (None, entry.port)
            and (not wider.www or host == entry.host or entry.host.endswith(f".www.{host}"))
            for host in _upwards(entry.host)
            for wider in self._by_host.get(host, ())
        )

    def lists(self, entry: Entry) -> bool:
        """Returns whether the set holds this very entry."""
        return entry in self._by_host.get(entry.host, ())

    def is_near(self, host: str) -> bool:
        """Returns whether an entry could cover the host, or lie under it."""
        return host in self._parents or not self._by_host.keys().isdisjoint(_upwards(host))


def entries_of(destination: Destination, wanted: Callable[[str], bool] = bool) -> Iterator[Entry]:
    """`wanted` is asked about each line's host, which spares parsing the millions of others."""
    yield from map(parse_entry, destination.entries)
    for line in chain.from_iterable(map(lines_in, destination.files)):
        host = line.strip().partition("/")[0].partition(":")[0].lower().removeprefix("www.")
        if wanted(host):
            with suppress(UserError):
                yield from (entry for entry, _ in read_line(line))


def is_address(host: str) -> bool:
    return host.replace(".", "").isdigit()


def _upwards(host: str) -> Iterator[str]:
    while host:
        yield host
        host = host.partition(".")[2]
