"""The pool starts the workers, tells them of changes, and replaces the dead.

The listening sockets are the coordinator's, so connections wait in them while a worker is replaced.
"""

import asyncio
import logging
import math
import os
import socket
import sys
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from verdictd.base.errors import UserError
from verdictd.base.jobs import Job
from verdictd.engine.deciding import Pass
from verdictd.worker.link import Link, Update, WorkerSettings
from verdictd.worker.tally import Summary

log = logging.getLogger(__name__)

#: A worker that takes longer to answer is hung, and is killed.
_ANSWER_SECONDS = {"summary": 5, "passes": 5}
_LOAD_SECONDS = 30
#: Nothing waits for a worker whose summary is this late. It catches up if it wakes.
_LATE_SECONDS = 0.75
_SUMMARY_SECONDS = 0.25
_RESTART_SECONDS = 0.5
_STOP_SECONDS = 3
_ONE_MALLOC_ARENA = {"MALLOC_ARENA_MAX": "1"}


class _Worker:
    def __init__(self, process: asyncio.subprocess.Process, link: Link) -> None:
        self.process, self._link = process, link
        self._turn = asyncio.Lock()
        self._late_at = math.inf

    @property
    def is_late(self) -> bool:
        return time.monotonic() > self._late_at

    async def ask(self, command: str, argument: object = None) -> Any:
        """Returns the answer, or None if the worker is gone. Cancelling this would cross the answers."""
        async with self._turn:
            if command == "summary":
                self._late_at = time.monotonic() + _LATE_SECONDS
            try:
                async with asyncio.timeout(_ANSWER_SECONDS.get(command, _LOAD_SECONDS)):
                    await self._link.send((command, argument))
                    return await self._link.receive()
            except (EOFError, OSError, RuntimeError):
                self.end()
                return None
            finally:
                self._late_at = math.inf

    def end(self) -> None:
        self._link.close()
        with suppress(ProcessLookupError):
            self.process.kill()


class Pool:
    def __init__(
        self, absorb: Callable[[Summary], None], on_failed_start: Callable[[UserError], Awaitable[None]]
    ) -> None:
        """`on_failed_start` may give a new worker something else to decide with, before the next try."""
        self._absorb, self._on_failed_start = absorb, on_failed_start
        self._listeners: list[socket.socket] = []
        self._workers: dict[socket.socket, _Worker] = {}
        #: A new worker has to be told these, in order.
        self._told: dict[str, object] = {}
        self.restarts = 0

    def __len__(self) -> int:
        return len(self._workers)

    async def start(self, listeners: list[socket.socket], settings: WorkerSettings) -> None:
        self._listeners = listeners
        self._told = {"configure": settings, **self._told}
        try:
            await self._start_all()
        except UserError as error:
            await self._on_failed_start(error)
            await self._start_all()

    def jobs(self) -> list[Job]:
        return [self._keep_collecting, *(partial(self._keep_alive, each) for each in self._listeners)]

    async def update(self, update: Update) -> None:
        """Returns once every worker decides by it. If one can't, all go back and this raises `UserError`."""
        before = self._told.get("update")
        try:
            await self._tell("update", update)
        except UserError:
            with suppress(UserError):
                await self._tell("update", before)
            raise

    async def set_passes(self, passes: Mapping[Pass, float]) -> None:
        await self._tell("passes", passes)

    async def set_ready(self, is_ready: bool) -> None:
        """Workers decide either way; this is what they say on `/readyz`."""
        await self._tell("ready", is_ready)

    async def collect(self, wait: float = 1.0) -> None:
        """Takes in all that the workers have decided so far. One that is slow to answer is taken in later."""
        await self._collect_from([w for w in self._workers.values() if not w.is_late], "summary", wait)

    async def stop(self) -> None:
        """Each worker answers what it has begun, and hands in its last summary."""
        for listener in self._listeners:
            listener.close()
        workers = list(self._workers.values())
        await self._collect_from(workers, "stop", _STOP_SECONDS)
        for worker in workers:
            worker.end()
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*(worker.process.wait() for worker in workers)), 0.5)

    async def _tell(self, command: str, argument: object) -> None:
        self._told[command] = argument
        asking = {asyncio.create_task(w.ask(command, argument)): w for w in self._workers.values()}
        while awaited := [task for task, worker in asking.items() if not (task.done() or worker.is_late)]:
            await asyncio.wait(awaited, timeout=0.05)
        for task, worker in asking.items():
            if not task.done():
                task.add_done_callback(partial(_end_if_refused, worker))
        for task in asking:
            if task.done() and isinstance(refusal := task.result(), UserError):
                raise refusal

    async def _collect_from(self, workers: list[_Worker], command: str, wait: float) -> None:
        if workers:
            asking = [asyncio.create_task(self._collect(worker, command)) for worker in workers]
            for task in (await asyncio.wait(asking, timeout=wait))[0]:
                task.result()

    async def _collect(self, worker: _Worker, command: str) -> None:
        if summary := await worker.ask(command):
            self._absorb(summary)

    async def _keep_collecting(self) -> None:
        while True:
            await asyncio.sleep(_SUMMARY_SECONDS)
            await self.collect()

    async def _keep_alive(self, listener: socket.socket) -> None:
        while True:
            if listener in self._workers:
                status = await self._workers[listener].process.wait()
                self._workers.pop(listener).end()
                log.error("A worker ended with status %s; starting another", status)
                self.restarts += 1
            try:
                await self._start_worker(listener)
            except UserError as error:
                await self._on_failed_start(error)
                await asyncio.sleep(_RESTART_SECONDS)

    async def _start_all(self) -> None:
        starts = (self._start_worker(each) for each in self._listeners if each not in self._workers)
        for error in filter(None, await asyncio.gather(*starts, return_exceptions=True)):
            raise error

    async def _start_worker(self, listener: socket.socket) -> None:
        """Edits go on meanwhile, so it is told things until it has heard the latest of each."""
        ours, theirs = socket.socketpair()
        with theirs:
            # With `pass_fds`, uvloop would call setuid, which the systemd unit forbids.
            command = sys.executable, "-P", "-m", "verdictd.worker.main"
            process = await asyncio.create_subprocess_exec(
                *command, stdin=theirs.fileno(), stdout=listener.fileno(), env=os.environ | _ONE_MALLOC_ARENA
            )
        worker = _Worker(process, await Link.over(ours))
        heard: dict[str, object] = {}
        try:
            while news := [
                (c, a) for c, a in (*self._told.items(), ("serve", True)) if heard.get(c) is not a
            ]:
                topic, heard[topic] = news[0]
                answer = await worker.ask(*news[0])
                if answer is not True:
                    raise answer or UserError("a worker could not start")
        except BaseException:
            worker.end()
            raise
        self._workers[listener] = worker


def _end_if_refused(worker: _Worker, answer: asyncio.Task[Any]) -> None:
    """The other workers have moved on without it."""
    if not answer.cancelled() and answer.result() is not True:
        worker.end()
