"""This module decides. A policy, a model, requests and a time go in, and decisions come out.

No I/O and no clock. The order of the rules stands here and nowhere else. The work is done a batch at a
time, since numpy's cost is by the call: one request is a batch of one.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from verdictd.base.errors import UserError
from verdictd.base.tuples import quick_constructor
from verdictd.base.vocabulary import VERDICTS, Verdict
from verdictd.engine.decisions import Decision
from verdictd.engine.enforcement import why_let_through
from verdictd.model.scorer import Model
from verdictd.policy.profile import Profile
from verdictd.policy.requests import Request, Ruling, identify
from verdictd.policy.rules import Policy
from verdictd.urls.canonical import Url, parse_url, site_of
from verdictd.urls.wrappers import is_innermost, possible_wrappers, targets_of

_OWN_PAGE = Ruling("ALLOW", None, "local", "verdictd's own pages")
_BY_DEFAULT = Ruling("BLOCK", None, "default")
_ANY_ADDRESS = Ruling("BLOCK", None, "blacklist", "ip_addresses: block")
_WRAPS_TOO_MUCH = Ruling("BLOCK", None, "blacklist", "a link that wraps too much to judge")
_LOCAL = Ruling("ALLOW", None, "local")
_HARMLESS = Ruling("ALLOW", None, "model")

_new_decision = quick_constructor(Decision, "request url verdict ruling scores profile target")


class Pass(NamedTuple):
    """A pass lets one client continue past a warning about one site."""

    address: str
    user: str
    site: str

    @classmethod
    def of(cls, request: Request, url: Url) -> "Pass":
        address, user = identify(request.client)
        return cls(str(address or ""), user or "", site_of(url))


@dataclass(frozen=True)
class Snapshot:
    """A snapshot is all that a decision reads, with the policy bound to the model. It never changes."""

    policy: Policy
    model: Model
    #: Each pass expires at its time here.
    passes: Mapping[Pass, float] = field(default_factory=dict)
    #: The daemon's own pages are at these hosts and ports.
    own_pages: frozenset[tuple[str, int]] = frozenset()
    #: For a caller that reads verdicts alone, a listed URL need not be scored.
    scores_listed: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "policy", self.policy.for_model(self.model.categories))


def decide(snapshot: Snapshot, requests: Sequence[Request], now: float) -> list[Decision | UserError]:
    """Returns the decisions in order. What is no URL gets its error in place of one."""
    return decide_as(snapshot, requests, snapshot.policy.profiles(requests, now), now)


def decide_top_level(snapshot: Snapshot, urls: Sequence[str], now: float) -> list[Decision | UserError]:
    """Decides for no client at all, even where the policy has a `default_group`."""
    return decide_as(snapshot, [Request(url) for url in urls], [snapshot.policy.top_level] * len(urls), now)


def decide_as(
    snapshot: Snapshot, requests: Sequence[Request], profiles: list[Profile], now: float
) -> list[Decision | UserError]:
    """Decides each request under the profile that is given for it, whoever its client is."""
    urls: list[Url] = []
    errors: dict[int, UserError] = {}
    for request in requests:
        try:
            urls.append(parse_url(request.url))
        except UserError as error:
            errors[len(urls) + len(errors)] = error.with_traceback(None)
    if errors:
        requests = [request for number, request in enumerate(requests) if number not in errors]
        profiles = [profile for number, profile in enumerate(profiles) if number not in errors]
    decisions = _judge(snapshot, requests, urls, profiles, now)
    if wrappers := possible_wrappers(urls):
        _judge_targets(snapshot, decisions, wrappers, now)
    outcomes: list[Decision | UserError] = [*decisions]
    for number in errors:
        outcomes.insert(number, errors[number])
    return outcomes


def _judge(
    snapshot: Snapshot,
    requests: Sequence[Request],
    urls: Sequence[Url],
    profiles: Sequence[Profile],
    now: float,
) -> list[Decision]:
    listed, in_feeds = snapshot.policy.rulings(urls, profiles, now)
    own_pages = snapshot.own_pages
    decisions = []
    rows = zip(requests, urls, profiles, _scores(snapshot, urls, listed, in_feeds), strict=True)
    for number, (request, url, profile, scores) in enumerate(rows):
        local = url.is_local
        if own_pages and (url.host, url.port) in own_pages:  # or a block could not explain itself
            ruling = _OWN_PAGE
        elif number in listed:  # the operator knows best
            ruling = listed[number]
        elif profile.default_block:  # an allow-only group is closed to local hosts too
            ruling = _BY_DEFAULT
        elif number in in_feeds:  # a listing is better evidence than a score
            ruling = in_feeds[number]
        elif local:  # the model has never seen such a name
            ruling = _LOCAL
        elif url.address is not None and (profile.block_ip_addresses or not url.path):
            # An address alone is no evidence of harm: apps connect by address all day.
            ruling = _ANY_ADDRESS if profile.block_ip_addresses else _HARMLESS
        elif max(scores) < profile.lowest_threshold:
            ruling = _HARMLESS
        else:
            ruling = Ruling(*profile.judge(scores), "model")
            if ruling.verdict == "WARN" and _has_pass(snapshot, request, url, profile, scores, now):
                ruling = ruling._replace(reason="continued")
        verdict = "ALLOW" if ruling.verdict == "ALLOW" else _served(request, ruling, profile, scores)
        scores = None if local else scores
        decisions.append(_new_decision((request, url, verdict, ruling, scores, profile, None)))
    return decisions


def _scores(snapshot: Snapshot, urls: Sequence[Url], *ruled: Mapping[int, Ruling]) -> list[Any]:
    if snapshot.scores_listed:
        rows: list[Any] = snapshot.model.score(urls).tolist()
        return rows
    skipped = set[int]().union(*ruled)
    scored = iter(snapshot.model.score([url for n, url in enumerate(urls) if n not in skipped]).tolist())
    return [None if number in skipped else next(scored) for number in range(len(urls))]


def _has_pass(
    snapshot: Snapshot, request: Request, url: Url, profile: Profile, scores: list[float], now: float
) -> bool:
    return (
        bool(snapshot.passes)
        and snapshot.passes.get(Pass.of(request, url), 0) > now
        and all(treatment.may_continue for treatment in profile.warned(scores))
    )


def _served(request: Request, ruling: Ruling, profile: Profile, scores: list[float] | None) -> Verdict:
    return "ALLOW" if why_let_through(request, ruling, profile, scores) else ruling.verdict


def _judge_targets(snapshot: Snapshot, decisions: list[Decision], wrappers: set[int], now: float) -> None:
    """A wrapped URL is judged as well, and speaks for its wrapper unless that fares worse."""
    wrapped = []
    for number in wrappers:
        outer = decisions[number]
        if (targets := targets_of(outer.url)) is None:
            verdict = _served(outer.request, _WRAPS_TOO_MUCH, outer.profile, outer.scores)
            decisions[number] = outer._replace(verdict=verdict, ruling=_WRAPS_TOO_MUCH)
        else:
            wrapped += [(outer.request, target, outer.profile, number) for target in targets]
    if wrapped:
        requests, urls, profiles, numbers = zip(*wrapped, strict=True)
        judged = {number: [decisions[number]] for number in numbers}
        for number, inner in zip(numbers, _judge(snapshot, requests, urls, profiles, now), strict=True):
            judged[number].append(inner)
        for number, (outer, *inners) in judged.items():
            if (chosen := _choose([outer, *inners])) is not outer:
                decisions[number] = chosen._replace(url=outer.url, target=chosen.url)


def _choose(judged: list[Decision]) -> Decision:
    """Returns the one that fares worst and, of several that fare alike, the first that wraps no other."""
    worst = max(judged, key=_severity)
    alike = (
        d for d in judged if _severity(d) == _severity(worst) and d.ruling.category == worst.ruling.category
    )
    return next((decision for decision in alike if is_innermost(decision.url)), worst)


def _severity(decision: Decision) -> tuple[int, int]:
    return VERDICTS.index(decision.verdict), VERDICTS.index(decision.ruling.verdict)
