"""Keeps each client's last few warnings, so that a refused tunnel, which can show no page, is no dead end."""

import asyncio
import time
from collections import Counter, OrderedDict
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

import sqlalchemy as sa

from verdictd.base.errors import DatabaseUnavailableError
from verdictd.engine.deciding import Snapshot, decide_as
from verdictd.engine.decisions import Decision
from verdictd.features.log.events import LogEvent
from verdictd.features.log.table import decision_log
from verdictd.policy.requests import Client, Request
from verdictd.store.database import Database

RECENT_SECONDS = 10 * 60

_MAX_EACH = 20
_MAX_CLIENTS = 5000
_MAX_LOGGED = 2000


class _Warned(NamedTuple):
    at: float
    url: str
    group: str
    category: str


class RecentWarnings:
    def __init__(
        self, database: Database, snapshot: Callable[[], Snapshot], collect: Callable[[], Awaitable[None]]
    ) -> None:
        """`collect` has the workers hand in their latest warnings."""
        self._database, self._snapshot, self._collect = database, snapshot, collect
        #: These are by client and then by host, the latest last.
        self._clients: OrderedDict[Client, dict[str, _Warned]] = OrderedDict()
        self._reading = asyncio.Lock()

    async def of(self, address: str, user: str | None) -> list[Decision]:
        """Returns those that would still be warnings, the latest first and one for each host."""
        client, since = Client(address, user or None), time.time() - RECENT_SECONDS
        async with self._reading:
            await self._collect()
            rows = [row for row in self._clients.get(client, {}).values() if row.at >= since]
            if not self._database.is_sqlite:  # another replica may have warned
                with suppress(DatabaseUnavailableError):
                    rows += await asyncio.to_thread(self._logged, client, since)
        hosts: dict[str, _Warned] = {}
        for row in sorted(rows):
            _add(hosts, row)
        latest = list(reversed(hosts.values()))
        snapshot, now = self._snapshot(), time.time()
        # Each is decided for the group that it was given under, since a directory group may have chosen it.
        groups = snapshot.policy.groups
        profiles = [groups.profile(groups.by_name(each.group) or groups.rest, now) for each in latest]
        outcomes = decide_as(snapshot, [Request(each.url, client) for each in latest], profiles, now)
        return [each for each in outcomes if isinstance(each, Decision) and each.verdict == "WARN"]

    def add(self, warnings: Iterable[LogEvent]) -> None:
        for event in warnings:
            hosts = self._clients.setdefault(client := Client(event.client, event.user), {})
            self._clients.move_to_end(client)
            _add(hosts, _Warned(event.at, event.url, event.group, event.category or ""))
        since = time.time() - RECENT_SECONDS
        while self._clients and (
            len(self._clients) > _MAX_CLIENTS or max(next(iter(self._clients.values())).values()).at < since
        ):
            self._clients.popitem(last=False)

    def _logged(self, client: Client, since: float) -> list[_Warned]:
        log = decision_log.c
        own = (
            log.at >= since,
            log.client == client.address,
            log.user_name == client.user,
            log.verdict == "WARN",
        )
        query = sa.select(log.at, log.url, log.group_name, sa.func.coalesce(log.category, ""))
        query = query.where(*own, log.enforced, log.url != "").order_by(log.at.desc())
        with self._database.read() as connection:
            return [_Warned(*row) for row in connection.execute(query.limit(_MAX_LOGGED))]


def _add(hosts: dict[str, _Warned], warned: _Warned) -> None:
    """When there are too many, the oldest of the commonest category goes, so a flood pushes out its own."""
    hosts.pop(host := warned.url.split("/", 3)[2], None)
    hosts[host] = warned
    if len(hosts) > _MAX_EACH:
        [(commonest, _)] = Counter([each.category for each in hosts.values()]).most_common(1)
        del hosts[next(host for host, each in hosts.items() if each.category == commonest)]
