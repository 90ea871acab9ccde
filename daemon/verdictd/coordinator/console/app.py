"""Adds the console to the coordinator's application."""

import asyncio
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from verdictd.base.errors import DatabaseUnavailableError, LimitError, UserError
from verdictd.coordinator.access import DAEMON
from verdictd.coordinator.console import (
    guards,
    lifting,
    log,
    lookup,
    overview,
    quality,
    records,
    review,
    sign_in,
)
from verdictd.coordinator.console.rendering import PREFIX, Renderer, link
from verdictd.coordinator.console.sessions import Sessions
from verdictd.coordinator.console.visit import CONSOLE, Console, redirect
from verdictd.coordinator.console.what_if import ScoreCache
from verdictd.features.overrides.service import Overrides
from verdictd.web.replies import RETRY_LATER

PAGES = (sign_in, overview, review, lookup, lifting, log, quality, records)
_POLL_SECONDS = 1.0


def add_console(app: web.Application) -> None:
    daemon = app[DAEMON]
    console = web.Application(middlewares=[_guarded])
    sessions = Sessions(daemon.keys, daemon.database)
    console[CONSOLE] = Console(
        daemon, sessions, Overrides(daemon), ScoreCache(daemon.quality), Renderer(daemon)
    )
    console.add_routes([route for page in PAGES for route in page.routes])
    console.router.add_get("", _to_console)
    console.router.add_static("/static", Path(__file__).with_name("static"))
    console.on_response_prepare.append(_add_headers)
    console.on_startup.append(_keep_in_step_with_replicas)
    app.router.add_get("/", _to_console)
    app.add_subapp(PREFIX, console)


async def _to_console(_: web.Request) -> web.Response:
    return redirect(link(""))


async def _add_headers(_: web.Request, reply: web.StreamResponse) -> None:
    reply.headers.update(guards.HEADERS)
    reply.headers.setdefault("Cache-Control", "no-cache")


@web.middleware
async def _guarded(request: web.Request, handler: Handler) -> web.StreamResponse:
    console, session, headers = request.app[CONSOLE], None, {}
    try:
        guards.check_host(request, console.daemon.settings.console_hosts)
        if request.method not in ("GET", "HEAD"):
            guards.check_origin(request)
        session = console.session_of(request)
        return await handler(request)
    except DatabaseUnavailableError as error:
        status, message, headers = 503, f"{error}. Decisions go on.", RETRY_LATER
    except UserError as error:
        status, message = 413 if isinstance(error, LimitError) else 400, str(error)
    except web.HTTPError as error:
        status, message = error.status, "There is no such page." if error.status == 404 else error.text or ""
    reply = console.renderer.page(
        "error.html", session, status, title=HTTPStatus(status).phrase, message=message
    )
    reply.headers.update(headers)
    return reply


async def _keep_in_step_with_replicas(app: web.Application) -> None:
    """A new replica has the others' overrides before it serves."""
    console = app[CONSOLE]
    await console.overrides.catch_up()
    console.daemon.jobs.start("overrides", console.overrides.run)
    console.daemon.jobs.start("sign-outs", partial(_follow_sign_outs, console.sessions))


async def _follow_sign_outs(sessions: Sessions) -> None:
    while True:
        with suppress(DatabaseUnavailableError):
            sessions.learn(await asyncio.to_thread(sessions.share))
        await asyncio.sleep(_POLL_SECONDS)
