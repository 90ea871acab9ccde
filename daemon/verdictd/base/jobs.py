"""This module supervises every background job. A job that fails is logged, counted and restarted."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable

from verdictd.base.errors import DatabaseUnavailableError, UserError

log = logging.getLogger(__name__)

#: A job runs until it is cancelled. It must be safe to call again after it has raised.
Job = Callable[[], Awaitable[None]]

_RESTART_SECONDS = 1.0
#: A fault that repeats is logged no more often than this.
_REMINDER_SECONDS = 600
_STOP_SECONDS = 0.5


class Jobs:
    def __init__(self) -> None:
        self.failures: Counter[str] = Counter()
        self._logged: dict[str, tuple[str, float]] = {}
        self._tasks: list[asyncio.Task[None]] = []

    def start(self, name: str, job: Job) -> None:
        self.failures.setdefault(name, 0)
        self._tasks.append(asyncio.create_task(self._supervise(name, job)))

    async def stop(self) -> None:
        """A job that is slow to end is left behind."""
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=_STOP_SECONDS)

    def note_failure(self, name: str, error: Exception) -> None:
        """The database shows its own faults, so they don't count here."""
        if isinstance(error, DatabaseUnavailableError):
            return
        self.failures[name] += 1
        cause, until = self._logged.get(name, ("", 0.0))
        if repr(error) != cause or time.monotonic() > until:
            self._logged[name] = repr(error), time.monotonic() + _REMINDER_SECONDS
            trace = None if isinstance(error, UserError | OSError) else error
            log.error("The job `%s` failed, and will be tried again: %s", name, error, exc_info=trace)

    async def _supervise(self, name: str, job: Job) -> None:
        while True:
            try:
                return await job()
            except Exception as error:
                self.note_failure(name, error)
            await asyncio.sleep(_RESTART_SECONDS)
