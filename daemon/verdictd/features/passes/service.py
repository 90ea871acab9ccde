"""A pass is in force here at once, and is stored and shared whenever the database will take them."""

import asyncio
import heapq
import time
from collections.abc import Awaitable, Callable, Container, Mapping
from contextlib import suppress
from operator import itemgetter

from verdictd.base.errors import DatabaseUnavailableError
from verdictd.engine.deciding import Pass
from verdictd.features.passes.table import expire_passes, passes_stamp, save_passes, stored_passes
from verdictd.store.database import Database

MAX_PASSES_EACH = 100
#: Past this, those that would end soonest go first.
MAX_PASSES = 10_000

_POLL_SECONDS = 0.5
_EXPIRY_SECONDS = 60


class Passes:
    def __init__(
        self, database: Database, publish: Callable[[Mapping[Pass, float]], Awaitable[None]]
    ) -> None:
        self._database, self._publish = database, publish
        self._live: dict[Pass, float] = {}
        self._stored: dict[Pass, float] = {}
        self._stamp: object = None
        self._expire_at = 0.0
        self._granted = asyncio.Event()

    async def grant(self, granted: Pass, expires: float) -> bool:
        """Returns once the next request will be let through, or False if that client holds too many."""
        if granted not in self._live and sum(key[:2] == granted[:2] for key in self._live) >= MAX_PASSES_EACH:
            return False
        await self._merge({granted: expires})
        self._granted.set()
        if not self._database.is_sqlite:  # the next request may go to another replica
            await asyncio.sleep(_POLL_SECONDS * 1.5)
        return True

    async def run(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL_SECONDS):
                    await self._granted.wait()
            self._granted.clear()
            await self.sync()

    async def sync(self) -> None:
        unsaved = {key: end for key, end in self._live.items() if end > self._stored.get(key, 0)}
        before = self._stored
        with suppress(DatabaseUnavailableError):
            await asyncio.to_thread(self._exchange, unsaved)
        # What has gone from the table was erased on purpose, and must not be written back.
        erased = {key for key in before.keys() - self._stored.keys() if self._live.get(key) == before[key]}
        await self._merge(self._stored, erased)

    def _exchange(self, unsaved: Mapping[Pass, float]) -> None:
        now = time.time()
        with suppress(DatabaseUnavailableError):  # a database that is full or locked can still be read
            if unsaved:
                save_passes(self._database, unsaved)
            if time.monotonic() >= self._expire_at and min(self._stored.values(), default=now) < now:
                self._expire_at = time.monotonic() + _EXPIRY_SECONDS
                with self._database.write() as connection:
                    expire_passes(connection, now)
        with self._database.read() as connection:
            if (stamp := passes_stamp(connection)) != self._stamp:
                self._stored, self._stamp = stored_passes(connection), stamp

    async def _merge(self, more: Mapping[Pass, float], erased: Container[Pass] = ()) -> None:
        now = time.time()
        live = {key: end for key, end in self._live.items() if end > now and key not in erased}
        live.update({key: end for key, end in more.items() if end > live.get(key, now)})
        if len(live) > MAX_PASSES:
            live = dict(heapq.nlargest(MAX_PASSES, live.items(), key=itemgetter(1)))
        if live != self._live:
            self._live = live
            await self._publish(live)
