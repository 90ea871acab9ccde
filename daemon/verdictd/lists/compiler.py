"""From a list source to its compiled form.

As a program: `python -m verdictd.lists.compiler SOURCE TABLE [SIZE]`.
"""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from verdictd.base.errors import LimitError, UserError
from verdictd.lists.builder import TableBuilder, check_entry_count
from verdictd.lists.compiled import CompiledList, Part
from verdictd.lists.dialects import SIMPLE_LINES, read_line
from verdictd.lists.sources import DAMAGE, SourceReader
from verdictd.lists.table import MAX_POSITION

_EXAMPLES = 3
_HTML = re.compile(rb"\s*<(?:!doctype|html|head|body|\?xml|!--|meta|title|h1|script|div)", re.I)
_MAX_SKIPPED = 2_000_000


def compile_list(source: Path, size: int | None = None) -> CompiledList:
    builder, position = TableBuilder(), 0
    parts: list[Part] = []
    links = []
    try:
        for member in SourceReader(source, size).members():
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
        if part.skipped > _MAX_SKIPPED:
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
    builder.add_names(cells[2::4], cells[1::4], first_position)
    others = cells[3::4]
    if not any(others):
        return
    for position, line in enumerate(others, first_position):
        if not line:
            continue
        try:
            for entry, flags in read_line(line.decode(), is_url=part.holds_urls):
                builder.add(entry, position, flags)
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
