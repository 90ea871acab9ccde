"""These pages say why a URL gets its verdict, lift its block, list the overrides, and undo one."""

import asyncio
import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

from aiohttp import web

from verdictd.base.errors import UserError
from verdictd.coordinator.console.question import Question, asked, chosen_override, offer
from verdictd.coordinator.console.rendering import link
from verdictd.coordinator.console.review import find_complaint, uphold
from verdictd.coordinator.console.visit import Visit, needs, redirect
from verdictd.engine.answers import explain
from verdictd.features.overrides.preview import barrier, check_tests

routes = web.RouteTableDef()

_MOST_OTHER_GROUPS = 12
_LONGEST_LINK = 4000


async def _show(visit: Visit) -> web.Response:
    in_force = []
    with suppress(UserError):  # the banner names the fault in the file
        in_force = await visit.console.overrides.in_force()
    lifted = next((each for each in in_force if each.key == visit.fields.get("lifted")), None)
    groups = [group.name for group in visit.console.snapshot.policy.groups.reachable]
    page: dict[str, Any] = {"groups": groups, "lifted": lifted, "asked": asked(visit)}
    try:
        answer = await _answer(visit) if "url" in visit.fields else {"decision": None}
    except UserError as error:
        return visit.render("lookup.html", 400, **page, decision=None, error=str(error))
    if lifted and answer["decision"]:
        page["kept_out_by"] = barrier(
            visit.console.snapshot.policy.groups, lifted, answer["decision"].profile
        )
    return visit.render("lookup.html", **page, **answer, error=None)


@routes.get("/lookup", name="lookup")
@routes.post("/lookup")  # a URL may be too long for a query
@needs("read")
async def lookup(visit: Visit) -> web.Response:
    return await _show(visit)


async def _answer(visit: Visit) -> dict[str, Any]:
    question = Question.of(visit)
    decision, groups = question.answer(), question.snapshot.policy.groups
    others = [group for group in groups.reachable if group.name != decision.profile.group]
    may_lift = visit.may("unblock") and decision.ruling.verdict != "ALLOW"
    return {
        "decision": decision,
        "why": explain(decision, question.snapshot.model),
        "others": [
            question.answer(groups.profile(group, question.now)) for group in others[:_MOST_OTHER_GROUPS]
        ],
        "offer": await offer(visit, question) if may_lift else None,
    }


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
        if "uphold" in visit.fields and (report := await find_complaint(visit)):
            await uphold(visit, report)
    fields = {**asked(visit), "lifted": override.key}
    fields.pop("report", None)
    again = link("lookup", **fields)
    return redirect(again) if len(again) <= _LONGEST_LINK else await _show(replace(visit, fields=fields))


@routes.get("/overrides", name="overrides")
@needs("read")
async def overrides(visit: Visit) -> web.Response:
    in_force, zone = await visit.console.overrides.in_force(), visit.console.snapshot.policy.groups.zone
    rows = [(each, None if math.isinf(end := each.end(zone)) else end) for each in reversed(in_force)]
    return visit.render("overrides.html", rows=rows, path=visit.console.settings.state.overrides)


@routes.post("/undo")
@needs("unblock")
async def undo(visit: Visit) -> web.Response:
    await visit.console.overrides.remove(visit.fields.get("key", ""), visit.actor)
    return redirect(link("overrides", undone="yes"))
