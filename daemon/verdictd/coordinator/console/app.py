"""Adds the console's pages to the coordinator, behind a sign-in and the guards that keep other sites away."""

from collections.abc import Iterable
from http import HTTPStatus
from importlib import import_module
from ipaddress import ip_address
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from verdictd.base.errors import DatabaseUnavailableError, LimitError, UserError
from verdictd.coordinator.console.rendering import MENU, PREFIX, link
from verdictd.coordinator.console.visit import CONSOLE, Console, Visit, needs, read_fields, redirect
from verdictd.web.replies import RETRY_LATER

_routes = web.RouteTableDef()

_HEADERS = {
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


def add_console(parent: web.Application, console: Console) -> None:
    app = web.Application(middlewares=[_guarded])
    app[CONSOLE] = console
    app.add_routes(all_routes())
    app.router.add_get("", _to_console)
    app.router.add_static("/static", Path(__file__).with_name("static"))
    app.on_response_prepare.append(_add_headers)
    parent.router.add_get("/", _to_console)
    parent.add_subapp(PREFIX, app)


def all_routes() -> list[web.AbstractRouteDef]:
    modules = (import_module(f"{__package__}.{name}") for name in sorted({name for *_, name in MENU}))
    return [*_routes, *(route for module in modules for route in module.routes)]


@_routes.get("/sign-in")
@_routes.post("/sign-in")
async def sign_in(request: web.Request) -> web.Response:
    console, fields = request.app[CONSOLE], await read_fields(request)
    # Only the name of one of our own pages is followed.
    wanted = fields["next"] if fields.get("next", "") in request.app.router else ""
    if request.method != "POST":
        if console.session_of(request):
            return redirect(link(wanted))
        return console.render("sign_in.html", None, next=wanted, refused=False)
    if (cookie := console.sessions.begin(fields.get("token", ""))) is None:
        return console.render("sign_in.html", None, 403, next=wanted, refused=True)
    reply = redirect(link(wanted))
    is_https = request.headers.get("Origin", "").startswith("https://")
    reply.set_cookie(
        console.sessions.cookie_name, cookie, path=PREFIX, httponly=True, samesite="Strict", secure=is_https
    )
    return reply


@_routes.post("/sign-out")
@needs("read")
async def sign_out(visit: Visit) -> web.Response:
    visit.console.sessions.end(visit.session)
    reply = redirect(link("sign-in"))
    reply.del_cookie(visit.console.sessions.cookie_name, path=PREFIX)
    return reply


async def _to_console(_: web.Request) -> web.Response:
    return redirect(link(""))


async def _add_headers(_: web.Request, reply: web.StreamResponse) -> None:
    reply.headers.update(_HEADERS)
    reply.headers.setdefault("Cache-Control", "no-cache")


@web.middleware
async def _guarded(request: web.Request, handler: Handler) -> web.StreamResponse:
    console, session, headers = request.app[CONSOLE], None, {}
    try:
        _check_host(request, console.settings.console_hosts)
        if request.method not in ("GET", "HEAD"):
            _check_origin(request)
        session = console.session_of(request)
        return await handler(request)
    except DatabaseUnavailableError as error:
        status, message, headers = 503, f"{error}. Decisions go on.", RETRY_LATER
    except UserError as error:
        status, message = 413 if isinstance(error, LimitError) else 400, str(error)
    except web.HTTPError as error:
        status, message = error.status, "There is no such page." if error.status == 404 else error.text or ""
    reply = console.render("error.html", session, status, title=HTTPStatus(status).phrase, message=message)
    reply.headers.update(headers)
    return reply


def _check_host(request: web.Request, allowed: Iterable[str]) -> None:
    """Stops DNS rebinding: a stranger can point a name of theirs at this machine, but not an address."""
    name = _name_in(request.headers.get("Host", ""))
    try:
        ip_address(name)
    except ValueError:
        if name not in ("localhost", *map(_name_in, allowed)):
            text = "The console does not answer to this name. Use the address, or see --console-host."
            raise web.HTTPForbidden(text=text) from None


def _check_origin(request: web.Request) -> None:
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
