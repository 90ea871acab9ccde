"""The coordinator's routes, which workers relay to it: metrics, feedback, quality and the console."""

from functools import cache
from importlib.resources import files

import yaml
from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client.exposition import generate_latest

from verdictd.base.errors import DatabaseUnavailableError, UserError
from verdictd.coordinator import feedback
from verdictd.coordinator.access import DAEMON
from verdictd.coordinator.console.app import add_console
from verdictd.coordinator.daemon import Daemon
from verdictd.web.replies import RETRY_LATER, error_reply, json_reply

routes = web.RouteTableDef()


@routes.get("/metrics")
async def metrics(request: web.Request) -> web.Response:
    daemon = request.app[DAEMON]
    await daemon.pool.collect()
    kind = "text/plain; version=0.0.4; charset=utf-8"
    return web.Response(body=generate_latest(daemon), headers={"Content-Type": kind})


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


def build_app(daemon: Daemon) -> web.Application:
    app = web.Application(middlewares=[errors_as_json])
    app[DAEMON] = daemon
    app.add_routes([*routes, *feedback.routes])
    add_console(app)
    return app
