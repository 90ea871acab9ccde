"""The first page: how right the filter is, what waits for a person, and what is serving."""

import time
from collections import Counter
from contextlib import suppress

from aiohttp import web

from verdictd.base.errors import UserError
from verdictd.coordinator.console.question import reachable
from verdictd.coordinator.console.visit import Visit, needs
from verdictd.features.complaints.table import count_open
from verdictd.quality.maths.confusion import ANY
from verdictd.store.history import changes

routes = web.RouteTableDef()

_WINDOW = "30d"


@routes.get("/")
@needs("read")
async def overview(visit: Visit) -> web.Response:
    """Shows what it can while the database or the overrides file is faulty; a banner says which."""
    daemon, reports, recent, overrides = visit.daemon, None, None, None
    await daemon.pool.collect()
    with suppress(UserError):
        if daemon.database_up:
            await daemon.quality.refresh()
            reports, recent = await visit.read(lambda c: (count_open(c), changes(c, limit=6)))
        overrides = len(await visit.console.overrides.standing())
    verdicts: Counter[str] = Counter()
    for (name, *labels), count in daemon.telemetry.counts.items():
        if name == "decisions":
            verdicts[labels[0]] += count
    readings, policy = daemon.quality.readings, daemon.snapshot.policy
    evidence = readings.evidence.get(("audit", _WINDOW))
    groups = policy.groups
    profiles = [groups.profile(group, time.time()) for group in reachable(groups)]
    return visit.render(
        "overview.html",
        figure=evidence and evidence.levels["block"].figures[ANY],
        verdicts=verdicts,
        readings=readings,
        reports=reports,
        overrides=overrides,
        recent=recent,
        policy=policy,
        unloaded={feed.name: daemon.feeds.faults.get(feed.source) for feed in daemon.unloaded_feeds},
        waiting=daemon.models.waiting,
        monitoring=[profile.group for profile in profiles if profile.mode != "enforce"],
        settings=daemon.settings,
        model=daemon.snapshot.model,
    )
