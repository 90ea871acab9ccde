"""The `--pages-listen` server answers these routes alone, and acts only on a ticket sealed for who asks."""

import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from string import punctuation
from typing import NamedTuple
from urllib.parse import parse_qsl, quote

from verdictd.base.errors import DatabaseUnavailableError, UserError
from verdictd.base.settings import Settings
from verdictd.coordinator.sockets import listen_on
from verdictd.engine.deciding import Snapshot
from verdictd.engine.tickets import PASS_SECONDS, TICKET_SECONDS, Ticket, Visitor, seal, unseal
from verdictd.features.complaints.service import Complaints
from verdictd.features.complaints.table import Complaint
from verdictd.features.pages.address import RELAYED, Places, own_places, pages_url
from verdictd.features.pages.rendering import MAX_NOTE_LENGTH, Notice, Pages
from verdictd.features.passes.recent_warnings import RecentWarnings
from verdictd.features.passes.service import Passes
from verdictd.features.tokens.keys import Keys
from verdictd.policy.requests import Client, identify
from verdictd.urls.canonical import parse_address, parse_url
from verdictd.web.messages import RETRY_HEADER, HttpRequest, Reply
from verdictd.web.server import BodyLimit, Connection, HttpServer

log = logging.getLogger(__name__)

_MAX_FORM_BYTES = 2**14
#: A proxy's sealed word on who is asking holds this long.
_VISITOR_SECONDS = 60


class _Asker(NamedTuple):
    address: str
    #: It is None where nobody could say, as when the browser went round the proxy.
    user: str | None
    #: This rests on more than a header that any program on the proxy's machine could write.
    is_certain: bool

    def holds(self, ticket: Ticket) -> bool:
        same_user = self.user is None or ticket.user in ("", self.user)
        return same_user and ticket.address in ("", self.address)


class _RefusedError(Exception):
    def __init__(self, notice: Notice, status: int) -> None:
        self.notice, self.status = notice, status


class PageRoutes:
    def __init__(
        self,
        settings: Settings,
        keys: Keys,
        snapshot: Callable[[], Snapshot],
        pages: Pages,
        passes: Passes,
        complaints: Complaints,
        recent: RecentWarnings,
    ) -> None:
        self._settings, self._keys, self._snapshot, self._pages = settings, keys, snapshot, pages
        self._passes, self._complaints, self._recent = passes, complaints, recent
        self.form_limit = BodyLimit(_MAX_FORM_BYTES, pages.notice("unreadable", 413))
        self._routes: dict[tuple[bytes, str], Callable[[HttpRequest, _Asker], Awaitable[Reply]]] = {
            (b"GET", "/"): self._warnings
        }
        for folder in ("/", RELAYED):
            self._routes[b"GET", f"{folder}page"] = self._page
            self._routes[b"POST", f"{folder}continue"] = self._continue
            self._routes[b"POST", f"{folder}report"] = self._complain

    def handle(self, http: HttpRequest, connection: Connection) -> None:
        connection.respond_later(self._reply(http, self._asker(http, connection)))

    async def _reply(self, http: HttpRequest, asker: _Asker) -> Reply:
        route = self._routes.get(
            (b"GET" if http.method == b"HEAD" else http.method, http.path.decode("latin-1"))
        )
        try:
            return await route(http, asker) if route else self._pages.notice("not_found", 404)
        except _RefusedError as refusal:
            return self._pages.notice(refusal.notice, refusal.status)
        except DatabaseUnavailableError:
            return self._pages.notice("unavailable", 503, RETRY_HEADER)

    async def _page(self, http: HttpRequest, asker: _Asker) -> Reply:
        base, sealed = (
            RELAYED if http.path.startswith(RELAYED.encode()) else "",
            http.query().get("t", [""])[0],
        )
        return self._pages.refusal(self._ticket(sealed, asker), sealed, base)

    async def _continue(self, http: HttpRequest, asker: _Asker) -> Reply:
        ticket = self._ticket(_field(http, "t"), asker)
        if not ticket.may_continue:
            raise _RefusedError("no_continue", 403)
        if not await self._passes.grant(ticket.holder, ticket.at + PASS_SECONDS):
            raise _RefusedError("too_many", 429)
        location = quote(ticket.url, safe=punctuation)
        return Reply(303, f"Location: {location}\r\nCache-Control: no-store\r\n".encode())

    async def _complain(self, http: HttpRequest, asker: _Asker) -> Reply:
        ticket = self._ticket(_field(http, "t"), asker)
        note = " ".join("".join(c if c.isprintable() else " " for c in _field(http, "note")).split())
        said = ticket.group, ticket.verdict, ticket.category, ticket.reason
        complaint = Complaint(time.time(), ticket.subject, *said, note[:MAX_NOTE_LENGTH], ticket.receipt)
        if not await self._complaints.file((ticket.address, ticket.user), complaint):
            raise _RefusedError("too_many", 429)
        return self._pages.notice("reported", 200)

    async def _warnings(self, http: HttpRequest, asker: _Asker) -> Reply:
        if not (asker.is_certain and self._is_own_host(http.header(b"host", b"localhost"))):
            return self._pages.warnings(None)
        decisions, now = await self._recent.of(asker.address, asker.user), time.time()
        tickets = [Ticket.of(decision, self._snapshot(), self._keys.receipts, now) for decision in decisions]
        return self._pages.warnings([(ticket, seal(ticket, self._keys.signing)) for ticket in tickets])

    def _ticket(self, sealed: str, asker: _Asker) -> Ticket:
        ticket = unseal(Ticket, sealed, self._keys.signing)
        if ticket is None or abs(time.time() - ticket.at) > TICKET_SECONDS:
            raise _RefusedError("expired", 403)
        if not asker.holds(ticket):
            raise _RefusedError("not_yours", 403)
        return ticket

    def _asker(self, http: HttpRequest, connection: Connection) -> _Asker:
        visitor = unseal(Visitor, http.last_of(b"x-verdictd-visitor") or "", self._keys.signing)
        if visitor and abs(time.time() - visitor.at) <= _VISITOR_SECONDS:
            return _Asker(visitor.address, visitor.user, is_certain=True)
        if not (connection.peer and connection.own_address):
            return _Asker("", None, is_certain=False)
        peer, forwarded = parse_address(connection.peer), http.last_of(b"x-forwarded-for")
        is_this_machine = peer == parse_address(connection.own_address) or str(peer) in ("127.0.0.1", "::1")
        is_proxy = is_this_machine or any(peer in network for network in self._settings.allow_from)
        if is_proxy and forwarded is not None:
            return _Asker(str(identify(Client(forwarded))[0] or ""), None, is_certain=False)
        return _Asker(str(peer), None, is_certain=True)

    def _is_own_host(self, authority: str) -> bool:
        """A site that points its own name at this listener must not get to read its visitor's warnings."""
        try:
            url = parse_url(f"http://{authority}/")
        except UserError:
            return False
        names = {"localhost", *(host for host, _ in self._snapshot().own_pages)}
        return url.address is not None or url.host in names


@asynccontextmanager
async def serving_pages(settings: Settings, routes: PageRoutes) -> AsyncIterator[Places]:
    """Gives the hosts and ports under which browsers reach the pages."""
    if settings.pages_url and not settings.pages_listen:
        raise UserError("--pages-url needs --pages-listen")
    if settings.pages_listen is None:
        yield frozenset()
        return
    with listen_on(settings.pages_listen)[0] as listener:
        bound = settings.pages_listen._replace(port=listener.getsockname()[1])
        places, server = own_places(settings, bound), HttpServer(routes.handle, lambda *_: routes.form_limit)
        await server.start(listener)
        log.info("Pages are at %s", pages_url(settings, bound))
        try:
            yield places
        finally:
            await server.stop()


def _field(http: HttpRequest, name: str) -> str:
    return dict(parse_qsl(http.body.decode(errors="replace"))).get(name, "")
