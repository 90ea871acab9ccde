"""A page's handler is given a visit: who is signed in, what they sent, and a way to answer."""

import asyncio
import hmac
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import parse_qsl

import sqlalchemy as sa
from aiohttp import web
from aiohttp.typedefs import Handler

from verdictd.base.errors import UserError
from verdictd.base.settings import Settings
from verdictd.coordinator.console.rendering import Renderer, link
from verdictd.coordinator.console.sessions import Session, Sessions
from verdictd.coordinator.snapshots import SnapshotKeeper
from verdictd.coordinator.telemetry import Telemetry
from verdictd.engine.deciding import Snapshot
from verdictd.features.models.service import ModelService
from verdictd.features.overrides.service import Overrides
from verdictd.features.tokens.table import Right
from verdictd.quality.service import QualityService
from verdictd.store.health import WatchedDatabase

T = TypeVar("T")


@dataclass
class Console:
    """This is all that the pages are given."""

    settings: Settings
    database: WatchedDatabase
    snapshots: SnapshotKeeper
    models: ModelService
    quality: QualityService
    overrides: Overrides
    sessions: Sessions
    telemetry: Telemetry
    #: Takes in what the workers have decided so far.
    collect: Callable[[], Awaitable[None]]
    flush_log: Callable[[], Awaitable[None]]

    def __post_init__(self) -> None:
        self._renderer = Renderer(lambda: self.snapshot.policy.groups.zone)

    @property
    def snapshot(self) -> Snapshot:
        return self.snapshots.current

    def render(
        self, template: str, session: Session | None, status: int = 200, **context: Any
    ) -> web.Response:
        common = {
            "demo": self.settings.demo,
            "fault": self.snapshots.fault,
            "database_up": self.database.up,
            "categories": self.snapshot.model.categories,
            "labels": self.quality.labels,
        }
        return self._renderer.page(template, status, session=session, **common | context)

    def session_of(self, request: web.Request) -> Session | None:
        return self.sessions.read(request.cookies.get(self.sessions.cookie_name, ""))


CONSOLE = web.AppKey("console", Console)


@dataclass(frozen=True)
class Visit:
    console: Console
    session: Session
    #: These come from the query, or from the form that was posted. A blank one is left out.
    fields: Mapping[str, str]

    @property
    def actor(self) -> str:
        return self.session.holder.name

    def may(self, right: Right) -> bool:
        return self.session.holder.may(right)

    def require(self, right: Right) -> None:
        if not self.may(right):
            text = f"The token {self.actor} has the role {self.session.holder.role}, which may not do this."
            raise web.HTTPForbidden(text=text)

    def choice(self, name: str, options: Collection[T]) -> T:
        """Returns the first option, unless another was asked for."""
        for option in options:
            if self.fields.get(name) in (option, None):
                return option
        raise UserError(f"{name} must be one of {', '.join(map(str, options))}")

    def number(self, name: str) -> int | None:
        text = self.fields.get(name)
        if text is not None and not (text.isdecimal() and len(text) < 19):
            raise UserError(f"{name} must be a whole number")
        return None if text is None else int(text)

    async def read(self, query: Callable[[sa.Connection], T]) -> T:
        def run() -> T:
            with self.console.database.read() as connection:
                return query(connection)

        return await asyncio.to_thread(run)

    def render(self, template: str, status: int = 200, **context: Any) -> web.Response:
        return self.console.render(template, self.session, status, fields=self.fields, **context)


def needs(right: Right) -> Callable[[Callable[[Visit], Awaitable[web.StreamResponse]]], Handler]:
    """Makes a route of a page, for those signed in with that right."""

    def decorate(page: Callable[[Visit], Awaitable[web.StreamResponse]]) -> Handler:
        async def handle(request: web.Request) -> web.StreamResponse:
            console = request.app[CONSOLE]
            if (session := console.session_of(request)) is None:
                wanted = request.match_info.route.name if request.method == "GET" else None
                return redirect(link("sign-in", next=wanted))
            visit = Visit(console, session, await read_fields(request))
            sent_key = visit.fields.get("form_key", "").encode()
            if request.method == "POST" and not hmac.compare_digest(sent_key, session.form_key.encode()):
                raise web.HTTPForbidden(text="This form is from another session. Load the page again.")
            visit.require(right)
            return await page(visit)

        return handle

    return decorate


async def read_fields(request: web.Request) -> dict[str, str]:
    sent = (await request.read()).decode(errors="replace") if request.method == "POST" else None
    try:
        pairs = parse_qsl(request.rel_url.raw_query_string if sent is None else sent, max_num_fields=50)
    except ValueError:
        raise UserError("the form has more than the limit of 50 fields") from None
    tidied = ((name, value.encode(errors="replace").decode().replace("\0", "")) for name, value in pairs)
    return {name: value.strip() for name, value in tidied if value.strip()}


def redirect(location: str) -> web.Response:
    return web.Response(status=303, headers={"Location": location})
