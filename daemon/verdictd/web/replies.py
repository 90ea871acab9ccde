"""The coordinator's aiohttp routes read and answer JSON with these."""

from typing import Any

import orjson
from aiohttp import web

from verdictd.base.errors import EngineError, UserError
from verdictd.web.messages import parse_json, status_of

RETRY_LATER = {"Retry-After": "5"}


def json_reply(data: object, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    body = orjson.dumps(data, option=orjson.OPT_SERIALIZE_NUMPY)
    return web.Response(body=body, status=status, headers=headers, content_type="application/json")


def error_reply(error: UserError | EngineError | web.HTTPException) -> web.Response:
    if isinstance(error, UserError | EngineError):
        return json_reply({"error": str(error)}, status_of(error))
    kept = {name: value for name, value in error.headers.items() if name.lower() != "content-type"}
    return json_reply({"error": error.text}, error.status, kept)


async def read_json(request: web.BaseRequest) -> Any:
    """Reads the whole body. The worker that relays it has held it to the limits on size and time."""
    return parse_json(await request.content.read())
