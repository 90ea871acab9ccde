"""Reads the look-up's forms: a URL, whom it is asked for, and the override that would lift its block."""

import asyncio
import time
from dataclasses import replace
from datetime import datetime, timedelta, tzinfo
from typing import NamedTuple, Self

from verdictd.base.errors import UserError
from verdictd.base.text import printable
from verdictd.coordinator.console.visit import Visit
from verdictd.engine.deciding import Snapshot, decide_as
from verdictd.engine.decisions import Decision
from verdictd.features.overrides.items import Override
from verdictd.features.overrides.preview import Preview, group_named, preview, scopes
from verdictd.policy.profile import Profile
from verdictd.policy.requests import Client, Request, require_client
from verdictd.policy.times import format_moment

_FIELDS = ("url", "client", "user", "group", "report")
#: The first is the default.
_LENGTHS = {"midnight": "Until midnight", "hour": "For an hour", "week": "For a week", "always": "For good"}
_SECONDS = {"hour": 3600, "week": 7 * 86_400}
_LONGEST_NOTE = 200


class Question(NamedTuple):
    snapshot: Snapshot
    request: Request
    #: It is the chosen group's, or else the client's.
    profile: Profile
    now: float

    @classmethod
    def of(cls, visit: Visit) -> Self:
        snapshot, fields, now = visit.console.snapshot, visit.fields, time.time()
        if not visit.may("history"):  # a continue pass would tell that this client has been to this site
            snapshot = replace(snapshot, passes={})
        require_client(fields.get("client"))
        request = Request(fields.get("url", ""), Client(fields.get("client"), fields.get("user")))
        groups = snapshot.policy.groups
        group = group_named(groups, fields["group"]) if "group" in fields else groups.group_of(request.client)
        return cls(snapshot, request, groups.profile(group, now), now)

    def answer(self, profile: Profile | None = None) -> Decision:
        """The decision is neither counted as traffic nor logged."""
        [decision] = decide_as(self.snapshot, [self.request], [profile or self.profile], self.now)
        if isinstance(decision, UserError):
            raise decision
        return decision


def asked(visit: Visit) -> dict[str, str]:
    """Returns the fields that put the same question again."""
    return {name: visit.fields[name] for name in _FIELDS if name in visit.fields}


class Offer(NamedTuple):
    #: Each scope has its entry.
    scopes: dict[str, str]
    lengths: dict[str, str]
    override: Override
    end: float | None
    preview: Preview


def next_midnight(now: float, zone: tzinfo | None) -> float:
    tomorrow = datetime.fromtimestamp(now, zone).date() + timedelta(1)
    return datetime(tomorrow.year, tomorrow.month, tomorrow.day, tzinfo=zone).timestamp()


def chosen_override(visit: Visit, question: Question) -> Override:
    """The default is the host, since a tunnel shows no path; for the one group; until midnight."""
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
    given = visit.console.database, question.snapshot, override, question.answer(), question.now
    end = override.end(None) if override.until else None
    return Offer(entries, _LENGTHS, override, end, await asyncio.to_thread(preview, *given))


def _entries(question: Question) -> dict[str, str]:
    return scopes(question.answer().subject)
