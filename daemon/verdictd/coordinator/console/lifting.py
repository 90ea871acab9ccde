"""Lifting a block, listing the overrides, and undoing one."""

import asyncio
import math
from contextlib import suppress
from dataclasses import replace

from aiohttp import web

from verdictd.base.errors import UserError
from verdictd.coordinator.console.lookup import show_lookup
from verdictd.coordinator.console.offer import chosen_override, offer
from verdictd.coordinator.console.question import Question, asked
from verdictd.coordinator.console.rendering import link
from verdictd.coordinator.console.review import find_report, uphold
from verdictd.coordinator.console.visit import Visit, needs, redirect
from verdictd.features.overrides.preview import check_tests

routes = web.RouteTableDef()

_LONGEST_LINK = 4000


@routes.post("/preview")
@needs("unblock")
async def preview(visit: Visit) -> web.Response:
    if (made := await offer(visit, Question.of(visit))) is None:
        raise UserError("no override fits this URL")
    return visit.render("preview.html", offer=made)


@routes.post("/lift")
@needs("unblock")
async def lift(visit: Visit) -> web.Response:
    """Leads back to the look-up, which decides again as that client."""
    question = Question.of(visit)
    override = chosen_override(visit, question)
    await asyncio.to_thread(check_tests, question.snapshot, override, question.now)
    await visit.console.overrides.add(override, visit.actor)
    with suppress(UserError):  # the block is lifted all the same, and the report stays open
        if "uphold" in visit.fields and (report := await find_report(visit)):
            await uphold(visit, report)
    fields = {**asked(visit), "lifted": override.key}
    fields.pop("report", None)
    again = link("lookup", **fields)
    return (
        redirect(again) if len(again) <= _LONGEST_LINK else await show_lookup(replace(visit, fields=fields))
    )


@routes.get("/overrides", name="overrides")
@needs("read")
async def overrides(visit: Visit) -> web.Response:
    standing, zone = await visit.console.overrides.standing(), visit.daemon.snapshot.policy.groups.zone
    rows = [(each, None if math.isinf(end := each.end(zone)) else end) for each in reversed(standing)]
    return visit.render("overrides.html", rows=rows, path=visit.daemon.state.overrides)


@routes.post("/undo")
@needs("unblock")
async def undo(visit: Visit) -> web.Response:
    await visit.console.overrides.remove(visit.fields.get("key", ""), visit.actor)
    return redirect(link("overrides", undone="yes"))
