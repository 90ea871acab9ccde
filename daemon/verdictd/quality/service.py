"""The daemon, its routes and its console call this. Whatever touches the database runs on a thread."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial

import sqlalchemy as sa
from prometheus_client.core import Metric

from verdictd.base.errors import DatabaseUnavailableError
from verdictd.base.jobs import Job
from verdictd.engine.deciding import Snapshot
from verdictd.engine.receipts import Receipts
from verdictd.model.scorer import Model
from verdictd.quality.intake import QUALITY_LOCK, take_labels
from verdictd.quality.maths.figures import Evidence
from verdictd.quality.maths.labels import WINDOWS, LabelledScores, Source, labels_for
from verdictd.quality.maths.observer import Observations
from verdictd.quality.maths.sampling import HOUR
from verdictd.quality.maths.shadow import compare_traffic
from verdictd.quality.metrics import families
from verdictd.quality.readings import Readings
from verdictd.quality.tables import audit
from verdictd.quality.tables.drift import add_histograms, prune_histograms
from verdictd.quality.tables.evidence import read_scores
from verdictd.quality.tables.shadow import add_comparisons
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
        #: A sampled decision waits this long for its label.
        self._retention = min(retention_days * 86_400, max(WINDOWS.values()))
        self._unwritten = Observations()
        #: The first is never held during I/O, so the event loop may take it.
        self._unwritten_lock, self._flushing = threading.Lock(), threading.Lock()
        self.readings = Readings(database)
        # Waiting here, and not on threads, leaves the threads to the rest of the daemon.
        self._accepting, self._refreshing, self._scoring = asyncio.Lock(), asyncio.Lock(), asyncio.Lock()
        self._scored: tuple[Evidence, LabelledScores] | None = None

    @property
    def labels(self) -> tuple[str, ...]:
        """Returns those that any label may be."""
        return labels_for(self._snapshot().policy.categories)

    def absorb(self, seen: Observations | None) -> None:
        if seen:
            if not self._retention:  # the operator keeps no URL at all
                seen.sample.clear()
            with self._unwritten_lock:
                self._unwritten.extend(seen)

    def collect(self) -> list[Metric]:
        return families(self.readings)

    def flush(self) -> None:
        """Blocks. If it raises `DatabaseUnavailableError`, the next call writes what this one could not."""
        with self._flushing:
            with self._unwritten_lock:
                seen, self._unwritten = self._unwritten, Observations()
            if not seen.histograms:
                return
            try:
                with self._database.write(QUALITY_LOCK) as connection:
                    audit.add_to_sample(connection, seen, self._clock())
                    add_histograms(connection, seen.histograms)
            except Exception:
                with self._unwritten_lock:
                    seen.extend(self._unwritten)
                    self._unwritten = seen
                raise
        # Cases that can't be written are dropped, which only makes the shadow's sample smaller.
        if seen.shadow_cases and (candidate := self._shadow()):
            snapshot = self._snapshot()
            pairs = compare_traffic(candidate, snapshot.policy, seen.shadow_cases)
            with self._database.write() as connection:
                add_comparisons(connection, candidate.version, snapshot.model.version, pairs)

    def prune(self) -> None:
        """Blocks. Forgets the unlabelled sample and the histograms that have grown too old."""
        now = self._clock()
        with self._database.write(QUALITY_LOCK) as connection:
            audit.prune_sample(connection, now - self._retention, now)
            prune_histograms(connection, int(now // HOUR))

    def jobs(self) -> list[Job]:
        return [
            partial(_repeat, self.refresh, 0.5),
            partial(_repeat, partial(asyncio.to_thread, self._record), 1),
            partial(_repeat, partial(asyncio.to_thread, self._read_scored), 0.5, _REST_FACTOR),
            partial(_repeat, partial(asyncio.to_thread, self.prune), 600),
        ]

    async def refresh(self) -> None:
        """Brings the figures up to date with every label that is stored."""
        async with self._refreshing:
            await asyncio.to_thread(self.readings.read_figures, self._snapshot(), self._clock())

    async def accept(self, items: Sequence[object]) -> int:
        """Stores `{"url", "label", "id"?}` objects, all or none. On return they are on disk and counted."""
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

    async def audit_items(self, limit: int) -> list[audit.AuditItem]:
        """Returns the sampled decisions to label next, in order."""
        return await asyncio.to_thread(self._offer, limit)

    def audit_labels(self, connection: sa.Connection) -> tuple[str, ...]:
        """Adds the categories that waiting items were refused under, or they could only be called benign."""
        sampled = audit.sampled_categories(connection, self._clock() - self._retention)
        return labels_for([*self.labels, *sampled])

    async def evidence(self, source: Source, window: str) -> Evidence:
        await self.refresh()
        return self.readings.evidence[source, window]

    async def evidence_and_scores(self, source: Source, window: str) -> tuple[Evidence, LabelledScores]:
        """Keeps the last, since the slider asks many times a second and many scores are slow to read."""
        async with self._scoring:
            evidence = await self.evidence(source, window)
            if self._scored is None or self._scored[0] is not evidence:
                self._scored = evidence, await asyncio.to_thread(self._scores, source, window)
            return self._scored

    def _offer(self, limit: int) -> list[audit.AuditItem]:
        self.flush()
        now = self._clock()
        with self._database.write(QUALITY_LOCK) as connection:
            return audit.offer_items(connection, now - self._retention, now, limit)

    def _scores(self, source: Source, window: str) -> LabelledScores:
        with self._database.read() as connection:
            return read_scores(connection, source, self._clock() - WINDOWS[window])

    def _record(self) -> None:
        self.flush()
        now = self._clock()
        self.readings.read_traffic(self._snapshot().model, now - self._retention, now)

    def _read_scored(self) -> None:
        self.readings.read_areas(self._snapshot().model, self._clock())
        self.readings.read_shadow(self._snapshot(), self._shadow(), self._clock())


async def _repeat(job: Callable[[], Awaitable[None]], pause: float, rest_factor: float = 0) -> None:
    """Runs until cancelled, and waits out a database that is away."""
    while True:
        started = time.monotonic()
        try:
            await job()
        except DatabaseUnavailableError:
            started = time.monotonic()
        await asyncio.sleep(max(pause, min(_LONGEST_REST, rest_factor * (time.monotonic() - started))))
