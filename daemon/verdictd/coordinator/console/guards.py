"""What keeps other sites away from the console: the Host check, the origin check and the reply's headers."""

from collections.abc import Iterable
from ipaddress import ip_address

from aiohttp import web

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
    "X-Frame-Options": "DENY",
}


def check_host(request: web.Request, allowed: Iterable[str]) -> None:
    """Against DNS rebinding: a stranger can point a name of theirs at this machine, but not an address."""
    name = _name_in(request.headers.get("Host", ""))
    try:
        ip_address(name)
    except ValueError:
        if name not in ("localhost", *map(_name_in, allowed)):
            text = "The console does not answer to this name. Use the address, or see --console-host."
            raise web.HTTPForbidden(text=text) from None


def check_origin(request: web.Request) -> None:
    """Another port of this host is another origin, though it gets the cookie. curl sends neither header."""
    if site := request.headers.get("Sec-Fetch-Site"):
        is_own = site in ("same-origin", "none")
    else:
        origin = request.headers.get("Origin")
        is_own = origin is None or origin.partition("://")[2].lower() == request.host.lower()
    if not is_own:
        raise web.HTTPForbidden(text="This request came from another site, and was refused.")


def _name_in(host: str) -> str:
    name, colon, port = host.rpartition(":")
    return (name if colon and port.isdecimal() else host).strip("[]").rstrip(".").lower()
