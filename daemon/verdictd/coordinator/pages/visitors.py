"""Who is asking for a page, and how far that can be believed."""

from collections.abc import Sequence
from typing import NamedTuple

from aiohttp import web

from verdictd.engine.tickets import Ticket, Visitor, unseal
from verdictd.lists.entries import Network
from verdictd.policy.requests import Client, identify
from verdictd.urls.canonical import parse_address
from verdictd.web.forwarded import last_hop

_VISITOR_SECONDS = 60


class Asker(NamedTuple):
    address: str
    #: None where nobody could say, as when the browser went round the proxy.
    user: str | None
    #: Not just a header that any program on the proxy's machine could write. History is shown for no less.
    is_certain: bool

    def holds(self, ticket: Ticket) -> bool:
        same_user = self.user is None or ticket.user in ("", self.user)
        return same_user and ticket.address in ("", self.address)


def who_asks(http: web.BaseRequest, key: bytes, proxies: Sequence[Network], now: float) -> Asker:
    for sealed in http.headers.getall("X-Verdictd-Visitor", ())[-1:]:
        if (visitor := unseal(Visitor, sealed, key)) and abs(now - visitor.at) <= _VISITOR_SECONDS:
            return Asker(visitor.address, visitor.user, is_certain=True)
    if not (http.remote and (own := http.get_extra_info("sockname"))):  # the client has gone
        return Asker("", None, is_certain=False)
    peer, forwarded = parse_address(http.remote), last_hop(http.headers.getall("X-Forwarded-For", []))
    is_this_machine = peer == parse_address(own[0]) or str(peer) in ("127.0.0.1", "::1")
    is_proxy = is_this_machine or any(peer in network for network in proxies)
    if is_proxy and forwarded is not None:
        return Asker(str(identify(Client(forwarded))[0] or ""), None, is_certain=False)
    return Asker(str(peer), None, is_certain=True)
