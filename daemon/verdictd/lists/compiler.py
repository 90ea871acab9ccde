"""This module compiles entries, or a whole list source, into a table.

It also runs as a program: `python -m verdictd.lists.compiler SOURCE TABLE FIELDS`, where FIELDS are
the source's other fields in JSON.
"""

import json
import os
import re
import sys
from array import array
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from verdictd.base.errors import LimitError, UserError
from verdictd.base.vocabulary import MAX_LIST_ENTRIES
from verdictd.lists.compiled import CompiledList, Part
from verdictd.lists.dialects import NO_SIMPLE_LINES, Dialect, Rules, cancelled_by, rule_name, strip_comment
from verdictd.lists.entries import Entry
from verdictd.lists.formats import START_BYTES, dialect_of, likely_format
from verdictd.lists.includes import INCLUDE, find_included
from verdictd.lists.set_aside import WideEntry, wide_among, width_of
from verdictd.lists.sources import DAMAGE, UNREAD, ListSource, SourceFile, SourceReader, names_urls
from verdictd.lists.table import (
    ENDING,
    EXCEPTION,
    FLAG_BITS,
    MAX_POSITION,
    THEN_ANYTHING,
    WWW,
    ListTable,
    bloom_places,
    host_key,
    keys_of,
    prefix_mark,
)

_MIN_BLOOM_BYTES = 64
#: This many keys at a time fit in a processor's cache.
_CACHED_KEYS = 2**15


def check_entry_count(count: int) -> None:
    if count > MAX_LIST_ENTRIES:
        raise LimitError(f"more than the limit of {MAX_LIST_ENTRIES // 10**6} million list entries")


class TableBuilder:
    def __init__(self) -> None:
        self._keys, self._values, self._parents = array("Q"), array("I"), array("Q")
        self._depth = self._longest_prefix = 0
        self._prefix_lengths: set[int] = set()

    def __len__(self) -> int:
        return len(self._keys)

    def add(self, entry: Entry, position: int, flags: int = 0) -> None:
        key, parents = keys_of(entry)
        self._keys.append(key)
        self._values.append(position << FLAG_BITS | flags | entry.www * WWW)
        self._parents.extend(parents)
        self._depth = max(self._depth, len(entry.segments))
        if flags & ENDING:
            self._parents.append(prefix_mark(entry))
            self._longest_prefix = max(self._longest_prefix, len((entry.parameters or entry.segments)[-1]))
        if entry.prefix_length is not None:
            self._prefix_lengths.add(entry.prefix_length)

    def add_names(
        self, names: list[bytes | None], www: list[bytes | None], first_position: int
    ) -> NDArray[np.uint64]:
        """Adds canonical host names at consecutive positions, without the cost of an `Entry` each.

        None is a gap. `www` is set where the name was written with that prefix. Returns the names' keys.
        """
        values = np.arange(first_position, first_position + len(names), dtype=np.uint32) << FLAG_BITS
        if any(www):
            values[np.fromiter(www, bool, len(www))] |= WWW
        keys = np.fromiter(map(host_key, filter(None, names)), np.uint64)
        if len(keys) < len(names):
            values = values[np.fromiter(names, bool, len(names))]
        self._values.frombytes(values.tobytes())
        self._keys.frombytes(keys.tobytes())
        return keys

    def build(self, part_starts: Sequence[int] = ()) -> ListTable:
        """Within one part, only the first of an entry's repeats is kept."""
        keys, values = np.frombuffer(self._keys, np.uint64), np.frombuffer(self._values, np.uint32)
        order = keys.argsort()
        keys, values = _without_repeats(keys.take(order), values.take(order), part_starts)
        on_the_way = np.frombuffer(self._parents, np.uint64)
        parents = np.unique(on_the_way.astype(np.uint32))
        # A byte an entry, or what the parents leave of the 16.
        bloom = np.zeros(max(min(len(keys), 4 * (len(keys) - len(parents))), _MIN_BLOOM_BYTES), np.uint8)
        pieces = np.array_split(keys, len(keys) // _CACHED_KEYS + 1)
        for halves, bits in map(bloom_places, (*pieces, on_the_way)):
            np.bitwise_or.at(bloom, halves % len(bloom), bits)
        lengths = tuple(sorted(self._prefix_lengths))
        return ListTable(keys, values, parents, bloom, self._depth, lengths, self._longest_prefix)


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


NO_ENTRIES = "it holds no entries, as every line was skipped"
MAX_EXAMPLES = 10
_EXAMPLES = 3
_SAMPLE = 20
_MAX_SKIPPED = 2_000_000


def compile_list(source: Path | ListSource) -> CompiledList:
    """A list in which one line cancels another is read twice, since either may come first."""
    source = source if isinstance(source, ListSource) else ListSource(source)
    compiler = _Compiler(set())
    compiler.read(source)
    if compiler.cancels:
        compiler = _Compiler(compiler.cancels)
        compiler.read(source)
    return compiler.finish()


class _Compiler:
    def __init__(self, cancelled: set[str]) -> None:
        self._cancelled = cancelled
        #: The lines that were read cancel the rules of these names.
        self.cancels: set[str] = set()
        self._builder, self._position = TableBuilder(), 0
        self._parts: list[Part] = []
        self._links: list[SourceFile] = []
        self._first_skipped: list[str] = []

    def read(self, source: ListSource) -> None:
        try:
            for file in SourceReader(source).files():
                if file.blocks is None:
                    self._links.append(file)
                else:
                    self._read_file(
                        file, file.blocks, names_urls(file.name) if file.name else source.holds_urls
                    )
        except DAMAGE as error:
            raise UserError(f"damaged or cut off ({error})") from None

    def finish(self) -> CompiledList:
        parts = self._parts
        if all(part.examples == [(1, UNREAD)] for part in parts):
            raise UserError("the archive holds no file named `domains` or `urls`")
        self._require_entries()
        for link in self._links:
            for part in parts:
                if f"{part.name}/".startswith(f"{link.target}/"):
                    part.aliases.append(link.name + part.name.removeprefix(link.target))
        return CompiledList(self._builder.build([part.start for part in parts]), parts)

    def _require_entries(self) -> None:
        """A stray word such as `name` is a top-level domain, but does not make a list of skipped lines."""
        words = sum(entry.is_top_level for part in self._parts for entry in part.wide)
        skipped = sum(part.skipped for part in self._parts)
        if len(self._builder) == words < skipped:
            part = next(part for part in self._parts if part.examples)
            line, cause = part.examples[0]
            raise UserError(
                f"{NO_ENTRIES}; it looks like {likely_format(self._first_skipped)} "
                f"({part.name}{', ' * bool(part.name)}line {line}: {cause})"
            )

    def _read_file(self, file: SourceFile, blocks: Iterator[bytes], holds_urls: bool) -> None:
        part, before = Part(file.name, self._position), len(self._builder)
        self._parts.append(part)
        start = b""
        while len(start) < START_BYTES and (block := next(blocks, b"")):
            start += block
        dialect = Dialect() if file.fault else dialect_of(start, holds_urls=holds_urls)
        for block in chain([start], blocks):
            lines = block.count(b"\n")
            if self._position + lines > MAX_POSITION:
                raise LimitError(f"more than the limit of {MAX_POSITION:,} lines")
            if block and not block.isspace():
                self._read_block(file, dialect, self._without_cancelled(block))
            self._position += lines
            check_entry_count(len(self._builder))
            if part.skipped + len(part.wide) > _MAX_SKIPPED:
                raise LimitError(f"more than the limit of {_MAX_SKIPPED:,} lines that are no entries")
        part.entries = len(self._builder) - before

    def _without_cancelled(self, block: bytes) -> bytes:
        if not self._cancelled:
            return block
        lines = block.decode().split("\n")
        return "\n".join("" if rule_name(line) in self._cancelled else line for line in lines).encode()

    def _read_block(self, file: SourceFile, dialect: Dialect, block: bytes) -> None:
        part, builder = self._parts[-1], self._builder
        cells = NO_SIMPLE_LINES.split(block) if file.fault else dialect.split(block)
        names, www, others = cells[2::4], cells[1::4], cells[3::4]
        keys = builder.add_names(names, www, self._position)
        part.wide += wide_among(names, www, keys, self._position - part.start + 1)
        if not any(others):
            return
        for position, written in enumerate(others, self._position):
            if not written:
                continue
            line, number = written.decode(), position - part.start + 1
            try:
                rules = _read_line(file, dialect, line)
            except UserError as error:
                self._skip(number, line, str(error))
                continue
            if not rules and (cancelled := cancelled_by(line, is_skipped=False)):
                self.cancels.add(cancelled)
            for entry, flags in rules:
                builder.add(entry, position, flags)
                is_prefix = flags & ENDING == THEN_ANYTHING
                if not flags & EXCEPTION and (width := width_of(entry, is_prefix=is_prefix)):
                    part.wide.append(WideEntry(number, str(entry), width))

    def _skip(self, number: int, line: str, cause: str) -> None:
        """The examples are the first few lines, and then the first with each further cause."""
        part = self._parts[-1]
        part.skipped += 1
        if len(self._first_skipped) < _SAMPLE:
            self._first_skipped.append(line)
        cause, examples = cause[:200], part.examples
        if len(examples) < _EXAMPLES or (
            len(examples) < MAX_EXAMPLES and all(_kind(cause) != _kind(known) for _, known in examples)
        ):
            examples.append((number, cause))
        if cancelled := cancelled_by(line, is_skipped=True):
            self.cancels.add(cancelled)


def _read_line(file: SourceFile, dialect: Dialect, line: str) -> Rules:
    if file.fault and strip_comment(line):
        raise UserError(file.fault)
    if file.path and (include := INCLUDE.fullmatch(line)):
        if find_included(include[1], file.path) is None:
            raise UserError(f"the included file {include[1]!r} is missing or can't be read")
        return []
    return dialect.read(line)


@lru_cache(maxsize=64)
def _kind(cause: str) -> str:
    """Returns the cause without the text that it quotes."""
    return re.sub(r"""'.*'|".*"|\S+\.\S+""", "", cause)


if __name__ == "__main__":
    os.nice(10)  # decisions come first
    try:
        compile_list(ListSource(Path(sys.argv[1]), *json.loads(sys.argv[3]))).save(Path(sys.argv[2]))
    except (UserError, OSError) as failure:
        sys.exit(f"compiling it failed: {failure.strerror}" if isinstance(failure, OSError) else str(failure))
