"""Refreshes the feeds that come from a URL, each on its own schedule."""

import asyncio
import logging
import math
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from traceback import format_exception

import xxhash

from verdictd.base.errors import LimitError, UserError
from verdictd.base.files import PARTIAL_SUFFIX
from verdictd.features.feeds.downloads import CopyFacts, StatusError, download, remove_keys, require_plausible
from verdictd.lists.cache import TableCache
from verdictd.lists.set_aside import set_aside_notes
from verdictd.lists.sources import files_of
from verdictd.policy.feeds import Feed
from verdictd.policy.rules import Policy

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.25
_FIRST_RETRY_SECONDS = 2.0
_LONGEST_RETRY_SECONDS = 3600.0

#: Tries the policy with a new download; if that passes, calls back to keep the file, and serves it.
Adopt = Callable[[Feed, Callable[[], object]], Awaitable[None]]


class _NotAListError(UserError):
    """The server sent all of something that no policy could use, such as an HTML page."""


@dataclass
class _Refused:
    """A list that the policy does not accept waits on disk, so that it need not be fetched again."""

    path: Path
    facts: CopyFacts
    #: The latest try had these feeds, which every reload makes anew, and did or didn't have a copy.
    tried_with: tuple[tuple[Feed, ...], bool]


class FeedRefresher:
    def __init__(
        self, folder: Path, cache: TableCache, feeds: Callable[[], tuple[Feed, ...]], adopt: Adopt
    ) -> None:
        self._folder, self._cache, self._feeds, self._adopt = folder, cache, feeds, adopt
        self._links = folder.with_name("feed-names")
        self._facts: dict[str, CopyFacts] = {}
        self._refused: dict[str, _Refused] = {}
        self._started = time.time()
        self._compiling = asyncio.Lock()
        #: A table newer than this may be a download's that is about to be adopted.
        self.compiling_since = math.inf
        #: These are counted by the feed's name.
        self.failures: Counter[str] = Counter()
        #: Each source whose latest attempt failed has the cause here.
        self.faults: dict[str, str] = {}

    def age(self, feed: Feed) -> float:
        """Returns the seconds since it was last known to be current; since the start, if it never was."""
        changed = self._started
        if not feed.is_remote:
            with suppress(OSError, ValueError):
                changed = max(path.stat().st_mtime for path in files_of(Path(feed.source)))
        elif feed.compiled:
            changed = self._facts_of(feed).checked_at or changed
        return max(0.0, time.time() - changed)

    def with_earlier_copies(self, policy: Policy) -> Policy:
        """Blocks. A feed whose `source` has changed keeps its earlier list until the first new download."""
        for feed in policy.feeds:
            if feed.compiled is None:
                with suppress(OSError, UserError):
                    earlier = self._link_of(feed).resolve(strict=True)
                    is_local = earlier.parent != self._folder.resolve()
                    url = "" if is_local else feed.source  # a list that moves mostly keeps its name
                    compiled, digest = self._cache.get(earlier, is_local=is_local, url=url)
                    policy = policy.with_download(replace(feed, compiled=compiled, digest=digest))
        return policy

    def remember_copies(self) -> None:
        """Blocks. Keeps a link to each feed's list, under a name that outlasts a change of `source`."""
        lists = {
            self._link_of(feed): self._folder / feed.copy_name if feed.is_remote else Path(feed.source)
            for feed in self._feeds()
        }
        with suppress(OSError):
            for link in set(self._links.glob("*")) - lists.keys():
                link.unlink()
            for link, path in lists.items():
                if path.exists() and link.resolve() != path.resolve():
                    self._links.mkdir(parents=True, exist_ok=True)
                    link.unlink(missing_ok=True)
                    link.symlink_to(path)

    def _link_of(self, feed: Feed) -> Path:
        """A feed that blocks under other categories is another feed, whatever its name."""
        identity = ascii((feed.name, feed.category, sorted(feed.folders.items())))
        return self._links / xxhash.xxh3_64_hexdigest(identity.encode())

    async def run(self) -> None:
        for leftover in self._folder.glob(f"*{PARTIAL_SUFFIX}"):
            leftover.unlink(missing_ok=True)
        running: dict[str, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as tasks:
            while True:
                sources = {feed.source for feed in self._feeds() if feed.is_remote}
                for source in running.keys() - sources:
                    running.pop(source).cancel()
                    self._forget_failure(source)
                for source in sources - running.keys():
                    running[source] = tasks.create_task(self._keep_fresh(source))
                await asyncio.sleep(_TICK_SECONDS)

    async def _keep_fresh(self, source: str) -> None:
        pause = paused_until = 0.0
        while True:
            feeds = [feed for feed in self._feeds() if feed.source == source]
            if feed := min(feeds, key=lambda each: each.refresh, default=None):
                try:
                    if time.monotonic() >= paused_until and self._is_due(feed):
                        await self._refresh(feed)
                        pause = 0
                    elif (refused := self._waiting(feed)) and refused.tried_with != self._conditions(feed):
                        with suppress(UserError):  # the refusal has been logged and counted
                            await self._install(feed, refused.path, refused.facts)
                except Exception as error:  # whatever a stranger sends, the daemon goes on
                    self._note_failure(feeds, error)
                    pause = min(max(pause * 2, _FIRST_RETRY_SECONDS), _longest_pause(feed, error))
                    asked = error.wait if isinstance(error, StatusError) else 0
                    paused_until = time.monotonic() + max(pause, asked)
            await asyncio.sleep(_TICK_SECONDS)

    def _note_failure(self, feeds: list[Feed], error: Exception) -> None:
        """All of `feeds` have the same source."""
        self.failures.update(feed.name for feed in feeds)
        self.faults[feeds[0].source] = cause = feeds[0].without_keys(str(error))
        kept = "keeping the last good copy" if feeds[0].compiled else "there is no copy to use yet"
        is_our_fault = not isinstance(error, UserError | OSError)
        trace = feeds[0].without_keys("".join(["\n", *format_exception(error)])) if is_our_fault else ""
        log.warning("Feed %s: %s; %s%s", feeds[0].name, cause, kept, trace)

    def _forget_failure(self, source: str) -> None:
        self.faults.pop(source, None)
        if refused := self._refused.pop(source, None):
            refused.path.unlink(missing_ok=True)

    def _facts_of(self, feed: Feed) -> CopyFacts:
        if feed.source not in self._facts:
            self._facts[feed.source] = CopyFacts.beside(self._folder / feed.copy_name)
        return self._facts[feed.source]

    def _has_copy(self, feed: Feed) -> bool:
        return feed.compiled is not None and (self._folder / feed.copy_name).exists()

    def _waiting(self, feed: Feed) -> _Refused | None:
        refused = self._refused.get(feed.source)
        return refused if refused and refused.path.exists() else None

    def _conditions(self, feed: Feed) -> tuple[tuple[Feed, ...], bool]:
        return self._feeds(), self._has_copy(feed)

    def _newest(self, feed: Feed) -> CopyFacts | None:
        """Returns the facts of the newest list on disk, whether that serves or was refused."""
        if refused := self._waiting(feed):
            return refused.facts
        return self._facts_of(feed) if self._has_copy(feed) else None

    def _is_due(self, feed: Feed) -> bool:
        """A feed is also due if the clock has gone back, or no list is held."""
        newest = self._newest(feed)
        return newest is None or not 0 <= time.time() - newest.checked_at < feed.refresh

    async def _refresh(self, feed: Feed) -> None:
        incoming = self._folder / f"{feed.copy_name}{PARTIAL_SUFFIX}"
        try:
            if facts := await download(feed.secret_url(), incoming, self._newest(feed)):
                facts = await asyncio.to_thread(remove_keys, feed, incoming, facts)
                await self._install(feed, incoming, replace(facts, checked_at=time.time()))
            elif refused := self._waiting(feed):
                await self._install(feed, refused.path, replace(refused.facts, checked_at=time.time()))
            else:
                await self._note_success(feed, replace(self._facts_of(feed), checked_at=time.time()))
        finally:
            incoming.unlink(missing_ok=True)

    async def _note_success(self, feed: Feed, facts: CopyFacts) -> None:
        self._facts[feed.source] = facts
        self._forget_failure(feed.source)
        await asyncio.to_thread(facts.save, self._folder / feed.copy_name)

    async def _install(self, feed: Feed, file: Path, facts: CopyFacts) -> None:
        """Serves the list in `file`. If the policy refuses it, keeps it for another try and raises."""
        copy = self._folder / feed.copy_name
        async with self._compiling:
            self.compiling_since = time.time() - 1
            conditions = self._conditions(feed)
            if refused := self._waiting(feed):
                refused.tried_with = conditions
            try:
                fresh = await self._compile(feed, file)
                for each in (each for each in self._feeds() if each.source == feed.source):
                    held = each if self._has_copy(each) else replace(each, compiled=None)
                    require_plausible(held, replace(each, compiled=fresh.compiled), copy)
                await self._adopt(fresh, lambda: file.replace(copy))
            except UserError as error:
                if not isinstance(error, _NotAListError) and file.exists():
                    path = file.replace(copy.with_suffix(f".refused{PARTIAL_SUFFIX}"))
                    self._refused[feed.source] = _Refused(path, facts, conditions)
                raise
            finally:
                self.compiling_since = math.inf
        await asyncio.to_thread(self.remember_copies)
        log.info("Feed %s: %d entries, %d lines skipped", feed.name, *fresh.counts)
        for note in set_aside_notes(feed.name, fresh.set_aside):
            log.info("Feed %s", note)
        await self._note_success(feed, facts)

    async def _compile(self, feed: Feed, file: Path) -> Feed:
        try:
            compiled, digest = await asyncio.to_thread(self._cache.get, file, url=feed.source)
        except UserError as error:
            raise _NotAListError(error) from None
        if not compiled.entries:
            raise _NotAListError("the download holds no entries")
        return replace(feed, compiled=compiled, digest=digest)


def _longest_pause(feed: Feed, error: Exception) -> float:
    """A failure that costs a whole download is, in the end, repeated no more often than `refresh`."""
    usual = max(feed.refresh, 4 * _FIRST_RETRY_SECONDS)
    return usual if isinstance(error, _NotAListError | LimitError) else min(usual, _LONGEST_RETRY_SECONDS)
