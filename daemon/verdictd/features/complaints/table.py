"""Users' "this is wrong" reports, waiting for review. None names who sent it, and none is a label."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from verdictd.store.database import Database, Serial, metadata
from verdictd.store.wiping import forget

MAX_OPEN_REPORTS = 5000

reports = sa.Table(
    "reports",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("url", sa.Text, nullable=False),
    sa.Column("group_name", sa.Text, nullable=False),
    sa.Column("verdict", sa.Text, nullable=False),
    sa.Column("category", sa.Text),
    sa.Column("reason", sa.Text, nullable=False),
    sa.Column("note", sa.Text, nullable=False),
    sa.Column("receipt", sa.Text),
    sa.Column("times", sa.Integer, nullable=False),
    sqlite_autoincrement=True,  # so that closing a report twice can't close its successor
)

_LOCK = 0x726570
_KEPT_NOTE_LENGTH = 1500


class Complaint(NamedTuple):
    at: float
    #: Without credentials or query.
    url: str
    group_name: str
    verdict: str
    category: str | None
    reason: str
    note: str
    #: The id of the decision that was served for `url`.
    receipt: str | None


def file_report(database: Database, complaint: Complaint) -> bool:
    """False if there is no room. Reports of one URL from one group share a row, a note to a line."""
    same = (reports.c.url == complaint.url) & (reports.c.group_name == complaint.group_name)
    with database.write(_LOCK) as connection:
        if earlier := connection.execute(reports.select().where(same)).first():
            notes = dict.fromkeys(filter(None, [*earlier.note.split("\n"), complaint.note]))
            note = "\n".join(notes)[:_KEPT_NOTE_LENGTH]
            connection.execute(reports.update().where(same).values(note=note, times=reports.c.times + 1))
        elif count_open(connection) < MAX_OPEN_REPORTS:
            connection.execute(reports.insert().values(**complaint._asdict(), times=1))
        else:
            return False
    return True


def open_reports(connection: sa.Connection, limit: int) -> Sequence[sa.Row[Any]]:
    """The most often reported first, and then the oldest."""
    order = reports.c.times.desc(), reports.c.id
    return connection.execute(reports.select().order_by(*order).limit(limit)).all()


def count_open(connection: sa.Connection) -> int:
    return connection.scalar(sa.select(sa.func.count()).select_from(reports)) or 0


def close_report(connection: sa.Connection, report_id: int) -> bool:
    """Forgets it. False if it was closed already."""
    return forget(connection, reports.delete().where(reports.c.id == report_id)) > 0


def expire_reports(connection: sa.Connection, cutoff: float) -> None:
    forget(connection, reports.delete().where(reports.c.at < cutoff))
