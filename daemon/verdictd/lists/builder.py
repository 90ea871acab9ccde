"""Gathering entries into a table."""

from array import array
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from verdictd.base.errors import LimitError
from verdictd.base.vocabulary import MAX_LIST_ENTRIES
from verdictd.lists.entries import Entry
from verdictd.lists.keys import host_key, keys_of, sieve_marks
from verdictd.lists.table import FLAG_BITS, WWW, Table

_SMALLEST_SIEVE = 64


def check_entry_count(count: int) -> None:
    if count > MAX_LIST_ENTRIES:
        raise LimitError(f"more than the limit of {MAX_LIST_ENTRIES // 10**6} million list entries")


class TableBuilder:
    def __init__(self) -> None:
        self._keys, self._notes, self._waypoints = array("Q"), array("I"), array("Q")
        self._depth = 0
        self._prefix_lengths: set[int] = set()

    def __len__(self) -> int:
        return len(self._keys)

    def add(self, entry: Entry, position: int, flags: int = 0) -> None:
        key, waypoints = keys_of(entry)
        self._keys.append(key)
        self._notes.append(position << FLAG_BITS | flags | entry.www * WWW)
        self._waypoints.extend(waypoints)
        self._depth = max(self._depth, len(entry.segments))
        if entry.prefix_length is not None:
            self._prefix_lengths.add(entry.prefix_length)

    def add_names(self, names: list[bytes | None], www: list[bytes | None], first_position: int) -> None:
        """Canonical host names at consecutive positions, without the cost of an `Entry` each.

        None is a gap. `www` is set where the name was written with that prefix.
        """
        notes = np.arange(first_position, first_position + len(names), dtype=np.uint32) << FLAG_BITS
        notes[np.fromiter(www, bool, len(www))] |= WWW
        self._notes.frombytes(notes[np.fromiter(names, bool, len(names))].tobytes())
        self._keys.frombytes(np.fromiter(map(host_key, filter(None, names)), np.uint64).tobytes())

    def build(self, part_starts: Sequence[int] = ()) -> Table:
        """Within one part, only the first of an entry's repeats is kept."""
        keys, notes = np.frombuffer(self._keys, np.uint64), np.frombuffer(self._notes, np.uint32)
        order = keys.argsort()
        keys, notes = _without_repeats(keys[order], notes[order], part_starts)
        on_the_way = np.frombuffer(self._waypoints, np.uint64)
        waypoints = np.unique(on_the_way.astype(np.uint32))
        # A byte an entry, or what the waypoints leave of the 16.
        sieve = np.zeros(max(min(len(keys), 4 * (len(keys) - len(waypoints))), _SMALLEST_SIEVE), np.uint8)
        for halves, bits in map(sieve_marks, (keys, on_the_way)):
            np.bitwise_or.at(sieve, halves % len(sieve), bits)
        lengths = tuple(sorted(self._prefix_lengths))
        return Table(keys, notes, waypoints, sieve, self._depth, lengths)


def _without_repeats(
    keys: NDArray[np.uint64], notes: NDArray[np.uint32], part_starts: Sequence[int]
) -> tuple[NDArray[np.uint64], NDArray[np.uint32]]:
    """`keys` are sorted. Only the runs of equal ones are looked at, since they are few."""
    equal = np.flatnonzero(keys[1:] == keys[:-1])
    if not len(equal):
        return keys, notes
    runs = np.union1d(equal, equal + 1)
    positions, flags = np.divmod(notes[runs], 1 << FLAG_BITS)
    kinds = np.searchsorted(part_starts, positions, "right") << FLAG_BITS | flags
    order = np.lexsort((positions, kinds, keys[runs]))
    runs, kinds = runs[order], kinds[order]
    repeats = runs[1:][(keys[runs[1:]] == keys[runs[:-1]]) & (kinds[1:] == kinds[:-1])]
    return np.delete(keys, repeats), np.delete(notes, repeats)
