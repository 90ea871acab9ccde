"""The console changes overrides through this. Each call returns once every worker decides by the result."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from verdictd.base.jobs import Jobs
from verdictd.base.state_folder import StateFolder
from verdictd.engine.deciding import Snapshot
from verdictd.features.overrides.items import Override
from verdictd.features.overrides.sharing import SharedOverrides
from verdictd.policy.inputs import signature_of
from verdictd.store.database import Database

_POLL_SECONDS = 0.5


class Overrides:
    def __init__(
        self,
        database: Database,
        state: StateFolder,
        snapshot: Callable[[], Snapshot],
        reload: Callable[[], Awaitable[None]],
        jobs: Jobs,
    ) -> None:
        self._snapshot, self._reload, self._jobs = snapshot, reload, jobs
        self._shared = SharedOverrides(database, state)
        self._turn = asyncio.Lock()

    async def run(self) -> None:
        """Runs until cancelled. A file that has just changed may be half saved, and waits a round."""
        seen = None
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            seen, before = signature_of(self._shared.path), seen
            if seen == before:
                await self.catch_up()

    async def catch_up(self) -> None:
        """Takes in other replicas' changes and edits by hand, and drops what has expired."""
        async with self._turn:
            if await self._share():
                await self._reload()

    async def in_force(self) -> list[Override]:
        """Raises `UserError` if the file is faulty."""
        await self.catch_up()
        async with self._turn:
            return await asyncio.to_thread(self._shared.read)

    async def add(self, override: Override, actor: str) -> None:
        async with self._turn:
            await asyncio.to_thread(self._shared.add, override, actor)
            await self._share()
            await self._reload()

    async def remove(self, key: str, actor: str) -> None:
        async with self._turn:
            await self._share()  # another replica may have only just added it
            await asyncio.to_thread(self._shared.remove, key, actor)
            await self._share()
            await self._reload()

    async def _share(self) -> bool:
        """While the database is away, a change acts on this replica, and reaches the others afterwards."""
        zone = self._snapshot().policy.groups.zone
        try:
            return await asyncio.to_thread(self._shared.share, zone, time.time())
        except Exception as error:
            self._jobs.note_failure("overrides", error)
            return False
