"""These pages sign in with a token, and out again."""

from aiohttp import web

from verdictd.coordinator.console.rendering import PREFIX, link
from verdictd.coordinator.console.visit import CONSOLE, Visit, needs, read_fields, redirect

routes = web.RouteTableDef()


@routes.get("/sign-in")
@routes.post("/sign-in")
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


@routes.post("/sign-out")
@needs("read")
async def sign_out(visit: Visit) -> web.Response:
    visit.console.sessions.end(visit.session)
    reply = redirect(link("sign-in"))
    reply.del_cookie(visit.console.sessions.cookie_name, path=PREFIX)
    return reply
