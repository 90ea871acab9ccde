"""Each client's last few warnings, so that a refused HTTPS tunnel, which can show no page, is no dead end."""

import asyncio
import time
from collections import Counter, OrderedDict
from contextlib import suppress

import sqlalchemy as sa

from verdictd.base.errors import DatabaseUnavailableError
from verdictd.coordinator.daemon import Daemon
from verdictd.engine.deciding import decide_as
from verdictd.engine.decisions import Decision
from verdictd.features.log.table import decision_log
from verdictd.policy.requests import Client, Request
from verdictd.worker.tally import Summary

RECENT_SECONDS = 10 * 60

_MAX_EACH = 20
_MAX_CLIENTS = 5000
_MAX_LOGGED = 2000

_Holder = tuple[str | None, str | None]
#: When, the URL, the group and the category.
Warned = tuple[float, str, str, str]


class RecentWarnings:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        #: By client and then by host, the latest last.
        self._clients: OrderedDict[_Holder, dict[str, Warned]] = OrderedDict()
        self._reading = asyncio.Lock()
        daemon.summary_readers.append(self._take)

    async def of(self, address: str, user: str | None) -> list[Decision]:
        """Those that still stand, the latest first and one for each host."""
        daemon, client, since = self._daemon, (address, user or None), time.time() - RECENT_SECONDS
        async with self._reading:
            await daemon.pool.collect()
            rows = [row for row in self._clients.get(client, {}).values() if row[0] >= since]
            if not daemon.database.is_sqlite:  # another replica may have warned
                with suppress(DatabaseUnavailableError):
                    rows += await asyncio.to_thread(self._logged, client, since)
        hosts: dict[str, Warned] = {}
        for row in sorted(rows):
            _add(hosts, row)
        latest = list(reversed(hosts.values()))
        snapshot, now = daemon.snapshot, time.time()
        # By the group that it was given under, since a directory group may have chosen that.
        groups = snapshot.policy.groups
        by_name = {group.name: group for group in groups.named}
        profiles = [groups.profile(by_name.get(name, groups.rest), now) for _, _, name, _ in latest]
        outcomes = decide_as(
            snapshot, [Request(url, Client(*client)) for _, url, _, _ in latest], profiles, now
        )
        return [each for each in outcomes if isinstance(each, Decision) and each.verdict == "WARN"]

    def _take(self, summary: Summary) -> None:
        for at, url, address, user, group, _, _, category, *_ in summary.warnings:
            hosts = self._clients.setdefault((address, user), {})
            self._clients.move_to_end((address, user))
            _add(hosts, (at, url, group, category or ""))
        since = time.time() - RECENT_SECONDS
        while self._clients and (
            len(self._clients) > _MAX_CLIENTS or max(next(iter(self._clients.values())).values())[0] < since
        ):
            self._clients.popitem(last=False)

    def _logged(self, client: _Holder, since: float) -> list[Warned]:
        log = decision_log.c
        own = log.at >= since, log.client == client[0], log.user_name == client[1], log.verdict == "WARN"
        query = sa.select(log.at, log.url, log.group_name, sa.func.coalesce(log.category, ""))
        query = query.where(*own, log.enforced, log.url != "").order_by(log.at.desc())
        with self._daemon.database.read() as connection:
            return [tuple(row) for row in connection.execute(query.limit(_MAX_LOGGED))]


def _add(hosts: dict[str, Warned], warned: Warned) -> None:
    """When there are too many, the oldest of the commonest category goes, so a flood pushes out its own."""
    hosts.pop(host := warned[1].split("/", 3)[2], None)
    hosts[host] = warned
    if len(hosts) > _MAX_EACH:
        [(commonest, _)] = Counter([each[3] for each in hosts.values()]).most_common(1)
        del hosts[next(host for host, each in hosts.items() if each[3] == commonest)]
