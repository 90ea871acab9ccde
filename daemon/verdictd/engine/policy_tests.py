"""This module checks a policy by deciding with it: its own tests, and entries that can't work."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from verdictd.base.errors import PolicyError, UserError
from verdictd.engine.deciding import Snapshot, decide, decide_as
from verdictd.engine.decisions import Decision
from verdictd.lists.dialects import read_line
from verdictd.lists.entries import Entry
from verdictd.lists.sources import lines_in
from verdictd.policy.own_lists import ListFile, Listings
from verdictd.policy.requests import Request
from verdictd.policy.rules import Expectation

_MAX_WARNINGS = 20
_MAX_PATH_ENTRIES = 5000


def run_tests(snapshot: Snapshot, now: float, registered: Collection[str] = ()) -> list[str]:
    """Raises `PolicyError` if a category is unknown or a test fails. Warns of each test that can't run."""
    snapshot.policy.check_categories(registered)
    failures, warnings = _results(snapshot, now, registered)
    if failures:
        raise PolicyError("\n".join(failures.values()))
    return warnings


def broken_tests(before: Snapshot, after: Snapshot, now: float) -> list[str]:
    """Returns what a feed or an override would break. A test that fails already is not its doing."""
    known = _results(before, now)[0]
    return [failure for test, failure in _results(after, now)[0].items() if test not in known]


def _results(
    snapshot: Snapshot, now: float, registered: Collection[str] = ()
) -> tuple[dict[Expectation, str], list[str]]:
    awaited = [feed.name for feed in snapshot.policy.feeds if feed.compiled is None]
    failures, warnings = {}, []
    for test in snapshot.policy.tests:
        [decision] = decide(snapshot, [test.request], now if test.at is None else test.at)
        assert isinstance(decision, Decision)  # the loader has parsed the URL
        if (fault := _fault(test, decision)) is None:
            continue
        if test.category in registered and test.category not in snapshot.model.categories:
            warnings.append(f"{test.origin}: test not run, since the serving model lacks `{test.category}`")
        elif awaited and test.verdict == "BLOCK" and decision.ruling.reason == "model":
            warnings.append(
                f"{test.origin}: test not run, since the feed `{awaited[0]}` is not downloaded yet"
            )
        else:
            failures[test] = f"{test.origin}: test failed: {fault}"
    return failures, warnings


def _fault(test: Expectation, decision: Decision) -> str | None:
    ruling = decision.ruling
    if ruling.verdict == test.verdict and test.category in (None, ruling.category):
        return None
    wanted, got = (" ".join(filter(None, (each.verdict, each.category))) for each in (test, ruling))
    cause = ruling.reason + (f" at {ruling.origin}" if ruling.origin else "")
    return f"{test.request.url} should be {wanted}, but is {got} ({cause})"


def tunnel_warnings(snapshot: Snapshot, now: float) -> list[str]:
    """Warns of whitelisted paths on refused hosts, since a proxy sees no path unless it inspects TLS."""
    warnings: dict[str, None] = {}
    groups = snapshot.policy.groups
    for entry, origin, place in islice(_whitelisted_paths(snapshot), _MAX_PATH_ENTRIES):
        tunnel = Request(f"{'www.' * entry.www}{entry.host}:{entry.port or 443}")
        profiles = [each for each in groups.profiles_with(place) if each.uses_whitelist_of(place)]
        for decision in decide_as(snapshot, [tunnel] * len(profiles), profiles, now):
            if isinstance(decision, Decision) and decision.ruling.verdict == "BLOCK":
                cause = f"`{entry}` can't open the HTTPS tunnel to {tunnel.url}, which is blocked"
                warnings[f"{origin}: {cause}; a path works only over HTTP or with TLS inspection"] = None
        if len(warnings) >= _MAX_WARNINGS:
            break
    return list(warnings)


def _whitelisted_paths(snapshot: Snapshot) -> Iterator[tuple[Entry, str, int]]:
    lists = snapshot.policy.lists
    for entry, listings in lists.inline:
        if entry.segments or entry.parameters:
            yield from ((entry, origin, place) for place, origin in _whitelisting(listings))
    for file in lists.files:
        if (places := _whitelisting(file.listings)) and len(file.compiled.table.parents):
            for entry, origin in _path_entries(file):
                yield from ((entry, origin, place) for place, _ in places)


def _whitelisting(listings: Listings) -> list[tuple[int, str]]:
    return [(place, item.origin) for place, items in listings.items() for item in items if item.allows]


def _path_entries(file: ListFile) -> Iterator[tuple[Entry, str]]:
    """A table keeps no text, so the file is read again."""
    for position, line in enumerate(lines_in(Path(file.name))):
        with suppress(UserError):
            for entry, _ in read_line(line) if "/" in line else ():
                if entry.segments or entry.parameters:
                    yield entry, file.origin(position)
