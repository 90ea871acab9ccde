"""The one reader of label files: CSV, TSV and JSON Lines, plain or gzipped, a row at a time.

The content tells the format, never the name. What can't be read for certain is refused with its line.
"""

import csv
import gzip
import io
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import IO, NamedTuple, cast

import orjson
import webencodings

from verdictd.base.errors import UserError
from verdictd.base.vocabulary import LABELS
from verdictd.urls.canonical import Url, parse_url

#: Each field, with the headings that stand for it. Where a file has several of them, the first counts.
_HEADINGS = {
    "url": ("url", "urls", "uri", "link", "website", "domain", "host", "hostname", "address", "site"),
    "label": ("label", "labels", "class", "category", "type"),
    "id": ("id", "decision_id", "decisionid"),
    "site": ("site",),
    "source": ("source",),
    "rank": ("rank",),
    "time": ("time", "timestamp", "date", "at"),
}
_SEPARATORS = "\t,;|"
_MAX_LINES_ABOVE_HEADER = 50
_MAX_LINE = 2**20

#: A line number, and a cell for each of `_HEADINGS`.
_Records = Iterator[tuple[int, Sequence[str]]]


class Row(NamedTuple):
    line: int
    url: Url
    #: The URL as it was written.
    text: str
    #: One of `LABELS`.
    label: str
    #: This and the rest are as written, and empty where the file has no such column.
    id: str = ""
    site: str = ""
    source: str = ""
    rank: str = ""
    time: str = ""


def read_labelled(path: Path, skipped: Callable[[str], None] | None = None) -> Iterator[Row]:
    """The rows of a file, or of standard input for `-`.

    A row whose URL is none is an error, unless `skipped` is there to be told of it.
    """
    for number, cells in _records(path):
        text, label, *rest = map(str.strip, cells)
        if label not in LABELS and (label := label.lower()) not in LABELS:
            found = f"{cells[1].strip()[:40]!r} is no label" if label else "the label is missing"
            raise UserError(f"{path}:{number}: {found}; use one of {', '.join(LABELS)}")
        if "\ufffd" in text:
            raise UserError(f"{path}:{number}: the URL is not UTF-8; save the file as UTF-8")
        try:
            url = parse_url(text)
        except UserError as error:
            if skipped is None:
                raise UserError(f"{path}:{number}: {error}") from None
            skipped(f"{path}:{number}: {error}")
        else:
            yield Row(number, url, text, label, *rest)


def text_lines(path: Path) -> Iterator[str]:
    """The lines of a file, each with its ending."""
    with ExitStack() as stack:
        file = sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb"))
        try:
            if _head(file).startswith(b"\x1f\x8b"):
                file = cast(IO[bytes], stack.enter_context(gzip.open(file)))
            if _head(file).startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
                raise UserError(f"{path}: this is a workbook or an archive; save the sheet as CSV")
            encoding = webencodings.iter_decode([_head(file)], "utf-8")[1].name
            text = stack.enter_context(io.TextIOWrapper(file, encoding, "replace", newline=""))
            for number, line in enumerate(iter(partial(text.readline, _MAX_LINE), ""), 1):
                if len(line) == _MAX_LINE:
                    raise UserError(f"{path}:{number}: the line is longer than the limit of 1 MiB")
                yield line.removeprefix("\ufeff")
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise UserError(f"{path}: the gzip file is damaged or cut off ({error})") from None


def _head(file: IO[bytes]) -> bytes:
    return cast(io.BufferedReader, file).peek(4)[:4]


def _records(path: Path) -> _Records:
    """Passes over titles, up to the first line that shows what the file is."""
    lines, titles = text_lines(path), 0
    for number, line in enumerate(lines, 1):
        if line.lstrip().startswith("{"):
            if titles:
                raise UserError(f"{path}:{number}: the lines above this one are no JSON objects")
            return _json_records(path, chain([line], lines), number)
        if "".join(line.split())[:2] in ("[", "[{"):
            raise UserError(f"{path}: this is one JSON list; write an object a line (jq -c '.[]' does that)")
        is_comment = line.startswith("#")
        for separator in _SEPARATORS:
            cells = _split(line, separator)
            if columns := _columns(cells):
                return _table_records(path, lines, number + 1, separator, columns, cells)
            if not is_comment and (columns := _unheaded_columns(cells)):
                if titles:
                    break  # the line above is a header that we don't know, or a row with a mistake
                return _table_records(path, chain([line], lines), number, separator, columns, cells, False)
        titles += bool(line.strip(_SEPARATORS + ' \r\n"')) and not is_comment
        if titles > _MAX_LINES_ABOVE_HEADER:
            break
    if titles:
        raise UserError(f"{path}: found no header that names the columns `url` and `label`")
    return iter(())


def _split(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line.rstrip()], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []


def _columns(headings: Sequence[str]) -> list[int] | None:
    """Where each field stands; -1 for one that is absent."""
    names = ["_".join(name.lower().replace("-", " ").split()).strip("#_") for name in headings]
    found = [next((names.index(a) for a in aliases if a in names), -1) for aliases in _HEADINGS.values()]
    if found[3] == found[0]:  # `site` is the URL itself
        found[3] = -1
    return found if min(found[:2]) >= 0 else None


def _unheaded_columns(cells: Sequence[str]) -> list[int] | None:
    """Two columns need no header, in either order."""
    is_label = [cell.strip().lower() in LABELS for cell in cells]
    if is_label not in ([False, True], [True, False]):
        return None
    return [is_label.index(False), is_label.index(True), *[-1] * (len(_HEADINGS) - 2)]


def _table_records(
    path: Path,
    lines: Iterator[str],
    first: int,
    separator: str,
    columns: list[int],
    header: list[str],
    headed: bool = True,
) -> _Records:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    pick, width, number = itemgetter(*columns), len(header), first
    try:
        for cells in reader:
            if (
                "".join(cells).strip()
                and not _is_comment(cells, columns)
                and not (headed and cells == header)
            ):
                if len(cells) != width:
                    if "".join(cells[width:]).strip():
                        problem = f"more than {width} cells; put quotes around one that holds {separator!r}"
                        raise UserError(f"{path}:{number}: {problem}")
                    cells += [""] * (width - len(cells))
                cells.append("")  # what column -1 reads
                if "\n" in cells[columns[0]].strip():
                    raise csv.Error("the URL runs over several lines")
                yield number, pick(cells)
            number = first + reader.line_num
    except csv.Error as error:
        raise UserError(f"{path}:{number}: a quote is left open, or a cell is too long ({error})") from None


def _is_comment(cells: list[str], columns: list[int]) -> bool:
    """A labelled row whose first column is, say, a ticket's `#1042` is none."""
    if not cells[0].startswith("#"):
        return False
    url, label = columns[:2]
    return not (url and label < len(cells) and cells[label].strip().lower() in LABELS)


def _json_records(path: Path, lines: Iterator[str], first: int) -> _Records:
    keys: list[str] = []
    columns = None
    for number, line in enumerate(lines, first):
        if not line.strip() or line.lstrip().startswith(("#", "//")):
            continue
        try:
            item = orjson.loads(line.strip().removesuffix(","))
        except orjson.JSONDecodeError as error:
            raise UserError(f"{path}:{number}: not one JSON object on one line ({error.msg})") from None
        if isinstance(item, dict) and list(item) != keys:
            columns = _columns(keys := list(item))
        if columns is None or not isinstance(item, dict):
            raise UserError(f'{path}:{number}: expected an object with "url" and "label"')
        values = [*item.values(), None]
        if not isinstance(values[columns[0]], str):
            raise UserError(f'{path}:{number}: "url" must be a string')
        yield number, ["" if values[column] is None else str(values[column]) for column in columns]
