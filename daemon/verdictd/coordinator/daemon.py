"""The wiring: makes each feature, hands it what it needs, and starts its jobs. Only `main` imports this."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import suppress

from aiohttp import web
from prometheus_client.core import Metric

from verdictd.base.errors import DatabaseUnavailableError
from verdictd.base.jobs import Job, Jobs
from verdictd.base.settings import Settings
from verdictd.coordinator import feedback, systemd
from verdictd.coordinator.api import build_api
from verdictd.coordinator.console.app import add_console
from verdictd.coordinator.console.sessions import Sessions
from verdictd.coordinator.console.visit import Console
from verdictd.coordinator.pages import PageRoutes
from verdictd.coordinator.pool import Pool
from verdictd.coordinator.snapshots import SnapshotKeeper
from verdictd.coordinator.telemetry import Telemetry, gauge, snapshot_metrics
from verdictd.engine.deciding import Snapshot
from verdictd.features.complaints.service import Complaints
from verdictd.features.log.writer import LogWriter
from verdictd.features.models.service import ModelService
from verdictd.features.overrides.service import Overrides
from verdictd.features.pages.rendering import Pages
from verdictd.features.passes.recent_warnings import RecentWarnings
from verdictd.features.passes.service import Passes
from verdictd.features.tokens.keys import Keys
from verdictd.quality.service import QualityService
from verdictd.store.health import WatchedDatabase
from verdictd.worker.tally import Summary

_LAST_WRITES_SECONDS = 2.0
_PASSES_SECONDS = 1.0


class Daemon:
    def __init__(self, settings: Settings, database: WatchedDatabase) -> None:
        """Blocks until there is something to decide with. Raises `UserError` if there can't be."""
        self._settings, self._database, state = settings, database, settings.state
        database.watch()
        self._keys = keys = Keys(database, state)
        self._models = models = ModelService(database, state, settings.model)
        models.start()
        keys.poll()
        self._jobs, self._telemetry = Jobs(), Telemetry()
        self._log = LogWriter(database, settings, self._telemetry.counts)
        self.pool: Pool = Pool(self._absorb, lambda error: self.snapshots.on_failed_start(error))
        self.snapshots = SnapshotKeeper(settings, models, keys, self.pool, self._jobs, self._log.note_policy)
        self._quality = QualityService(
            database, self._snapshot, lambda: models.shadow, lambda: keys.receipts, settings.log_days
        )
        self._overrides = Overrides(
            database, state, self._snapshot, self.snapshots.reload_overrides, self._jobs
        )
        self._passes = Passes(database, self.snapshots.set_passes)  # another replica may grant them too
        self._complaints = Complaints(database, settings.log_days)
        self._warnings = RecentWarnings(database, self._snapshot, self.pool.collect)
        self._sessions = Sessions(keys, database)

    def app(self) -> web.Application:
        """Returns the routes that workers relay: the API and the console."""
        app = build_api(self._keys, self.pool, self._quality, self)
        app.add_routes(feedback.routes)
        console = Console(
            settings=self._settings,
            database=self._database,
            snapshots=self.snapshots,
            models=self._models,
            quality=self._quality,
            overrides=self._overrides,
            sessions=self._sessions,
            telemetry=self._telemetry,
            collect=self.pool.collect,
            flush_log=self._log.flush,
        )
        add_console(app, console)
        return app

    def page_routes(self) -> PageRoutes:
        pages, features = Pages(self._settings.templates), (self._passes, self._complaints, self._warnings)
        return PageRoutes(self._settings, self._keys, self._snapshot, pages, *features)

    async def begin(self, own_pages: frozenset[tuple[str, int]]) -> None:
        """Catches up with the other replicas, before any worker serves."""
        await self._overrides.catch_up()
        await self._sync_passes()
        await self.snapshots.prepare(own_pages)
        try:
            await self._quality.refresh()  # so that the first scrape has the figures
        except Exception as error:
            self._jobs.note_failure("quality", error)

    async def run(self) -> None:
        """Starts the background jobs once the workers serve, and waits until it is cancelled."""
        await self.snapshots.confirm()
        by_name: dict[str, list[Job]] = {
            **self.snapshots.jobs(),
            "workers": self.pool.jobs(),
            "log": [self._log.run],
            "quality": self._quality.jobs(),
            "overrides": [self._overrides.run],
            "passes": [self._passes.run],
            "reports": [self._complaints.run],
            "sign-outs": [self._sessions.run],
            "watchdog": [systemd.keep_watchdog_fed],
        }
        for name, jobs in by_name.items():
            for job in jobs:
                self._jobs.start(name, job)
        await asyncio.Event().wait()

    async def finish(self) -> None:
        """Ends within seconds, whatever hangs."""
        await self._jobs.stop()
        await self.pool.stop()
        with suppress(TimeoutError, DatabaseUnavailableError):
            async with asyncio.timeout(_LAST_WRITES_SECONDS):
                await self._log.flush()
                await asyncio.to_thread(self._quality.flush)
        await self._sync_passes()

    def collect(self) -> Iterator[Metric]:
        """prometheus_client calls this for every metric."""
        counts = self._telemetry.counts
        counts[("worker_restarts",)] = self.pool.restarts
        for name, numbers in (
            ("job_failures", self._jobs.failures),
            ("policy_reloads", self.snapshots.reloads),
        ):
            for label, number in numbers.items():
                counts[name, label] = number
        yield from self._telemetry.metrics(self._snapshot().model.categories)
        yield from snapshot_metrics(self._snapshot(), self.snapshots.feeds, time.time())
        yield gauge(
            "policy_valid", "0 while the policy's files on disk are refused.", not self.snapshots.fault
        )
        yield gauge("workers", "Workers that are serving.", len(self.pool))
        yield gauge("database_up", "0 while the database can't be read or written.", self._database.up)
        yield gauge("demo", "1 if all traffic and labels are made up, by verdictd demo.", self._settings.demo)
        yield from self._quality.collect()

    def _snapshot(self) -> Snapshot:
        return self.snapshots.current

    def _absorb(self, summary: Summary) -> None:
        self._log.add(summary.log)
        self._telemetry.absorb(summary)
        if summary.observations is not None:
            self._quality.absorb(summary.observations)
        self._warnings.add(summary.warnings)

    async def _sync_passes(self) -> None:
        """Neither a start nor a stop fails for this, or waits long for it."""
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._passes.sync(), _PASSES_SECONDS)
        except Exception as error:
            self._jobs.note_failure("passes", error)
