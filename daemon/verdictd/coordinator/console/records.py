"""These pages list the models that are registered, and the history of who changed what."""

from typing import Any, get_args

import sqlalchemy as sa
from aiohttp import web

from verdictd.coordinator.console.visit import Visit, needs
from verdictd.features.models.registry import list_versions
from verdictd.store.history import Kind, history

routes = web.RouteTableDef()

_CHANGES_A_PAGE = 100


@routes.get("/models", name="models")
@needs("read")
async def models(visit: Visit) -> web.Response:
    return visit.render(
        "models.html",
        versions=await visit.read(list_versions),
        serving=visit.console.snapshot.model.version,
        pinned=visit.console.settings.model,
        waiting=visit.console.models.waiting,
        shadow=visit.console.quality.readings.shadow,
        changes=await _changes(visit, "model", 10),
    )


@routes.get("/history", name="history")
@needs("read")
async def who_changed_what(visit: Visit) -> web.Response:
    await visit.console.flush_log()
    kind = visit.choice("kind", ("", *get_args(Kind)))
    changes = await _changes(visit, kind, _CHANGES_A_PAGE + 1)
    older = changes.pop().id if len(changes) > _CHANGES_A_PAGE else None
    return visit.render("history.html", changes=changes, kinds=get_args(Kind), kind=kind, older=older)


async def _changes(visit: Visit, kind: str, limit: int) -> list[sa.Row[Any]]:
    query = history.select().order_by(history.c.id.desc()).limit(limit)
    if kind:
        query = query.filter_by(kind=kind)
    if (start := visit.number("start")) is not None:
        query = query.where(history.c.id <= start)
    return await visit.read(lambda connection: list(connection.execute(query)))
