"""This module writes a period's report: an HTML page that links to nothing, and CSV tables."""

import csv
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple, Self

import sqlalchemy as sa
from jinja2 import Environment, PackageLoader, StrictUndefined

from verdictd.base.text import as_text
from verdictd.quality.formats import percent
from verdictd.quality.maths.confusion import TARGETS
from verdictd.quality.maths.figures import ENOUGH_LABELS, RATIOS, Evidence, Ratio
from verdictd.quality.maths.labels import LEVELS, SOURCES, Source
from verdictd.quality.tables.audit import traffic_before
from verdictd.quality.tables.evidence import WrongVerdict, read_evidence, worst_mistakes
from verdictd.store.history import HistoryEntry, changes

_MISTAKES_OF_A_KIND = 20


class Line(NamedTuple):
    source: Source
    level: str
    category: str
    name: str
    now: Ratio
    before: Ratio


@dataclass(frozen=True)
class Report:
    """`previous_start`, `start` and `end` mark two periods of one length. Neither holds its end."""

    previous_start: datetime
    start: datetime
    end: datetime
    decisions: int
    evidence: dict[Source, Evidence]
    previous: dict[Source, Evidence]
    mistakes: list[WrongVerdict]
    #: Oldest first.
    changes: list[HistoryEntry]

    @classmethod
    def read(cls, connection: sa.Connection, start: float, end: float, zone: tzinfo | None) -> Self:
        """With no `zone`, times are this machine's."""
        first, last = (datetime.fromtimestamp(at, zone) for at in (start, end))
        earlier = (first - (last - first)).timestamp()  # by the wall clock, so that days stay whole
        return cls(
            local_time(earlier, zone),
            local_time(start, zone),
            local_time(end, zone),
            int((traffic_before(connection, end) - traffic_before(connection, start)).sum()),
            {source: read_evidence(connection, source, start, end) for source in SOURCES},
            {source: read_evidence(connection, source, earlier, start) for source in SOURCES},
            worst_mistakes(connection, start, end, _MISTAKES_OF_A_KIND),
            [
                c
                for c in reversed(changes(connection, start, end))
                if c.kind in ("model", "policy", "override")
            ],
        )

    def lines(self) -> Iterator[Line]:
        for source, level, target in product(reversed(SOURCES), LEVELS, TARGETS):
            figures = [
                period[source].levels[level].figures[target] for period in (self.evidence, self.previous)
            ]
            for name in RATIOS:
                yield Line(source, level, target, name, *(getattr(figure, name) for figure in figures))


def local_time(at: float, zone: tzinfo | None) -> datetime:
    return datetime.fromtimestamp(at, zone).astimezone(zone)


def thinness(ratio: Ratio) -> str:
    """Why a ratio is not shown; empty if it is."""
    if ratio.labels_needed:
        return f"too few labels: {ratio.labels_needed} more needed"
    if math.isnan(ratio.value):
        return "too few labels: at least 1 more needed, as allowed or blocked traffic has none"
    return ""


_RATIO_HEADINGS = ("value", "low", "high", "labels", "labels_needed", "note")


def write_report(report: Report, zone: tzinfo | None, page: Path) -> list[Path]:
    """The tables go beside the page, under its name. Returns all that was written."""
    moment = partial(local_time, zone=zone)
    templates = Environment(
        loader=PackageLoader("verdictd.quality"), autoescape=True, undefined=StrictUndefined
    )
    templates.filters |= {"percent": percent, "thinness": thinness, "moment": moment, "number": "{:,}".format}
    page.write_text(
        templates.get_template("report.html").render(report=report, enough=ENOUGH_LABELS), "utf-8"
    )
    period = report.start.isoformat(), report.end.isoformat()
    headings = (
        *("from", "to", "source", "level", "category", "figure"),
        *_RATIO_HEADINGS,
        *(f"previous_{name}" for name in _RATIO_HEADINGS),
    )
    figures = ((*period, *line[:4], *_cells(line.now), *_cells(line.before)) for line in report.lines())
    changed = ((moment(change.at).isoformat(timespec="seconds"), *change[1:]) for change in report.changes)
    return [
        page,
        _write_table(page.with_name(f"{page.stem}.csv"), headings, figures),
        _write_table(page.with_name(f"{page.stem}_errors.csv"), WrongVerdict._fields, report.mistakes),
        _write_table(page.with_name(f"{page.stem}_changes.csv"), HistoryEntry._fields, changed),
    ]


def _cells(ratio: Ratio) -> tuple[object, ...]:
    note = thinness(ratio)
    shown = ["" if note else f"{number:.6g}" for number in ratio[:3]]
    return *shown, ratio.labels, max(ratio.labels_needed, int(bool(note))), note


def _write_table(path: Path, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Path:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([headings, *([as_text(str(cell)) for cell in row] for row in rows)])
    return path
