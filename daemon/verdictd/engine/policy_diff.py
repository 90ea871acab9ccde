"""This module replays past requests under two policies, and counts the verdicts that differ."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from verdictd.base.errors import UserError
from verdictd.base.vocabulary import Mode, Reason, Verdict
from verdictd.engine.access_log import LoggedRequest, moment_of, user_of
from verdictd.engine.deciding import Snapshot, decide_as
from verdictd.engine.decisions import Decision
from verdictd.policy.profile import Profile
from verdictd.policy.requests import Client, Request

_BATCH = 1024
_REMEMBERED = 300_000
#: Further URLs are counted, but not named.
_MAX_NAMED = 200_000


class Side(NamedTuple):
    """A side is what one policy does with a request, and why."""

    verdict: Verdict
    reason: Reason
    category: str | None
    feed: str | None
    group: str
    #: This mode keeps the ruling from being enforced, if any does.
    unenforced: Mode | None

    @classmethod
    def of(cls, decision: Decision) -> "Side":
        ruling, profile = decision.ruling, decision.profile
        mode = None if decision.verdict == ruling.verdict else profile.mode
        return cls(decision.verdict, ruling.reason, ruling.category, ruling.feed, profile.group, mode)


class Example(NamedTuple):
    url: str
    host: str
    #: This names the deciding entry with its file and line, or the model's score.
    why: str


@dataclass
class Change:
    """A change counts all the requests whose verdict changes in one way and for one reason."""

    old: Side
    new: Side
    requests: int = 0
    examples: Counter[Example] = field(default_factory=Counter)

    def leading(self, top: int | None) -> list[tuple[Example, int]]:
        """Returns the most asked for, but one URL of each host before a second of any."""
        seen: Counter[str] = Counter()

        def turn(counted: tuple[Example, int]) -> int:
            seen[counted[0].host] += 1
            return seen[counted[0].host]

        return sorted(self.examples.most_common(), key=turn)[:top]


@dataclass(frozen=True, eq=False)
class _Conditions:
    """Verdicts depend on these and the URL alone. Browsing repeats itself, so they are remembered."""

    old: Profile
    new: Profile
    at: float
    outcomes: dict[str, tuple[Change, Example] | UserError | None] = field(default_factory=dict)


class Replay:
    def __init__(self, old: Snapshot, new: Snapshot, client: str | None, now: float) -> None:
        """`client` and `now` are for the requests that come without."""
        self._old, self._new, self._client, self._now = old, new, client, now
        self._policies = old.policy, new.policy
        # With no groups, and so no schedules, `steady_until` tells of expiring entries alone.
        self._expiring = [replace(p, groups=replace(p.groups, named=())) for p in self._policies]
        self._settings: dict[tuple[object, ...], _Conditions] = {}
        self._changes: dict[tuple[Side, Side], Change] = {}
        self._remembered = self._named = 0
        self.requests = 0
        self.no_urls = 0

    @property
    def changes(self) -> list[Change]:
        """Returns the largest first."""
        return sorted(self._changes.values(), key=lambda change: -change.requests)

    def add(self, visits: Sequence[LoggedRequest]) -> None:
        if self._remembered > _REMEMBERED:
            self._settings.clear()
            self._remembered = 0
        moments = self._moments({visit[0] for visit in visits})
        askers = [(moments[time], client, user) for time, client, _, user in visits]
        settings = {asker: self._setting(*asker) for asker in set(askers)}
        counts = Counter(zip(map(settings.__getitem__, askers), (v[2] for v in visits), strict=True))
        self._decide([(setting, url) for setting, url in counts if url not in setting.outcomes])
        self.requests += len(visits)
        for (setting, url), count in counts.items():
            if isinstance(outcome := setting.outcomes[url], UserError):
                self.no_urls += count
                self.requests -= count
            elif outcome:
                self._count(*outcome, count)

    def _moments(self, times: set[str]) -> dict[str, float]:
        """One moment stands for all those between which neither policy moves."""
        moments: dict[str, float] = {}
        firsts: dict[tuple[float, ...], float] = {}
        for time in times:
            at = moment_of(time) or self._now
            moments[time] = firsts.setdefault(tuple(each.steady_until(at) for each in self._policies), at)
        return moments

    def _setting(self, at: float, client: str, user: str) -> _Conditions:
        asker = Client(client or self._client, user_of(user))
        old, new = (each.groups.profile(each.groups.group_of(asker), at) for each in self._policies)
        key = old, new, *(each.steady_until(at) for each in self._expiring)
        return self._settings.get(key) or self._settings.setdefault(key, _Conditions(old, new, at))

    def _decide(self, wanted: list[tuple[_Conditions, str]]) -> None:
        self._remembered += len(wanted)
        by_setting: dict[_Conditions, list[Request]] = {}
        for setting, url in wanted:
            by_setting.setdefault(setting, []).append(Request(url))
        for setting, requests in by_setting.items():
            for start in range(0, len(requests), _BATCH):
                batch = requests[start : start + _BATCH]
                olds = decide_as(self._old, batch, [setting.old] * len(batch), setting.at)
                news = decide_as(self._new, batch, [setting.new] * len(batch), setting.at)
                for request, old, new in zip(batch, olds, news, strict=True):
                    setting.outcomes[request.url] = self._outcome(old, new)

    def _outcome(
        self, old: Decision | UserError, new: Decision | UserError
    ) -> tuple[Change, Example] | UserError | None:
        if isinstance(old, UserError):
            return old
        if isinstance(new, UserError) or old.verdict == new.verdict:
            return None
        sides = Side.of(old), Side.of(new)
        change = self._changes.get(sides) or self._changes.setdefault(sides, Change(*sides))
        return change, Example(new.request.url, new.url.host, _why(old, new))

    def _count(self, change: Change, example: Example, count: int) -> None:
        change.requests += count
        is_new = example not in change.examples
        if not is_new or self._named < _MAX_NAMED or not change.examples:
            self._named += is_new
            change.examples[example] += count


def _why(old: Decision, new: Decision) -> str:
    for tense, ruling in (("", new.ruling), ("was ", old.ruling)):
        if ruling.rule:
            return f"{tense}{ruling.rule}" + (f" at {ruling.origin}" if ruling.origin else "")
    judged = next((each for each in (new, old) if each.ruling.category), None)
    return f"scores {int(judged.score * 1000) / 1000:.3f}" if judged and judged.score is not None else ""
