"""This module runs the import, and writes its outcome as a policy that a person can go on editing."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

import webencodings
import yaml

from verdictd.base.errors import LimitError
from verdictd.base.text import printable
from verdictd.base.vocabulary import MAX_POLICY_BYTES, STANDARD_CATEGORIES
from verdictd.squidguard.configuration import Configuration
from verdictd.squidguard.destinations import Destination
from verdictd.squidguard.groups import PlannedGroup, plan_groups
from verdictd.squidguard.pass_lines import Item, Rules
from verdictd.squidguard.syntax import Notes, parse
from verdictd.squidguard.weeks import MINUTES_A_WEEK, Times, Window

_HEAD = """\
# Imported from {origin}
# The lists are read where they lie, and followed as they change.

# The lists act, and the model only records what it would do. After a week's trial, change this to `enforce`.
mode: monitor-model
"""
#: The well-known collections call the standard categories by these names.
_OTHER_NAMES = {"porn": "adult", "gamble": "gambling", "spyware": "malware"}
_LONGEST_NAME = 56


def import_configuration(path: Path, home: Path | None = None) -> tuple[str, list[str]]:
    """Returns the policy's text, and a line for all that is left out or changed. `home` replaces `dbhome`."""
    with path.open("rb") as file:
        content = file.read(MAX_POLICY_BYTES + 1)
    if len(content) > MAX_POLICY_BYTES:
        raise LimitError(f"{path}: larger than the limit of 4 MiB")
    notes = Notes(path)
    text = "\n".join(webencodings.decode(content, "utf-8")[0].replace("\r\n", "\n").split("\r"))
    configuration = Configuration(parse(text, notes), path.parent, home, notes)
    policy = _PolicyWriter(plan_groups(configuration, notes), configuration.times).text(path.absolute())
    if len(policy.encode()) > MAX_POLICY_BYTES:
        raise LimitError(f"{path}: the policy would pass the limit of 4 MiB; shorten the expression lists")
    return policy, notes.lines()


class _Names:
    """Hands out names that differ in more than letter case."""

    def __init__(self, *taken: str) -> None:
        self._taken = set(taken)

    def new(self, wanted: str) -> str:
        name = wanted = printable(wanted)[:_LONGEST_NAME]
        number = 1
        while name.casefold() in self._taken:
            name = f"{wanted}-{(number := number + 1)}"
        self._taken.add(name.casefold())
        return name


class _PolicyWriter:
    def __init__(self, groups: list[PlannedGroup], times: Times) -> None:
        self._groups, self._times, self._anchors = groups, times, count(1)
        periods = [rules for group in groups for rules in group.periods]
        self._feeds = sorted({feed for rules in periods for feed in rules.feeds}, key=lambda each: each.line)
        listed = [item.destination for rules in periods for item in rules.blacklist]
        self._categories = _categories(list(dict.fromkeys([*self._feeds, *listed])))

    def text(self, origin: Path) -> str:
        *named, rest = self._groups
        nothing = Rules(feeds=frozenset(self._feeds))
        sections = [_HEAD.format(origin=printable(str(origin))).splitlines(), list(self._feed_lines())]
        if not named and len(rest.periods) == 1:
            sections.append(list(self._settings(next(iter(rest.periods)), nothing)))
        else:
            top = _shared([rules for group in self._groups for rules in group.periods], nothing)
            sections += [list(self._settings(top, nothing)), *self._group_sections(top)]
        return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"

    def _feed_lines(self) -> Iterator[str]:
        if self._feeds:
            yield "# Each feed blocks for everyone, except where its category is switched off."
            yield "feeds:"
        names = _Names()
        for feed in self._feeds:
            for source in feed.sources:
                name = names.new(f"{feed.name}-{source.name}" if len(feed.sources) > 1 else feed.name)
                keys = {"name": name, "source": str(source), "category": self._categories[feed]}
                yield f"  - {_flow(keys)}"

    def _group_sections(self, top: Rules) -> Iterator[list[str]]:
        names, head = _Names("default"), ["# The first group that holds a client applies.", "groups:"]
        for group in self._groups:
            sources = group.sources
            name = names.new("+".join(source.name for source in sources) or "everyone-else")
            origin = ", then ".join(f"src {each.name}, line {each.line}" for each in sources) or "acl default"
            clients = ({"file": str(each)} if isinstance(each, Path) else str(each) for each in group.clients)
            lines = [f"name: {_flow(name)}  # {printable(origin)}", *_listed("clients", map(_flow, clients))]
            yield [*head, *_indented(_item([*lines, *self._timed_settings(group, top)]))]
            head = []
        yield [f"default_group: {_flow(name)}"]

    def _timed_settings(self, group: PlannedGroup, top: Rules) -> Iterator[str]:
        """Lists add up, so the group gets what its periods share, and schedules get the remainder."""
        ordinary = {r: len(week.intersection(range(MINUTES_A_WEEK))) for r, week in group.periods.items()}
        usual = min(group.periods, key=lambda r: (len(r.whitelist + r.blacklist), -ordinary[r]))
        base = _shared(list(group.periods), usual)
        yield from self._settings(base, top)
        if base.blocks_rest:
            base = replace(base, feeds=top.feeds)
        schedules = [
            line
            for rules, week in group.periods.items()
            for line in self._schedules(self._times.windows_of(week), list(self._settings(rules, base)))
        ]
        if schedules:
            yield "schedules:  # by this machine's clock, unless `timezone` is set"
            yield from _indented(schedules)

    def _schedules(self, windows: list[Window], settings: list[str]) -> Iterator[str]:
        """The settings are written once, and further windows refer to them."""
        if not (settings and windows):
            return
        # The others take over the first one's keys. They can empty its `except`, but not its `dates`.
        leader, *rest = sorted(windows, key=lambda window: (bool(window.dates), bool(window.except_dates)))
        first, *others = (_window_keys(each, bool(leader.except_dates)) for each in (leader, *rest))
        anchor = f"period-{next(self._anchors)}" if others else None
        yield from _item([f"&{anchor}"] * bool(anchor) + first + settings)
        for window in others:
            yield f"- {{<<: *{anchor}, {', '.join(window)}}}"

    def _settings(self, rules: Rules, under: Rules) -> Iterator[str]:
        """Yields what must be laid over `under` to come to `rules`."""
        if rules.blocks_rest != under.blocks_rest:
            yield f"default: {'block' if rules.blocks_rest else 'allow'}"
        if rules.blocks_addresses != under.blocks_addresses:
            yield f"ip_addresses: {'block' if rules.blocks_addresses else 'allow'}"
        switched = [feed for feed in self._feeds if feed in rules.feeds ^ under.feeds]
        if switched and not rules.blocks_rest:  # `default: block` comes before any feed
            yield "categories:"
            for feed in switched:
                yield f"  {_flow(self._categories[feed])}: {_flow({'enabled': feed in rules.feeds})}"
        allowed = _without(rules.whitelist, under.whitelist)
        refused = _without(rules.blacklist, under.blacklist)
        yield from _listed("whitelist", (_list_item(item) for item in allowed))
        yield from _listed("blacklist", (_list_item(i, self._categories[i.destination]) for i in refused))


def _window_keys(window: Window, needs_except: bool) -> list[str]:
    keys = [f"days: {_flow(window.days)}", f'from: "{window.start}"', f'to: "{window.end}"']
    if window.dates:
        keys.append(f"dates: {_flow(window.dates)}")
    if window.except_dates or needs_except:
        keys.append(f"except: {_flow(window.except_dates)}")
    return keys


def _categories(destinations: list[Destination]) -> dict[Destination, str]:
    """Gives each a category. A standard one is used where it fits, so switching it off spares the sites."""
    names = _Names(*STANDARD_CATEGORIES)
    categories: dict[Destination, str] = {}
    for each in sorted(destinations, key=lambda each: each.name.lower() not in STANDARD_CATEGORIES):
        name = re.sub(r"^blk_(bl_|blacklists_)?", "", each.name.lower())
        name = _OTHER_NAMES.get(name, name)
        is_free = name in STANDARD_CATEGORIES and name not in categories.values()
        categories[each] = name if is_free else names.new(each.name.lower())
    return categories


def _shared(periods: Sequence[Rules], settings: Rules) -> Rules:
    """Returns the list items that all of them hold."""
    whitelist, blacklist = periods[0].whitelist, periods[0].blacklist
    for rules in periods:
        whitelist = _without(whitelist, _without(whitelist, rules.whitelist))
        blacklist = _without(blacklist, _without(blacklist, rules.blacklist))
    # An inner whitelist would win its ties with these: an expression with any other, an entry with itself.
    inner = {item.kind == "regex" for rules in periods for item in _without(rules.whitelist, whitelist)}
    blacklist = tuple(item for item in blacklist if (item.kind == "regex") not in inner)
    return replace(settings, whitelist=whitelist, blacklist=blacklist)


def _without(items: tuple[Item, ...], others: tuple[Item, ...]) -> tuple[Item, ...]:
    unwanted = set(others)
    return tuple(item for item in items if item not in unwanted)


def _list_item(item: Item, category: str | None = None) -> str:
    if category:
        return _flow({item.kind: item.text, "category": category})
    value = item.text if item.kind == "entry" else {item.kind: item.text}
    return f"{_flow(value)}  # {printable(item.destination.name)}"


def _flow(value: object) -> str:
    """Returns YAML on one line."""
    text = yaml.safe_dump([value], default_flow_style=True, sort_keys=False, allow_unicode=True, width=2**30)
    return text.strip()[1:-1]


def _listed(key: str, items: Iterable[str]) -> list[str]:
    lines = [f"  - {item}" for item in items]
    return [f"{key}:", *lines] if lines else []


def _item(lines: list[str]) -> list[str]:
    return [f"- {lines[0]}", *_indented(lines[1:])]


def _indented(lines: list[str]) -> list[str]:
    return [f"  {line}" for line in lines]
