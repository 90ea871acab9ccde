"""The coordinator: owns the state, keeps the snapshot current, and hands it to the workers."""

import asyncio
import logging
import math
import pickle
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from prometheus_client.core import Metric

from verdictd.base.errors import DatabaseUnavailableError, UserError
from verdictd.base.jobs import Job, Jobs
from verdictd.base.settings import Settings
from verdictd.coordinator import systemd
from verdictd.coordinator.pool import Pool
from verdictd.coordinator.telemetry import Telemetry, gauge, snapshot_metrics
from verdictd.engine.deciding import Pass, Snapshot
from verdictd.engine.policy_tests import broken_tests
from verdictd.engine.receipts import Receipts
from verdictd.features.feeds.refresher import FeedRefresher
from verdictd.features.log.writer import LogWriter
from verdictd.features.models.service import ModelService
from verdictd.features.reloading.policy_files import PolicyFiles
from verdictd.features.tokens.keys import Keys
from verdictd.lists.builder import check_entry_count
from verdictd.policy.feeds import Feed
from verdictd.policy.rules import Policy
from verdictd.quality.service import QualityService
from verdictd.store.database import Database
from verdictd.worker.link import Update
from verdictd.worker.tally import Summary

log = logging.getLogger(__name__)

_POLL_SECONDS = 1.0
_SPARE_SECONDS = 3600
#: A refused policy is tried again after this long, and five times as long as the attempt took.
_RETRY_SECONDS = 2.0
_LAST_WRITES_SECONDS = 2.0


class Daemon:
    def __init__(self, settings: Settings, database: Database) -> None:
        """Blocks until there is something to decide with. Raises `UserError` if there can't be."""
        self.settings, self.state, self.database = settings, settings.state, database
        database.watch()
        self.keys = Keys(database, self.state)
        self.models = ModelService(database, self.state, settings.model)
        self.models.start()
        self._poll_keys()
        self.files = PolicyFiles(settings)
        self.snapshot = Snapshot(self.files.load(self.models.active), self.models.active)
        self.telemetry = Telemetry()
        self.log_writer = LogWriter(database, settings, self.telemetry.counts)
        self.quality = QualityService(
            database,
            lambda: self.snapshot,
            lambda: self.models.shadow,
            lambda: self.receipts,
            settings.log_days,
        )
        self.feeds = FeedRefresher(
            self.state.feeds, self.files.cache, lambda: self.snapshot.policy.feeds, self._adopt_feed
        )
        self.reload_wanted = asyncio.Event()
        self.pool = Pool(self._absorb, self._on_failed_start)
        self.jobs = Jobs()
        #: Each is called with every summary from a worker.
        self.summary_readers: list[Callable[[Summary], None]] = []
        self._changing = asyncio.Lock()
        #: The model's file and the signing key that the workers have.
        self._model_path, self._key = self.models.active_path, self.keys.signing
        self._is_serving = False
        self._retry_at = 0.0
        self._status = ""

    @property
    def receipts(self) -> Receipts:
        return self.keys.receipts

    @property
    def database_up(self) -> bool:
        return self.database.up

    @property
    def unloaded_feeds(self) -> list[Feed]:
        """The feeds that have never been downloaded, and so block nothing."""
        return [feed for feed in self.snapshot.policy.feeds if feed.compiled is None]

    async def begin(self, own_pages: frozenset[tuple[str, int]]) -> None:
        self.snapshot = replace(self.snapshot, own_pages=own_pages)
        await self._serve(self.snapshot.policy)
        await self.pool.set_ready(not self.unloaded_feeds)
        self._announce()
        try:
            await self.quality.refresh()  # so that the first scrape has the figures
        except Exception as error:
            self.jobs.note_failure("quality", error)

    async def run(self) -> None:
        """Starts the background jobs once the workers serve, and waits until it is cancelled."""
        self._is_serving = True
        self.files.accept()
        await self._save_last_good()
        by_name: dict[str, list[Job]] = {
            "workers": self.pool.jobs(),
            "policy": [self._follow_files, self._keep_last_good],
            "models": [self._follow_models],
            "keys": [self._follow_keys],
            "feeds": [self.feeds.run, self._await_feeds],
            "log": [self.log_writer.run],
            "quality": self.quality.jobs(),
            "watchdog": [systemd.keep_watchdog_fed],
        }
        for name, jobs in by_name.items():
            for job in jobs:
                self.jobs.start(name, job)
        await asyncio.Event().wait()

    async def finish(self) -> None:
        """Ends within seconds, whatever hangs."""
        await self.jobs.stop()
        await self.pool.stop()
        with suppress(TimeoutError, DatabaseUnavailableError):
            async with asyncio.timeout(_LAST_WRITES_SECONDS):
                await self.log_writer.flush()
                await asyncio.to_thread(self.quality.flush)

    async def reload(self) -> None:
        """Returns once every worker decides by the overrides file as it now is."""
        async with self._changing:
            self.files.readings.pop(self.state.overrides, None)
            await self._load()

    async def set_passes(self, passes: Mapping[Pass, float]) -> None:
        self.snapshot = replace(self.snapshot, passes=passes)
        await self.pool.set_passes(passes)

    def collect(self) -> Iterator[Metric]:
        """For prometheus_client."""
        self.telemetry.counts[("worker_restarts",)] = self.pool.restarts
        for name, failures in self.jobs.failures.items():
            self.telemetry.counts["job_failures", name] = failures
        yield from self.telemetry.metrics()
        yield from snapshot_metrics(self.snapshot, self.feeds, time.time())
        yield gauge("policy_valid", "0 while the policy's files on disk are refused.", not self.files.fault)
        yield gauge("workers", "Workers that are serving.", len(self.pool))
        yield gauge("database_up", "0 while the database can't be read or written.", self.database_up)
        yield gauge("demo", "1 if all traffic and labels are made up, by verdictd demo.", self.settings.demo)
        yield from self.quality.collect()

    def _absorb(self, summary: Summary) -> None:
        self.log_writer.add(summary.log)
        self.telemetry.absorb(summary)
        if summary.observations is not None:
            self.quality.absorb(summary.observations)
        for read in self.summary_readers:
            read(summary)

    async def _load(self, *, is_retry: bool = False) -> None:
        """A retry with the same outcome as before is neither logged nor counted."""
        started, fault = time.monotonic(), self.files.fault
        with suppress(UserError):  # the policy that is serving stays
            policy = await asyncio.to_thread(self.files.load, self.snapshot.model)
            if not (is_retry and self.files.fell_back and policy.version == self.snapshot.policy.version):
                await self._serve(policy)
        self._retry_at = time.monotonic() + _RETRY_SECONDS + 5 * (time.monotonic() - started)
        if not (is_retry and self.files.fault == fault):
            self.telemetry.counts["policy_reloads", "refused" if self.files.fault else "applied"] += 1
            self._announce()

    async def _serve(self, policy: Policy) -> None:
        """Publishes a policy from the files. It is the last good one only once the workers have taken it."""
        try:
            await self._publish(policy)
        except Exception as error:
            await self._fall_back(error)
        if self._is_serving:
            self.files.accept()
            await self._save_last_good()

    async def _fall_back(self, error: Exception) -> None:
        if isinstance(error, UserError):
            error = UserError(f"{self.settings.policy}: {error}")
        await self._publish(await asyncio.to_thread(self.files.fall_back, error))

    async def _on_failed_start(self, error: UserError) -> None:
        if self._is_serving:
            log.error("A new worker failed: %s", error)
            self.reload_wanted.set()  # which compiles any table that has gone
        else:
            await self._fall_back(error)
            self._announce()

    async def _publish(self, policy: Policy, *, with_new_model: bool = False) -> None:
        """If this raises, the workers and the snapshot are as they were."""
        model, path = self.snapshot.model, self._model_path
        if with_new_model:
            model, path = self.models.active, self.models.active_path
        key = self.keys.signing
        await self.pool.update(Update(await asyncio.to_thread(pickle.dumps, policy), path, key))
        self.snapshot = replace(self.snapshot, policy=policy, model=model)
        self._model_path, self._key = path, key
        self._show_status()

    def _remove_unused_tables(self) -> None:
        in_use = {compiled.path for compiled in self.snapshot.policy.compiled_lists if compiled.path}
        # A refused policy's lists will be wanted as soon as it is mended, so they are spared for a while.
        spared_since = time.time() - _SPARE_SECONDS if self.files.fault else math.inf
        compiling_since = min(self.feeds.compiling_since, self.files.watcher.compiling_since)
        self.files.cache.keep_only(in_use | self.files.tables, min(spared_since, compiling_since))

    def _announce(self) -> None:
        policy = self.snapshot.policy
        self._show_status()
        if self.files.fault:
            for line in self.files.fault.splitlines():
                log.error("%s", line)
            log.error("The policy on disk is REFUSED; the last good one, %s, is serving", policy.version)
            return
        source = self.settings.policy or "the built-in policy"
        log.info("Serving policy %s from %s", policy.version, source)
        self.log_writer.note_policy(policy.digest, f"Policy {policy.version} applied from {source}")

    def _show_status(self) -> None:
        status = f"Serving policy {self.snapshot.policy.version}"
        if self.files.fault:
            status = f"Policy refused: {self.files.fault.splitlines()[0]}"
        if names := ", ".join(feed.name for feed in self.unloaded_feeds):
            status += f"; feeds not loaded yet: {names}"
        if status != self._status:
            self._status = status
            systemd.notify(f"STATUS={status}")

    async def _follow_files(self) -> None:
        while True:
            saved = await self.files.watcher.next_save(
                lambda: self.files.readings, self.reload_wanted, self._is_retry_due
            )
            is_retry = not (saved or self.reload_wanted.is_set())
            if not is_retry:
                self.reload_wanted.clear()
                systemd.notify("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")
            try:
                async with self._changing:
                    self.files.take_in(saved)
                    await self._load(is_retry=is_retry)
            finally:
                if not is_retry:
                    systemd.notify("READY=1")

    def _is_retry_due(self) -> bool:
        return time.monotonic() >= self._retry_at and self.files.is_worth_retrying

    async def _save_last_good(self) -> None:
        """The copy on disk names tables too, so none is removed until it is up to date."""
        try:
            await asyncio.to_thread(self.files.save_last_good)
        except UserError as error:
            self.jobs.note_failure("policy", error)
        else:
            self._remove_unused_tables()

    async def _keep_last_good(self) -> None:
        """Makes up for a copy that could not be written, and removes the tables of old downloads."""
        while True:
            await asyncio.sleep(_RETRY_SECONDS)
            async with self._changing:
                await self._save_last_good()

    async def _await_feeds(self) -> None:
        """Only the start waits. A feed that an edit adds would take every replica out of service at once."""
        while True:
            tried = {feed.source for feed in self.snapshot.policy.feeds if self.feeds.failures[feed.name]}
            if all(feed.source in tried for feed in self.unloaded_feeds):
                return await self.pool.set_ready(True)
            await asyncio.sleep(0.05)

    async def _follow_models(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            await asyncio.to_thread(self.models.poll)
            if self.models.active is not self.snapshot.model:
                async with self._changing:
                    await self._publish(self.snapshot.policy, with_new_model=True)

    async def _follow_keys(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            await asyncio.to_thread(self._poll_keys)
            if self.keys.signing != self._key:
                async with self._changing:
                    await self._publish(self.snapshot.policy)

    def _poll_keys(self) -> None:
        with suppress(DatabaseUnavailableError):
            self.keys.poll()

    async def _adopt_feed(self, fresh: Feed, keep_file: Callable[[], object]) -> None:
        async with self._changing:
            policy = self.snapshot.policy.with_download(fresh)
            check_entry_count(sum(compiled.entries for compiled in policy.compiled_lists))
            if broken := broken_tests(self.snapshot, replace(self.snapshot, policy=policy), time.time()):
                raise UserError(broken[0])
            before = self.snapshot.policy
            await self._publish(policy)
            try:
                keep_file()
            except OSError:
                await self._publish(before)
                raise
