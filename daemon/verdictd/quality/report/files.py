"""A report as one HTML page that loads and links to nothing, and as CSV tables for a spreadsheet."""

import csv
from collections.abc import Iterable, Sequence
from datetime import tzinfo
from functools import partial
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from verdictd.base.spreadsheet import as_text
from verdictd.quality.formats import percent
from verdictd.quality.maths.figures import ENOUGH_LABELS, Ratio
from verdictd.quality.report.period import Report, local_time, thinness
from verdictd.quality.tables.evidence import Mistake
from verdictd.store.history import Change

_RATIO_HEADINGS = ("value", "low", "high", "labels", "labels_needed", "note")


def write_report(report: Report, zone: tzinfo | None, page: Path) -> list[Path]:
    """The tables go beside the page, under its name. Returns all that was written."""
    moment = partial(local_time, zone=zone)
    templates = Environment(
        loader=PackageLoader("verdictd.quality.report"), autoescape=True, undefined=StrictUndefined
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
        _write_table(page.with_name(f"{page.stem}_errors.csv"), Mistake._fields, report.mistakes),
        _write_table(page.with_name(f"{page.stem}_changes.csv"), Change._fields, changed),
    ]


def _cells(ratio: Ratio) -> tuple[object, ...]:
    note = thinness(ratio)
    shown = ["" if note else f"{number:.6g}" for number in ratio[:3]]
    return *shown, ratio.labels, max(ratio.labels_needed, int(bool(note))), note


def _write_table(path: Path, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Path:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([headings, *([as_text(str(cell)) for cell in row] for row in rows)])
    return path
