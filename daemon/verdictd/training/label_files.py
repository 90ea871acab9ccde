"""Reads label files: CSV, TSV and JSON Lines, plain or gzipped, a row at a time.

The content tells the format, never the name. What can't be read for certain is refused with its line.
"""

import csv
import gzip
import io
import re
import sys
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, suppress
from difflib import get_close_matches
from functools import partial
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import IO, NamedTuple, cast

import orjson
import webencodings

from verdictd.base.errors import UserError
from verdictd.base.vocabulary import STANDARD_CATEGORIES
from verdictd.urls.canonical import Url, parse_url

STANDARD_LABELS = ("benign", *STANDARD_CATEGORIES, "unsure")
_CATEGORY_NAME = re.compile(r"(?!any$)[^\W\d_][\w -]{0,63}")
#: Other people's data sets say these for "benign". As a category, they would have good sites blocked.
_OTHER_WORDS_FOR_BENIGN = ("good", "safe", "clean", "legit", "legitimate", "normal", "allow", "allowed", "ok")
#: These headings stand for each field. Where a file has several of them, the first counts.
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

#: A record is a line number, and a cell for each of `_HEADINGS`.
_Records = Iterator[tuple[int, Sequence[str]]]


class Row(NamedTuple):
    line: int
    url: Url
    #: This is the URL as it was written.
    text: str
    #: This is in lower case.
    label: str
    #: This and the rest are as written, and empty where the file has no such column.
    id: str = ""
    site: str = ""
    source: str = ""
    rank: str = ""
    time: str = ""


def check_label(label: str, known: Collection[str] = ()) -> None:
    """Raises `UserError` unless the label is a known one, or could be the name of a new category."""
    labels = list(dict.fromkeys((*STANDARD_LABELS, *known)))
    if label in labels:
        return
    # A slip changes a word's length by one at most: `gamblng` is one, and `gaming` is not.
    meant = get_close_matches(label, [each for each in labels if abs(len(each) - len(label)) <= 1], 1, 0.8)
    if meant or label in _OTHER_WORDS_FOR_BENIGN:
        raise UserError(f"{label!r} is no label; did you mean {meant[0] if meant else 'benign'!r}?")
    if not _CATEGORY_NAME.fullmatch(label):
        found = f"{label[:40]!r} is no label" if label else "the label is missing"
        raise UserError(f"{found}; use one of {', '.join(labels)}, or a word that names a new category")


def read_labelled(
    path: Path, skipped: Callable[[str], None] | None = None, check: Callable[[str], None] = check_label
) -> Iterator[Row]:
    """Yields the rows of a file, or of standard input for `-`. `check` sees each further label once.

    A row whose URL is none is an error, unless `skipped` is there to be told of it.
    """
    accepted = set(STANDARD_LABELS)
    for number, cells in _records(path):
        text, label, *rest = map(str.strip, cells)
        if (label := label.lower()) not in accepted:
            try:
                (check if label else check_label)(label)
            except UserError as error:
                raise UserError(f"{path}:{number}: {error}") from None
            accepted.add(label)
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
    """Yields the lines of a file, each with its ending."""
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
    """Returns where each field stands, or -1 for one that is absent."""
    names = ["_".join(name.lower().replace("-", " ").split()).strip("#_") for name in headings]
    found = [next((names.index(a) for a in aliases if a in names), -1) for aliases in _HEADINGS.values()]
    if found[3] == found[0]:  # `site` is the URL itself
        found[3] = -1
    return found if min(found[:2]) >= 0 else None


def _unheaded_columns(cells: Sequence[str]) -> list[int] | None:
    """Two columns need no header, in either order."""
    for url, label in ((0, 1), (1, 0)):
        if len(cells) == 2 and _is_labelled(cells[url], cells[label]):
            return [url, label, *[-1] * (len(_HEADINGS) - 2)]
    return None


def _is_labelled(url: str, label: str) -> bool:
    """Tells a row from a title or a comment. Any word could be a label, so a new one needs a likely URL."""
    if (label := label.strip().lower()) in STANDARD_LABELS:
        return url.strip().lower() not in STANDARD_LABELS
    with suppress(UserError):
        check_label(label)
        return "." in parse_url(url.strip()).host
    return False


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
    return not (url and max(url, label) < len(cells) and _is_labelled(cells[url], cells[label]))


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
