"""The application behind the routes that workers relay: what its routes are given, and who may call them."""

from functools import cache
from importlib.resources import files

import yaml
from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client.exposition import generate_latest
from prometheus_client.registry import Collector

from verdictd.base.errors import DatabaseUnavailableError, UserError
from verdictd.coordinator.pool import Pool
from verdictd.features.tokens.keys import Keys
from verdictd.features.tokens.table import Right, digest_of
from verdictd.quality.service import QualityService
from verdictd.web.replies import RETRY_LATER, error_reply, json_reply

POOL = web.AppKey("pool", Pool)
QUALITY = web.AppKey("quality", QualityService)
_KEYS = web.AppKey("keys", Keys)
_METRICS = web.AppKey("metrics", Collector)

routes = web.RouteTableDef()


def require(request: web.Request, right: Right) -> str:
    """Returns the name of the request's bearer token, if that token has the right."""
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    holder = request.app[_KEYS].holder_by_digest(digest_of(token.strip()))
    if holder is None or scheme.lower() != "bearer":
        text = "this route needs `Authorization: Bearer TOKEN` with a valid token"
        raise web.HTTPUnauthorized(text=text, headers={"WWW-Authenticate": "Bearer"})
    if not holder.may(right):
        raise web.HTTPForbidden(
            text=f"the token `{holder.name}` has the role {holder.role}, which may not do this"
        )
    return holder.name


@routes.get("/metrics")
async def metrics(request: web.Request) -> web.Response:
    await request.app[POOL].collect()
    kind = "text/plain; version=0.0.4; charset=utf-8"
    return web.Response(body=generate_latest(request.app[_METRICS]), headers={"Content-Type": kind})


@routes.get("/openapi.json")
async def openapi(_: web.Request) -> web.Response:
    return json_reply(_openapi())


@cache
def _openapi() -> object:
    return yaml.safe_load(files("verdictd.coordinator").joinpath("openapi.yaml").read_bytes())


@web.middleware
async def errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except DatabaseUnavailableError as error:
        return json_reply({"error": str(error)}, 503, RETRY_LATER)
    except (UserError, web.HTTPError) as error:
        return error_reply(error)


def build_api(keys: Keys, pool: Pool, quality: QualityService, metrics: Collector) -> web.Application:
    app = web.Application(middlewares=[errors_as_json])
    app[_KEYS], app[POOL], app[QUALITY], app[_METRICS] = keys, pool, quality, metrics
    app.add_routes(routes)
    return app
