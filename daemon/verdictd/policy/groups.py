"""This module finds a client's group, and works out the group's profile at a given time."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import date, datetime, timedelta, tzinfo
from ipaddress import summarize_address_range
from typing import Any

from verdictd.base.errors import UserError
from verdictd.base.text import as_meant
from verdictd.base.vocabulary import STANDARD_CATEGORIES
from verdictd.lists.entries import Network, parse_network
from verdictd.policy.dates import Dates
from verdictd.policy.profile import Profile, Treatment
from verdictd.policy.requests import DISTINGUISHED_NAME, Client, directory_name, identify
from verdictd.urls.canonical import parse_address

#: The overrides for everyone have a place of their own, since they apply in fewer places than the top level.
EVERYONE = -1

_A_DAY = timedelta(1)
_REMEMBERED_CLIENTS = 50_000
_REMEMBERED_NAME_LENGTH = 1024
_ADDRESS_LIKE = re.compile(r"\d+\.\d+\..*|.*:.*")
#: These show a second column or item. A directory allows a comma in a group's name, but not in a user's.
_NO_NAME = {"user": re.compile(r'[,;"\x00-\x1f]'), "group": re.compile(r'[:"\x00-\x1f]')}


class ClientIndex:
    """This finds the first group that holds a client, as fast however many clients there are."""

    def __init__(self) -> None:
        self._names: dict[tuple[str, str], int] = {}
        #: These are filed by address family, and by the number of bits that a range leaves free.
        self._ranges: dict[tuple[int, int], dict[int, int]] = {}

    def add(self, text: str, group: int) -> None:
        """Groups are added in order, so the first to claim a client keeps it."""
        text = as_meant(text)
        kind, _, name = text.partition(":")
        if (kind := kind.strip().lower()) in ("user", "group") and name.strip():
            if not DISTINGUISHED_NAME.match(name.strip()) and _NO_NAME[kind].search(name):
                raise UserError(
                    f"{name[:80]!r} is no single name; give one client to a line or item, in UTF-8"
                )
            self._names.setdefault((kind, directory_name(name)), group)
        else:
            for network in _networks(text):
                spare = network.max_prefixlen - network.prefixlen
                ranges = self._ranges.setdefault((network.version, spare), {})
                ranges.setdefault(int(network.network_address) >> spare, group)

    def add_line(self, line: str, group: int) -> None:
        """In a file of clients, a bare name is a user."""
        if line:
            self.add(line if _ADDRESS_LIKE.fullmatch(line) else f"user:{line}", group)

    def group_of(self, client: Client) -> int | None:
        address, name = identify(client)
        found = [self._names.get(("group", directory_name(group))) for group in client.groups]
        if name is not None:
            found.append(self._names.get(("user", name)))
        if address is not None:
            found += (
                ranges.get(int(address) >> spare)
                for (version, spare), ranges in self._ranges.items()
                if version == address.version
            )
        return min((group for group in found if group is not None), default=None)


def _networks(text: str) -> list[Network]:
    first, dash, last = text.partition("-")
    try:
        if dash and "%" not in first:
            return list(summarize_address_range(parse_address(first.strip()), parse_address(last.strip())))
        return [parse_network(text.strip())]
    except (ValueError, TypeError, UserError):
        raise UserError(
            f"{text!r} is no client; give an address, a range, user:NAME or group:NAME, one to an item"
        ) from None


@dataclass(frozen=True, eq=False)
class Layer:
    """A layer is what one place sets. A place is the top level, a group or a schedule."""

    place: int
    #: These are fields of `Profile`.
    settings: Mapping[str, Any] = field(default_factory=dict)
    #: These are fields of `Treatment`, for every category and then for single ones.
    common: Mapping[str, Any] = field(default_factory=dict)
    categories: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    #: The whitelists of the places above apply here.
    inherits: bool = True


@dataclass(frozen=True, eq=False)
class Schedule:
    layer: Layer
    days: frozenset[int]
    #: These are minutes since midnight.
    start: int
    end: int
    name: str | None = None
    #: None stands for every date.
    dates: Dates | None = None
    except_dates: Dates | None = None

    def starts_on(self, day: date) -> bool:
        return (
            day.weekday() in self.days
            and (self.dates is None or day in self.dates)
            and (self.except_dates is None or day not in self.except_dates)
        )

    def earliest_start(self, today: date) -> date:
        """Returns the first day whose period reaches into today or later."""
        return today - _A_DAY if 0 < self.end <= self.start else today

    def is_past(self, today: date) -> bool:
        dates = self.dates
        return dates is not None and not dates.yearly and dates.ranges[-1].last < self.earliest_start(today)

    def holds(self, day: date, minute: int) -> bool:
        if self.start < self.end:
            return self.start <= minute < self.end and self.starts_on(day)
        if minute < self.end:
            return self.starts_on(day - _A_DAY)
        return minute >= self.start and self.starts_on(day)


@dataclass(frozen=True, eq=False)
class Group:
    name: str
    layer: Layer
    schedules: tuple[Schedule, ...] = ()


@dataclass(frozen=True, eq=False)
class Groups:
    top: Layer
    #: The feeds and blacklists name these categories.
    list_categories: tuple[str, ...]
    #: This holds the clients of no group. It sets nothing, but an override for them alone needs a place.
    rest: Group
    named: Sequence[Group] = ()
    default: Group | None = None
    clients: ClientIndex = field(default_factory=ClientIndex)
    zone: tzinfo | None = None
    #: These name the columns of the scores. A `Snapshot` sets them to its model's.
    model_categories: tuple[str, ...] = STANDARD_CATEGORIES
    # Both only spare work: neither depends on the time, and they go when the policy does.
    _members: dict[Client, Group] = field(default_factory=dict, init=False)
    _profiles: dict[tuple[Any, ...], Profile] = field(default_factory=dict, init=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Groups, tuple(getattr(self, each.name) for each in fields(self) if each.init)

    @property
    def reachable(self) -> Sequence[Group]:
        """Returns the groups that a client can be in. A `default_group` takes all the rest."""
        return self.named if self.default else (*self.named, self.rest)

    def by_name(self, name: str) -> Group | None:
        """Ignores letter case. `default` is the clients of no group, unless a group has taken that name."""
        return next(
            (each for each in (*self.named, self.rest) if each.name.casefold() == name.casefold()), None
        )

    def group_of(self, client: Client) -> Group:
        if not self.named:
            return self.rest
        if (group := self._members.get(client)) is None:
            number = self.clients.group_of(client)
            group = self.default or self.rest if number is None else self.named[number]
            if len(self._members) >= _REMEMBERED_CLIENTS:
                self._members.clear()
            if len(repr(client)) <= _REMEMBERED_NAME_LENGTH:
                self._members[client] = group
        return group

    def profile(self, group: Group, now: float) -> Profile:
        key: tuple[Any, ...] = (group,)
        if group.schedules:
            clock = datetime.fromtimestamp(now, self.zone)
            day, minute = clock.date(), clock.hour * 60 + clock.minute
            key += tuple(schedule for schedule in group.schedules if schedule.holds(day, minute))
        return self._profile(key)

    def profile_during(self, group: Group, *schedules: Schedule) -> Profile:
        """Returns the profile while just these of the group's schedules hold."""
        return self._profile((group, *schedules))

    def profiles_with(self, place: int) -> list[Profile]:
        """Returns a profile of each group that is, holds or lies below the place."""
        keys: list[tuple[Any, ...]] = []
        for group in (self.rest, *self.named):
            keys += [(group,)] if place in (EVERYONE, self.top.place, group.layer.place) else []
            keys += [(group, each) for each in group.schedules if each.layer.place == place]
        return [self._profile(key) for key in keys]

    def _profile(self, key: tuple[Any, ...]) -> Profile:
        """Takes a group and those of its schedules that hold."""
        if (profile := self._profiles.get(key)) is None:
            profile = self._profiles[key] = self._overlay(key[0], key[1:])
        return profile

    def _overlay(self, group: Group, schedules: Sequence[Schedule]) -> Profile:
        layers = [self.top, group.layer, *(schedule.layer for schedule in schedules)]
        treatments = {}
        for category in dict.fromkeys((*self.model_categories, *self.list_categories)):
            treatment = Treatment()
            for layer in layers:
                treatment = replace(treatment, **{**layer.common, **layer.categories.get(category, {})})
            treatments[category] = replace(treatment, warn=min(treatment.warn, treatment.block))
        settings = {key: value for layer in layers for key, value in layer.settings.items()}
        places = {layer.place: min(depth, 2) for depth, layer in enumerate(layers)}  # schedules rank alike
        cut = max((depth for depth, layer in enumerate(layers) if not layer.inherits), default=0)
        if not (cut or settings.get("default_block")):
            places[EVERYONE] = 0
        return Profile(
            group.name,
            categories=self.model_categories,
            treatments=treatments,
            places=places,
            not_inherited=frozenset(layer.place for layer in layers[:cut]),
            schedules=tuple(dict.fromkeys(schedule.name for schedule in schedules if schedule.name)),
            **settings,
        )
