"""This module works out the hosts and ports at which browsers find the pages."""

import re
import socket
import time
from contextlib import suppress
from functools import lru_cache
from ipaddress import IPv6Address
from pathlib import Path
from typing import Any

from verdictd.base.errors import UserError
from verdictd.base.settings import Endpoint, Settings
from verdictd.urls.canonical import Url, parse_url

#: A reverse proxy relays this folder, on every site that it serves, to the pages' listener.
RELAYED = "/.verdictd/"

Places = frozenset[tuple[str, int]]

_EVERY_ADDRESS = ("0.0.0.0", "::")


class _PlacesOnEveryAddress(Places):
    """These places also hold each address that the machine has now, as DHCP may bring one after the start."""

    port: int

    def __contains__(self, place: Any) -> bool:
        if place[1] == self.port and place[0] in _machine_hosts(int(time.monotonic())):
            return True
        return frozenset.__contains__(self, place)


def own_places(settings: Settings, bound: Endpoint) -> Places:
    """Returns the hosts and ports that no rule may block."""
    urls = [_given_url(settings.pages_url)] if settings.pages_url else []
    hosts = [bound.host]
    if bound.host in (*_EVERY_ADDRESS, "127.0.0.1", "::1", "localhost"):
        hosts = ["127.0.0.1", "::1", "localhost"]
    if bound.host in _EVERY_ADDRESS:
        hosts.append(socket.gethostname())
    for host in hosts:
        with suppress(UserError):
            urls.append(parse_url(f"http://{bound._replace(host=host)}/"))
    named = frozenset((url.host, url.port) for url in urls)
    if bound.host not in _EVERY_ADDRESS:
        return named
    places = _PlacesOnEveryAddress(named)
    places.port = bound.port
    return places


def pages_url(settings: Settings, bound: Endpoint) -> str:
    return _given_url(settings.pages_url).redacted if settings.pages_url else f"http://{bound}/"


@lru_cache(maxsize=1)
def _machine_hosts(_second: int) -> frozenset[str]:
    """Lists this machine's addresses, at most once a second.

    They come from /proc, since the usual calls need a netlink socket, which a sandbox may forbid.
    """
    hosts: list[str] = []
    with suppress(OSError):
        hosts += re.findall(
            r"([\d.]+)\n(?: +/.*\n)*? +/32 host LOCAL", Path("/proc/net/fib_trie").read_text()
        )
    with suppress(OSError):
        lines = Path("/proc/net/if_inet6").read_text().splitlines()
        hosts += (f"[{IPv6Address(int(line[:32], 16))}]" for line in lines)
    return frozenset(hosts)


def _given_url(text: str) -> Url:
    with suppress(UserError):
        if (url := parse_url(text)).scheme in ("", "http", "https") and not url.query:
            return url
    raise UserError(f"--pages-url must be like http://filter.school.example:8471/, not {text!r}")
