"""A policy is asked about a request, and answers with a ruling."""

from typing import NamedTuple

from verdictd.base.vocabulary import Reason, Verdict


class Client(NamedTuple):
    """Who asks, spelt as the proxy or the operator gave it."""

    #: This is an IP address, or `user:NAME`.
    address: str | None = None
    #: The proxy authenticated this name.
    user: str | None = None
    #: These are the user's directory groups, if the proxy passes them.
    groups: tuple[str, ...] = ()


class Request(NamedTuple):
    url: str
    client: Client = Client()
    #: The request is for an HTTPS tunnel that the proxy does not inspect, so no page can be shown.
    is_tunnel: bool = False


class Ruling(NamedTuple):
    """What the policy says of a URL, whether or not that is enforced."""

    verdict: Verdict
    category: str | None
    reason: Reason
    #: The entry that matched.
    rule: str | None = None
    #: Where that entry stands, as `file:line`.
    origin: str | None = None
    feed: str | None = None
