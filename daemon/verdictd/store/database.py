"""One way into SQLite and PostgreSQL: transactions, migrations, and knowing whether the database works.

Every call blocks. The daemon makes them on threads, and never while a decision waits.
"""

import logging
import secrets
import shutil
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Self, cast

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from verdictd.base.errors import DatabaseUnavailableError, UserError
from verdictd.base.state_folder import StateFolder
from verdictd.store.engines import WAIT_SECONDS, Sockets, create_engine

log = logging.getLogger(__name__)

#: Each store module declares its tables here. A test holds them equal to what the migrations build.
metadata = sa.MetaData()

#: A key that counts up by itself. SQLite does that only for a column declared INTEGER.
Serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

#: Each file in its `versions` is named for its revision, and these count up.
_MIGRATIONS = Path(__file__).with_name("migrations")
_MIGRATION_LOCK = 0x76657264

_CHECK_SECONDS = 1.0
#: A fault stands until nothing has failed for this long, which is longer than any job takes to fail again.
_QUIET_SECONDS = 5.0
#: A daemon waits this long for PostgreSQL to finish a commit or a check.
_LONGEST_WAIT_SECONDS = 10
#: A database that has failed must take a write of this size, since a full one may still take a small one.
_TRIAL_BYTES = 2**18
_LEAST_FREE_BYTES = 2**20
#: Reading every page of a SQLite file rests this many times as long as it took, and at least this long.
_SCAN_REST_FACTOR, _SCAN_SECONDS = 500, 5.0

_SET_LOCK_TIMEOUT = (
    f"SELECT set_config('lock_timeout', '{WAIT_SECONDS}s', true) WHERE current_setting('lock_timeout') = '0'"
)
_SILENT = "the server does not answer"
_OUR_MISTAKES = sa.exc.IntegrityError, sa.exc.ProgrammingError, sa.exc.DataError
#: What to do about PostgreSQL's errors that lie in how it was set up, by their SQLSTATE.
_ADVICE = {
    "42501": "; make this user the database's owner, or GRANT it CREATE on the schema and use of the tables",
    "3F000": "; create the schema that search_path names, and GRANT this user USAGE and CREATE on it",
    "42P01": "",  # a table is missing
    "22P05": "; use a database that was created with ENCODING 'UTF8'",
}


class Database:
    def __init__(self, url: str) -> None:
        #: Why a watched database doesn't work, or "".
        self.fault = ""
        self._watched = self._migrated = self._locked = False
        self._watcher: threading.Thread | None = None
        self._closed, self._reporting = threading.Event(), threading.Lock()
        self._failed_at = self._scan_at = 0.0
        self._failed_lock: int | None = None
        self._damage = ""
        self._opened_files: list[tuple[int, int] | None] | None = None
        self._sockets = Sockets()
        try:
            self.engine = create_engine(url, self._sockets)
        except (sa.exc.ArgumentError, ValueError):
            raise UserError("--database must be sqlite:///FILE or postgresql://USER@HOST/NAME") from None
        except ImportError:
            raise UserError("PostgreSQL needs the `postgresql` extra: pip install '.[postgresql]'") from None

    @classmethod
    def of(cls, state: StateFolder, url: str | None = None) -> Self:
        """The database at `url`, or else the state folder's own. Nothing is connected to yet."""
        if url is None:
            state.create()
            state.database.touch(mode=0o600)
        return cls(url or f"sqlite:///{state.database}")

    @classmethod
    @contextmanager
    def opened(cls, state: StateFolder, url: str | None = None) -> Iterator[Self]:
        """For commands: the database, migrated, until the block ends."""
        database = cls.of(state, url)
        try:
            database.migrate()
            yield database
        finally:
            database.close()

    @property
    def is_sqlite(self) -> bool:
        return self.engine.dialect.name == "sqlite"

    @property
    def up(self) -> bool:
        return not self.fault

    def close(self) -> None:
        self._closed.set()
        if self._watcher:
            self._watcher.join(0.5)  # for a check under way, unless it hangs
        self._disconnect()
        self._opened_files = None

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """A transaction that sees the database as it stood at one moment."""
        with self._noting_faults(), self._begin(writing=False) as connection:
            yield connection

    @contextmanager
    def write(self, lock: int | None = None) -> Iterator[sa.Connection]:
        """A transaction that is on disk when the block ends. Those that name one `lock` take turns."""
        if self._damage:  # what is written now would go when the file is restored
            raise _unavailable(self._damage)
        with self._noting_faults(lock), self._begin(writing=True) as connection:
            if lock is not None and not self.is_sqlite:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(lock)))
            yield connection
            with self._in_good_time():
                connection.commit()
            self._require_same_files()

    @contextmanager
    def outside_transaction(self) -> Iterator[sa.Connection]:
        """A connection for what SQLite refuses in a transaction, such as VACUUM and checkpoints."""
        with self._noting_faults(), self._connect() as connection:
            yield connection

    def insert(self, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
        """An INSERT that offers `on_conflict_do_update` and `on_conflict_do_nothing`."""
        return sqlite.insert(table) if self.is_sqlite else postgresql.insert(table)

    def migrate(self, revision: str = "head") -> None:
        """Bring the schema up to date in one transaction, so that a crash leaves the old one whole."""
        if self._revision() != max(_MIGRATIONS.glob("versions/*.py")).name.partition("_")[0]:
            self._upgrade(revision)  # otherwise a start is spared the write lock, and loading Alembic
        self._migrated = True

    def watch(self) -> None:
        """For a daemon: migrate, then keep `fault` true and log its changes, until the database is closed."""
        self._watched = True
        with suppress(DatabaseUnavailableError):
            self.migrate()
        self._watcher = threading.Thread(target=self._keep_checking, name="database checks", daemon=True)
        self._watcher.start()

    def _upgrade(self, revision: str) -> None:
        from alembic import command, config, util

        settings = config.Config()
        settings.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
        with self.write(_MIGRATION_LOCK) as connection:
            if not self.is_sqlite and not sa.inspect(connection).has_table("alembic_version"):
                # This fails in an encoding, such as LATIN1, that could not hold every user's name.
                connection.execute(sa.select(sa.literal("\U0001f600")))
            settings.attributes["connection"] = connection
            try:
                command.upgrade(settings, revision)
            except util.CommandError as error:
                raise UserError(f"the database was written by a newer verdictd ({error})") from None

    def _revision(self) -> str | None:
        with self.read() as connection:
            if not sa.inspect(connection).has_table("alembic_version"):
                return None
            revision: str | None = connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
            return revision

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
        """Once one of a daemon's writers has waited in vain, the others wait only briefly."""
        connection.exec_driver_sql(f"PRAGMA busy_timeout = {200 if self._locked else WAIT_SECONDS * 1000}")
        try:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            self._locked = False
        except sa.exc.OperationalError:
            self._locked = self._watched
            raise
        finally:
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {WAIT_SECONDS * 1000}")

    def _in_good_time(self) -> AbstractContextManager[None]:
        may_hang = self._watched and not self.is_sqlite
        return self._sockets.deadline(_LONGEST_WAIT_SECONDS) if may_hang else nullcontext()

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
            raise _unavailable(
                f"{self._path} or its -wal file was deleted or replaced; put it back, or restart verdictd"
            )

    @contextmanager
    def _noting_faults(self, lock: int | None = None) -> Iterator[None]:
        if (
            self._sockets.server_is_silent
            and self._watched
            and threading.current_thread() is not self._watcher
        ):
            raise _unavailable(_SILENT)  # only the checks wait for a server that hangs
        try:
            yield
        except DatabaseUnavailableError as error:
            self._note(error)
            raise
        except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
            original = getattr(error, "orig", error)
            advice = _ADVICE.get(getattr(original, "sqlstate", ""))
            if advice is None and isinstance(error, _OUR_MISTAKES):
                raise
            cause = str(original).partition("\n")[0] + (advice or "")
            if self._watched and _means_damage(original):
                self._scan_at = self._scan_at if self._damage else 0
                cause = self._damage = self._damaged(cause)
            unavailable = _unavailable(_SILENT if self._sockets.server_is_silent else cause)
            self._failed_lock = lock or self._failed_lock
            self._note(unavailable)
            raise unavailable from error

    def _note(self, error: Exception) -> None:
        with self._reporting:
            if self._watched and not self._closed.is_set():
                if not self.fault:
                    log.error("%s. Decisions go on, but labels and log rows may not be stored", error)
                self.fault, self._failed_at = str(error) or repr(error), time.monotonic()

    def _keep_checking(self) -> None:
        while not self._closed.wait(_CHECK_SECONDS):
            try:
                self._check()
            except Exception as error:
                self._note(error)
                continue
            with self._reporting:
                if self.fault and time.monotonic() - self._failed_at > _QUIET_SECONDS:
                    log.info("The database is back")
                    self.fault, self._failed_lock = "", None

    def _check(self) -> None:
        """Raises unless every table can be written to. A database that works has nothing written to it."""
        if self.is_sqlite:
            self._check_file()
        if not self._migrated:
            self.migrate()
        with self.write(self._failed_lock) as connection, self._in_good_time():
            for table in list(metadata.tables.values()):
                connection.execute(table.delete().where(sa.false()))
            if self.fault:
                trial = {"name": "trial write", "content": secrets.token_hex(_TRIAL_BYTES // 2)}
                connection.execute(sa.text("INSERT INTO documents VALUES (:name, :content)"), trial)
                connection.execute(sa.text("DELETE FROM documents WHERE name = :name"), trial)

    def _check_file(self) -> None:
        try:
            self._require_same_files()
        except DatabaseUnavailableError:
            # Connections to the old file and a new one would share one log, so all must be closed first.
            if not self._pool.checkedout():
                self._disconnect()
                if self._path.exists():
                    self._opened_files, self._migrated, self._scan_at = None, False, 0
            raise
        disk = shutil.disk_usage(self._path.parent)
        if disk.free < _LEAST_FREE_BYTES < disk.total:
            raise _unavailable(f"the disk that holds {self._path} is full")
        if (started := time.monotonic()) >= self._scan_at:
            found = self.find_damage(thorough=bool(self._damage))
            took = time.monotonic() - started
            if self._damage and not found:
                self.engine.dispose()  # its connections may have the damaged pages in their caches
                self._opened_files = None
            self._damage = found
            self._scan_at = time.monotonic() + (
                10 * took if found else max(_SCAN_SECONDS, _SCAN_REST_FACTOR * took)
            )

    def find_damage(self, thorough: bool = True) -> str:
        """What is wrong with a SQLite file, or "". A thorough check holds indexes against their tables."""
        with self.read(), closing(sqlite3.connect(self._path)) as fresh:  # which has no page in its cache
            try:
                [(found,)] = fresh.execute(f"PRAGMA {'integrity' if thorough else 'quick'}_check(1)")
            except sqlite3.DatabaseError as error:
                if not _means_damage(error):
                    raise _unavailable(str(error)) from None
                found = str(error)
        return "" if found == "ok" else self._damaged(found.splitlines()[-1])

    def _damaged(self, detail: str) -> str:
        return f"{self._path} is damaged ({detail}); restore a backup"


def _unavailable(cause: str) -> DatabaseUnavailableError:
    return DatabaseUnavailableError(f"the database is unavailable: {cause}")


def _means_damage(error: object) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
