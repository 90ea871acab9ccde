"""Where two destinations name the same sites. Only there does their order in a `pass` line matter."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain

from verdictd.base.errors import UserError
from verdictd.lists.dialects import read_line
from verdictd.lists.entries import Entry, parse_entry
from verdictd.squidguard.destinations import Destination
from verdictd.squidguard.list_files import lines_in


class Cover:
    """Entries, and what they cover."""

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
        """Whether it is one of them."""
        return entry in self._by_host.get(entry.host, ())

    def is_near(self, host: str) -> bool:
        """Whether an entry could cover the host, or lie under it."""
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
