"""Finds what an override would open, by deciding with it before it is written."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from typing import Literal, NamedTuple

from verdictd.base.errors import DatabaseUnavailableError, UserError
from verdictd.engine.deciding import Snapshot, decide_as
from verdictd.engine.decisions import Decision
from verdictd.engine.policy_tests import broken_tests
from verdictd.features.log.search import Search, search_log
from verdictd.features.overrides.items import Override
from verdictd.lists.compiler import TableBuilder
from verdictd.lists.entries import parse_entry
from verdictd.policy.groups import EVERYONE, Group, Groups
from verdictd.policy.own_lists import Listing
from verdictd.policy.profile import Profile
from verdictd.policy.requests import Request
from verdictd.store.database import Database
from verdictd.urls.canonical import Url, parse_url, site_of

_LOG_ROWS = 2000
_LOG_SECONDS = 0.3
_LONGEST_ENTRY = 1000

Barrier = Literal["default", "inherit"]


class Preview(NamedTuple):
    #: The URL in question is decided with the override.
    outcome: Decision
    #: This setting keeps the override from the client in question, if any does.
    kept_out_by: Barrier | None
    #: The override does nothing in these groups and schedules, which it might be taken to cover.
    unopened: list[str]
    #: These logged URLs are refused now and would not be. Each has its decision now, and its requests.
    opened: list[tuple[Decision, int]]
    #: This is true if the whole log was read for those.
    complete: bool
    #: These tests of the policy's own would fail.
    failures: list[str]


def scopes(url: Url) -> dict[str, str]:
    """Returns the entries that would cover a URL, narrowest first. None opens all of `com` or `pages.dev`."""
    is_suffix = url.address is None and site_of(parse_url(f"x.{url.host}")) == f"x.{url.host}"
    path = url.kept_path
    entries = {"page": url.redacted.partition("://")[2]} if path and "*" not in path else {}
    if not is_suffix:
        entries["host"] = url.host
        if (site := site_of(url)) != url.host:
            entries["site"] = site
    return {scope: entry for scope, entry in entries.items() if _is_entry(entry)}


def group_named(groups: Groups, name: str) -> Group:
    if (group := groups.by_name(name)) is None:
        raise UserError(f"no group is named {name[:80]!r}")
    return group


def barrier(groups: Groups, override: Override, profile: Profile) -> Barrier | None:
    """Returns the setting that keeps an override from a profile of those whom it is for."""
    if override.group is None:
        if profile.not_inherited:
            return "inherit"
        return "default" if profile.default_block else None
    group = groups.by_name(override.group)
    return "inherit" if group and group.layer.place in profile.not_inherited else None


def preview(
    database: Database, snapshot: Snapshot, override: Override, refused: Decision, now: float
) -> Preview:
    """Blocks. Logged URLs are any client's, so the result tells nothing of who visited them."""
    trial, profile = _with(snapshot, override), refused.profile
    [outcome] = _decide(trial, [refused.request], profile, now)
    groups = snapshot.policy.groups
    audience = list(_audience(groups, override, now))
    unopened = [name for name, each in audience if barrier(groups, override, each)]
    if kept_out_by := barrier(groups, override, profile):  # it may yet open the site for others, or later
        profile = next((each for _, each in audience if not barrier(groups, override, each)), profile)
    counts, complete = _logged(database, parse_entry(override.entry).host)
    requests = [Request(url) for url, _ in counts.most_common()]
    opened = [
        (before, counts[before.request.url])
        for before, after in zip(
            *(_decide(s, requests, profile, now) for s in (snapshot, trial)), strict=True
        )
        if before.ruling.verdict != "ALLOW" == after.ruling.verdict
    ]
    return Preview(outcome, kept_out_by, unopened, opened, complete, broken_tests(snapshot, trial, now))


def check_tests(snapshot: Snapshot, override: Override, now: float) -> None:
    """Blocks. An override that failed a test would have the whole policy refused."""
    if failures := broken_tests(snapshot, _with(snapshot, override), now):
        raise UserError(f"the policy's own tests forbid this override: {failures[0]}")


def _audience(groups: Groups, override: Override, now: float) -> Iterator[tuple[str, Profile]]:
    """Yields the groups that an override is for, and their schedules that are not past, each with a name."""
    today = datetime.fromtimestamp(now, groups.zone).date()
    for group in groups.reachable if override.group is None else [group_named(groups, override.group)]:
        name = "clients of no group" if group is groups.rest else group.name
        yield name, groups.profile_during(group)
        for number, schedule in enumerate(group.schedules, 1):
            if not schedule.is_past(today):
                called = schedule.name or f"its schedule {number}"
                yield f"{name} during {called}", groups.profile_during(group, schedule)


def _is_entry(text: str) -> bool:
    try:
        return parse_entry(text).prefix_length is None and len(text) <= _LONGEST_ENTRY
    except UserError:
        return False


def _with(snapshot: Snapshot, override: Override) -> Snapshot:
    policy, entry = snapshot.policy, parse_entry(override.entry)
    groups, inline = policy.groups, dict(policy.lists.inline)
    place = EVERYONE if override.group is None else group_named(groups, override.group).layer.place
    listing = Listing(True, None, override.end(groups.zone), override.entry, "this override")
    listings = inline.get(entry, {})
    inline[entry] = {**listings, place: [*listings.get(place, ()), listing]}
    builder = TableBuilder()
    for position, each in enumerate(inline):
        builder.add(each, position)
    lists = replace(policy.lists, table=builder.build(), inline=list(inline.items()))
    return replace(snapshot, policy=replace(policy, lists=lists))


def _decide(snapshot: Snapshot, requests: list[Request], profile: Profile, now: float) -> list[Decision]:
    decided = decide_as(snapshot, requests, [profile] * len(requests), now)
    return [each for each in decided if isinstance(each, Decision)]


def _logged(database: Database, host: str) -> tuple[Counter[str], bool]:
    counts: Counter[str] = Counter()
    try:
        found = search_log(database, Search(host), _LOG_ROWS, _LOG_SECONDS)
    except DatabaseUnavailableError:
        return counts, False
    for row in found.rows:
        counts[row.url] += row.repeats
    return counts, found.resume is None
