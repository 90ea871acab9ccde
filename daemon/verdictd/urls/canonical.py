"""This module gives a URL its one canonical form and its site, in requests, lists and training rows alike.

Parsing is a browser's (WHATWG, by Ada), so the host that is judged is the host that would be fetched.
"""

import re
from functools import cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

import can_ada

from verdictd.base.errors import LimitError, UserError
from verdictd.base.tuples import quick_constructor
from verdictd.base.vocabulary import MAX_URL_BYTES

Address = IPv4Address | IPv6Address

_DEFAULT_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443, "ftp": 21}
_LOCAL_SUFFIXES = (".local", ".lan", ".internal", ".home.arpa", ".localhost")
_LOCAL_NETWORKS = tuple(
    ip_network(network)
    for network in (
        *("0.0.0.0/32", "10.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12", "192.168.0.0/16"),
        *("100.64.0.0/10", "224.0.0.0/4", "255.255.255.255/32"),  # carriers and VPNs; multicast; broadcast
        *("::/127", "fc00::/7", "fe80::/10", "ff00::/8"),
    )
)
_IGNORED_AT_ENDS = "".join(map(chr, range(0x21))) + "\xa0\ufeff"
_IGNORED_WITHIN = str.maketrans("", "", "\t\r\n")
# `host:443` names no scheme, and neither does `bank.example:x@lure.example`.
_SCHEME = re.compile(r"([a-z][a-z0-9+.-]*(?=://)|[a-z][a-z0-9+-]*(?=:(?!\d+(?:[/\\?#]|$)))):", re.I | re.A)
_SECRETS_WITHIN = re.compile(r"(?<=:/)[^/?]*@|\?.*", re.S)
#: This finds `;jsessionid=...` and its like, and the segment in which ASP.NET keeps a session: `/(S(...))`.
_PATH_PARAMETERS = re.compile(r";[^/;=]*=[^/]*|(?<=/)\((?:[A-Z]\([^/()]*\))+\)(?![^/;])")
_SAFE_IN_PATH = "/:@!$&'()*+,;="
_NEEDS_ESCAPING = re.compile(rf"[^\w.~{_SAFE_IN_PATH}-]", re.A)
_AUTHORITY = re.compile(r"[/\\]*(?:[^/\\?#]*@)?([^/\\?#]*)")
# DNS stops at 253 bytes, and the cost of Punycode grows with the square of a label's length.
_MAX_HOST_CHARACTERS = 2048


class Url(NamedTuple):
    #: This is in lower case, and empty if the text named none.
    scheme: str
    #: This is lower-case ASCII with no final dot. An IPv6 address keeps its brackets.
    host: str
    #: This is the scheme's own where the text named none.
    port: int
    #: This is "" or "/a/b", in its own case, percent-decoded once, with no `.`, `..` or empty segment.
    path: str
    #: This is as a browser would send it, without the question mark.
    query: str
    #: This is the host, if it is an IP address.
    address: Address | None

    @property
    def is_local(self) -> bool:
        if self.address is None:
            return "." not in self.host or self.host.endswith(_LOCAL_SUFFIXES)
        return any(self.address in network for network in _LOCAL_NETWORKS)

    @property
    def likely_scheme(self) -> str:
        return self.scheme or ("https" if self.port == 443 else "http")

    @property
    def path_with_parameters(self) -> str:
        """Returns the path, less the credentials and query of any URL that stands within it."""
        if ":/" not in self.path:
            return self.path
        return _resolve(_SECRETS_WITHIN.sub("", self.path))

    @property
    def kept_path(self) -> str:
        """Returns the path as it may be stored: `path_with_parameters`, less the parameters."""
        path = self.path
        if ";" in path or "(" in path or ":/" in path:
            return _resolve(without_parameters(self.path_with_parameters))
        return path

    @property
    def redacted(self) -> str:
        """Returns the form that may be kept: no credentials, path parameters, query or fragment."""
        scheme = self.likely_scheme
        port = "" if self.port == _DEFAULT_PORTS.get(scheme) else f":{self.port}"
        if _NEEDS_ESCAPING.search(path := self.kept_path):  # `quote` is slow even with nothing to do
            path = quote(path, safe=_SAFE_IN_PATH, errors="surrogateescape")
        return f"{scheme}://{self.host}{port}{path or '/'}"


_new_url = quick_constructor(Url, "scheme host port path query address")


def parse_url(text: str) -> Url:
    """Reads a URL, or `host`, `host/path` or `host:port`. Raises `UserError` for anything else."""
    if len(text) > _MAX_HOST_CHARACTERS:
        _check_size(text)
    scheme, _, rest = text.partition("://")
    whole = text
    if scheme not in _DEFAULT_PORTS or not rest:
        scheme, rest = split_scheme(text)
        whole = f"{scheme if scheme in _DEFAULT_PORTS else 'http'}://{rest}"
    try:
        parsed = can_ada.parse(whole)
    except (ValueError, TypeError):  # TypeError: a lone surrogate, which is no text
        raise _no_url(text) from None
    host, address = parsed.hostname, None
    port = parsed.port if ":" in rest else ""  # each attribute is a call into Ada
    path = parsed.pathname.rstrip("/") if rest != host else ""
    if host[-1] in ".]0123456789":
        host, address = _canonical_host(host, text)
    if "%" in path or "//" in path:
        path = _resolve(unquote(path, errors="surrogateescape"))
    number = int(port) if port else _DEFAULT_PORTS.get(scheme, 80)
    query = parsed.search[1:] if "?" in rest else ""
    return _new_url((scheme, host, number, path, query, address))


def without_parameters(path: str) -> str:
    """Each segment stays in its place, though it may now be empty."""
    return _PATH_PARAMETERS.sub("", path)


def parse_address(text: str) -> Address:
    """Reads an IP address, with no regard to its zone or to IPv4 being mapped into IPv6."""
    address = ip_address(text.strip("[]").partition("%")[0])
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address


def split_scheme(text: str) -> tuple[str, str]:
    """Returns the scheme, which may be empty, and all that follows its colon."""
    text = text.strip(_IGNORED_AT_ENDS)
    if not text.isprintable():
        text = text.translate(_IGNORED_WITHIN)
    named = _SCHEME.match(text) if ":" in text else None
    if named is None:
        if text[:1] == "/" and text[:2] != "//":
            raise _no_url(text)
        return "", text
    scheme, rest = named[1].lower(), text[named.end() :]
    if scheme not in _DEFAULT_PORTS and (scheme == "file" or not rest.startswith("//")):
        raise _no_url(text)
    return scheme, rest


def _check_size(text: str) -> None:
    if len(text) > MAX_URL_BYTES or len(text.encode(errors="replace")) > MAX_URL_BYTES:
        raise LimitError("the URL is longer than the limit of 64 KiB")
    authority = _AUTHORITY.match(split_scheme(text)[1])
    if authority and len(authority[1]) > _MAX_HOST_CHARACTERS:
        raise LimitError(f"the host is longer than the limit of {_MAX_HOST_CHARACTERS} characters")


def _canonical_host(host: str, text: str) -> tuple[str, Address | None]:
    host = host.rstrip(".")
    if not host:
        raise _no_url(text)
    if host[0] != "[" and not host.rpartition(".")[2].isdigit():
        return host, None
    try:
        address = parse_address(host)
    except ValueError:
        raise _no_url(text) from None
    return (str(address) if address.version == 4 else host), address


def _resolve(path: str) -> str:
    segments = [""]
    for segment in path.split("/"):
        if segment == "..":
            del segments[max(1, len(segments) - 1) :]
        elif segment not in ("", "."):
            segments.append(segment)
    return "/".join(segments)


def _no_url(text: str) -> UserError:
    return UserError(f"not a URL: {text[:80]!r}")


@cache
def _suffixes() -> Any:
    from publicsuffixlist import PublicSuffixList  # scoring never needs it

    return PublicSuffixList()


def site_of(url: Url) -> str:
    """Returns the registrable domain; each tenant of a shared host, such as `name.pages.dev`, is a site."""
    if url.address is not None:
        return url.host
    return _suffixes().privatesuffix(url.host) or url.host
