"""This module is the one way into SQLite and PostgreSQL: transactions and migrations.

Every call blocks. The daemon makes them on threads, and never while a decision waits.
"""

import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Self, cast

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from verdictd.base.errors import DatabaseUnavailableError, UserError
from verdictd.base.state_folder import StateFolder
from verdictd.store.engines import WAIT_SECONDS, Sockets, create_engine

#: Each feature declares its tables here. A test holds them equal to what the migrations build.
metadata = sa.MetaData()

#: This key counts up by itself. SQLite does that only for a column declared INTEGER.
Serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

#: Each file in its `versions` is named for its revision, and these count up.
_MIGRATIONS = Path(__file__).with_name("migrations")
_MIGRATION_LOCK = 0x76657264
REVISION = sa.table("alembic_version", sa.column("version_num"))

#: This file in a state folder says that its database has been copied to PostgreSQL.
MOVED_MARK = "moved"

_SET_LOCK_TIMEOUT = (
    f"SELECT set_config('lock_timeout', '{WAIT_SECONDS}s', true) WHERE current_setting('lock_timeout') = '0'"
)
SERVER_IS_SILENT = "the server does not answer"
_OUR_MISTAKES = sa.exc.IntegrityError, sa.exc.ProgrammingError, sa.exc.DataError
#: These errors lie in how PostgreSQL was set up. Each SQLSTATE comes with what to do about it.
_ADVICE = {
    "42501": "; make this user the database's owner, or GRANT it CREATE on the schema and use of the tables",
    "3F000": "; create the schema that search_path names, and GRANT this user USAGE and CREATE on it",
    "42P01": "",  # a table is missing
    "42703": "",  # a column is missing, as it is until a migration has had its turn
    "22P05": "; use a database that was created with ENCODING 'UTF8'",
}


class Database:
    def __init__(self, url: str) -> None:
        self._opened_files: list[tuple[int, int] | None] | None = None
        self._sockets = Sockets()
        try:
            self.engine = create_engine(url, self._sockets)
        except (sa.exc.ArgumentError, ValueError):
            raise UserError("--database must be sqlite:///FILE or postgresql://USER@HOST/NAME") from None
        except ImportError:
            raise UserError("PostgreSQL needs the `postgresql` extra: pip install '.[postgresql]'") from None

    @classmethod
    def of(
        cls, state: StateFolder, url: str | None = None, *, create: bool = True, even_if_moved: bool = False
    ) -> Self:
        """Returns the database at `url`, or else the state folder's own. Nothing is connected to yet."""
        if url is not None:
            return cls(url)
        if (state.root / MOVED_MARK).exists() and not even_if_moved:
            raise UserError(f"the database of {state.root} was moved to PostgreSQL; name it with --database")
        if create:
            state.create()
            state.database.touch(mode=0o600)
        elif not state.database.exists():
            raise UserError(f"{state.root} holds no database; name the daemon's with --state or --database")
        return cls(f"sqlite:///{state.database}")

    @classmethod
    @contextmanager
    def opened(cls, state: StateFolder, url: str | None = None, *, create: bool = True) -> Iterator[Self]:
        """Gives a command the database, migrated, until the block ends."""
        with closing(cls.of(state, url, create=create)) as database:
            database.migrate()
            yield database

    @property
    def is_sqlite(self) -> bool:
        return self.engine.dialect.name == "sqlite"

    def close(self) -> None:
        self._disconnect()
        self._opened_files = None

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """Gives a transaction that sees the database as it stood at one moment."""
        with self._explaining_faults(), self._begin(writing=False) as connection:
            yield connection

    @contextmanager
    def write(self, lock: int | None = None) -> Iterator[sa.Connection]:
        """Gives a transaction that is on disk when the block ends. Those with one `lock` take turns."""
        with self._explaining_faults(), self._begin(writing=True) as connection:
            if lock is not None and not self.is_sqlite:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(lock)))
            yield connection
            self._commit(connection)
            self._require_same_files()

    @contextmanager
    def outside_transaction(self) -> Iterator[sa.Connection]:
        """Gives a connection for what SQLite refuses in a transaction, such as VACUUM and checkpoints."""
        with self._explaining_faults(), self._connect() as connection:
            yield connection

    def migrate(self, revision: str = "head") -> None:
        """Brings the schema up to date in one transaction, so that a crash leaves the old one whole."""
        with self.read() as connection:
            found = revision_of(connection)
        if found == max(_MIGRATIONS.glob("versions/*.py")).name.partition("_")[0]:
            return  # which spares a start the write lock, and loading Alembic
        from alembic import command, config, util

        settings = config.Config()
        settings.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
        with self.write(_MIGRATION_LOCK) as connection:
            if not self.is_sqlite and revision_of(connection) is None:
                # This fails in an encoding, such as LATIN1, that could not hold every user's name.
                connection.execute(sa.select(sa.literal("\U0001f600")))
            settings.attributes["connection"] = connection
            try:
                command.upgrade(settings, revision)
            except util.CommandError as error:
                raise UserError(f"the database was written by a newer verdictd ({error})") from None

    def find_damage(self, thorough: bool = True) -> str:
        """Says what is wrong with a SQLite file, if anything. A thorough check also compares the indexes."""
        with self.read(), closing(sqlite3.connect(self._path)) as fresh:  # which has no page in its cache
            try:
                [(found,)] = fresh.execute(f"PRAGMA {'integrity' if thorough else 'quick'}_check(1)")
            except sqlite3.DatabaseError as error:
                if not _means_damage(error):
                    raise unavailable(str(error)) from None
                found = str(error)
        return "" if found == "ok" else self._damaged(found.splitlines()[-1])

    def _damaged(self, detail: str) -> str:
        return f"{self._path} is damaged ({detail}); restore a backup"

    def _begin(self, writing: bool) -> sa.Connection:
        """A server that has restarted has closed the pool's connections, so a second try gets a new one."""
        try:
            return self._try_to_begin(writing)
        except sa.exc.DBAPIError as error:
            if self._sockets.server_is_silent or not error.connection_invalidated:
                raise
        return self._try_to_begin(writing)

    def _try_to_begin(self, writing: bool) -> sa.Connection:
        with ExitStack() as on_failure:
            connection = on_failure.enter_context(self._connect())
            if not self.is_sqlite:
                if not writing:
                    connection.execution_options(isolation_level="REPEATABLE READ")
                with self._sockets.deadline(WAIT_SECONDS):
                    connection.exec_driver_sql(_SET_LOCK_TIMEOUT)
                self._sockets.server_is_silent = False
            elif writing:
                self._take_write_lock(connection)
            else:
                connection.exec_driver_sql("BEGIN")
            on_failure.pop_all()
        return connection

    def _take_write_lock(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    def _commit(self, connection: sa.Connection) -> None:
        connection.commit()

    def _connect(self) -> sa.Connection:
        self._require_same_files()
        started = time.monotonic()
        try:
            connection = self.engine.connect()
        except (sa.exc.DBAPIError, sa.exc.TimeoutError):
            if not self.is_sqlite and time.monotonic() - started > WAIT_SECONDS / 2:
                self._sockets.give_up()
            raise
        if self.is_sqlite and self._opened_files is None:
            self._opened_files = self._files()
        return connection

    def _disconnect(self) -> None:
        if self._files_have_moved() and self._pool.checkedin():
            # SQLite would leave these rows in its log, where they would spoil the next file of this name.
            with suppress(sa.exc.DBAPIError), self.engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
        self.engine.dispose()
        self._sockets.close()

    @property
    def _pool(self) -> sa.QueuePool:
        return cast(sa.QueuePool, self.engine.pool)

    @property
    def _path(self) -> Path:
        return Path(self.engine.url.database or "").resolve()

    def _files(self) -> list[tuple[int, int] | None]:
        return [_identity(Path(f"{self._path}{suffix}")) for suffix in ("", "-wal")]

    def _files_have_moved(self) -> bool:
        return self._opened_files is not None and self._opened_files != self._files()

    def _require_same_files(self) -> None:
        """SQLite goes on writing to a file that has lost its name, where nobody will find the rows."""
        if self._files_have_moved():
            raise unavailable(
                f"{self._path} or its -wal file was deleted or replaced; put it back, or restart verdictd"
            )

    @contextmanager
    def _explaining_faults(self) -> Iterator[None]:
        """Turns each error that is no mistake of ours into `DatabaseUnavailableError`."""
        cut_offs = self._sockets.cut_offs
        try:
            yield
        except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
            original = getattr(error, "orig", error)
            advice = _ADVICE.get(getattr(original, "sqlstate", ""))
            if advice is None and isinstance(error, _OUR_MISTAKES):
                raise
            if self._sockets.server_is_silent or self._sockets.cut_offs > cut_offs:
                raise unavailable(SERVER_IS_SILENT) from error
            cause = str(original).partition("\n")[0] + (advice or "")
            raise unavailable(self._damaged(cause) if _means_damage(original) else cause) from error


def insert_into(bind: sa.Connection | sa.Engine, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
    """Returns an INSERT that offers `on_conflict_do_update` and `on_conflict_do_nothing`."""
    return sqlite.insert(table) if bind.dialect.name == "sqlite" else postgresql.insert(table)


def insert_tuples(
    connection: sa.Connection, table: sa.Table, names: Sequence[str], rows: Sequence[tuple[object, ...]]
) -> None:
    """Each row has the columns of these names. The driver gets the rows as they are, at half the cost."""
    places = ", ".join(["?" if connection.dialect.name == "sqlite" else "%s"] * len(names))
    connection.exec_driver_sql(f"INSERT INTO {table.name} ({', '.join(names)}) VALUES ({places})", rows)


def upsert(
    connection: sa.Connection, table: sa.Table, rows: Iterable[Sequence[Any]], add: bool = False
) -> None:
    """Stores whole rows. Each replaces the row that has its key, or with `add` is added to it."""
    statement = insert_into(connection, table)
    new = statement.excluded
    values = {c: c + new[c.key] if add else new[c.key] for c in table.c if not c.primary_key}
    if cells := [dict(zip(table.c.keys(), row, strict=True)) for row in rows]:
        connection.execute(
            statement.on_conflict_do_update(index_elements=table.primary_key, set_=values), cells
        )


def revision_of(connection: sa.Connection) -> str | None:
    """Returns the schema's revision, or None if verdictd has never used the database."""
    return connection.scalar(REVISION.select()) if sa.inspect(connection).has_table(REVISION.name) else None


def unavailable(cause: str) -> DatabaseUnavailableError:
    return DatabaseUnavailableError(f"the database is unavailable: {cause}")


def _means_damage(error: object) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
