"""This module holds a policy in the form that the engine reads: checked, compiled and never changed."""

import math
from bisect import bisect_right
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import xxhash

from verdictd.base.errors import PolicyError
from verdictd.base.text import suggestion
from verdictd.base.vocabulary import Verdict
from verdictd.lists.compiled import CompiledList
from verdictd.lists.compiler import TableBuilder
from verdictd.lists.table import Lookup
from verdictd.policy.feeds import Feed
from verdictd.policy.groups import Groups
from verdictd.policy.own_lists import OwnLists
from verdictd.policy.profile import Profile
from verdictd.policy.requests import Request, Ruling
from verdictd.urls.canonical import Url


class Expectation(NamedTuple):
    """This is one of the policy's own `tests`."""

    request: Request
    at: float | None
    verdict: Verdict
    category: str | None
    origin: str


@dataclass(frozen=True, eq=False)
class Policy:
    #: This covers the policy file and the operator's files that it names.
    digest: str
    groups: Groups
    lists: OwnLists
    feeds: tuple[Feed, ...] = ()
    tests: tuple[Expectation, ...] = ()
    #: These name what is allowed but probably not meant, each as `file:line: cause`.
    warnings: tuple[str, ...] = ()
    #: These categories have settings but no feed, so a model must have them. Each has its `file:line`.
    wanted_categories: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def version(self) -> str:
        """Changes with any file or feed. Replicas that hold the same files agree on it."""
        return xxhash.xxh3_64_hexdigest("".join([self.digest, *(f.digest for f in self.feeds)]).encode())[:12]

    @cached_property
    def top_level(self) -> Profile:
        return self.groups.profile(self.groups.rest, 0)

    @property
    def categories(self) -> tuple[str, ...]:
        """Returns all that a ruling or a label may name: the model's categories, and then the lists' own."""
        return tuple(self.top_level.treatments)

    def for_model(self, categories: tuple[str, ...]) -> Self:
        """Returns the policy whose profiles judge scores in these columns."""
        if categories == self.groups.model_categories:
            return self
        return replace(self, groups=replace(self.groups, model_categories=categories))

    @property
    def unknown_categories(self) -> list[str]:
        """Returns the categories that have settings, although neither the model nor a feed has them."""
        return [name for name in self.wanted_categories if name not in self.groups.model_categories]

    def check_categories(self, registered: Collection[str] = ()) -> list[str]:
        """Raises `PolicyError` for an unknown category, but only returns a warning for a `registered` one.

        Those are the categories of the registry's other models, so a rollback spoils no policy.
        """
        faults, warnings = [], []
        for name in self.unknown_categories:
            origin = self.wanted_categories[name]
            if name in registered:
                cause = f"`{name}` does nothing, since the serving model lacks that category"
                warnings.append(f"{origin}: {cause}")
            else:
                hint = suggestion(name, {*self.categories, *registered})
                cause = f"unknown key `{name}`: neither the model nor a feed has that category{hint}"
                faults.append(f"{origin}: {cause}")
        if faults:
            raise PolicyError("\n".join(faults))
        return warnings

    @cached_property
    def compiled_lists(self) -> list[CompiledList]:
        from_feeds = [feed.compiled for feed in self.feeds if feed.compiled]
        return list(dict.fromkeys([*(file.compiled for file in self.lists.files), *from_feeds]))

    @cached_property
    def _lookup_needs(self) -> tuple[set[int], bool]:
        tables = [self.lists.table, *(compiled.table for compiled in self.compiled_lists)]
        lengths = {length for table in tables for length in table.prefix_lengths}
        asked = any(feed.suffixes for feed in self.feeds) or any(file.suffixes for file in self.lists.files)
        return lengths, asked or any(entry.is_one_label for entry, _ in self.lists.inline)

    def rulings(
        self, urls: Sequence[Url], profiles: Sequence[Profile], now: float
    ) -> tuple[dict[int, Ruling], dict[int, Ruling]]:
        """Returns what the operator's lists say, and what the feeds say, by position in the batch."""
        has_lists = bool(self.lists)
        if not (has_lists or self.feeds):
            return {}, {}
        lookup = Lookup(urls, *self._lookup_needs)
        in_feeds: dict[int, Ruling] = {}
        for feed in self.feeds:
            feed.add_rulings(in_feeds, lookup, profiles)
        return self.lists.rulings(lookup, profiles, now) if has_lists else {}, in_feeds

    def profiles(self, requests: Sequence[Request], now: float) -> list[Profile]:
        groups = self.groups
        if not groups.named:
            return [self.top_level] * len(requests)
        members = [groups.group_of(request.client) for request in requests]
        profiles = {group: groups.profile(group, now) for group in set(members)}
        return [profiles[group] for group in members]

    @cached_property
    def _expiries(self) -> list[float]:
        everything = [listings for _, listings in (*self.lists.inline, *self.lists.regexes)]
        everything += [file.listings for file in self.lists.files]
        return sorted({math.inf, *(i.until for each in everything for items in each.values() for i in items)})

    def steady_until(self, now: float) -> float:
        """Returns the next moment at which a schedule or an expiry could change a verdict."""
        expiry = self._expiries[bisect_right(self._expiries, now)]
        has_schedules = any(group.schedules for group in self.groups.named)
        return min(expiry, now // 60 * 60 + 60) if has_schedules else expiry

    def with_download(self, fresh: Feed) -> Self:
        download: dict[str, Any] = {"compiled": fresh.compiled, "digest": fresh.digest}
        feeds = (replace(feed, **download) if feed.source == fresh.source else feed for feed in self.feeds)
        return replace(self, feeds=tuple(feeds))

    def without_rules(self) -> "Policy":
        """Returns the top level's thresholds alone, for judging a model."""
        top = replace(self.groups.top, settings={})
        groups = Groups(top, (), self.groups.rest, model_categories=self.groups.model_categories)
        return Policy(self.digest, groups, OwnLists(TableBuilder().build(), [], [], []))
