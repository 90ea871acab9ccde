"""Keeps the snapshot current: follows the policy's files, the feeds, the model and the signing key.

Changes take turns, and each counts only once the workers have taken it. This module knows no page or route.
"""

import asyncio
import logging
import math
import pickle
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

from verdictd.base.errors import UserError
from verdictd.base.jobs import Job, Jobs
from verdictd.base.settings import Settings
from verdictd.coordinator import systemd
from verdictd.coordinator.pool import Pool
from verdictd.engine.deciding import Pass, Snapshot
from verdictd.engine.policy_tests import broken_tests
from verdictd.features.feeds.refresher import FeedRefresher
from verdictd.features.models.service import ModelService
from verdictd.features.reloading.policy_files import PolicyFiles
from verdictd.features.tokens.keys import Keys
from verdictd.lists.compiler import check_entry_count
from verdictd.policy.feeds import Feed
from verdictd.policy.rules import Policy
from verdictd.worker.link import Update

log = logging.getLogger(__name__)

_POLL_SECONDS = 1.0
_SPARE_SECONDS = 3600
#: A refused policy is tried again after this long, and five times as long as the attempt took.
_RETRY_SECONDS = 2.0


class SnapshotKeeper:
    def __init__(
        self,
        settings: Settings,
        models: ModelService,
        keys: Keys,
        pool: Pool,
        jobs: Jobs,
        note_policy: Callable[[str, str], None],
    ) -> None:
        """Blocks until there is something to decide with. Raises `UserError` if there can't be."""
        self._settings, self._models, self._keys = settings, models, keys
        self._pool, self._jobs, self._note_policy = pool, jobs, note_policy
        self._files = PolicyFiles(settings)
        self.current = Snapshot(self._files.load(models.active, models.former_categories), models.active)
        self.feeds = FeedRefresher(
            settings.state.feeds, self._files.cache, lambda: self.current.policy.feeds, self._adopt_feed
        )
        self.reloads = Counter(applied=0, refused=0)
        self.reload_wanted = asyncio.Event()
        self._changing = asyncio.Lock()
        #: The workers have this model file and this signing key.
        self._model_path, self._key = models.active_path, keys.signing
        self._is_serving = False
        self._retry_at = 0.0
        self._status = ""

    @property
    def fault(self) -> str | None:
        """Says why the policy on disk is refused, if it is."""
        return self._files.fault

    @property
    def unloaded_feeds(self) -> list[Feed]:
        """These feeds have never been downloaded, and so block nothing."""
        return [feed for feed in self.current.policy.feeds if feed.compiled is None]

    async def prepare(self, own_pages: frozenset[tuple[str, int]]) -> None:
        """Gives the pool what its workers will start with."""
        self.current = replace(self.current, own_pages=own_pages)
        await self._serve(self.current.policy)
        await self._pool.set_ready(not self.unloaded_feeds)
        self._announce()

    async def confirm(self) -> None:
        """Makes the policy that the workers started with the last good one."""
        self._is_serving = True
        self._files.accept()
        await self._save_last_good()

    def jobs(self) -> dict[str, list[Job]]:
        return {
            "policy": [self._follow_files, self._keep_last_good],
            "models": [self._follow_models],
            "keys": [self._follow_keys],
            "feeds": [self.feeds.run, self._await_feeds],
        }

    async def reload_overrides(self) -> None:
        """Returns once every worker decides by the overrides file as it now is."""
        async with self._changing:
            self._files.readings.pop(self._settings.state.overrides, None)
            await self._load()

    async def set_passes(self, passes: Mapping[Pass, float]) -> None:
        self.current = replace(self.current, passes=passes)
        await self._pool.set_passes(passes)

    async def _load(self, *, is_retry: bool = False) -> None:
        """A retry with the same outcome as before is neither logged nor counted."""
        started, fault = time.monotonic(), self.fault
        with suppress(UserError):  # the policy that is serving stays
            policy = await asyncio.to_thread(
                self._files.load, self.current.model, self._models.former_categories
            )
            if not (is_retry and self._files.fell_back and policy.digest == self.current.policy.digest):
                await self._serve(policy)
        self._retry_at = time.monotonic() + _RETRY_SECONDS + 5 * (time.monotonic() - started)
        if not (is_retry and self.fault == fault):
            self.reloads["refused" if self.fault else "applied"] += 1
            self._announce()

    async def _serve(self, policy: Policy) -> None:
        """Publishes a policy from the files. It is the last good one only once the workers have taken it."""
        try:
            await self._publish(policy)
        except Exception as error:
            await self._fall_back(error)
        if self._is_serving:
            self._files.accept()
            await self._save_last_good()

    async def _fall_back(self, error: Exception) -> None:
        if isinstance(error, UserError):
            error = UserError(f"{self._settings.policy}: {error}")
        await self._publish(await asyncio.to_thread(self._files.fall_back, error))

    async def on_failed_start(self, error: UserError) -> None:
        if self._is_serving:
            log.error("A new worker failed: %s", error)
            self.reload_wanted.set()  # which compiles any table that has gone
        else:
            await self._fall_back(error)
            self._announce()

    async def _publish(self, policy: Policy, *, with_new_model: bool = False) -> None:
        """If this raises, the workers and the snapshot are as they were."""
        model, path = self.current.model, self._model_path
        if with_new_model:
            model, path = self._models.active, self._models.active_path
        key, policy = self._keys.signing, await asyncio.to_thread(self.feeds.with_earlier_copies, policy)
        await self._pool.update(Update(await asyncio.to_thread(pickle.dumps, policy), path, key))
        self.current = replace(self.current, policy=policy, model=model)
        self._model_path, self._key = path, key
        await asyncio.to_thread(self.feeds.remember_copies)
        self._show_status()

    def _remove_unused_tables(self) -> None:
        in_use = {compiled.path for compiled in self.current.policy.compiled_lists if compiled.path}
        # A refused policy's lists will be wanted as soon as it is mended, so they are spared for a while.
        spared_since = time.time() - _SPARE_SECONDS if self.fault else math.inf
        compiling_since = min(self.feeds.compiling_since, self._files.watcher.compiling_since)
        self._files.cache.keep_only(in_use | self._files.tables, min(spared_since, compiling_since))

    def _announce(self) -> None:
        policy = self.current.policy
        self._show_status()
        if self.fault:
            for line in self.fault.splitlines():
                log.error("%s", line)
            log.error("The policy on disk is REFUSED; the last good one, %s, is serving", policy.version)
            return
        source = self._settings.policy or "the built-in policy"
        log.info("Serving policy %s from %s", policy.version, source)
        self._note_policy(policy.digest, f"Policy {policy.version} applied from {source}")

    def _show_status(self) -> None:
        status = f"Serving policy {self.current.policy.version}"
        if self.fault:
            status = f"Policy refused: {self.fault.splitlines()[0]}"
        if names := ", ".join(feed.name for feed in self.unloaded_feeds):
            status += f"; feeds not loaded yet: {names}"
        if status != self._status:
            self._status = status
            systemd.notify(f"STATUS={status}")

    async def _follow_files(self) -> None:
        while True:
            saved = await self._files.watcher.next_save(
                lambda: self._files.readings, self.reload_wanted, self._is_retry_due
            )
            is_retry = not (saved or self.reload_wanted.is_set())
            if not is_retry:
                self.reload_wanted.clear()
                systemd.notify("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")
            try:
                async with self._changing:
                    self._files.add_readings(saved)
                    await self._load(is_retry=is_retry)
            finally:
                if not is_retry:
                    systemd.notify("READY=1")

    def _is_retry_due(self) -> bool:
        return time.monotonic() >= self._retry_at and self._files.is_worth_retrying

    async def _save_last_good(self) -> None:
        """The copy on disk names tables too, so none is removed until it is up to date."""
        try:
            await asyncio.to_thread(self._files.save_last_good)
        except UserError as error:
            self._jobs.note_failure("policy", error)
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
            tried = {feed.source for feed in self.current.policy.feeds if self.feeds.failures[feed.name]}
            if all(feed.source in tried for feed in self.unloaded_feeds):
                return await self._pool.set_ready(True)
            await asyncio.sleep(0.05)

    async def _follow_models(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            await asyncio.to_thread(self._models.poll)
            if self._models.active is not self.current.model:
                async with self._changing:
                    await self._publish(self.current.policy, with_new_model=True)

    async def _follow_keys(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            await asyncio.to_thread(self._keys.poll)
            if self._keys.signing != self._key:
                async with self._changing:
                    await self._publish(self.current.policy)

    async def _adopt_feed(self, fresh: Feed, keep_file: Callable[[], object]) -> None:
        async with self._changing:
            policy = self.current.policy.with_download(fresh)
            check_entry_count(sum(compiled.entries for compiled in policy.compiled_lists))
            if broken := broken_tests(self.current, replace(self.current, policy=policy), time.time()):
                raise UserError(broken[0])
            before = self.current.policy
            await self._publish(policy)
            try:
                keep_file()
            except OSError:
                await self._publish(before)
                raise
