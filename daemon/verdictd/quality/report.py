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
from verdictd.base.vocabulary import STANDARD_CATEGORIES
from verdictd.quality.formats import percent
from verdictd.quality.maths.confusion import ANY
from verdictd.quality.maths.figures import ENOUGH_LABELS, RATIOS, Evidence, Ratio, covered_categories
from verdictd.quality.maths.labels import LEVELS, SOURCES, Source
from verdictd.quality.tables.audit import sampled_categories, traffic_before
from verdictd.quality.tables.evidence import WrongVerdict, read_evidence, wrong_verdicts
from verdictd.store.history import HistoryEntry, changes

_MISTAKES_OF_A_KIND = 20
_RATIO_HEADINGS = ("value", "low", "high", "labels", "labels_needed", "note")


class FigureLine(NamedTuple):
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
    #: The oldest comes first.
    changes: list[HistoryEntry]

    @classmethod
    def read(cls, connection: sa.Connection, start: float, end: float, zone: tzinfo | None) -> Self:
        """With no `zone`, times are this machine's."""
        first, last = (datetime.fromtimestamp(at, zone) for at in (start, end))
        earlier = (first - (last - first)).timestamp()  # by the wall clock, so that days stay whole
        now, before = (
            {source: read_evidence(connection, source, *period) for source in SOURCES}
            for period in ((start, end), (earlier, start))
        )
        sampled = sampled_categories(connection, start, end)
        categories = covered_categories(STANDARD_CATEGORIES, sampled, [*now.values(), *before.values()])
        history = reversed(changes(connection, start, end))
        return cls(
            local_time(earlier, zone),
            local_time(start, zone),
            local_time(end, zone),
            int((traffic_before(connection, end) - traffic_before(connection, start)).sum()),
            {source: each.covering(categories) for source, each in now.items()},
            {source: each.covering(categories) for source, each in before.items()},
            wrong_verdicts(connection, start, end, _MISTAKES_OF_A_KIND),
            [c for c in history if c.kind in ("model", "policy", "override")],
        )

    def lines(self) -> Iterator[FigureLine]:
        targets = *self.evidence["audit"].categories, ANY
        for source, level, target in product(reversed(SOURCES), LEVELS, targets):
            figures = [
                period[source].levels[level].figures[target] for period in (self.evidence, self.previous)
            ]
            for name in RATIOS:
                yield FigureLine(source, level, target, name, *(getattr(figure, name) for figure in figures))


def local_time(at: float, zone: tzinfo | None) -> datetime:
    return datetime.fromtimestamp(at, zone).astimezone(zone)


def why_not_shown(ratio: Ratio) -> str:
    """Returns the empty text for a ratio that is shown."""
    if ratio.labels_needed:
        return f"too few labels: {ratio.labels_needed} more needed"
    if math.isnan(ratio.value):
        return "too few labels: at least 1 more needed, as allowed or blocked traffic has none"
    return ""


def write_report(report: Report, zone: tzinfo | None, page: Path) -> list[Path]:
    """The tables go beside the page, under its name. Returns all that was written."""
    moment = partial(local_time, zone=zone)
    templates = Environment(
        loader=PackageLoader("verdictd.quality"), autoescape=True, undefined=StrictUndefined
    )
    templates.filters.update(
        percent=percent, why_not_shown=why_not_shown, moment=moment, number="{:,}".format
    )
    templates.get_template("report.html").stream(report=report, enough=ENOUGH_LABELS).dump(str(page), "utf-8")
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
    note = why_not_shown(ratio)
    shown = ["" if note else f"{number:.6g}" for number in ratio[:3]]
    return *shown, ratio.labels, max(ratio.labels_needed, int(bool(note))), note


def _write_table(path: Path, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Path:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([headings, *([as_text(str(cell)) for cell in row] for row in rows)])
    return path
