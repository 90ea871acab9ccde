"""This page shows the live figures, their curves, and the threshold slider."""

import asyncio
import math
from itertools import product
from typing import Any

from aiohttp import web

from verdictd.base.errors import UserError
from verdictd.base.vocabulary import STANDARD_CATEGORIES
from verdictd.coordinator.console.visit import Visit, needs
from verdictd.coordinator.console.what_if import charts, thresholds_of, what_if
from verdictd.quality.maths.confusion import ANY
from verdictd.quality.maths.figures import ENOUGH_LABELS, Figure
from verdictd.quality.maths.labels import LEVELS, SOURCES, WINDOWS

routes = web.RouteTableDef()


@routes.get("/quality", name="quality")
@needs("read")
async def quality(visit: Visit) -> web.Response:
    page = await _figures_and_slider(visit)
    evidence, level = page["evidence"], page["view"]["level"]
    harms = {*STANDARD_CATEGORIES, *visit.console.snapshot.model.categories}
    targets = {ANY: "", **{name: f": {name}" for name in evidence.categories if name not in harms}}

    def by_decider() -> dict[str, Figure]:
        parts = {f"feed {name}": own for name, own in evidence.split("feed").items()}
        parts |= {name: own for name, own in evidence.split("reason").items() if name != "feed"}
        return {
            name + ending: figure
            for (name, own), (target, ending) in product(parts.items(), targets.items())
            if (figure := own.levels[level].figures[target]).precision.labels
        }

    deciders, drift = await asyncio.to_thread(by_decider), visit.console.quality.readings.drift
    return visit.render("quality.html", **page, windows=WINDOWS, deciders=deciders, drift=drift)


@routes.get("/what-if")
@needs("read")
async def slider_moved(visit: Visit) -> web.Response:
    return visit.render("what_if.html", **await _figures_and_slider(visit))


async def _figures_and_slider(visit: Visit) -> dict[str, Any]:
    source, window = visit.choice("source", SOURCES[::-1]), visit.choice("window", [*reversed(WINDOWS)])
    profile = visit.console.snapshot.policy.top_level
    level, target = visit.choice("level", LEVELS), visit.choice("category", (ANY, *profile.categories))
    thresholds = thresholds_of(profile, level)
    current = min(thresholds.values()) if target == ANY else thresholds[target]
    threshold = _threshold(visit.fields["threshold"]) if "threshold" in visit.fields else current
    evidence, labelled = await visit.console.quality.evidence_and_scores(source, window)

    def work_out() -> dict[str, Any]:
        return {
            "figures": evidence.levels[level],
            "charts": charts(labelled.curve(target), (current, threshold)),
            "what_if": what_if(labelled, profile, level, target, threshold),
        }

    return {
        "view": {"source": source, "window": window, "level": level, "category": target},
        "evidence": evidence,
        "current": current,
        "threshold": threshold,
        "enough": ENOUGH_LABELS,
        **await asyncio.to_thread(work_out),
    }


def _threshold(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 <= value <= 1:
        raise UserError("the threshold must be a number from 0 to 1")
    return value
