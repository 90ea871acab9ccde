"""This module turns a `pass` line, where the first match decides, into rules whose order means nothing.

What is allowed goes on the whitelist and what is refused becomes a feed, which the whitelist beats. That is
exact while every allowance comes first. Where a refusal comes first, the sites that both name are
blacklisted.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from verdictd.lists.entries import Entry, parse_entry
from verdictd.squidguard.configuration import Acl, Configuration, Step
from verdictd.squidguard.destinations import Destination, EntrySet, entries_of, is_address
from verdictd.squidguard.syntax import Notes

_MAX_COPIED = 500


class Item(NamedTuple):
    """This is an item of a whitelist or blacklist."""

    kind: Literal["entry", "file", "regex"]
    text: str
    destination: Destination


@dataclass(frozen=True)
class Rules:
    whitelist: tuple[Item, ...] = ()
    blacklist: tuple[Item, ...] = ()
    feeds: frozenset[Destination] = frozenset()
    blocks_rest: bool = False
    blocks_addresses: bool = False


class _Check(NamedTuple):
    destination: Destination
    allows: bool
    line: int


class PassTranslator:
    def __init__(self, configuration: Configuration, notes: Notes) -> None:
        self._configuration, self._notes = configuration, notes
        self._addresses = Destination("in-addr", 0, configuration.times.always, entries=["0.0.0.0/0"])
        self._rules: dict[tuple[tuple[_Check, ...], bool], Rules] = {}
        self._shared: dict[tuple[Destination, Destination], list[Entry]] = {}
        self._entry_sets: dict[Destination, EntrySet] = {}

    def rules(self, acl: Acl, minute: int) -> Rules:
        default = self._configuration.default
        checks, allows_rest = self._checks(acl.steps or default.steps or [Step("none", False, 0)], minute)
        refusals = [check.destination.redirects for check in checks if not check.allows]
        if not (acl.redirects or default.redirects or (allows_rest and all(refusals))):
            self._notes.changed(acl.line, "with no `redirect` squidGuard lets refusals through; these block")
        # What is decided as the rest would be needs no rule. As a whitelist it would lift the refusals.
        while checks and checks[-1].allows == allows_rest and not all(check.allows for check in checks):
            idle = checks.pop()
            if idle.allows:
                cause = f"`{idle.destination.name}` follows every refusal, so it only does what `all` does"
                self._notes.left_out(idle.line, cause)
        key = tuple(checks), allows_rest
        if key not in self._rules:
            self._rules[key] = self._translate(checks, allows_rest)
        return self._rules[key]

    def _checks(self, steps: list[Step], minute: int) -> tuple[list[_Check], bool]:
        checks: dict[Destination, _Check] = {}
        for step in steps:
            if step.name in ("all", "any", "none"):
                return list(checks.values()), step.name != "none"
            for each in (self._addresses, *self._configuration.destinations):
                if each.name == step.name and minute in each.week and any(_items(each)):
                    checks.setdefault(each, _Check(each, step.allows, step.line))
        return list(checks.values()), True

    def _translate(self, checks: list[_Check], allows_rest: bool) -> Rules:
        whitelist = [item for check in checks if check.allows for item in _items(check.destination)]
        blacklist: list[Item] = []
        for position, check in enumerate(checks):
            if not check.allows:
                earlier, later = (
                    [each.destination for each in part if each.allows]
                    for part in (checks[:position], checks[position:])
                )
                blacklist += self._blacklisted(check, earlier, later)
        feeds = [check.destination for check in checks if check.destination.files and not check.allows]
        addresses = any(check.destination is self._addresses and not check.allows for check in checks)
        return Rules(tuple(whitelist), tuple(blacklist), frozenset(feeds), not allows_rest, addresses)

    def _blacklisted(self, check: _Check, earlier: list[Destination], later: list[Destination]) -> list[Item]:
        refused = check.destination
        self._note_changes(check, earlier, later)
        entries = [entry for allowed in later for entry in self._both(refused, allowed)]
        items = [item for item in _items(refused) if item.kind == "regex"]
        if refused.files and (len(entries) > _MAX_COPIED or any(each.expressions for each in later)):
            items += [item for item in _items(refused) if item.kind == "file"]
            entries = [
                entry for entry in entries if any(self._entry_set(each).lists(entry) for each in later)
            ]
            for allowed in earlier:
                cause = f"`{allowed.name}` now beats `{refused.name}` only where its entry is the longer one"
                self._notes.changed(check.line, cause)
        if refused is not self._addresses:
            entries += map(parse_entry, refused.entries)
        kept = (entry for entry in entries if not any(self._holds(each, entry) for each in earlier))
        return items + [Item("entry", text, refused) for text in dict.fromkeys(map(str, kept))]

    def _note_changes(self, check: _Check, earlier: list[Destination], later: list[Destination]) -> None:
        refused, causes = check.destination, []
        if refused is self._addresses:
            causes.append("`!in-addr` now lets private addresses through, and refuses IPv6 ones too")
        for allowed in later:
            if refused.expressions and (allowed.files or allowed.entries):
                causes.append(f"an entry of `{allowed.name}` now beats an expression of `{refused.name}`")
            if refused is self._addresses and allowed.expressions:
                causes.append(f"an expression of `{allowed.name}` now beats `!in-addr`")
            if refused.files or refused is self._addresses:
                pair = f"`{allowed.name}` now beats `{refused.name}`"
                causes.append(f"{pair}, except for the sites that both name today, which are blacklisted")
        for allowed in earlier:
            if allowed.expressions and (refused.expressions or refused.entries):
                pair = f"what the blacklist holds of `{refused.name}`"
                causes.append(f"{pair} now beats an expression of `{allowed.name}`")
        for cause in causes:
            self._notes.changed(check.line, cause)

    def _both(self, refused: Destination, allowed: Destination) -> list[Entry]:
        """Returns the entries of each that the other covers."""
        if (refused, allowed) not in self._shared:
            if self._addresses in (refused, allowed):
                other = allowed if refused is self._addresses else refused
                shared = [entry for entry in entries_of(other, is_address) if is_address(entry.host)]
            else:
                cover = self._entry_set(allowed)
                near = EntrySet(entries_of(refused, cover.is_near))
                shared = [entry for entry in cover if entry in near] + [e for e in near if e in cover]
            self._shared[refused, allowed] = shared
        return self._shared[refused, allowed]

    def _entry_set(self, destination: Destination) -> EntrySet:
        if destination not in self._entry_sets:
            self._entry_sets[destination] = EntrySet(entries_of(destination))
        return self._entry_sets[destination]

    def _holds(self, allowed: Destination, entry: Entry) -> bool:
        return is_address(entry.host) if allowed is self._addresses else entry in self._entry_set(allowed)


def _items(destination: Destination) -> Iterator[Item]:
    yield from (Item("file", str(source), destination) for source in destination.sources)
    yield from (Item("entry", entry, destination) for entry in destination.entries)
    yield from (Item("regex", expression, destination) for expression in destination.expressions)
