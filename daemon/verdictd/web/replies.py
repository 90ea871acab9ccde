"""JSON in and out, and the status that each kind of error gets."""

import asyncio
from typing import Any

import orjson
from aiohttp import web

from verdictd.base.errors import EngineError, LimitError, UserError
from verdictd.base.vocabulary import MAX_BATCH_ITEMS, MAX_BODY_BYTES

RETRY_LATER = {"Retry-After": "5"}

_JSON = {"Content-Type": "application/json"}
_BODY_SECONDS = 20
#: Parsed, a body of tiny values would take twenty times its size.
_MOST_VALUES = 1_000_000


def json_reply(data: object, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    return encoded_reply(orjson.dumps(data, option=orjson.OPT_SERIALIZE_NUMPY), status, headers)


def encoded_reply(body: bytes, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    return web.Response(body=body, status=status, headers=_JSON if headers is None else _JSON | headers)


def status_of(error: UserError | EngineError) -> int:
    if isinstance(error, EngineError):
        return 500
    return 413 if isinstance(error, LimitError) else 400


def error_reply(error: UserError | EngineError | web.HTTPException) -> web.Response:
    if isinstance(error, UserError | EngineError):
        return json_reply({"error": str(error)}, status_of(error))
    kept = {name: value for name, value in error.headers.items() if name.lower() != "content-type"}
    return json_reply({"error": error.text}, error.status, kept)


def check_body_size(size: int | None) -> None:
    if size and size > MAX_BODY_BYTES:
        raise LimitError("the request body is larger than the limit of 16 MiB")


async def read_body(request: web.BaseRequest) -> bytes:
    content = request.content
    if content.is_eof():  # all there already, as a single decision's nearly always is
        return content.read_nowait()
    check_body_size(request.content_length)
    body, values = bytearray(), 0
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            async for chunk in content.iter_any():
                body += chunk
                check_body_size(len(body))
                if (values := values + chunk.count(b",")) > _MOST_VALUES:
                    raise LimitError(
                        f"the body holds too many values; the limit is {MAX_BATCH_ITEMS:,} items"
                    )
    except TimeoutError:
        raise web.HTTPRequestTimeout(text=f"the body took longer than {_BODY_SECONDS} seconds") from None
    except web.RequestPayloadError:
        raise UserError("the request body is cut off or wrongly encoded") from None
    return bytes(body)


async def read_json(request: web.BaseRequest) -> Any:
    try:
        return orjson.loads((await read_body(request)).removeprefix(b"\xef\xbb\xbf"))
    except orjson.JSONDecodeError as error:
        raise UserError(f"the body is not valid JSON: {error}") from None
