"""A policy is asked about a client's request, and answers with a ruling."""

import re
import unicodedata
from typing import NamedTuple

from verdictd.base.errors import UserError
from verdictd.base.vocabulary import Reason, Verdict
from verdictd.urls.canonical import Address, parse_address

_WITH_PORT = re.compile(r"(\[.+\]|[\d.]+):\d+")
DISTINGUISHED_NAME = re.compile(r"cn=((?:\\.|[^,\\])+)", re.I)


class Client(NamedTuple):
    """A client is who asks, spelt as the proxy or the operator gave it."""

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
    """A ruling is what the policy says of a URL, whether or not that is enforced."""

    verdict: Verdict
    category: str | None
    reason: Reason
    #: This entry matched.
    rule: str | None = None
    #: The entry stands at this `file:line`.
    origin: str | None = None
    feed: str | None = None


def directory_name(name: str) -> str:
    r"""Returns one spelling for `DOMAIN\name`, `name@REALM` and `CN=name,...`, in any letter case."""
    name = name.strip()
    if distinguished := DISTINGUISHED_NAME.match(name):
        name = distinguished[1].replace("\\", "")
    else:
        name = name.rpartition("\\")[2]
        name = name.rpartition("@")[0] or name
    return unicodedata.normalize("NFC", name).casefold()


def identify(client: Client) -> tuple[Address | None, str | None]:
    """Returns the client's address and user, each in its one spelling, or None where it can't be read."""
    address, user, text = None, client.user, (client.address or "").strip()
    if text[:5].lower() == "user:":
        user = user or text[5:]
    elif text:
        with_port = _WITH_PORT.fullmatch(text)
        try:
            address = parse_address(with_port[1] if with_port else text)
        except ValueError:
            address = None
    return address, directory_name(user) if user and user != "-" else None


def require_client(client: str | None) -> None:
    """Raises `UserError` for a slip in what an operator types, which must not quietly mean "no client"."""
    if client and identify(Client(client)) == (None, None):
        raise UserError(f"{client!r} is no client; give an IP address or user:NAME")
