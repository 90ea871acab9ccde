"""The form that lifts a block: its choices, the override that they come to, and its preview."""

import asyncio
from datetime import datetime, time, timedelta, tzinfo
from typing import NamedTuple

from verdictd.base.errors import UserError
from verdictd.base.text import printable
from verdictd.coordinator.console.question import Question
from verdictd.coordinator.console.visit import Visit
from verdictd.features.overrides.items import Override
from verdictd.features.overrides.preview import Preview, preview, scopes
from verdictd.policy.times import format_moment

#: The first is the default.
_LENGTHS = {"midnight": "Until midnight", "hour": "For an hour", "week": "For a week", "always": "For good"}
_SECONDS = {"hour": 3600, "week": 7 * 86_400}
_LONGEST_NOTE = 200


class Offer(NamedTuple):
    #: Entries, by scope.
    scopes: dict[str, str]
    lengths: dict[str, str]
    override: Override
    end: float | None
    preview: Preview


def next_midnight(now: float, zone: tzinfo | None) -> float:
    tomorrow = datetime.fromtimestamp(now, zone).date() + timedelta(1)
    return datetime.combine(tomorrow, time(), zone).timestamp()


def chosen_override(visit: Visit, question: Question) -> Override:
    """By default the host, since an HTTPS tunnel shows no path; for the one group; until midnight."""
    entries = _entries(question)
    if not entries:
        raise UserError("an entry for this host would open every site under it; put one in the policy")
    scope = visit.choice("scope", sorted(entries, key=lambda scope: scope != "host"))
    group = question.profile.group if visit.choice("audience", ("group", "all")) == "group" else None
    length, until = visit.choice("length", _LENGTHS), None
    if length == "midnight":
        until = format_moment(next_midnight(question.now, question.snapshot.policy.groups.zone))
    elif length in _SECONDS:
        until = format_moment(question.now + _SECONDS[length])
    note = printable(visit.fields.get("note", "")[:_LONGEST_NOTE])
    return Override(entries[scope], group, until, visit.actor, note or None)


async def offer(visit: Visit, question: Question) -> Offer | None:
    if not (entries := _entries(question)):
        return None
    override = chosen_override(visit, question)
    given = visit.daemon.database, question.snapshot, override, question.answer(), question.now
    end = override.end(None) if override.until else None
    return Offer(entries, _LENGTHS, override, end, await asyncio.to_thread(preview, *given))


def _entries(question: Question) -> dict[str, str]:
    decision = question.answer()
    return scopes(decision.subject)
