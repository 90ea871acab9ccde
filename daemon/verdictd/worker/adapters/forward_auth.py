"""This adapter serves nginx, Caddy, Traefik and Envoy, which ask in headers and act on the status.

Each route reads one fixed set of headers, so that no client picks what is judged. A URL must mean to us what
it means to the proxy.
"""

import re
from urllib.parse import quote

from verdictd.engine.enforcement import Outcome, Undecided
from verdictd.features.pages.address import RELAYED
from verdictd.features.pages.rendering import Pages
from verdictd.policy.requests import Client, Request
from verdictd.web.messages import TEXT_TYPE, HttpRequest, Reply
from verdictd.worker.decider import Context

#: Envoy adds its client's path to this one.
ENVOY_PATH = b"/v1/auth/envoy"
#: This stands in for a URL that can't be trusted. The engine refuses it and counts it.
UNREADABLE = ""

# A browser ends the host at `\` or `#`, and the path at `#`; a proxy or an origin may read on. No browser
# sends any of these, so whoever does is trying to have one URL judged and another fetched.
_AMBIGUOUS = re.compile(r"(?:[^/]*//)?[^/]*[\\#]|[^#]*#.*(?:\.|%2e){2}", re.I | re.S)
_HOST = re.compile(r"[^/\\?#@,\s]+")
_NOT_UTF8 = re.compile("[\udc80-\udcff]+")
_ALLOWED = Reply(200, b"X-Verdict: ALLOW\r\n")
_BLOCKED = b"X-Verdict: BLOCK\r\n"
_NOT_WORKING = (
    b"The web filter is not working just now, so it could not check this page. Please try again later."
)


def read_nginx(http: HttpRequest) -> Request:
    return Request(whole_url(http.header(b"x-original-url")), Client(http.header(b"x-real-ip")))


def read_forwarded(http: HttpRequest) -> Request:
    return _request(http, http.header(b"x-forwarded-host"), http.header(b"x-forwarded-uri"))


def read_envoy(http: HttpRequest) -> Request:
    target = http.target.removeprefix(ENVOY_PATH).removeprefix(b"/").decode("utf-8", "surrogateescape")
    return _request(http, http.header(b"host"), f"/{target}")


def write_status(outcome: Outcome, context: Context) -> Reply:
    """Sends no body, or nginx would close the connection. It fetches the page with the ticket."""
    if isinstance(outcome, Undecided):
        if outcome.is_let_through:
            return _ALLOWED
        return Reply(500) if outcome.is_our_fault else Reply(403, _BLOCKED)
    if outcome.verdict == "ALLOW":
        return _ALLOWED
    headers = f"X-Verdict: {outcome.verdict}\r\n"
    if context.snapshot.own_pages:
        headers += f"X-Verdictd-Ticket: {context.seal(context.ticket(outcome))}\r\n"
    return Reply(403, headers.encode())


def write_page(pages: Pages, outcome: Outcome, context: Context) -> Reply:
    """Serves the proxies that hand a refusal to the client as it is."""
    if isinstance(outcome, Undecided):
        if outcome.is_let_through:
            return _ALLOWED
        if outcome.is_our_fault:
            return Reply(500, TEXT_TYPE, _NOT_WORKING)
        return pages.notice("unreadable", 403, _BLOCKED)
    if outcome.verdict == "ALLOW":
        return _ALLOWED
    ticket = context.ticket(outcome)
    return pages.refusal(ticket, context.seal(ticket) if context.snapshot.own_pages else None, RELAYED)


def whole_url(text: str) -> str:
    """`text` was decoded with `surrogateescape`. Bytes that were no UTF-8 come back percent-encoded."""
    if ("\\" in text or "#" in text) and _AMBIGUOUS.match(text):
        return UNREADABLE
    if text.isascii():
        return text
    return _NOT_UTF8.sub(lambda found: quote(found[0], errors="surrogateescape"), text)


def joined_url(scheme: str, host: str, target: str) -> str:
    """Lets no part spill into the next."""
    if scheme.isalpha() and _HOST.fullmatch(host) and target.startswith("/"):
        return whole_url(f"{scheme}://{host}{target}")
    return UNREADABLE


def _request(http: HttpRequest, host: str, target: str) -> Request:
    url = joined_url(http.header(b"x-forwarded-proto", b"http"), host, target)
    return Request(url, Client(http.last_of(b"x-forwarded-for")))
