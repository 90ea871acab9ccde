"""This module reads a CSV table, such as URLhaus's or PhishTank's, in which one column holds the entries."""

import csv
import re
from collections import Counter
from contextlib import suppress
from itertools import product

from verdictd.base.errors import UserError
from verdictd.lists.dialects import NO_SIMPLE_LINES, Dialect, Rules, listed_entry, read_line

_SEPARATORS = ",;\t|"
#: The first of these that a header has is the column of entries.
_HEADINGS = """
    url urls uri phishurl phishingurl iocvalue ioc indicator domain domains domainname fqdn host hostname
    site website webaddress link entry address ip ipaddress dstip
    """.split()  # noqa: SIM905
_LIKE_AN_ENTRY = re.compile(
    r"\w+://\S+|(?:[\w*-]*\.)+[^\W\d][\w-]+\.?(?:[/:]\S*)?|\d+(?:\.\d+){3}(?:[/:]\S*)?"
)
_COMMENT_STARTS = ("#", "!", "; ", "// ")
_SAMPLE_ROWS = 20
_MOST_LINES_IN_A_ROW = 30


class CsvTable(Dialect):
    def __init__(self, separator: str, width: int, column: int, heading: str | None) -> None:
        super().__init__()
        self._separator, self._width, self._column, self._heading = separator, width, column, heading

    def split(self, block: bytes) -> list[bytes | None]:
        """Puts each row on its first line. A stray quote spoils only its own line."""
        lines = block.split(b"\n")
        for first, line in enumerate(lines):
            if line.count(b'"') % 2 and not line.startswith(b"#"):
                following = range(first + 1, min(first + _MOST_LINES_IN_A_ROW, len(lines)))
                last = next((number for number in following if lines[number].count(b'"') % 2), first)
                row = b" ".join(lines[first : last + 1])
                if len(_cells(row.decode(), self._separator)) == self._width:
                    lines[first : last + 1] = [row] + [b""] * (last - first)
        return NO_SIMPLE_LINES.split(b"\n".join(lines))

    def read(self, line: str) -> Rules:
        if line.lstrip().startswith(_COMMENT_STARTS) and line[:2] != "#" + self._separator:
            return []
        cells, column = _cells(line, self._separator), self._column
        if (cells and not any(cells)) or line.startswith("sep="):
            return []
        if column == 0 and len(cells) != self._width:
            return read_line(line)
        if (
            len(cells) <= column
            or any(cells[self._width :])
            or 0 < column == len(cells) - 1 < self._width - 1
        ):
            raise UserError(f"the line is no row of {self._width} cells, as the table's others are")
        if cells[column] == self._heading:
            return []
        if "://" in cells[column]:
            # PhishTank has `&amp;` for `&`, but a victim's link may really hold it, so both are listed.
            urls = cells[column], re.sub("&(?:amp;)+", "&", cells[column])
            return [(listed_entry(url), 0) for url in dict.fromkeys(urls)]
        if not cells[column]:
            raise UserError(f"the row has nothing in column {column + 1}, which holds the entries")
        return read_line(cells[column])


def table_in(start: str) -> CsvTable | None:
    """Returns None unless the start of a file is that of a table."""
    lines = [line for line in start.split("\n") if line.strip(f' "{_SEPARATORS}')]
    numbers = [number for number, line in enumerate(lines) if not line.lstrip().startswith(_COMMENT_STARTS)]
    rows = [lines[number] for number in numbers[:_SAMPLE_ROWS]]
    above = lines[: numbers[:_SAMPLE_ROWS][-1] + 1] if numbers else []
    for (number, line), separator in product(enumerate(above), _SEPARATORS):
        if separator in line and (table := _with_header(line, separator, above[number + 1 :])):
            return table
    return next(filter(None, (_without_header(rows, separator) for separator in _SEPARATORS[:3])), None)


def _with_header(line: str, separator: str, below: list[str]) -> CsvTable | None:
    """A comment is a header only if most of the rows below it fit it."""
    is_comment = line.startswith(_COMMENT_STARTS) and line[:2] != "#" + separator
    cells = _cells(line.lstrip("#!;/ ") if is_comment else line, separator)
    names = [re.sub(r"[\W_]", "", cell.lower()) for cell in cells]
    column = next((names.index(name) for name in _HEADINGS if name in names), None)
    if column is None or len(cells) < 2 or any(map(_LIKE_AN_ENTRY.fullmatch, cells)):
        return None
    rows = [row for row in below if not row.startswith(_COMMENT_STARTS)]
    widths = [len(_cells(row, separator)) for row in rows if row.count('"') % 2 == 0]
    if is_comment and widths.count(len(cells)) * 2 < len(widths):
        return None
    if column and rows and not any(separator in row for row in rows):
        return None
    return CsvTable(separator, len(cells), column, cells[column])


def _without_header(lines: list[str], separator: str) -> CsvTable | None:
    """Most rows must be of one width, with an entry in the same column and in no other."""
    shapes: Counter[tuple[int, ...]] = Counter()
    for line in lines:
        cells = _cells(line, separator)
        if cells and re.fullmatch(r"\w[\w :./+-]*|", cells[0]):
            shapes[len(cells), *(n for n, cell in enumerate(cells) if _LIKE_AN_ENTRY.fullmatch(cell))] += 1
    for (width, *columns), count in shapes.most_common(1):
        if len(columns) == 1 and columns[0] > 0 and count * 2 > len(lines):
            return CsvTable(separator, width, columns[0], None)
    return None


def _cells(line: str, separator: str) -> list[str]:
    """Returns none for a line whose quotes are amiss."""
    with suppress(csv.Error):
        cells = next(csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True, strict=True))
        return [cell.strip() for cell in cells]
    return []
