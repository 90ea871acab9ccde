"""This module reads one entry: a host or range, and perhaps a port, a path and query parameters."""

import re
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import NamedTuple
from urllib.parse import unquote_plus

from verdictd.base.errors import UserError
from verdictd.base.text import as_meant
from verdictd.urls.canonical import Address, parse_url, split_scheme

Network = IPv4Network | IPv6Network

_NAME = re.compile(r"[a-z0-9_-]+(?:\.[a-z0-9_-]+)*")
_NETWORK = re.compile(r"(?:\d+\.\d+\.\d+\.\d+|\[?[0-9a-f.]*:[0-9a-f.]*:[0-9a-f:.]*\]?)(?:/[\d.]+)?", re.I)
_LEADING_ZEROS = re.compile(r"\b0+(?=\d)")
_MAPPED_IPV4 = IPv6Network("::ffff:0:0/96")
#: `192.0.2.77/24` is a range, but `192.0.2.77/1` is more likely a path than half of all addresses.
_WIDEST_LOOSE_RANGE = 24
#: A path may hold a space, but not one that plainly parts two entries.
_TWO_ENTRIES = re.compile(r'"|\t|^[^/]*\s|[,;/]\s|\s\S*(?:://|\.\w+/)')
_EXPLICIT_PORT = re.compile(r"[^/\\?#]*:\d+(?:[/\\?#]|$)")
_FULL_ADDRESS = re.compile(r"(?:[^/@]*@)?(?:\[|\d+\.\d+\.\d+\.\d+|0x[0-9a-f]{7}|\d{8})", re.I)


def names_top_level(rule: str) -> bool:
    return "." not in rule and ":" not in rule


class Entry(NamedTuple):
    #: This is a name without its `www.`, an address as in a URL, or a range as `range_name` writes it.
    host: str
    #: The entry was written with `www.`, so it covers that name, all below it, and exactly `host`.
    www: bool = False
    port: int | None = None
    segments: tuple[str, ...] = ()
    #: These are sorted `name=value` texts.
    parameters: tuple[str, ...] = ()

    @property
    def is_one_label(self) -> bool:
        return names_top_level(self.host)

    @property
    def prefix_length(self) -> int | None:
        _, slash, length = self.host.partition("/")
        return int(length) if slash else None

    def __str__(self) -> str:
        port = "" if self.port is None else f":{self.port}"
        path = "".join(f"/{segment}" for segment in self.segments)
        query = "?" + "&".join(self.parameters) if self.parameters else ""
        text = f"{'www.' if self.www else ''}{self.host}{port}{path}{query}"
        return text.encode(errors="replace").decode()


def parse_entry(text: str, *, is_literal: bool = False) -> Entry:
    """`is_literal` says that the text is a URL as somebody met it, so its path means just what it says."""
    text = as_meant(text)
    if _NETWORK.fullmatch(text) and ("/" in text or ":" in text):
        network = parse_network(text)
        if network.prefixlen < _WIDEST_LOOSE_RANGE and parse_network(text.partition("/")[0])[0] != network[0]:
            raise UserError(f"{text!r} is ambiguous: write the range as {network}, or a path after http://")
        if network.num_addresses > 1:
            return Entry(range_name(network.network_address, network.prefixlen))
        text = f"[{network.network_address}]" if network.version == 6 else str(network.network_address)
    if _TWO_ENTRIES.search(text.replace('"', "") if is_literal else text):
        raise UserError(f"{text!r} is not one URL or host; give one entry at a time")
    scheme, rest = split_scheme(text)
    rest = rest.lstrip("/").removeprefix("*").removeprefix(".")
    url = parse_url(f"{scheme or 'http'}://{rest.removesuffix('/*')}")
    if "*" in url.host or ("*" in url.path and not is_literal):
        raise UserError(f"{text!r}: `*` may stand only at the start, as in *.site.example; try a regex")
    if url.address is None and not _NAME.fullmatch(url.host):
        raise UserError(f"{text!r} is no host name; put one entry in each item")
    if url.address is not None and not _FULL_ADDRESS.match(rest):
        raise UserError(f"{text!r} is no full IP address; write a range as in 192.0.2.0/24")
    if not scheme and "@" in rest.partition("/")[0]:
        raise UserError(f"{text!r} looks like an e-mail address; give the host alone")
    route = rest.partition("#")[2]
    loses_page = route.strip("/!") and not url.path and not parameters_of(url.query)
    starts = ("/", "!", "F!") if is_literal else ("/", "!")  # Mega's folders have `#F!`
    if route.startswith(starts) and (loses_page or not is_literal):
        raise UserError(f"{text!r}: a browser never sends what follows `#`")
    www = url.host.startswith("www.") and url.host.count(".") > 1
    port = url.port if _EXPLICIT_PORT.match(rest) else None
    return Entry(
        url.host[4:] if www else url.host, www, port, segments_of(url.path), parameters_of(url.query)
    )


def parse_network(text: str) -> Network:
    """Returns an address or CIDR range. IPv4 that is mapped into IPv6 counts as IPv4."""
    address, slash, length = text.partition("/")
    address = address.strip("[]").partition("%")[0]
    try:
        network = ip_network(_LEADING_ZEROS.sub("", address) + slash + length, strict=False)
    except ValueError:
        raise UserError(f"{text!r} is no IP address or range") from None
    if isinstance(network, IPv6Network) and network.subnet_of(_MAPPED_IPV4):
        return IPv4Network((int(network.network_address) & 0xFFFFFFFF, network.prefixlen - 96))
    return network


def range_name(address: Address, prefix_length: int) -> str:
    """Returns the range of that length which holds the address."""
    spare = address.max_prefixlen - prefix_length
    return f"{type(address)(int(address) >> spare << spare)}/{prefix_length}"


def segments_of(path: str) -> tuple[str, ...]:
    return tuple(path.lower().split("/")[1:])


def parameters_of(query: str) -> tuple[str, ...]:
    if not query:
        return ()
    pairs = (pair if "=" in pair else f"{pair}=" for pair in query.split("&") if pair)
    return tuple(sorted({unquote_plus(pair, errors="surrogateescape") for pair in pairs}))
