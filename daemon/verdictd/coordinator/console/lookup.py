"""Why a URL gets its verdict for a client. Where that is a refusal, the page offers to lift it."""

from contextlib import suppress
from typing import Any

from aiohttp import web

from verdictd.base.errors import UserError
from verdictd.coordinator.console.offer import offer
from verdictd.coordinator.console.question import Question, asked, reachable
from verdictd.coordinator.console.visit import Visit, needs
from verdictd.engine.explanation import explain

routes = web.RouteTableDef()

_MOST_OTHER_GROUPS = 12


async def show_lookup(visit: Visit) -> web.Response:
    standing = []
    with suppress(UserError):  # the banner names the fault in the file
        standing = await visit.console.overrides.standing()
    lifted = next((each for each in standing if each.key == visit.fields.get("lifted")), None)
    groups = [group.name for group in reachable(visit.daemon.snapshot.policy.groups)]
    page: dict[str, Any] = {"groups": groups, "lifted": lifted, "asked": asked(visit)}
    try:
        answer = await _answer(visit) if "url" in visit.fields else {"decision": None}
    except UserError as error:
        return visit.render("lookup.html", 400, **page, decision=None, error=str(error))
    return visit.render("lookup.html", **page, **answer, error=None)


@routes.get("/lookup", name="lookup")
@routes.post("/lookup")  # a URL may be too long for a query
@needs("read")
async def lookup(visit: Visit) -> web.Response:
    return await show_lookup(visit)


async def _answer(visit: Visit) -> dict[str, Any]:
    question = Question.of(visit)
    decision, groups = question.answer(), question.snapshot.policy.groups
    others = [group for group in reachable(groups) if group.name != decision.profile.group][
        :_MOST_OTHER_GROUPS
    ]
    may_lift = visit.may("unblock") and decision.ruling.verdict != "ALLOW"
    return {
        "decision": decision,
        "why": explain(decision, question.snapshot.model),
        "others": [question.answer(groups.profile(group, question.now)) for group in others],
        "offer": await offer(visit, question) if may_lift else None,
    }
