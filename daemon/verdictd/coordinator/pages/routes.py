"""All that the pages' listener answers. Whatever it does for someone, it does on a ticket sealed for them."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import cast
from urllib.parse import parse_qsl

from aiohttp import web

from verdictd.base.errors import DatabaseUnavailableError, UserError
from verdictd.base.settings import Settings
from verdictd.coordinator.pages.visitors import Asker, who_asks
from verdictd.engine.deciding import Snapshot
from verdictd.engine.tickets import PASS_SECONDS, TICKET_SECONDS, Ticket, seal, unseal
from verdictd.features.complaints.service import Complaints
from verdictd.features.complaints.table import Complaint
from verdictd.features.pages.address import RELAYED
from verdictd.features.pages.rendering import MAX_NOTE_LENGTH, Notice, Pages
from verdictd.features.passes.recent_warnings import RecentWarnings
from verdictd.features.passes.service import Passes
from verdictd.features.tokens.keys import Keys
from verdictd.urls.canonical import parse_url
from verdictd.web.connections import Connection
from verdictd.web.replies import RETRY_LATER

_FORM_SECONDS = 10
_MAX_FORM_BYTES = 2**14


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
        self._routes: dict[tuple[str, str], Callable[[web.BaseRequest], Awaitable[web.Response]]] = {
            ("GET", "/"): self._warnings,
            ("POST", "/continue"): self._continue,
            ("POST", "/report"): self._report,
            ("POST", f"{RELAYED}continue"): self._continue,
            ("POST", f"{RELAYED}report"): self._report,
            ("GET", "/page"): self._page,
            ("GET", f"{RELAYED}page"): self._page,
        }

    async def handle(self, http: web.BaseRequest) -> web.Response:
        cast(Connection, http.protocol).begin(http.content)
        route = self._routes.get(("GET" if http.method == "HEAD" else http.method, http.rel_url.raw_path))
        try:
            return await route(http) if route else self._pages.notice("not_found", 404)
        except _RefusedError as refusal:
            return self._pages.notice(refusal.notice, refusal.status)
        except DatabaseUnavailableError:
            reply = self._pages.notice("unavailable", 503)
            reply.headers.update(RETRY_LATER)
            return reply

    async def _page(self, http: web.BaseRequest) -> web.Response:
        base = RELAYED if http.path.startswith(RELAYED) else ""
        return self._pages.refusal(self._ticket(http, http.query), http.query["t"], base)

    async def _continue(self, http: web.BaseRequest) -> web.Response:
        ticket = self._ticket(http, await _form(http))
        if not ticket.may_continue:
            raise _RefusedError("no_continue", 403)
        if not await self._passes.grant(ticket.holder, ticket.at + PASS_SECONDS):
            raise _RefusedError("too_many", 429)
        return web.Response(status=303, headers={"Location": ticket.url, "Cache-Control": "no-store"})

    async def _report(self, http: web.BaseRequest) -> web.Response:
        ticket = self._ticket(http, form := await _form(http))
        note = " ".join("".join(c if c.isprintable() else " " for c in form.get("note", "")).split())
        said = ticket.group, ticket.verdict, ticket.category, ticket.reason
        complaint = Complaint(time.time(), ticket.subject, *said, note[:MAX_NOTE_LENGTH], ticket.receipt)
        if not await self._complaints.file((ticket.address, ticket.user), complaint):
            raise _RefusedError("too_many", 429)
        return self._pages.notice("reported", 200)

    async def _warnings(self, http: web.BaseRequest) -> web.Response:
        asker = self._asker(http)
        if not (asker.is_certain and self._is_own_host(http.host)):
            return self._pages.warnings(None)
        decisions, now = await self._recent.of(asker.address, asker.user), time.time()
        tickets = [Ticket.of(decision, self._snapshot(), self._keys.receipts, now) for decision in decisions]
        return self._pages.warnings([(ticket, seal(ticket, self._keys.signing)) for ticket in tickets])

    def _ticket(self, http: web.BaseRequest, fields: Mapping[str, str]) -> Ticket:
        ticket = unseal(Ticket, fields.get("t", ""), self._keys.signing)
        if ticket is None or abs(time.time() - ticket.at) > TICKET_SECONDS:
            raise _RefusedError("expired", 403)
        if not self._asker(http).holds(ticket):
            raise _RefusedError("not_yours", 403)
        return ticket

    def _asker(self, http: web.BaseRequest) -> Asker:
        return who_asks(http, self._keys.signing, self._settings.allow_from, time.time())

    def _is_own_host(self, authority: str) -> bool:
        """A site that points its own name at this listener must not get to read its visitor's warnings."""
        try:
            url = parse_url(f"http://{authority}/")
        except UserError:
            return False
        names = {"localhost", *(host for host, _ in self._snapshot().own_pages)}
        return url.address is not None or url.host in names


async def _form(http: web.BaseRequest) -> dict[str, str]:
    if "Transfer-Encoding" in http.headers or (http.content_length or 0) > _MAX_FORM_BYTES:
        raise _RefusedError("unreadable", 413)
    try:
        async with asyncio.timeout(_FORM_SECONDS):
            body = await http.read()
    except (OSError, web.RequestPayloadError):
        raise _RefusedError("unreadable", 400) from None
    return dict(parse_qsl(body.decode(errors="replace")))
