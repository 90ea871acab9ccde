"""This service writes the decision log and the policy's history whenever the database will take them.

It also keeps the log within its age and size, and has deleted history wiped from the files.
"""

import asyncio
import logging
import time
from collections import Counter, deque
from contextlib import suppress
from itertools import islice
from math import ceil
from threading import Event

from verdictd.base.errors import DatabaseUnavailableError
from verdictd.base.settings import Settings
from verdictd.features.log.events import MAX_WAITING_EVENTS, LogEvent
from verdictd.features.log.limits import LogLimits
from verdictd.features.log.table import add_counts, append_rows, count_rows, purge_before, trim
from verdictd.store.database import Database
from verdictd.store.documents import read_document, write_document
from verdictd.store.history import record_change
from verdictd.store.wiping import empty_write_ahead_log, owed_wipe, wipe, wipe_is_due

log = logging.getLogger(__name__)

_WRITE_SECONDS = 0.5
_PURGE_SECONDS = 600
_TIDY_SECONDS = 1.0
_RETRY_SECONDS = 60
_ROWS_AT_ONCE = 10_000
_COUNTS_AT_ONCE = 500
#: A full log is cut by a fiftieth more than it must be, since finding the busiest clients reads all of it.
_TRIMMED_TO = 0.98
_POLICY_LOCK = 0x706F6C


class LogWriter:
    def __init__(self, database: Database, settings: Settings, counts: Counter[tuple[str, ...]]) -> None:
        """`counts` are the daemon's metrics."""
        self._database, self._metrics = database, counts
        self._days, self._most_rows = settings.log_days, settings.log_rows
        self._limits = LogLimits()
        self._rows: list[tuple[bytes, int]] = []
        self._counted: Counter[LogEvent] = Counter()
        #: This is the log's last count of rows, plus those that this daemon may have added since.
        self._size = 0
        self._policies: deque[tuple[str, str]] = deque(maxlen=100)
        self._writing = asyncio.Lock()

    def add(self, rows: dict[bytes, int]) -> None:
        now = time.monotonic()
        for text, repeats in rows.items():
            row = self._limits.apply(LogEvent.from_json(text), len(text), now)
            if len(self._rows if row.url else self._counted) >= MAX_WAITING_EVENTS:
                self._metrics[("dropped_log_rows",)] += 1
            elif row.url:
                self._rows.append((text, repeats))
            else:
                self._counted[row._replace(at=row.at // 60 * 60)] += repeats
                self._metrics[("counted_log_requests",)] += repeats

    def note_policy(self, digest: str, summary: str) -> None:
        """Records the policy unless it is the one on record, as after a restart or on a second replica."""
        self._policies.append((digest, summary))

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_writing())
            tasks.create_task(self._keep_within_limits())
            if self._database.is_sqlite:
                tasks.create_task(self._keep_wiping())

    async def flush(self) -> None:
        await asyncio.shield(self._flush())  # cancelled half-way, it would write its rows twice

    async def _keep_writing(self) -> None:
        while True:
            await self.flush()
            await asyncio.sleep(_WRITE_SECONDS)

    async def _keep_within_limits(self) -> None:
        purge_at = 0.0
        while True:
            if time.monotonic() >= purge_at or self._size > self._most_rows:
                with suppress(DatabaseUnavailableError):
                    await asyncio.to_thread(purge_before, self._database, time.time() - self._days * 86400)
                    await self._trim()
                    purge_at = time.monotonic() + min(_PURGE_SECONDS, self._days * 8640)
            await asyncio.sleep(_TIDY_SECONDS)

    async def _trim(self) -> None:
        before = self._size
        rows = await asyncio.to_thread(count_rows, self._database)
        if rows > self._most_rows:
            deleted = await asyncio.to_thread(
                trim, self._database, rows - ceil(self._most_rows * _TRIMMED_TO)
            )
            rows -= deleted
            if not self._metrics[("trimmed_log_rows",)]:
                log.warning(
                    "The log is full, so rows go before --log-days is up; --log-rows raises the limit"
                )
            self._metrics[("trimmed_log_rows",)] += deleted
        self._size += rows - before

    async def _keep_wiping(self) -> None:
        seen, stopping = None, Event()
        pause = min(1, self._days / 30 or 1) * 86400  # a day, and less where history is kept for less
        try:
            while True:
                await asyncio.sleep(_TIDY_SECONDS)
                owed = None
                try:
                    owed = await asyncio.to_thread(owed_wipe, self._database)
                    is_due = await asyncio.to_thread(wipe_is_due, self._database, pause) if owed else False
                    if is_due:
                        await asyncio.to_thread(wipe, self._database, stopping.is_set)
                    elif owed and owed != seen:  # this much is cheap, and leaves only stray copies
                        await asyncio.to_thread(empty_write_ahead_log, self._database, stopping.is_set)
                    seen = owed
                except DatabaseUnavailableError as error:
                    if owed:
                        log.warning("Deleted history may still be in the database's files: %s", error)
                        self._metrics[("failed_wipes",)] += 1
                        await asyncio.sleep(_RETRY_SECONDS)
        finally:
            stopping.set()  # or the daemon could not end until the file was rewritten

    async def _flush(self) -> None:
        async with self._writing:
            with suppress(DatabaseUnavailableError):
                for _ in range(0, len(self._rows), _ROWS_AT_ONCE):
                    rows = self._rows[:_ROWS_AT_ONCE]
                    await asyncio.to_thread(self._append, rows)
                    del self._rows[: len(rows)]
                    self._size += len(rows)
                for _ in range(0, len(self._counted), _COUNTS_AT_ONCE):
                    counted = Counter(dict(islice(self._counted.items(), _COUNTS_AT_ONCE)))
                    await asyncio.to_thread(add_counts, self._database, [(*r, n) for r, n in counted.items()])
                    self._counted -= counted
                    self._size += len(counted)
                while self._policies:
                    await asyncio.to_thread(self._record_policy, *self._policies[0])
                    self._policies.popleft()

    def _append(self, rows: list[tuple[bytes, int]]) -> None:
        append_rows(self._database, [(*LogEvent.from_json(row), repeats) for row, repeats in rows])

    def _record_policy(self, digest: str, summary: str) -> None:
        with self._database.write(_POLICY_LOCK) as connection:
            if read_document(connection, "policy digest") != digest:
                write_document(connection, "policy digest", digest)
                record_change(connection, "policy files", "policy", summary)
