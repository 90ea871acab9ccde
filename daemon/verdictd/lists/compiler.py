"""This module compiles entries, or a whole list source, into a table.

It also runs as a program: `python -m verdictd.lists.compiler SOURCE TABLE [SIZE]`.
"""

import os
import re
import sys
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from verdictd.base.errors import LimitError, UserError
from verdictd.base.vocabulary import MAX_LIST_ENTRIES
from verdictd.lists.compiled import CompiledList, Part
from verdictd.lists.dialects import SIMPLE_LINES, read_line
from verdictd.lists.entries import Entry
from verdictd.lists.set_aside import WideEntry, wide_among, width_of
from verdictd.lists.sources import DAMAGE, SourceReader
from verdictd.lists.table import (
    EXCEPTION,
    FLAG_BITS,
    MAX_POSITION,
    WWW,
    ListTable,
    bloom_places,
    host_key,
    keys_of,
)

_MIN_BLOOM_BYTES = 64


def check_entry_count(count: int) -> None:
    if count > MAX_LIST_ENTRIES:
        raise LimitError(f"more than the limit of {MAX_LIST_ENTRIES // 10**6} million list entries")


class TableBuilder:
    def __init__(self) -> None:
        self._keys, self._values, self._parents = array("Q"), array("I"), array("Q")
        self._depth = 0
        self._prefix_lengths: set[int] = set()

    def __len__(self) -> int:
        return len(self._keys)

    def add(self, entry: Entry, position: int, flags: int = 0) -> None:
        key, parents = keys_of(entry)
        self._keys.append(key)
        self._values.append(position << FLAG_BITS | flags | entry.www * WWW)
        self._parents.extend(parents)
        self._depth = max(self._depth, len(entry.segments))
        if entry.prefix_length is not None:
            self._prefix_lengths.add(entry.prefix_length)

    def add_names(
        self, names: list[bytes | None], www: list[bytes | None], first_position: int
    ) -> NDArray[np.uint64]:
        """Adds canonical host names at consecutive positions, without the cost of an `Entry` each.

        None is a gap. `www` is set where the name was written with that prefix. Returns the names' keys.
        """
        values = np.arange(first_position, first_position + len(names), dtype=np.uint32) << FLAG_BITS
        values[np.fromiter(www, bool, len(www))] |= WWW
        self._values.frombytes(values[np.fromiter(names, bool, len(names))].tobytes())
        keys = np.fromiter(map(host_key, filter(None, names)), np.uint64)
        self._keys.frombytes(keys.tobytes())
        return keys

    def build(self, part_starts: Sequence[int] = ()) -> ListTable:
        """Within one part, only the first of an entry's repeats is kept."""
        keys, values = np.frombuffer(self._keys, np.uint64), np.frombuffer(self._values, np.uint32)
        order = keys.argsort()
        keys, values = _without_repeats(keys[order], values[order], part_starts)
        on_the_way = np.frombuffer(self._parents, np.uint64)
        parents = np.unique(on_the_way.astype(np.uint32))
        # A byte an entry, or what the parents leave of the 16.
        bloom = np.zeros(max(min(len(keys), 4 * (len(keys) - len(parents))), _MIN_BLOOM_BYTES), np.uint8)
        for halves, bits in map(bloom_places, (keys, on_the_way)):
            np.bitwise_or.at(bloom, halves % len(bloom), bits)
        lengths = tuple(sorted(self._prefix_lengths))
        return ListTable(keys, values, parents, bloom, self._depth, lengths)


def _without_repeats(
    keys: NDArray[np.uint64], values: NDArray[np.uint32], part_starts: Sequence[int]
) -> tuple[NDArray[np.uint64], NDArray[np.uint32]]:
    """`keys` are sorted. Only the runs of equal ones are looked at, since they are few."""
    equal = np.flatnonzero(keys[1:] == keys[:-1])
    if not len(equal):
        return keys, values
    runs = np.union1d(equal, equal + 1)
    positions, flags = np.divmod(values[runs], 1 << FLAG_BITS)
    kinds = np.searchsorted(part_starts, positions, "right") << FLAG_BITS | flags
    order = np.lexsort((positions, kinds, keys[runs]))
    runs, kinds = runs[order], kinds[order]
    repeats = runs[1:][(keys[runs[1:]] == keys[runs[:-1]]) & (kinds[1:] == kinds[:-1])]
    return np.delete(keys, repeats), np.delete(values, repeats)


_EXAMPLES = 3
_HTML = re.compile(rb"\s*<(?:!doctype|html|head|body|\?xml|!--|meta|title|h1|script|div)", re.I)
_MAX_SKIPPED = 2_000_000


def compile_list(source: Path, size: int | None = None) -> CompiledList:
    builder, position = TableBuilder(), 0
    parts: list[Part] = []
    links = []
    try:
        for member in SourceReader(source, size).files():
            if member.blocks is None:
                links.append(member)
            else:
                parts.append(Part(member.name, position))
                position = _read_part(builder, parts[-1], member.blocks)
    except DAMAGE as error:
        raise UserError(f"damaged or cut off ({error})") from None
    if not parts:
        raise UserError("the archive holds no file named `domains` or `urls`")
    for link in links:
        for part in parts:
            if f"{part.name}/".startswith(f"{link.target}/"):
                part.aliases.append(link.name + part.name.removeprefix(link.target))
    return CompiledList(builder.build([part.start for part in parts]), parts)


def _read_part(builder: TableBuilder, part: Part, blocks: Iterator[bytes]) -> int:
    """Returns the position after its last line."""
    before, position = len(builder), part.start
    for block in blocks:
        if position == part.start:
            _refuse_other_formats(block)
        lines = block.count(b"\n")
        if position + lines > MAX_POSITION:
            raise LimitError(f"more than the limit of {MAX_POSITION:,} lines")
        if not block.isspace():
            _read_block(builder, part, block, position)
        position += lines
        check_entry_count(len(builder))
        if part.skipped + len(part.wide) > _MAX_SKIPPED:
            raise LimitError(f"more than the limit of {_MAX_SKIPPED:,} lines that are no entries")
    part.entries = len(builder) - before
    return position


def _refuse_other_formats(start: bytes) -> None:
    if _HTML.match(start):
        raise UserError("an HTML page, not a list")
    if b"\0" in start[:1024]:
        raise UserError("not a text file; save it as UTF-8 text with one entry a line")


def _read_block(builder: TableBuilder, part: Part, block: bytes, first_position: int) -> None:
    cells = SIMPLE_LINES.split(block)
    names, www = cells[2::4], cells[1::4]
    keys = builder.add_names(names, www, first_position)
    part.wide += wide_among(names, www, keys, first_position - part.start + 1)
    others = cells[3::4]
    if not any(others):
        return
    for position, line in enumerate(others, first_position):
        if not line:
            continue
        try:
            for entry, flags in read_line(line.decode(), is_url=part.holds_urls):
                builder.add(entry, position, flags)
                if not flags & EXCEPTION and (width := width_of(entry)):
                    part.wide.append(WideEntry(position - part.start + 1, str(entry), width))
        except UserError as error:
            part.skipped += 1
            if len(part.examples) < _EXAMPLES:
                part.examples.append((position - part.start + 1, str(error)[:200]))


if __name__ == "__main__":
    os.nice(10)  # decisions come first
    try:
        compile_list(Path(sys.argv[1]), *map(int, sys.argv[3:])).save(Path(sys.argv[2]))
    except (UserError, OSError) as failure:
        sys.exit(f"compiling it failed: {failure.strerror}" if isinstance(failure, OSError) else str(failure))
