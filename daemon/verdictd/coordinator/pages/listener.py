"""The `--pages-listen` server. Every filtered user can reach it, so all that it holds is bounded."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from verdictd.base.errors import UserError
from verdictd.base.settings import Settings
from verdictd.coordinator.pages.routes import PageRoutes
from verdictd.coordinator.sockets import listen_on
from verdictd.features.pages.address import Places, own_places, pages_url
from verdictd.web.connections import BoundedServer

log = logging.getLogger(__name__)


@asynccontextmanager
async def serving_pages(settings: Settings, routes: PageRoutes) -> AsyncIterator[Places]:
    """Gives the hosts and ports under which browsers reach the pages."""
    if settings.pages_url and not settings.pages_listen:
        raise UserError("--pages-url needs --pages-listen")
    if settings.pages_listen is None:
        yield frozenset()
        return
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(listen_on(settings.pages_listen)[0])
        bound = settings.pages_listen._replace(port=listener.getsockname()[1])
        places = own_places(settings, bound)
        server = BoundedServer(routes.handle)
        stack.push_async_callback(server.shutdown, 0.1)
        stack.callback(server.pre_shutdown)
        stack.callback((await asyncio.get_running_loop().create_server(server, sock=listener)).close)
        log.info("Pages are at %s", pages_url(settings, bound))
        yield places
