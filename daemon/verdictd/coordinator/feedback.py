"""These routes take labels, hand out the audit sample, and give the figures."""

import asyncio

from aiohttp import web

from verdictd.base.errors import UserError
from verdictd.base.vocabulary import MAX_BATCH_ITEMS
from verdictd.coordinator.api import POOL, QUALITY, require
from verdictd.quality.document import document
from verdictd.web.replies import json_reply, read_json

routes = web.RouteTableDef()

_DEFAULT_ITEMS = 500


@routes.post("/v1/feedback")
async def post_feedback(request: web.Request) -> web.Response:
    require(request, "label")
    body = await read_json(request)
    accepted = await request.app[QUALITY].accept(body if isinstance(body, list) else [body])
    return json_reply({"accepted": accepted})


@routes.get("/v1/quality")
async def get_quality(request: web.Request) -> web.Response:
    require(request, "read")
    quality = request.app[QUALITY]
    await quality.refresh()
    return json_reply(await asyncio.to_thread(document, quality.readings, quality.labels))


@routes.get("/v1/audit")
async def get_audit(request: web.Request) -> web.Response:
    require(request, "label")
    limit = _limit(request.query.get("limit"))
    await request.app[POOL].collect()
    items = await request.app[QUALITY].audit_items(limit)
    return json_reply({"items": [item._asdict() for item in items]})


def _limit(text: str | None) -> int:
    try:
        limit = _DEFAULT_ITEMS if text is None else int(text)
    except ValueError:
        limit = 0
    if not 1 <= limit <= MAX_BATCH_ITEMS:
        raise UserError(f"limit must be a whole number from 1 to {MAX_BATCH_ITEMS:,}")
    return limit
