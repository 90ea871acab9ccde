"""This module makes a `Policy` of a policy file and the files that it names. It downloads nothing."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from itertools import chain, count
from pathlib import Path
from typing import Any

from verdictd.base.errors import PolicyError, UserError
from verdictd.base.state_folder import StateFolder
from verdictd.base.text import suggestion
from verdictd.base.vocabulary import STANDARD_CATEGORIES
from verdictd.lists.cache import TableCache
from verdictd.lists.compiler import check_entry_count
from verdictd.lists.dialects import strip_comment
from verdictd.policy import schema
from verdictd.policy.dates import Dates
from verdictd.policy.document import Document, Location, read_document, validate
from verdictd.policy.feeds import VARIABLE, Feed
from verdictd.policy.groups import EVERYONE, ClientIndex, Group, Groups, Layer, Schedule
from verdictd.policy.inputs import Inputs
from verdictd.policy.list_loader import ListLoader, good_folders, skipped_lines, tie_warnings
from verdictd.policy.own_lists import OwnLists
from verdictd.policy.requests import Client, Request, require_client
from verdictd.policy.rules import Expectation, Policy
from verdictd.policy.schedule_checks import schedule_warnings
from verdictd.policy.times import parse_moment
from verdictd.urls.canonical import parse_url

_LIST_KEYS = {True: ("whitelist", "allowlist"), False: ("blacklist", "blocklist")}
_SAME_NAMES = ("mode", "safe_search", "enabled", "block", "warn", "may_continue")
_ALLOW_OR_BLOCK = {
    "default": "default_block",
    "ip_addresses": "block_ip_addresses",
    "tunnel": "warn_blocks_tunnel",
}


def load_policy(path: Path | None, state: StateFolder | None = None, inputs: Inputs | None = None) -> Policy:
    """Loads the built-in policy if there is no path. A state folder adds its overrides and downloads."""
    inputs = inputs or Inputs(TableCache.of_user((state or StateFolder.at(None)).tables))
    document = read_document(str(path), inputs.text(path)) if path else Document("built-in policy", {}, {})
    if document.data is None:
        raise document.error((), "the policy file is empty; write {} to accept every default")
    return _Loader(document, inputs, path.parent if path else Path(), state).load()


@contextmanager
def _at(origin: str) -> Iterator[None]:
    try:
        yield
    except PolicyError:
        raise
    except UserError as error:
        raise PolicyError(f"{origin}: {error}") from None


class _Loader:
    def __init__(self, document: Document, inputs: Inputs, folder: Path, state: StateFolder | None) -> None:
        self._document, self._inputs, self._folder, self._state = document, inputs, folder, state
        self._file = validate(document, schema.PolicyFile)
        self._lists = ListLoader(inputs, folder, self._file.timezone)
        self._places = count()
        self._warnings: list[str] = []
        own = (name for feed in self._file.feeds for name in (feed.category, *feed.categories.values()))
        self._feed_categories = set(filter(None, own))
        self._wanted_categories: dict[str, str] = {}

    def load(self) -> Policy:
        groups = self._groups()
        if self._state:
            self._add_overrides(self._state.overrides, groups)
        feeds = tuple(self._feed(feed, number) for number, feed in enumerate(self._file.feeds))
        self._require_distinct("feeds", [feed.name for feed in feeds])
        tests = tuple(self._test(test, number) for number, test in enumerate(self._file.tests))
        with _at(self._document.origin(())):
            lists = self._lists.build()
            ties = tie_warnings(_with_overrides_at(groups.top.place, lists))
            warnings = (*ties, *self._lists.warnings, *self._warnings)
            policy = Policy(
                self._inputs.digest, groups, lists, feeds, tests, warnings, self._wanted_categories
            )
            check_entry_count(len(lists.inline) + sum(each.entries for each in policy.compiled_lists))
        return policy

    def _groups(self) -> Groups:
        top, clients = self._layer(self._file, ()), ClientIndex()
        named = [self._group(group, number, clients) for number, group in enumerate(self._file.groups)]
        self._require_distinct("groups", [group.name for group in named])
        by_name = {group.name.casefold(): group for group in named}
        wanted = self._file.default_group
        if wanted is not None and wanted.casefold() not in by_name:
            cause = f"no group is named `{wanted}`{suggestion(wanted, set(by_name))}"
            raise self._document.error(["default_group"], cause)
        default = None if wanted is None else by_name[wanted.casefold()]
        rest = Group("default", Layer(next(self._places)))
        categories = tuple(sorted(self._feed_categories | self._lists.categories))
        return Groups(top, categories, rest, named, default, clients, self._file.timezone)

    def _require_distinct(self, key: str, names: list[str]) -> None:
        seen: dict[str, int] = {}
        for number, name in enumerate(names):
            if (first := seen.setdefault(name.casefold(), number)) != number:
                cause = f"the name `{name}` is taken at {self._document.origin((key, first))}"
                raise self._document.error((key, number, "name"), cause)

    def _group(self, group: schema.GroupKeys, number: int, clients: ClientIndex) -> Group:
        here = ("groups", number)
        for index, client in enumerate(group.clients):
            with _at(self._document.origin((*here, "clients", index))):
                if isinstance(client, str):
                    clients.add(client, number)
                else:
                    self._add_client_file(self._folder / client.file, number, clients)
        layer = self._layer(group, here)
        schedules = tuple(
            self._schedule(each, (*here, "schedules", index)) for index, each in enumerate(group.schedules)
        )
        pairs = zip(schedules, group.schedules, strict=True)
        whitelisting = {each.layer.place for each, given in pairs if given.whitelist or given.allowlist}
        today = datetime.now(self._file.timezone).date()
        for index, cause in schedule_warnings(schedules, whitelisting, today):
            self._warnings.append(f"{self._document.origin((*here, 'schedules', index))}: {cause}")
        return Group(group.name or f"group-{number + 1}", layer, schedules)

    def _schedule(self, given: schema.ScheduleKeys, here: Location) -> Schedule:
        days = frozenset().union(*given.days)
        dates = (Dates(chain(*items)) if items else None for items in (given.dates, given.except_dates))
        return Schedule(self._layer(given, here), days, given.start, given.end, given.name, *dates)

    def _add_client_file(self, path: Path, group: int, clients: ClientIndex) -> None:
        for number, line in enumerate(self._inputs.text(path).splitlines(), 1):
            with _at(f"{path}:{number}"):
                clients.add_line(strip_comment(line), group)

    def _layer(self, place: schema.Place, here: Location) -> Layer:
        number, given = next(self._places), place.given()
        for allows, keys in _LIST_KEYS.items():
            if all(key in given for key in keys):
                raise self._document.error((*here, keys[1]), f"repeated key: `{keys[1]}` is `{keys[0]}`")
            for key in keys:
                for index, item in enumerate(given.get(key, ())):
                    with _at(origin := self._document.origin((*here, key, index))):
                        self._lists.add(item, number, origin, allows=allows)
        for name in place.categories:
            if name not in self._feed_categories:
                self._wanted_categories.setdefault(name, self._document.origin((*here, "categories", name)))
        common = _as_fields({**place.thresholds.given(), **place.warnings.given()})
        categories = {name: _as_fields(keys.given()) for name, keys in place.categories.items()}
        return Layer(number, _as_fields(given), common, categories, given.get("inherit", True))

    def _feed(self, given: schema.FeedKeys, number: int) -> Feed:
        name = given.name or f"feed-{number + 1}"
        origin = self._document.origin(("feeds", number, "source"))
        feed = Feed(
            name, given.source, given.refresh, given.category, given.categories, given.suffixes, origin
        )
        with _at(origin):
            if feed.is_remote:
                if feed.source.count("${") != len(VARIABLE.findall(feed.source)):
                    raise UserError("write an environment variable as ${NAME}, in letters, digits and `_`")
                if not feed.variables:
                    parse_url(feed.source)
                if self._state:
                    with suppress(Exception):  # a copy that can't be used is downloaded anew
                        copy = self._state.feeds / feed.copy_name
                        compiled, digest = self._inputs.cache.get(copy, url=feed.source)
                        feed = replace(feed, compiled=compiled, digest=digest)
            elif "://" in feed.source:
                raise UserError("a feed's source is an http(s) URL, a file or a folder")
            else:
                path = self._folder / feed.source
                compiled, digest = self._inputs.compiled(path)
                feed = replace(feed, source=str(path), compiled=compiled, digest=digest)
                self._warnings += skipped_lines(str(path), compiled)
        for category in {feed.category or "", *feed.folders.values()} - {"", *STANDARD_CATEGORIES}:
            if hint := suggestion(category, {*STANDARD_CATEGORIES}, likeness=0.87):
                origin = self._document.origin(("feeds", number))
                self._warnings.append(f"{origin}: `{category}` becomes a category of its own{hint}")
        if feed.compiled and not feed.folders:
            self._warnings += good_folders(name, feed.compiled)
        for folder in feed.missing_folders:
            origin = self._document.origin(("feeds", number, "categories", folder))
            self._warnings.append(f"{origin}: the feed `{name}` has no folder `{folder}`")
        return feed

    def _test(self, test: schema.ExpectationKeys, number: int) -> Expectation:
        with _at(origin := self._document.origin(("tests", number))):
            parse_url(test.url)
            require_client(test.client)
            at = None if test.at is None else parse_moment(test.at, self._file.timezone)
        request = Request(test.url, Client(test.client, test.user, tuple(test.groups)))
        return Expectation(request, at, test.verdict, test.category, origin)

    def _add_overrides(self, path: Path, groups: Groups) -> None:
        document = read_document(str(path), self._inputs.text(path, optional=True))
        if document.data is None:
            return
        for index, item in enumerate(validate(document, schema.OverridesFile).whitelist):
            override = schema.OverrideKeys(entry=item) if isinstance(item, str) else item
            origin = document.origin(("whitelist", index))
            if override.group is None:
                place = EVERYONE
            elif group := groups.by_name(override.group):
                place = group.layer.place
            else:
                self._warnings.append(f"{origin}: does nothing, since no group is named `{override.group}`")
                continue
            with _at(origin):
                listed = schema.ListItem.model_construct(entry=override.entry, until=override.until)
                self._lists.add(listed, place, origin, allows=True)


def _with_overrides_at(top: int, lists: OwnLists) -> OwnLists:
    """The overrides for everyone rank with the top level, so they can tie with its blacklist."""
    inline = [
        (entry, {**found, top: found.get(top, []) + found[EVERYONE]} if EVERYONE in found else found)
        for entry, found in lists.inline
    ]
    return replace(lists, inline=inline)


def _as_fields(given: dict[str, Any]) -> dict[str, Any]:
    """Returns those of a place's keys that are fields of `Profile` or `Treatment`."""
    flags = {field: given[key] == "block" for key, field in _ALLOW_OR_BLOCK.items() if key in given}
    return {key: given[key] for key in _SAME_NAMES if key in given} | flags
