"""The history says who changed what, and when. An entry never names a client."""

import time
from typing import Literal, NamedTuple

import sqlalchemy as sa

from verdictd.store.database import Serial, metadata

Kind = Literal["policy", "model", "override", "token", "privacy"]

history = sa.Table(
    "history",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("at", sa.Double, nullable=False, index=True),
    sa.Column("actor", sa.Text, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("summary", sa.Text, nullable=False),
)


class HistoryEntry(NamedTuple):
    at: float
    actor: str
    kind: Kind
    summary: str


def record_change(connection: sa.Connection, actor: str, kind: Kind, summary: str) -> None:
    """Call this in the transaction that makes the change, so that neither stands without the other."""
    connection.execute(history.insert().values(at=time.time(), actor=actor, kind=kind, summary=summary))


def changes(
    connection: sa.Connection, start: float = 0, end: float = float("inf"), limit: int | None = None
) -> list[HistoryEntry]:
    """Returns the newest first."""
    query = sa.select(*history.c[HistoryEntry._fields]).where(history.c.at >= start, history.c.at < end)
    return [
        HistoryEntry(*row) for row in connection.execute(query.order_by(history.c.id.desc()).limit(limit))
    ]
