"""These pages label the audit sample and complaints. An audit item reaches them as an id and a URL alone."""

import asyncio
from typing import Any

import sqlalchemy as sa
from aiohttp import web

from verdictd.base.errors import UserError
from verdictd.coordinator.console.rendering import link
from verdictd.coordinator.console.visit import Visit, needs, redirect
from verdictd.features.complaints.table import close_complaint, complaints, count_open, open_complaints

routes = web.RouteTableDef()

_ITEMS_A_PAGE = 20


@routes.get("/review", name="review")
@needs("label")
async def review_audit(visit: Visit) -> web.Response:
    await visit.console.collect()
    items = await visit.console.quality.audit_items(_ITEMS_A_PAGE)
    count, sampling = await visit.read(count_open), visit.console.settings.log_days > 0
    labels = await visit.read(visit.console.quality.audit_labels)
    return visit.render(
        "review_audit.html", items=items, labels=labels, open_reports=count, sampling=sampling
    )


@routes.get("/reports", name="reports")
@needs("label")
async def review_complaints(visit: Visit) -> web.Response:
    items, count = await visit.read(lambda c: (open_complaints(c, _ITEMS_A_PAGE), count_open(c)))
    return visit.render("review_reports.html", items=items, open_reports=count)


@routes.post("/review")
@needs("label")
async def label_audit_item(visit: Visit) -> web.Response:
    if "id" not in visit.fields:
        raise UserError("the form names no audit item")
    await _accept(visit, visit.fields.get("url"), visit.fields.get("label"), visit.fields["id"])
    return _done(visit, "review")


@routes.post("/reports")
@needs("label")
async def label_complaint(visit: Visit) -> web.Response:
    """The form brings the URL and receipt along, so that a slip can be mended after it is closed."""
    fields = visit.fields
    if fields.get("label") != "dismiss":
        await _accept(visit, fields.get("url"), fields.get("label"), fields.get("id"))
    await _close(visit, visit.number("report") or 0)
    return _done(visit, "reports")


async def find_complaint(visit: Visit) -> sa.Row[Any] | None:
    """Returns the complaint that the field `report` names, if it is still open."""
    if (number := visit.number("report")) is None:
        return None
    visit.require("label")
    return await visit.read(lambda c: c.execute(complaints.select().filter_by(id=number)).first())


async def uphold(visit: Visit, complaint: sa.Row[Any]) -> None:
    await _accept(visit, complaint.url, "benign", complaint.receipt)
    await _close(visit, complaint.id)


async def _accept(visit: Visit, url: str | None, label: str | None, given_id: str | None) -> None:
    try:
        await visit.console.quality.accept([{"url": url, "label": label, "id": given_id}])
    except UserError as error:
        raise type(error)(str(error).removeprefix("item 1: ")) from None


async def _close(visit: Visit, number: int) -> None:
    def close() -> None:
        with visit.console.database.write() as connection:
            close_complaint(connection, number)

    await asyncio.to_thread(close)


def _done(visit: Visit, page: str) -> web.Response:
    """The page's script stays where it is."""
    return web.Response(status=204) if "script" in visit.fields else redirect(link(page))
