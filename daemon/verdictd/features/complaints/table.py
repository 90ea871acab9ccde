"""Complaints wait here for review. None names who sent it, and none is a label."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from verdictd.store.database import Database, Serial, metadata
from verdictd.store.wiping import forget

MAX_OPEN_COMPLAINTS = 5000

complaints = sa.Table(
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
    sqlite_autoincrement=True,  # so that closing a complaint twice can't close its successor
)

_LOCK = 0x726570
_KEPT_NOTE_LENGTH = 1500


class Complaint(NamedTuple):
    at: float
    #: It has no credentials or query.
    url: str
    group_name: str
    verdict: str
    category: str | None
    reason: str
    note: str
    #: This is the id of the decision that was served for `url`.
    receipt: str | None


def file_complaint(database: Database, complaint: Complaint) -> bool:
    """Returns False if there is no room. Complaints of one URL from one group share a row and its notes."""
    same = (complaints.c.url == complaint.url) & (complaints.c.group_name == complaint.group_name)
    with database.write(_LOCK) as connection:
        if earlier := connection.execute(complaints.select().where(same)).first():
            notes = dict.fromkeys(filter(None, [*earlier.note.split("\n"), complaint.note]))
            note = "\n".join(notes)[:_KEPT_NOTE_LENGTH]
            connection.execute(
                complaints.update().where(same).values(note=note, times=complaints.c.times + 1)
            )
        elif count_open(connection) < MAX_OPEN_COMPLAINTS:
            connection.execute(complaints.insert().values(**complaint._asdict(), times=1))
        else:
            return False
    return True


def open_complaints(connection: sa.Connection, limit: int) -> Sequence[sa.Row[Any]]:
    """The commonest come first, and then the oldest."""
    order = complaints.c.times.desc(), complaints.c.id
    return connection.execute(complaints.select().order_by(*order).limit(limit)).all()


def count_open(connection: sa.Connection) -> int:
    return connection.scalar(sa.select(sa.func.count()).select_from(complaints)) or 0


def close_complaint(connection: sa.Connection, complaint_id: int) -> bool:
    """Forgets it. Returns False if it was closed already."""
    return forget(connection, complaints.delete().where(complaints.c.id == complaint_id)) > 0


def expire_complaints(connection: sa.Connection, cutoff: float) -> None:
    forget(connection, complaints.delete().where(complaints.c.at < cutoff))
