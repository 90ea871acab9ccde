"""The routes that proxies call. Each reads one fixed set of headers, so no client picks what is judged."""

from collections.abc import Awaitable, Callable

from aiohttp import web

from verdictd.base.settings import Settings
from verdictd.engine.enforcement import Undecided
from verdictd.engine.tickets import Ticket, seal
from verdictd.features.pages.address import RELAYED
from verdictd.features.pages.rendering import Pages
from verdictd.policy.requests import Client, Request
from verdictd.web.forwarded import joined_url, last_hop, whole_url
from verdictd.worker.adapters.squid import answer_squid
from verdictd.worker.decider import Decided, Decider
from verdictd.worker.quick import QuickOk

Route = Callable[[web.BaseRequest, Decider], Awaitable[web.StreamResponse]]

_ENVOY = "/v1/auth/envoy"
_ALLOWED = b"X-Verdict: ALLOW\r\n"
_NOT_WORKING = (
    "The web filter is not working just now, so it could not check this page. Please try again later."
)


class ProxyRoutes:
    def __init__(self, settings: Settings) -> None:
        self._has_listener = settings.pages_listen is not None
        self._pages = Pages(settings.templates)
        self._routes: dict[str, Route] = {
            "/v1/auth/nginx": self._nginx,
            "/v1/auth/forwarded": self._forwarded,
            "/v1/auth/squid": answer_squid,
            _ENVOY: self._envoy,
        }

    def route(self, path: str) -> Route | None:
        return self._envoy if path.startswith(f"{_ENVOY}/") else self._routes.get(path)

    async def _nginx(self, http: web.BaseRequest, decider: Decider) -> web.StreamResponse:
        """No body, or nginx would close the connection. It fetches the page with the ticket."""
        request = Request(whole_url(_only(http, "X-Original-URL")), Client(_only(http, "X-Real-IP")))
        outcome, snapshot, at = await decider.decide(request)
        if isinstance(outcome, Undecided):
            return self._without_decision(outcome, with_page=False)
        if outcome.verdict == "ALLOW":
            return QuickOk(_ALLOWED)
        headers: dict[str, str] = {"X-Verdict": outcome.verdict}
        if self._has_listener:
            headers["X-Verdictd-Ticket"] = seal(
                Ticket.of(outcome, snapshot, decider.receipts, at), decider.key
            )
        return web.Response(status=403, headers=headers)

    async def _forwarded(self, http: web.BaseRequest, decider: Decider) -> web.StreamResponse:
        parts = _scheme(http), _only(http, "X-Forwarded-Host"), _only(http, "X-Forwarded-Uri")
        return self._with_page(
            await decider.decide(Request(joined_url(*parts), Client(_client(http)))), decider
        )

    async def _envoy(self, http: web.BaseRequest, decider: Decider) -> web.StreamResponse:
        target = http.raw_path.removeprefix(_ENVOY)
        url = joined_url(_scheme(http), _only(http, "Host"), f"/{target.removeprefix('/')}")
        return self._with_page(await decider.decide(Request(url, Client(_client(http)))), decider)

    def _with_page(self, decided: Decided, decider: Decider) -> web.StreamResponse:
        """For proxies that hand a refusal to the client as it is."""
        outcome, snapshot, at = decided
        if isinstance(outcome, Undecided):
            return self._without_decision(outcome, with_page=True)
        if outcome.verdict == "ALLOW":
            return QuickOk(_ALLOWED)
        ticket = Ticket.of(outcome, snapshot, decider.receipts, at)
        return self._pages.refusal(ticket, seal(ticket, decider.key) if self._has_listener else None, RELAYED)

    def _without_decision(self, outcome: Undecided, *, with_page: bool) -> web.StreamResponse:
        if outcome.is_let_through:
            return QuickOk(_ALLOWED)
        if outcome.is_our_fault:
            return web.Response(status=500, text=_NOT_WORKING if with_page else None)
        reply = self._pages.notice("unreadable", 403) if with_page else web.Response(status=403)
        reply.headers["X-Verdict"] = "BLOCK"
        return reply


def _only(http: web.BaseRequest, name: str) -> str:
    """Empty unless there is exactly one, since one of two would be the client's."""
    values = http.headers.getall(name, ())
    return values[0] if len(values) == 1 else ""


def _scheme(http: web.BaseRequest) -> str:
    return _only(http, "X-Forwarded-Proto") if "X-Forwarded-Proto" in http.headers else "http"


def _client(http: web.BaseRequest) -> str | None:
    return last_hop(http.headers.getall("X-Forwarded-For", []))
