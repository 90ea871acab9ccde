"""This module holds a compiled list, and writes and maps its file."""

import hashlib
import mmap
import posixpath
from bisect import bisect_right
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import orjson
import xxhash

from verdictd.base.files import replacing
from verdictd.lists.set_aside import WideEntry
from verdictd.lists.table import FLAG_BITS, ListTable

#: This is part of each file's name. Raise it when the layout, the keys or the reading of a dialect changes.
FORMAT = 2
#: A last good policy may still name a table of the first format, whose values had this many flags.
_FIRST_FLAG_BITS = 3


class DamagedTableError(Exception):
    """The file is not what was written. Its source can be compiled again."""


@dataclass
class Part:
    """A part is one file of a source. Positions count lines through all the parts."""

    name: str
    start: int
    entries: int = 0
    skipped: int = 0
    #: These are a few of the skipped lines, each with its number and cause.
    examples: list[tuple[int, str]] = field(default_factory=list)
    #: Links give the file these other names.
    aliases: list[str] = field(default_factory=list)
    #: These entries are in the table, but a use of the list may set them aside.
    wide: list[WideEntry] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.wide = [WideEntry(*each) for each in self.wide]

    def within(self, source: str) -> str:
        if self.name.startswith("../"):  # an included file
            return posixpath.normpath(f"{source}/{self.name}")
        return f"{source}/{self.name}" if self.name else source

    @property
    def folders(self) -> list[str]:
        return [posixpath.dirname(name).lower() for name in (self.name, *self.aliases)]


@dataclass(frozen=True, eq=False)
class CompiledList:
    table: ListTable
    parts: list[Part]
    #: The table is mapped from this file, if any. Another process is handed the path, not the table.
    path: Path | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return (CompiledList.open, (self.path,)) if self.path else (CompiledList, (self.table, self.parts))

    @property
    def entries(self) -> int:
        return len(self.table.keys)

    @cached_property
    def _starts(self) -> list[int]:
        return [part.start for part in self.parts]

    def locate(self, position: int) -> tuple[int, int]:
        """Returns the number of the part, and the line in it."""
        part = bisect_right(self._starts, position) - 1
        return part, position - self._starts[part] + 1

    def save(self, path: Path) -> None:
        table = self.table
        facts = [len(table.keys), len(table.parents), table.depth, table.prefix_lengths, self.parts]
        header = orjson.dumps([*facts, table.longest_prefix], default=tuple)
        header += b" " * (-(len(header) + 1) % 8) + b"\n"
        pieces = (header, table.keys.data, table.values.data, table.parents.data, table.bloom.data)
        checksum = xxhash.xxh3_64()
        for piece in pieces:
            checksum.update(piece)
        with replacing(path) as file:
            file.writelines((checksum.digest(), *pieces))

    @classmethod
    def open(cls, path: Path) -> Self:
        with path.open("rb") as file:
            # Read rather than mapped for this, so that pages which no look-up needs stay out of our memory.
            if file.read(8) != hashlib.file_digest(file, xxhash.xxh3_64).digest():
                raise DamagedTableError(path)
            file.seek(8)
            count, parent_count, depth, prefix_lengths, parts, *longest_prefix = orjson.loads(file.readline())
            start, mapped = file.tell(), mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        keys = np.frombuffer(mapped, np.uint64, count, start)
        values = np.frombuffer(mapped, np.uint32, count, start + 8 * count)
        parents = np.frombuffer(mapped, np.uint32, parent_count, start + 12 * count)
        bloom = np.frombuffer(mapped, np.uint8, -1, start + 12 * count + 4 * parent_count)
        if not longest_prefix:
            positions, flags = np.divmod(values, np.uint32(1 << _FIRST_FLAG_BITS))
            values = positions << FLAG_BITS | flags
        table = ListTable(keys, values, parents, bloom, depth, tuple(prefix_lengths), *longest_prefix)
        return cls(table, [Part(**part) for part in parts], path)
