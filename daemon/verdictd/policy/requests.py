"""A policy is asked about a request, and answers with a ruling."""

from typing import NamedTuple

from verdictd.base.vocabulary import Reason, Verdict


class Request(NamedTuple):
    url: str
    #: An IP address.
    client: str | None = None
    #: The name that the proxy authenticated.
    user: str | None = None
    #: The user's directory groups, if the proxy passes them.
    groups: tuple[str, ...] = ()


class Tunnel(Request):
    """This request is for an HTTPS tunnel that the proxy does not inspect, so no page can be shown."""

    __slots__ = ()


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
