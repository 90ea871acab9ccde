"""Runs a daemon from start to stop. It is ready once every worker answers, and drains before it ends."""

import asyncio
import ctypes
import logging
import os
import platform
import signal
import socket
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, closing, suppress
from pathlib import Path

from aiohttp import web

from verdictd.base.settings import Settings
from verdictd.coordinator import systemd
from verdictd.coordinator.daemon import Daemon
from verdictd.coordinator.pages import serving_pages
from verdictd.store.health import WatchedDatabase
from verdictd.web.parsing import HEAD_LIMITS
from verdictd.worker.link import WorkerSettings

log = logging.getLogger(__name__)

#: A stop takes no longer, so that the next daemon has the port before Squid's helper gives up on it.
_STOP_SECONDS = 6
#: With this many, calls that wait for a locked database can't leave a reload without a thread.
_THREADS = 256
_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8


async def serve(
    settings: Settings, listeners: list[socket.socket], ready: asyncio.Event | None = None
) -> None:
    """Runs until SIGTERM or SIGINT, on the sockets that `claimed` gave."""
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    _limit_threads()
    async with AsyncExitStack() as stack:
        daemon = Daemon(
            settings,
            stack.enter_context(
                closing(WatchedDatabase.of(settings.state, settings.database, even_if_moved=True))
            ),
        )
        loop.add_signal_handler(signal.SIGHUP, daemon.snapshots.reload_wanted.set)
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, stop.set)

        relay = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="verdictd-")), "relay")
        runner = web.AppRunner(
            daemon.app(), access_log=None, auto_decompress=False, shutdown_timeout=0.1, **HEAD_LIMITS
        )
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await web.UnixSite(runner, str(relay)).start()
        own_pages = await stack.enter_async_context(serving_pages(settings, daemon.page_routes()))

        stack.push_async_callback(daemon.finish)
        await daemon.begin(own_pages)
        await daemon.pool.start(listeners, WorkerSettings(settings, relay, own_pages))
        log.info("Listening on http://%s", settings.listen._replace(port=listeners[0].getsockname()[1]))
        systemd.notify("READY=1")
        if ready:
            ready.set()

        running = asyncio.create_task(daemon.run())
        running.add_done_callback(lambda _: stop.set())
        await stop.wait()
        systemd.notify("STOPPING=1")
        deadline = threading.Timer(_STOP_SECONDS, _stop_at_once)
        deadline.daemon = True
        deadline.start()
        running.cancel()
        with suppress(asyncio.CancelledError):
            await running


def _limit_threads() -> None:
    """Keeps the coordinator's threads small, and out of the workers' way."""
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS, initializer=_lower_priority))
    if platform.libc_ver()[0] == "glibc":  # or each thread would keep a heap as large as its largest job
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, 2**18)


def _lower_priority() -> None:
    """On a shared core, decisions come before this thread. Linux keeps a priority for each."""
    if sys.platform == "linux":
        os.nice(5)


def _stop_at_once() -> None:
    log.warning("Still not stopped after %s seconds; ending without what is left to write", _STOP_SECONDS)
    os._exit(0)
