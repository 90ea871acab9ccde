"""This module clears the bytes of deleted browsing history out of SQLite's files.

`secure_delete` overwrites a row where it lies. It misses the copies that were left behind whenever the row
moved between pages, and those in the write-ahead log. Only rewriting the file removes them all.
"""

import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import sqlalchemy as sa

from verdictd.base.errors import DatabaseUnavailableError
from verdictd.store.database import Database
from verdictd.store.documents import documents, read_document, write_document
from verdictd.store.engines import WAIT_SECONDS

#: These documents hold times: of the latest deletion that no wipe has followed, and of the latest wipe.
_DELETED, _WIPED = "history deleted", "history wiped"
_CHECKPOINT_TRIES = 20
_CHECKPOINT_SECONDS = 0.25
_STEPS_BETWEEN_CHECKS = 100_000
_PAUSE_FOR_A_MEGABYTE = 60


def forget(connection: sa.Connection, statement: sa.Delete) -> int:
    """Deletes rows that hold history, and notes that a wipe is owed. Returns how many there were."""
    deleted = connection.execute(statement).rowcount
    if deleted and connection.dialect.name == "sqlite":
        write_document(connection, _DELETED, repr(time.time()))
    return deleted


def owed_wipe(database: Database) -> str | None:
    """Returns a text that changes with each deletion, or None if the files hold nothing deleted."""
    with database.read() as connection:
        return read_document(connection, _DELETED)


def wipe_is_due(database: Database, longest_pause: float) -> bool:
    """Nothing can be written during a wipe, so the larger a file is, the rarer they are."""
    with database.read() as connection:
        pause = min(longest_pause, _PAUSE_FOR_A_MEGABYTE * _used_bytes(connection) / 1e6)
        return abs(time.time() - float(read_document(connection, _WIPED) or 0)) >= pause


def put_off_wipes(database: Database) -> None:
    """Keeps a daemon's own wipe from locking the file while the caller deletes and then wipes."""
    with database.write() as connection:
        write_document(connection, _WIPED, repr(time.time()))


def wipe(database: Database, give_up: Callable[[], bool] = lambda: False) -> None:
    """Rewrites a SQLite database. Raises `DatabaseUnavailableError` unless all that was deleted is gone."""
    owed = owed_wipe(database)
    # First, since a reader that prevents this would leave a whole copy of the database in that log.
    empty_write_ahead_log(database, give_up)
    try:
        _rewrite(database, give_up)
    except DatabaseUnavailableError:
        with suppress(DatabaseUnavailableError):
            empty_write_ahead_log(database, give_up)
        raise
    empty_write_ahead_log(database, give_up)
    with database.write() as connection:
        connection.execute(documents.delete().filter_by(name=_DELETED, content=owed))
        write_document(connection, _WIPED, repr(time.time()))


def empty_write_ahead_log(database: Database, give_up: Callable[[], bool]) -> None:
    """Writers wait while a checkpoint waits for a reader, so each try is short and they write in between."""
    with database.outside_transaction() as connection:
        connection.exec_driver_sql(f"PRAGMA busy_timeout = {_CHECKPOINT_SECONDS * 1000:.0f}")
        try:
            for _ in range(_CHECKPOINT_TRIES):
                if not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one().busy:
                    return
                if give_up():
                    break
                time.sleep(_CHECKPOINT_SECONDS)
        finally:
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {WAIT_SECONDS * 1000}")
    raise DatabaseUnavailableError("another program, such as a backup, is using the database")


def _rewrite(database: Database, give_up: Callable[[], bool]) -> None:
    with database.outside_transaction() as connection:
        needed = 2 * _used_bytes(connection)  # a temporary copy, and another in the write-ahead log
        if shutil.disk_usage(str(database.engine.url.database)).free < needed:
            raise DatabaseUnavailableError(
                f"rewriting the database needs {needed / 1e6:,.1f} MB of free disk"
            )
        driver: Any = connection.connection.driver_connection
        driver.set_progress_handler(give_up, _STEPS_BETWEEN_CHECKS)
        try:
            connection.exec_driver_sql("VACUUM")
        finally:
            driver.set_progress_handler(None, 0)


def _used_bytes(connection: sa.Connection) -> int:
    pages, free, size = (
        int(connection.exec_driver_sql(f"PRAGMA {name}").scalar_one())
        for name in ("page_count", "freelist_count", "page_size")
    )
    return (pages - free) * size
