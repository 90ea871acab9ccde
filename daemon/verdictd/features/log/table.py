"""This table logs each BLOCK and WARN, with no credentials or query, for a stated time.

A row whose URL is empty only counts: it stands for a client's refusals of one kind, in one minute, that got
no rows of their own.
"""

import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from verdictd.store.database import Database, Serial, insert_tuples, metadata
from verdictd.store.documents import read_document, write_document
from verdictd.store.wiping import forget


def _client_index(name: str) -> sa.Index:
    known = sa.text(f"{name} IS NOT NULL")
    return sa.Index(f"ix_decision_log_{name}", name, "id", sqlite_where=known, postgresql_where=known)


decision_log = sa.Table(
    "decision_log",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("at", sa.Double, nullable=False, index=True),
    sa.Column("url", sa.Text, nullable=False),
    sa.Column("client", sa.Text),
    sa.Column("user_name", sa.Text),
    sa.Column("group_name", sa.Text, nullable=False),
    sa.Column("verdict", sa.Text, nullable=False),
    sa.Column("enforced", sa.Boolean, nullable=False),
    sa.Column("category", sa.Text),
    sa.Column("reason", sa.Text, nullable=False),
    sa.Column("rule", sa.Text),
    sa.Column("score", sa.Double),
    sa.Column("repeats", sa.Integer, nullable=False),
    _client_index("client"),
    _client_index("user_name"),
)

_COLUMNS = decision_log.c.keys()[1:]
_ROW = decision_log.c
#: These columns say who asked, and for what kind of site.
_SOURCE = _ROW.client, _ROW.user_name, _ROW.category
_DELETED_AT_ONCE = 20_000
_READ_AT_ONCE = 100_000
_BUSIEST = 100
_COUNTS_LOCK = 0x6C6F67
_TRIMMED = "log trimmed"


def append_rows(database: Database, rows: Sequence[tuple[object, ...]]) -> None:
    """Each row has the table's columns after `id`."""
    with database.write() as connection:
        insert_tuples(connection, decision_log, _COLUMNS, rows)


def add_counts(database: Database, rows: Sequence[tuple[Any, ...]]) -> None:
    """Each adds its `repeats` to the row that is otherwise the same, or becomes that row."""
    with database.write(_COUNTS_LOCK) as connection:
        for *cells, repeats in rows:
            same = dict(zip(_COLUMNS, cells, strict=False))
            # Joining the empty text keeps the planner off the client's index, and on the index on time.
            alike = ((_ROW[n] + "" if n in ("client", "user_name") else _ROW[n]) == same[n] for n in same)
            raised = decision_log.update().where(*alike).values(repeats=_ROW.repeats + repeats)
            if not connection.execute(raised).rowcount:
                connection.execute(decision_log.insert().values(**same, repeats=repeats))


def count_rows(database: Database) -> int:
    with database.read() as connection:
        return connection.execute(sa.select(sa.func.count()).select_from(decision_log)).scalar_one()


def trim(database: Database, surplus: int) -> int:
    """Deletes that many rows: first the oldest of the busiest clients, and then the oldest of all."""
    busiest, deleted = _busiest(database), 0
    # The busiest are cut down to one level, though not below the next client's.
    level = busiest.pop()[1] if len(busiest) > _BUSIEST else 1
    total = 0
    for number, (_, rows) in enumerate(busiest, 1):
        total += rows
        level = max(level, (total - surplus) // number)
    for source, rows in busiest:
        own = sa.and_(_ROW.url != "", *(column == cell for column, cell in zip(_SOURCE, source, strict=True)))
        deleted += _delete_oldest(database, own, min(rows - level, surplus - deleted))
    deleted += _delete_oldest(database, sa.true(), surplus - deleted)
    with database.write() as connection:
        write_document(connection, _TRIMMED, repr(time.time()))
    return deleted


def last_trimmed(database: Database) -> float:
    """Returns when rows were last deleted for want of room, or 0."""
    with database.read() as connection:
        return float(read_document(connection, _TRIMMED) or 0)


def purge_before(database: Database, cutoff: float) -> None:
    delete_rows(database, decision_log.c.at < cutoff)


def delete_rows(database: Database, which: sa.ColumnElement[bool]) -> int:
    """Deletes in short transactions, so that labels never wait long. Returns how many rows there were."""
    some = sa.select(decision_log.c.id).where(which).limit(_DELETED_AT_ONCE)
    total = 0
    while True:
        with database.write() as connection:
            removed = forget(connection, decision_log.delete().where(decision_log.c.id.in_(some)))
        total += removed
        if removed < _DELETED_AT_ONCE:
            return total


def _delete_oldest(database: Database, which: sa.ColumnElement[bool], rows: int) -> int:
    if rows <= 0:
        return 0
    oldest = sa.select(_ROW.id).where(which).order_by(_ROW.id).limit(rows).subquery()
    with database.read() as connection:
        last = connection.scalar(sa.select(sa.func.max(oldest.c.id))) or 0
    return delete_rows(database, which & (_ROW.id <= last))


def _busiest(database: Database) -> list[tuple[tuple[Any, ...], int]]:
    """Returns the sources with the most rows, and one more, in short transactions and bounded memory."""
    with database.read() as connection:
        first, last = (connection.scalar(sa.select(end(_ROW.id))) or 0 for end in (sa.func.min, sa.func.max))
    query = sa.select(*_SOURCE, sa.func.count()).where(_ROW.url != "").group_by(*_SOURCE)
    sources: Counter[tuple[Any, ...]] = Counter()
    for start in range(first, last + 1, _READ_AT_ONCE):
        with database.read() as connection:
            stretch = connection.execute(query.where(_ROW.id.between(start, start + _READ_AT_ONCE - 1)))
            sources.update({tuple(source): rows for *source, rows in stretch})
        sources = Counter(dict(sources.most_common(100 * _BUSIEST)))
    return sources.most_common(_BUSIEST + 1)
