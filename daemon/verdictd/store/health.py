"""This module gives a daemon a database that knows whether it works.

Any failed transaction is a fault. It ends only after a trial write, and some seconds with no other failure.
"""

import logging
import secrets
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

import sqlalchemy as sa

from verdictd.base.errors import DatabaseUnavailableError
from verdictd.store.database import MOVED_MARK, SERVER_IS_SILENT, Database, metadata, unavailable
from verdictd.store.documents import documents
from verdictd.store.engines import WAIT_SECONDS

log = logging.getLogger(__name__)

_CHECK_SECONDS = 1.0
#: A fault lasts until nothing has failed for this long, which is longer than any job takes to fail again.
_QUIET_SECONDS = 5.0
#: PostgreSQL has this long to finish a commit or a check.
_LONGEST_WAIT_SECONDS = 10
#: A database that has failed must take a write of this size, since a full one may still take a small one.
_TRIAL_BYTES = 2**18
_LEAST_FREE_BYTES = 2**20
#: Reading every page of a SQLite file rests this many times as long as it took, and at least this long.
_SCAN_REST_FACTOR, _SCAN_SECONDS = 500, 5.0


class WatchedDatabase(Database):
    def __init__(self, url: str) -> None:
        super().__init__(url)
        #: This says why the database doesn't work, or is empty.
        self.fault = ""
        self._watcher = threading.Thread(target=self._keep_checking, name="database checks", daemon=True)
        self._closed, self._reporting = threading.Event(), threading.Lock()
        self._migrated = self._locked = False
        self._failed_at = self._scan_at = 0.0
        self._failed_lock: int | None = None
        self._damage = ""

    @property
    def up(self) -> bool:
        return not self.fault

    def watch(self) -> None:
        """Migrates, then keeps `fault` true and logs its changes, until the database is closed."""
        if self.is_sqlite:  # serving from a file that was moved is the way back to it
            Path(str(self.engine.url.database)).with_name(MOVED_MARK).unlink(missing_ok=True)
        with suppress(DatabaseUnavailableError):
            self.migrate()
            self._migrated = True
        self._watcher.start()

    def close(self) -> None:
        self._closed.set()
        if self._watcher.is_alive():
            self._watcher.join(0.5)  # for a check under way, unless it hangs
        super().close()

    @contextmanager
    def write(self, lock: int | None = None) -> Iterator[sa.Connection]:
        if self._damage:  # what is written now would go when the file is restored
            raise unavailable(self._damage)
        try:
            with super().write(lock) as connection:
                yield connection
        except DatabaseUnavailableError:
            self._failed_lock = lock or self._failed_lock
            raise

    def _take_write_lock(self, connection: sa.Connection) -> None:
        """Once one writer has waited in vain, the others wait only briefly."""
        connection.exec_driver_sql(f"PRAGMA busy_timeout = {200 if self._locked else WAIT_SECONDS * 1000}")
        try:
            super()._take_write_lock(connection)
            self._locked = False
        except sa.exc.OperationalError:
            self._locked = True
            raise
        finally:
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {WAIT_SECONDS * 1000}")

    def _commit(self, connection: sa.Connection) -> None:
        with self._deadline():
            connection.commit()

    def _deadline(self) -> AbstractContextManager[None]:
        return nullcontext() if self.is_sqlite else self._sockets.deadline(_LONGEST_WAIT_SECONDS)

    def _damaged(self, detail: str) -> str:
        """Stops all writing, and has the file scanned at once."""
        self._scan_at = self._scan_at if self._damage else 0
        self._damage = super()._damaged(detail)
        return self._damage

    @contextmanager
    def _explaining_faults(self) -> Iterator[None]:
        if self._sockets.server_is_silent and threading.current_thread() is not self._watcher:
            raise unavailable(SERVER_IS_SILENT)  # only the checks wait for a server that hangs
        try:
            with super()._explaining_faults():
                yield
        except DatabaseUnavailableError as error:
            self._note(error)
            raise

    def _note(self, error: Exception) -> None:
        with self._reporting:
            if not self._closed.is_set():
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
            self._migrated = True
        with self.write(self._failed_lock) as connection, self._deadline():
            for table in list(metadata.tables.values()):
                connection.execute(table.delete().where(sa.false()))
            if self.fault:
                content = secrets.token_hex(_TRIAL_BYTES // 2)
                connection.execute(documents.insert().values(name="trial write", content=content))
                connection.execute(documents.delete().filter_by(name="trial write"))

    def _check_file(self) -> None:
        # Connections to the old file and a new one would share one log, so all must be closed first.
        try:
            self._require_same_files()
        except DatabaseUnavailableError:
            if not self._pool.checkedout():
                self._disconnect()
                if self._path.exists():
                    self._opened_files, self._migrated, self._scan_at = None, False, 0
            raise
        disk = shutil.disk_usage(self._path.parent)
        if disk.free < _LEAST_FREE_BYTES < disk.total:
            raise unavailable(f"the disk that holds {self._path} is full")
        if (started := time.monotonic()) >= self._scan_at:
            found = self.find_damage(thorough=bool(self._damage))
            took = time.monotonic() - started
            if self._damage and not found:
                self.engine.dispose()  # its connections may have the damaged pages in their caches
                self._opened_files = None
            self._damage = found
            rest = 10 * took if found else max(_SCAN_SECONDS, _SCAN_REST_FACTOR * took)
            self._scan_at = time.monotonic() + rest
