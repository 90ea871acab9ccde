"""What the daemon, its routes and its console call. Whatever touches the database runs on a thread."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial

from prometheus_client.core import Metric

from verdictd.base.errors import DatabaseUnavailableError
from verdictd.base.jobs import Job
from verdictd.engine.deciding import Snapshot
from verdictd.engine.receipts import Receipts
from verdictd.model.scorer import Model
from verdictd.quality.intake import QUALITY_LOCK, take_labels
from verdictd.quality.maths.figures import Evidence
from verdictd.quality.maths.labels import WINDOWS, LabelledScores, Source
from verdictd.quality.maths.observer import Drained
from verdictd.quality.metrics import families
from verdictd.quality.readings import Readings
from verdictd.quality.recorder import Recorder
from verdictd.quality.tables.audit import AuditItem, offer_items
from verdictd.quality.tables.evidence import OPEN_END, read_scores
from verdictd.store.database import Database

_QUEUE_SECONDS = 10
#: Work that grows with the labels rests this many times as long as it took.
_REST_FACTOR = 10
_LONGEST_REST = 30


class QualityService:
    def __init__(
        self,
        database: Database,
        snapshot: Callable[[], Snapshot],
        shadow: Callable[[], Model | None],
        receipts: Callable[[], Receipts],
        retention_days: float,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._database, self._snapshot, self._shadow, self._receipts = database, snapshot, shadow, receipts
        self._clock = clock
        #: How long a sampled decision waits for its label.
        self._retention = min(retention_days * 86_400, max(WINDOWS.values()))
        self._recorder = Recorder(database)
        self.readings = Readings(database)
        # Waiting here, and not on threads, leaves the threads to the rest of the daemon.
        self._accepting, self._refreshing = asyncio.Lock(), asyncio.Lock()

    def absorb(self, drained: Drained | None) -> None:
        if drained:
            if not self._retention:  # the operator keeps no URL at all
                drained.tally.sample.clear()
            self._recorder.absorb(drained)

    def collect(self) -> list[Metric]:
        return families(self.readings)

    def flush(self) -> None:
        """Blocks. If it raises `DatabaseUnavailableError`, the next call writes what this one could not."""
        self._recorder.write_tally(self._clock())
        self._recorder.write_comparisons(self._snapshot().model, self._shadow())

    def jobs(self) -> list[Job]:
        return [
            partial(_repeat, self.refresh, 0.5),
            partial(_repeat, partial(asyncio.to_thread, self._record), 1),
            partial(_repeat, partial(asyncio.to_thread, self._study), 0.5, _REST_FACTOR),
            partial(_repeat, partial(asyncio.to_thread, self.prune), 600),
        ]

    async def refresh(self) -> None:
        """Bring the figures up to date with every label that is stored."""
        async with self._refreshing:
            await asyncio.to_thread(self.readings.read_figures, self._clock())

    async def accept(self, items: Sequence[object]) -> int:
        """Store `{"url", "label", "id"?}` objects, all or none. On return they are on disk and counted."""
        try:
            await asyncio.wait_for(self._accepting.acquire(), _QUEUE_SECONDS)
        except TimeoutError:
            raise DatabaseUnavailableError("the database is busy with other labels") from None
        try:
            given = self._database, self._snapshot(), self._receipts(), items, self._clock()
            await asyncio.to_thread(take_labels, *given)
        finally:
            self._accepting.release()
        with suppress(DatabaseUnavailableError):  # the labels are safe, and the sender must hear so
            await self.refresh()
        return len(items)

    async def audit_items(self, limit: int) -> list[AuditItem]:
        """The sampled decisions to label next, in order."""
        return await asyncio.to_thread(self._offer, limit)

    async def evidence(self, source: Source, window: str) -> Evidence:
        """Its `levels` hold the figures, with their counts and intervals."""
        await self.refresh()
        return self.readings.evidence[source, window]

    async def labelled_scores(self, source: Source, window: str) -> LabelledScores:
        return await asyncio.to_thread(self._scores, source, window)

    def _offer(self, limit: int) -> list[AuditItem]:
        now = self._clock()
        self._recorder.write_tally(now)
        with self._database.write(QUALITY_LOCK) as connection:
            return offer_items(connection, now - self._retention, now, limit)

    def _scores(self, source: Source, window: str) -> LabelledScores:
        with self._database.read() as connection:
            return read_scores(connection, source, self._clock() - WINDOWS[window], OPEN_END)

    def _record(self) -> None:
        self.flush()
        now = self._clock()
        self.readings.read_traffic(self._snapshot().model, now - self._retention, now)

    def _study(self) -> None:
        self.readings.read_areas(self._clock())
        self.readings.read_shadow(self._snapshot(), self._shadow(), self._clock())

    def prune(self) -> None:
        """Blocks. Forgets the unlabelled sample that has grown too old."""
        now = self._clock()
        self._recorder.prune(now - self._retention, now)


async def _repeat(job: Callable[[], Awaitable[None]], pause: float, rest_factor: float = 0) -> None:
    """Runs until cancelled, and waits out a database that is away."""
    while True:
        started = time.monotonic()
        try:
            await job()
        except DatabaseUnavailableError:
            started = time.monotonic()
        await asyncio.sleep(max(pause, min(_LONGEST_REST, rest_factor * (time.monotonic() - started))))
