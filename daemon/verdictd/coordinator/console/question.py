"""A URL and whom it is asked for, as the look-up form gives them, and the decision that they get."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

from verdictd.base.errors import UserError
from verdictd.coordinator.console.visit import Visit
from verdictd.engine.deciding import Snapshot, decide_as
from verdictd.engine.decisions import Decision
from verdictd.features.overrides.preview import group_named
from verdictd.policy.clients import require_client
from verdictd.policy.groups import Group, Groups
from verdictd.policy.profile import Profile
from verdictd.policy.requests import Client, Request

_FIELDS = ("url", "client", "user", "group", "report")


class Question(NamedTuple):
    snapshot: Snapshot
    request: Request
    #: The group that was chosen, or else the client's.
    profile: Profile
    now: float

    @classmethod
    def of(cls, visit: Visit) -> Self:
        snapshot, fields, now = visit.daemon.snapshot, visit.fields, time.time()
        if not visit.may("history"):  # a continue pass would tell that this client has been to this site
            snapshot = replace(snapshot, passes={})
        require_client(fields.get("client"))
        request, groups = (
            Request(fields.get("url", ""), Client(fields.get("client"), fields.get("user"))),
            snapshot.policy.groups,
        )
        group = group_named(groups, fields["group"]) if "group" in fields else groups.group_of(request.client)
        return cls(snapshot, request, groups.profile(group, now), now)

    def answer(self, profile: Profile | None = None) -> Decision:
        """Not counted as traffic, and not logged."""
        [decision] = decide_as(self.snapshot, [self.request], [profile or self.profile], self.now)
        if isinstance(decision, UserError):
            raise decision
        return decision


def reachable(groups: Groups) -> Sequence[Group]:
    """With a `default_group`, no client is left without one."""
    return groups.named if groups.default else (*groups.named, groups.rest)


def asked(visit: Visit) -> dict[str, str]:
    """The fields that put the same question again."""
    return {name: visit.fields[name] for name in _FIELDS if name in visit.fields}
