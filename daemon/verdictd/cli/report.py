"""`verdictd report` writes a period's quality as HTML and CSV, straight from the database."""

import time
from pathlib import Path
from typing import Annotated

import typer

from verdictd.base.errors import UserError
from verdictd.base.state_folder import StateFolder
from verdictd.cli import options

_DEFAULT_DAYS = 30
#: These are the Unix times of 1970 and of 2500. With the period before, all then fits a `datetime`.
_EARLIEST, _LATEST = 0, 16_725_225_600


def command(
    first: Annotated[
        str | None,
        typer.Option(
            "--from", metavar="DATE", help="The first day, or a time. Default: 30 days before the end."
        ),
    ] = None,
    last: Annotated[
        str | None, typer.Option("--to", metavar="DATE", help="The last day, or a time. Default: today.")
    ] = None,
    out: Annotated[
        Path, typer.Option("--out", "-o", metavar="DIR|FILE.html", help="The CSV files go beside the page.")
    ] = Path(),
    timezone: Annotated[str | None, typer.Option(metavar="ZONE", help="Default: this machine's.")] = None,
    state: options.State = None,
    database: options.Database = None,
) -> None:
    """Write a period's precision, recall, worst errors and changes as HTML and CSV."""
    from verdictd.policy.times import parse_moment, parse_zone
    from verdictd.quality.report import Report, local_time, write_report
    from verdictd.store.database import Database

    zone = parse_zone(timezone) if timezone else None
    end = parse_moment(last or f"{local_time(time.time(), zone):%F}", zone, end_of_day=True)
    start = parse_moment(first, zone) if first else end - _DEFAULT_DAYS * 86_400
    if start >= end:
        raise UserError("--from must be before --to")
    if start < _EARLIEST - 86_400 or end > _LATEST:
        raise UserError("--from and --to must lie between the years 1970 and 2500")
    with (
        Database.opened(StateFolder.at(state), database, create=False) as opened,
        opened.read() as connection,
    ):
        # Labels are counted by the minute: one that the period touches is in it.
        report = Report.read(connection, start - start % 60, end + -end % 60, zone)
    if out.is_dir() or out.suffix.lower() not in (".html", ".htm"):
        out /= f"report-{report.start:%F}-to-{local_time(end - 1, zone):%F}.html"
    out.parent.mkdir(parents=True, exist_ok=True)
    print(*write_report(report, zone, out), sep="\n")
