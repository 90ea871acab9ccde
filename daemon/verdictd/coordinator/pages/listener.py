"""The `--pages-listen` server. Every filtered user can reach it, so all that it holds is bounded."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from verdictd.base.errors import UserError
from verdictd.coordinator.daemon import Daemon
from verdictd.coordinator.pages.routes import PageRoutes
from verdictd.coordinator.sockets import listen_on
from verdictd.features.complaints.service import Reports
from verdictd.features.pages.address import Places, own_places, pages_url
from verdictd.features.pages.rendering import Pages
from verdictd.features.passes.recent_warnings import RecentWarnings
from verdictd.features.passes.service import Passes
from verdictd.web.connections import BoundedServer

log = logging.getLogger(__name__)

_SYNC_SECONDS = 1.0


@asynccontextmanager
async def serving_pages(daemon: Daemon) -> AsyncIterator[Places]:
    """Gives the hosts and ports under which browsers reach the pages."""
    settings = daemon.settings
    if settings.pages_url and not settings.pages_listen:
        raise UserError("--pages-url needs --pages-listen")
    pages, reports = Pages(settings.templates), Reports(daemon.database, settings.log_days)
    passes = Passes(daemon.database, daemon.set_passes)  # another replica may grant them, pages or not
    async with AsyncExitStack() as stack:
        await _sync(daemon, passes)
        stack.push_async_callback(_sync, daemon, passes)
        daemon.jobs.start("passes", passes.run)
        daemon.jobs.start("reports", reports.run)
        if settings.pages_listen is None:
            yield frozenset()
            return
        listener = stack.enter_context(listen_on(settings.pages_listen)[0])
        bound = settings.pages_listen._replace(port=listener.getsockname()[1])
        places = own_places(settings, bound)
        server = BoundedServer(PageRoutes(daemon, pages, passes, reports, RecentWarnings(daemon)).handle)
        stack.push_async_callback(server.shutdown, 0.1)
        stack.callback(server.pre_shutdown)
        stack.callback((await asyncio.get_running_loop().create_server(server, sock=listener)).close)
        log.info("Pages are at %s", pages_url(settings, bound))
        yield places


async def _sync(daemon: Daemon, passes: Passes) -> None:
    """Neither a start nor a stop fails for this, or waits long for it."""
    try:
        with suppress(TimeoutError):
            await asyncio.wait_for(passes.sync(), _SYNC_SECONDS)
    except Exception as error:
        daemon.jobs.note_failure("passes", error)
