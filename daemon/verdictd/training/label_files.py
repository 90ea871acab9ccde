"""Reads label files: CSV, TSV and JSON Lines, plain or gzipped, and lists of URLs, a row at a time.

The content tells the format, never the name. What can't be read for certain is refused with its line.
"""

import csv
import gzip
import io
import re
import sys
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from itertools import chain, count, islice
from operator import itemgetter
from pathlib import Path
from shlex import quote
from typing import IO, NamedTuple, cast

import orjson
import webencodings

from verdictd.base.errors import UserError
from verdictd.base.terminal import notice
from verdictd.lists.dialects import read_line
from verdictd.lists.table import EXCEPTION
from verdictd.training.label_names import (
    AS_WRITTEN,
    MOST_LABELS,
    SKIP,
    STANDARD_LABELS,
    LabelMap,
    advice_on,
    check_label,
    contradicts,
    label_columns,
)
from verdictd.urls.canonical import Url, parse_url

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
#: Popularity lists such as Tranco have lines like `1,site.example`.
_RANKED = re.compile(r'"?\d+(?:\.0+|E\+\d+)?"?([\t,;]) *[^\s,;]+\.[^\s,;]+[\s,;]*')
_WHOLE_URL = re.compile(r'\s*"?(https?://[^\s"]+)"?\s*', re.I)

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


def named_files(files: Sequence[Path] | None, lists: Sequence[str] | None) -> list[tuple[Path, str]]:
    """Returns each file with the label that `--list CLASS=FILE` gives it, or with an empty one."""
    pairs = [text.partition("=") for text in lists or ()]
    if not all(label.strip() and path for label, _, path in pairs):
        raise UserError("--list takes CLASS=FILE, such as gambling=casinos.txt")
    listed = [(Path(path).expanduser(), label.strip().lower()) for label, _, path in pairs]
    return [(path, "") for path in files or () if path not in dict(listed)] + listed


def read_labelled(
    path: Path,
    skipped: Callable[[str], None] | None = None,
    check: Callable[[str], None] = check_label,
    label_map: LabelMap = AS_WRITTEN,
    label_of_all: str = "",
) -> Iterator[Row]:
    """Yields the rows of a file, or of standard input for `-`. `check` sees each further label once.

    A row whose URL is none is an error, unless `skipped` is there to be told of it.
    """

    def skip(number: int, error: UserError) -> None:
        if skipped is None:
            raise UserError(f"{path}:{number}: {error}") from None
        skipped(f"{path}:{number}: {error}")

    if label_of_all:
        rows = _of_one_label(path, label_of_all, check, skip)
    else:
        rows = _mapped(path, _records(path, text_lines(path), label_map.column), label_map, check)
    for number, (text, label, *rest) in rows:
        if "\ufffd" in text:
            raise UserError(f"{path}:{number}: the URL is not UTF-8; save the file as UTF-8")
        try:
            url = parse_url(text)
        except UserError as error:
            skip(number, error)
        else:
            yield Row(number, url, text, label, *rest)


def _mapped(path: Path, records: _Records, label_map: LabelMap, check: Callable[[str], None]) -> _Records:
    """Reads on past a label that is refused, so that one message covers all of the file's labels."""
    label_map.check_new_labels(check)
    accepted, mapped = set(STANDARD_LABELS), Counter(dict.fromkeys(label_map.names, 0))
    refused: dict[str, str] = {}
    for number, cells in records:
        text, label, *rest = map(str.strip, cells)
        if (label := label.lower()) in mapped:
            mapped[label] += 1
            if (label := label_map.names[label]) == SKIP:
                continue
        elif label not in accepted and label not in refused:
            try:
                (check if label else check_label)(label)
                accepted.add(label)
            except UserError as error:
                refused[label] = f"{path}:{number}: {error}"
        if not refused:
            yield number, [text, label, *rest]
        elif len(refused) > MOST_LABELS:
            break
    if refused:
        advice = advice_on(refused, accepted)
        if len(refused) > MOST_LABELS:
            advice = f"If another column has the labels, name it with --label-column. {_if_unlabelled(path)}"
        raise UserError(f"{next(iter(refused.values()))}\n{advice}")
    if mapped:
        counts = (f"{old}={label_map.names[old]}: {rows:,}" for old, rows in mapped.items())
        notice(f"Rows of {path} that --map-label met: {', '.join(counts)}")


def _of_one_label(
    path: Path, label: str, check: Callable[[str], None], skip: Callable[[int, UserError], None]
) -> _Records:
    """Refuses a table whose own labels say otherwise. It may be sorted, so only its end can tell."""
    if label not in STANDARD_LABELS:
        check(label)
    values = defaultdict[str, set[str]](set)
    for number, cells in _list_records(path, _noting_values(text_lines(path), values), skip):
        text, own, *rest = map(str.strip, cells)
        if own.lower() in STANDARD_LABELS and own.lower() != label:
            raise UserError(
                f"{path}:{number}: this row says {own!r}, not {label!r}; give the file without --list"
            )
        yield number, [text, label, *rest]
    for heading in label_columns(values):
        if contradicts(values[heading], label):
            said = ", ".join(repr(value[:40]) for value in sorted(values[heading]))
            advice = f"Give the file without --list, and add: --label-column {quote(heading)}"
            if heading.isdigit():
                advice = "Head its columns `url` and `label`, and give the file without --list"
            raise UserError(
                f"{path}: the rows are not all {label!r}: column {heading!r} says {said}\n{advice}"
            )


def _noting_values(lines: Iterable[str], values: defaultdict[str, set[str]]) -> Iterator[str]:
    """Yields the lines, and notes each column's first few values under its heading, or else its number."""
    separator, headings = "", list[str]()
    for number, line in enumerate(lines):
        yield line
        cells: dict[str, object] = {}
        if line.lstrip().startswith("{"):
            with suppress(orjson.JSONDecodeError):
                cells = orjson.loads(line.strip().removesuffix(","))
        elif not headings and number <= _MAX_LINES_ABOVE_HEADER and (header := _header(line)):
            separator, _, headings = header
            values.clear()
        elif not line.startswith("#") and (mark := separator or max(_SEPARATORS, key=line.count)) in line:
            row = _split(line, mark)
            cells = dict(zip(headings or map(str, count(1)), row, strict=False)) if row != headings else {}
        for heading, cell in cells.items():
            value, noted = str(cell).strip().lower(), values[heading.strip()]
            if value and (len(noted) <= MOST_LABELS or value == "benign"):
                noted.add(value)


def _if_unlabelled(path: Path) -> str:
    option = quote(f"phishing={path}")
    return f"If all its URLs are of one kind, such as phishing, add: --list {option}"


def text_lines(path: Path) -> Iterator[str]:
    """Yields the lines of a file, each with its ending. A pasted Markdown fence counts as empty."""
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
                yield "\n" if line.startswith("```") else line.removeprefix("\ufeff")
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise UserError(f"{path}: the gzip file is damaged or cut off ({error})") from None


def _head(file: IO[bytes]) -> bytes:
    return cast(io.BufferedReader, file).peek(4)[:4]


def _list_records(path: Path, lines: Iterator[str], skip: Callable[[int, UserError], None]) -> _Records:
    """Reads a file that needs no labels: a table with a column of URLs, or a list in a policy's dialects."""
    head = list(islice(lines, _MAX_LINES_ABOVE_HEADER + 1))
    for number, line in enumerate(head, 1):
        if line.lstrip().startswith("{"):
            return _json_records(path, chain(head, lines), 1, None)
        if found := _header(line):
            return _table_records(path, chain(head[number:], lines), number + 1, *found)
        if ranked := _RANKED.fullmatch(line):
            header, rest = ["rank", "url"], chain(head[number - 1 :], lines)
            return _table_records(path, rest, number, ranked[1], _columns(header), header)
        if not line.startswith("#") and any(map(_is_url, re.split(f"[{_SEPARATORS}]", line))):
            break  # the entries have begun, and none may be taken for a title
    return _entry_records(chain(head, lines), skip)


def _entry_records(lines: Iterator[str], skip: Callable[[int, UserError], None]) -> _Records:
    for number, line in enumerate(lines, 1):
        if whole := _WHOLE_URL.fullmatch(line):
            yield number, [whole[1], ""]
            continue
        try:
            yield from (
                (number, [str(entry), ""]) for entry, flags in read_line(line) if not flags & EXCEPTION
            )
        except UserError as error:
            skip(number, error)


def _header(line: str) -> tuple[str, list[int], list[str]] | None:
    """Returns the separator, columns and headings of a line that names a column of URLs."""
    for separator in _SEPARATORS:
        cells = _split(line, separator)
        columns = _columns(cells)
        if columns[0] >= 0 and not _is_url(cells[0]) and (len(cells) > 1 or not line.startswith("#")):
            return separator, columns, cells
    return None


def _records(path: Path, lines: Iterator[str], label_column: str) -> _Records:
    """Passes over titles, up to the first line that shows what the file is."""
    titles, passed = 0, list[str]()
    for number, line in enumerate(lines, 1):
        if line.lstrip().startswith("{"):
            if titles:
                raise UserError(f"{path}:{number}: the lines above this one are no JSON objects")
            return _json_records(path, chain([line], lines), number, label_column)
        if "".join(line.split())[:2] in ("[", "[{"):
            raise UserError(f"{path}: this is one JSON list; write an object a line (jq -c '.[]' does that)")
        is_comment = line.startswith("#")
        for separator in _SEPARATORS:
            cells = _split(line, separator)
            if min((columns := _columns(cells, label_column))[:2]) >= 0:
                return _table_records(path, lines, number + 1, separator, columns, cells)
            if not is_comment and (unheaded := _unheaded_columns(cells)):
                if titles:
                    break  # the line above is a header that we don't know, or a row with a mistake
                return _table_records(path, chain([line], lines), number, separator, unheaded, cells, False)
        passed.append(line)
        titles += bool(line.strip(_SEPARATORS + ' \r\n"')) and not is_comment
        if titles > _MAX_LINES_ABOVE_HEADER:
            break
    if titles:
        problem = f"{path}: found no header that names the columns `url` and `label`"
        raise UserError(f"{problem}\n{_advice_on_columns(path, passed)}")
    return iter(())


def _advice_on_columns(path: Path, lines: list[str]) -> str:
    values = defaultdict[str, set[str]](set)
    list(_noting_values(lines, values))
    likely = [name for name in label_columns(values) if not name.isdigit()][-3:]
    advice = [f"If the labels are under {name!r}, add: --label-column {quote(name)}" for name in likely]
    return "\n".join([*advice, _if_unlabelled(path)])


def _split(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line.rstrip()], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []


def _columns(headings: Sequence[str], label_column: str | None = None) -> list[int]:
    """Returns where each field stands, or -1 for one that is absent."""
    names = list(map(_plain, headings))
    fields = _HEADINGS | {"label": (_plain(label_column), *_HEADINGS["label"])} if label_column else _HEADINGS
    found = [next((names.index(a) for a in aliases if a in names), -1) for aliases in fields.values()]
    if found[3] == found[0]:  # `site` is the URL itself
        found[3] = -1
    return found


def _plain(heading: str) -> str:
    return "_".join(heading.lower().replace("-", " ").split()).strip("#_")


def _unheaded_columns(cells: Sequence[str]) -> list[int] | None:
    """Two columns need no header, in either order."""
    for url, label in ((0, 1), (1, 0)):
        if len(cells) >= 2 and not "".join(cells[2:]).strip() and _is_labelled(cells[url], cells[label]):
            return [url, label, *[-1] * (len(_HEADINGS) - 2)]
    return None


def _is_labelled(url: str, label: str) -> bool:
    """Tells a row from a title or a comment. Any word could be a label, so a new one needs a likely URL."""
    if (label := label.strip().lower()) in STANDARD_LABELS:
        return url.strip().lower() not in STANDARD_LABELS
    return bool(re.fullmatch(r"-?\d|[^\W\d_][\w -]{0,63}", label)) and _is_url(url)


def _is_url(text: str) -> bool:
    with suppress(UserError):
        return not text.strip().isdigit() and "." in parse_url(text.strip()).host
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
    if not url or max(url, label) >= len(cells):
        return True
    return not (_is_url(cells[url]) if label < 0 else _is_labelled(cells[url], cells[label]))


def _json_records(path: Path, lines: Iterator[str], first: int, label_column: str | None) -> _Records:
    """A `label_column` of None says that the objects need no label."""
    keys: list[str] = []
    columns = _columns(keys)
    for number, line in enumerate(lines, first):
        if not line.strip() or line.lstrip().startswith(("#", "//")):
            continue
        try:
            item = orjson.loads(line.strip().removesuffix(","))
        except orjson.JSONDecodeError as error:
            raise UserError(f"{path}:{number}: not one JSON object on one line ({error.msg})") from None
        if isinstance(item, dict) and list(item) != keys:
            columns = _columns(keys := list(item), label_column)
        if columns[0] < 0 or not isinstance(item, dict):
            raise UserError(f'{path}:{number}: expected an object with "url" and "label"')
        if columns[1] < 0 and label_column is not None:
            raise UserError(f'{path}:{number}: the object has no "label"\n{_advice_on_columns(path, [line])}')
        values = [*item.values(), None]
        if not isinstance(values[columns[0]], str):
            raise UserError(f'{path}:{number}: "url" must be a string')
        yield number, ["" if values[column] is None else str(values[column]) for column in columns]
