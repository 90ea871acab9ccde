"""The first page shows how right the filter is, what waits for a person, and what is serving."""

import time
from contextlib import suppress

from aiohttp import web

from verdictd.base.errors import UserError
from verdictd.coordinator.console.visit import Visit, needs
from verdictd.features.complaints.table import count_open
from verdictd.lists.set_aside import set_aside_notes
from verdictd.quality.maths.confusion import ANY
from verdictd.store.history import changes

routes = web.RouteTableDef()

_WINDOW = "30d"
_MAX_SET_ASIDE = 100


@routes.get("/")
@needs("read")
async def overview(visit: Visit) -> web.Response:
    """Shows what it can while the database or the overrides file is faulty; a banner says which."""
    console, complaints, recent, overrides = visit.console, None, None, None
    await console.collect()
    with suppress(UserError):
        if console.database.up:
            await console.quality.refresh()
            complaints, recent = await visit.read(lambda c: (count_open(c), changes(c, limit=6)))
        overrides = len(await console.overrides.in_force())
    readings, policy = console.quality.readings, console.snapshot.policy
    evidence = readings.evidence.get(("audit", _WINDOW))
    groups = policy.groups
    profiles = [groups.profile(group, time.time()) for group in groups.reachable]
    return visit.render(
        "overview.html",
        figure=evidence and evidence.levels["block"].figures[ANY],
        verdicts=console.telemetry.verdicts(),
        readings=readings,
        reports=complaints,
        overrides=overrides,
        recent=recent,
        policy=policy,
        unloaded={
            feed.name: console.snapshots.feeds.faults.get(feed.source)
            for feed in console.snapshots.unloaded_feeds
        },
        set_aside={
            feed.name: set_aside_notes(feed.name, feed.set_aside, _MAX_SET_ASIDE) for feed in policy.feeds
        },
        waiting=console.models.waiting,
        monitoring=[profile.group for profile in profiles if profile.mode != "enforce"],
        settings=console.settings,
        model=console.snapshot.model,
    )
