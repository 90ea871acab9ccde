"""Makes one data set of label files, plain lists and stored labels."""

import math
import re
from array import array
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache, partial
from pathlib import Path
from sys import intern

import numpy as np

from verdictd.base.errors import UserError
from verdictd.base.state_folder import StateFolder
from verdictd.base.terminal import notice, working
from verdictd.quality.tables.labels import training_labels
from verdictd.store.database import Database
from verdictd.training.dataset import Dataset, TooFewLabelsError, classes_for
from verdictd.training.label_files import Row, named_files, read_labelled
from verdictd.training.label_names import AS_WRITTEN, LabelMap, check_label
from verdictd.urls.canonical import Url, parse_url, site_of

#: A notice is told what was left out, and why.
Notice = Callable[[str], None]

_RANK = re.compile(r"(\d{1,9}|\d{1,3}(?:[,. '\xa0\u202f]\d{3}){1,2})(?:[.,]0{1,2})?", re.A)
_DATE_FORMS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y"),
)
#: A spreadsheet writes a date as a count of days, in which this is 1 January 1970.
_SPREADSHEET_EPOCH = 25_569
_CLOCK_FORMS = ("%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p")


@dataclass(frozen=True)
class LabelSources:
    """These are the places where a command was told to find labels."""

    files: list[Path] | None
    #: Each is CLASS=FILE.
    lists: list[str] | None = None
    feedback: bool = False
    include_audit: bool = False
    label_map: LabelMap = AS_WRITTEN

    @property
    def name(self) -> str:
        names = [path.name for path, _ in named_files(self.files, self.lists)]
        return ", ".join(names + ["stored labels"] * (self.feedback or self.include_audit))

    def read(
        self, state: StateFolder, database: str | None, known: Collection[str], *, timed: bool = False
    ) -> Dataset:
        """A label that is nearly one of the `known` categories is refused as a slip."""
        if not self.name:
            raise UserError("give labels: a FILE, --list CLASS=FILE, or --feedback")
        with working(f"Reading {self.name}"):
            parts = [
                dataset_of_file(
                    path, notice, known, timed=timed, label_map=self.label_map, label_of_all=label
                )
                for path, label in named_files(self.files, self.lists)
            ]
            if self.feedback or self.include_audit:
                with Database.opened(state, database, create=False) as opened, opened.read() as connection:
                    parts.append(dataset_of_stored(training_labels(connection, self.include_audit), notice))
            data = parts[0] if len(parts) == 1 else Dataset.joined(parts)
        if not len(data):
            raise TooFewLabelsError(f"too few labels: found none in {self.name}")
        return data


def dataset_of_file(
    path: Path,
    notice: Notice,
    known: Collection[str] = (),
    *,
    timed: bool = False,
    label_map: LabelMap = AS_WRITTEN,
    label_of_all: str = "",
) -> Dataset:
    """Rows that hold no URL are left out, as public lists always have a few."""
    skipped: list[str] = []
    rows = read_labelled(path, skipped.append, partial(check_label, known=known), label_map, label_of_all)
    return _collect(rows, skipped, str(path), notice, timed and not label_of_all)


def dataset_of_stored(labels: Iterable[tuple[str, str, float]], notice: Notice) -> Dataset:
    """Takes the URL, label and time of each stored label, oldest first. A URL's latest label counts."""
    latest = {text: (label, at) for text, label, at in labels}
    rows = (Row(0, parse_url(text), text, label, time=str(at)) for text, (label, at) in latest.items())
    return _collect(rows, [], "feedback", notice, timed=True)


def _collect(rows: Iterable[Row], skipped: list[str], origin: str, notice: Notice, timed: bool) -> Dataset:
    """`skipped` fills with the faults of unreadable rows as the others are read."""
    urls: list[Url] = []
    sites, sources, names, ranks, times = [], [], [], array("i"), array("d")
    unsure, name = 0, Path(origin).name
    for row in rows:
        if row.label == "unsure":
            unsure += 1
        else:
            urls.append(row.url)
            names.append(intern(row.label))
            sites.append(_site(row))
            sources.append(intern(row.source) or name)
            try:
                ranks.append(_rank(row.rank) if row.rank else 0)
                if timed:
                    times.append(_seconds(row.time))
            except ValueError as error:
                raise UserError(f"{origin}:{row.line}: {error}") from None
    if unsure:
        notice(f"Rows of {origin} left out as `unsure`: {unsure:,}")
    if skipped:
        notice(f"Rows left out as unreadable: {len(skipped):,}. The first is {skipped[0]}")
    when = np.array(times, np.float64) if timed else None
    classes = classes_for(names)
    labels = np.array([classes.index(name) for name in names], np.int8)
    return Dataset(urls, classes, labels, sites, sources, np.array(ranks, np.int32), when)


def _site(row: Row) -> str:
    """A `site` column counts only where it names the row's host, and not, say, a school."""
    host, site = row.url.host, row.site.lower()
    return site if site and f".{host}".endswith(f".{site}") else site_of(row.url)


def _rank(text: str) -> int:
    if number := _RANK.fullmatch(text):
        return int(re.sub(r"\D", "", number[1]))
    with suppress(ValueError):
        if 0 <= (value := float(text)) < 1e9 and value.is_integer():
            return int(value)
    if text.lower() in ("-", "na", "n/a", "#n/a", "nan", "none", "null"):
        return 0
    raise ValueError(f"the rank {text[:40]!r} is no whole number")


@lru_cache(maxsize=4096)
def _seconds(text: str) -> float:
    """A time without a zone is UTC."""
    if not text:
        raise ValueError("a split by time needs a `time` column, filled in every row")
    with suppress(ValueError):
        if (len(text) != 8 or not text.isdigit()) and math.isfinite(seconds := float(text)):
            return seconds if seconds > 1e6 else (seconds - _SPREADSHEET_EPOCH) * 86_400
    with suppress(ValueError):
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    readings = set()
    clock_forms = [f" {form}" for form in _CLOCK_FORMS] if ":" in text else [""]
    for form in (date + clock for date in _DATE_FORMS for clock in clock_forms):
        with suppress(ValueError):
            readings.add(datetime.strptime(text, form).replace(tzinfo=UTC).timestamp())
    if len(readings) != 1:
        problem = "could have its day or its month first" if readings else "can't be read"
        raise ValueError(f"the time {text[:40]!r} {problem}; write it as 2027-01-31 or 2027-01-31T14:00")
    return readings.pop()
