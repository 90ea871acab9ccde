"""This is a worker's process. Only the coordinator starts one, handing it a link and a listening socket."""

import asyncio
import gc
import os
import pickle
import shutil
import signal
import socket
import sys
from collections.abc import Mapping
from dataclasses import replace

import uvloop

from verdictd.base.errors import UserError
from verdictd.base.logs import start_logging
from verdictd.engine.deciding import Pass, Snapshot, decide
from verdictd.model.artefact import load_model
from verdictd.policy.requests import Request
from verdictd.worker.decider import Decider
from verdictd.worker.link import Link, Update, WorkerSettings
from verdictd.worker.routes import WorkerServer
from verdictd.worker.tally import Summary, Tally


class Worker:
    """Its public methods are the coordinator's commands."""

    def __init__(self, listener: socket.socket) -> None:
        self._listener = listener
        self._passes: Mapping[Pass, float] = {}
        self._decider: Decider | None = None
        self._server: WorkerServer | None = None
        self._is_ready = True

    async def configure(self, given: WorkerSettings) -> bool:
        self.given = given
        self._tally = Tally(keeps_log=given.settings.log_days > 0)
        return True

    async def update(self, update: Update) -> bool | UserError:
        """An update that can't be opened is refused, and the worker goes on as it was."""
        try:
            snapshot = replace(await asyncio.to_thread(self._open, update), passes=self._passes)
        except Exception as error:
            return UserError(f"a worker could not load it: {error!r}")
        self._decider = self._decider or Decider(snapshot, update.key, self._tally)
        self._decider.snapshot = snapshot
        self._decider.use_key(update.key)
        return True

    async def passes(self, passes: Mapping[Pass, float]) -> bool:
        self._passes = passes
        if self._decider:
            self._decider.snapshot = replace(self._decider.snapshot, passes=passes)
        return True

    async def ready(self, is_ready: bool) -> bool:
        self._is_ready = is_ready
        if self._server:
            self._server.awaits_feeds = not is_ready
        return True

    async def serve(self, _: object) -> bool:
        assert self._decider is not None
        self._server = WorkerServer(self._decider, self.given)
        await self.ready(self._is_ready)
        await self._server.start(self._listener)
        gc.freeze()  # what lives as long as the process need not be walked again
        gc.set_threshold(20_000)
        return True

    async def summary(self, _: None) -> Summary:
        return self._tally.summary()

    async def stop(self, _: None) -> Summary:
        assert self._server is not None
        await self._server.drain()
        return self._tally.summary()

    def _open(self, update: Update) -> Snapshot:
        snapshot = Snapshot(pickle.loads(update.policy), load_model(update.model), {}, self.given.own_pages)
        decide(snapshot, [Request("warm-up.example")], 0)  # whatever is built on first use is built here
        return snapshot


async def _obey(link_end: socket.socket, listener: socket.socket) -> None:
    link, worker = await Link.over(link_end), Worker(listener)
    while True:
        try:
            command, argument = await link.receive()
        except (EOFError, OSError):
            # The coordinator was killed. Its successor needs the port, and nobody would tell us of an edit.
            shutil.rmtree(worker.given.relay.parent, ignore_errors=True)
            os._exit(0)
        await link.send(await getattr(worker, command)(argument))


def main() -> None:
    # These reach the whole process group from a terminal or an init system; the coordinator acts on them.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    start_logging()
    sockets = [socket.socket(fileno=os.dup(standard)) for standard in (0, 1)]
    for standard in (0, 1):  # or the port would stay open after the worker has closed it
        os.dup2(sys.stderr.fileno(), standard)
    uvloop.run(_obey(*sockets))


if __name__ == "__main__":
    main()
