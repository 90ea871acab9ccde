"""Who may call the coordinator's routes."""

from aiohttp import web

from verdictd.coordinator.daemon import Daemon
from verdictd.features.tokens.table import Right, digest_of

DAEMON = web.AppKey("daemon", Daemon)


def require(request: web.Request, right: Right) -> str:
    """The name of the request's bearer token, if that token has the right."""
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    holder = request.app[DAEMON].keys.holder_by_digest(digest_of(token.strip()))
    if holder is None or scheme.lower() != "bearer":
        text = "this route needs `Authorization: Bearer TOKEN` with a valid token"
        raise web.HTTPUnauthorized(text=text, headers={"WWW-Authenticate": "Bearer"})
    if not holder.may(right):
        raise web.HTTPForbidden(
            text=f"the token `{holder.name}` has the role {holder.role}, which may not do this"
        )
    return holder.name
