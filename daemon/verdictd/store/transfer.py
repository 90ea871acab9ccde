"""This module copies all that one database holds into an empty one, of either kind."""

from collections.abc import Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from verdictd.base.errors import UserError
from verdictd.store.database import REVISION, Database, revision_of

_ROWS_AT_A_TIME = 5000


def all_tables(connection: sa.Connection) -> list[sa.Table]:
    """Returns the tables that the database holds, each before those that refer to it."""
    found = sa.MetaData()
    found.reflect(connection, only=lambda name, _: name != REVISION.name)
    return found.sorted_tables


def require_sound(database: Database) -> None:
    """A damaged SQLite file can be read without an error, and yet give wrong rows or too few."""
    if database.is_sqlite and (damage := database.find_damage()):
        raise UserError(f"nothing was copied: {damage}")
    with database.read() as connection:
        if revision_of(connection) is None:
            raise UserError("that database holds nothing of verdictd's")


def copy_database(source: Database, target: Database) -> dict[str, int]:
    """Copies the source as it stood at one moment, whole or not at all. Returns the rows by table."""
    require_sound(source)
    with source.read() as reading:
        with target.read() as connection:
            _require_empty(connection)
        target.migrate(revision := revision_of(reading) or "head")
        with target.write() as writing:
            if revision != revision_of(writing):
                raise UserError("the database belongs to another release of verdictd; use that release")
            tables = all_tables(writing)
            if not target.is_sqlite:  # against a daemon that starts meanwhile
                writing.exec_driver_sql(f"LOCK TABLE {_quoted(writing, tables)} IN EXCLUSIVE MODE")
            _require_empty(writing)
            fill = _insert if target.is_sqlite else _copy_in
            return {table.name: fill(writing, table, _batches(reading, table)) for table in tables}


def _require_empty(connection: sa.Connection) -> None:
    present = set(sa.inspect(connection).get_table_names())
    if revision_of(connection) is not None:
        ours = all_tables(connection)
        present = {t.name for t in ours if connection.scalar(sa.select(sa.exists().select_from(t)))}
    if present:
        raise UserError(
            f"the target database is not empty (see its table `{min(present)}`); create a new one"
        )


def _batches(connection: sa.Connection, table: sa.Table) -> Iterable[Sequence[Any]]:
    return connection.execute(table.select().execution_options(yield_per=_ROWS_AT_A_TIME)).partitions()


def _insert(connection: sa.Connection, table: sa.Table, batches: Iterable[Sequence[Any]]) -> int:
    statement, count = str(table.insert().compile(connection)), 0
    for rows in batches:
        connection.exec_driver_sql(statement, list(map(tuple, rows)))
        count += len(rows)
    return count


def _copy_in(connection: sa.Connection, table: sa.Table, batches: Iterable[Sequence[Any]]) -> int:
    """Uses PostgreSQL's COPY, which is many times as fast as INSERT."""
    import psycopg

    name, count = _quoted(connection, [table]), 0
    driver: Any = connection.connection.driver_connection
    try:
        with driver.cursor() as cursor:
            with cursor.copy(f"COPY {name} ({_quoted(connection, table.c)}) FROM STDIN") as copy:
                for rows in batches:
                    count += len(rows)
                    for row in rows:  # SQLite's text may hold NUL, and PostgreSQL's can't
                        copy.write_row([c.replace("\0", "\ufffd") if type(c) is str else c for c in row])
            cursor.execute(f"ANALYZE {name}")
    except psycopg.Error as error:
        cause = str(error).partition("\n")[0]
        raise UserError(f"nothing was copied, since the table `{table.name}` failed: {cause}") from None
    if (key := table.autoincrement_column) is not None:
        sequence = sa.func.pg_get_serial_sequence(name, key.name)
        connection.execute(sa.select(sa.func.setval(sequence, sa.func.max(key))))
    return count


def _quoted(connection: sa.Connection, named: Iterable[Any]) -> str:
    return ", ".join(connection.dialect.identifier_preparer.quote(each.name) for each in named)
