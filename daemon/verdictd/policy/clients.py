"""Who is asking: addresses, proxy users and directory groups, and the first policy group that holds each."""

import re
import unicodedata
from ipaddress import summarize_address_range

from verdictd.base.errors import UserError
from verdictd.base.text import as_meant
from verdictd.lists.entries import Network, parse_network
from verdictd.policy.requests import Client
from verdictd.urls.canonical import Address, parse_address

_ADDRESS_LIKE = re.compile(r"\d+\.\d+\..*|.*:.*")
_WITH_PORT = re.compile(r"(\[.+\]|[\d.]+):\d+")
#: Signs of a second column or item. A directory allows a comma in a group's name, but not in a user's.
_NO_NAME = {"user": re.compile(r'[,;"\x00-\x1f]'), "group": re.compile(r'[:"\x00-\x1f]')}
_DISTINGUISHED = re.compile(r"cn=((?:\\.|[^,\\])+)", re.I)


def directory_name(name: str) -> str:
    r"""One spelling for `DOMAIN\name`, `name@REALM` and `CN=name,...`, in any letter case."""
    name = name.strip()
    if distinguished := _DISTINGUISHED.match(name):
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
    """For what an operator types, where a slip must not quietly mean "no client"."""
    if client and identify(Client(client)) == (None, None):
        raise UserError(f"{client!r} is no client; give an IP address or user:NAME")


class Clients:
    """A look-up costs the same however many clients there are."""

    def __init__(self) -> None:
        self._names: dict[tuple[str, str], int] = {}
        #: By address family and the number of bits that a range leaves free.
        self._ranges: dict[tuple[int, int], dict[int, int]] = {}

    def add(self, text: str, group: int) -> None:
        """Groups are added in order, so the first to claim a client keeps it."""
        text = as_meant(text)
        kind, _, name = text.partition(":")
        if (kind := kind.strip().lower()) in ("user", "group") and name.strip():
            if not _DISTINGUISHED.match(name.strip()) and _NO_NAME[kind].search(name):
                raise UserError(
                    f"{name[:80]!r} is no single name; give one client to a line or item, in UTF-8"
                )
            self._names.setdefault((kind, directory_name(name)), group)
        else:
            for network in _networks(text):
                spare = network.max_prefixlen - network.prefixlen
                ranges = self._ranges.setdefault((network.version, spare), {})
                ranges.setdefault(int(network.network_address) >> spare, group)

    def add_line(self, line: str, group: int) -> None:
        """In a file of clients, a bare name is a user."""
        if line:
            self.add(line if _ADDRESS_LIKE.fullmatch(line) else f"user:{line}", group)

    def group_of(self, client: Client) -> int | None:
        address, name = identify(client)
        found = [self._names.get(("group", directory_name(group))) for group in client.groups]
        if name is not None:
            found.append(self._names.get(("user", name)))
        if address is not None:
            found += (
                ranges.get(int(address) >> spare)
                for (version, spare), ranges in self._ranges.items()
                if version == address.version
            )
        return min((group for group in found if group is not None), default=None)


def _networks(text: str) -> list[Network]:
    first, dash, last = text.partition("-")
    try:
        if dash and "%" not in first:
            return list(summarize_address_range(parse_address(first.strip()), parse_address(last.strip())))
        return [parse_network(text.strip())]
    except (ValueError, TypeError, UserError):
        raise UserError(
            f"{text!r} is no client; give an address, a range, user:NAME or group:NAME, one to an item"
        ) from None
