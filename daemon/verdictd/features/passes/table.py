"""Passes are stored until they expire, so that they outlive a restart and reach every replica."""

from collections.abc import Mapping

import sqlalchemy as sa

from verdictd.engine.deciding import Pass
from verdictd.store.database import Database, insert_into, metadata
from verdictd.store.wiping import forget

passes = sa.Table(
    "passes",
    metadata,
    sa.Column("address", sa.Text, primary_key=True),
    sa.Column("user_name", sa.Text, primary_key=True),
    sa.Column("site", sa.Text, primary_key=True),
    sa.Column("expires", sa.Double, nullable=False),
)


def save_passes(database: Database, granted: Mapping[Pass, float]) -> None:
    """Of two passes for the same client and site, the one that ends later stands."""
    insert = insert_into(database.engine, passes)
    upsert = insert.on_conflict_do_update(
        index_elements=list(passes.primary_key),
        set_={"expires": insert.excluded.expires},
        where=passes.c.expires < insert.excluded.expires,
    )
    rows = [dict(zip(passes.c.keys(), (*key, granted[key]), strict=True)) for key in sorted(granted)]
    with database.write() as connection:
        connection.execute(upsert, rows)


def passes_stamp(connection: sa.Connection) -> tuple[object, ...]:
    """Changes whenever the table does, and is cheaper than reading it."""
    return tuple(connection.execute(sa.select(sa.func.count(), sa.func.sum(passes.c.expires))).one())


def stored_passes(connection: sa.Connection) -> dict[Pass, float]:
    return {Pass(*key): expires for *key, expires in connection.execute(passes.select())}


def expire_passes(connection: sa.Connection, now: float) -> None:
    forget(connection, passes.delete().where(passes.c.expires <= now))
