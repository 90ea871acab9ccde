"""This module decides how many rows of the log each client gets. Its other refusals are only counted.

A client is an address together with a user, so people behind one address don't share. Each category and
verdict has an allowance of its own, of which one list entry may use half: a flood hides little but itself.
"""

from collections.abc import Hashable
from functools import lru_cache
from ipaddress import IPv6Network
from itertools import islice

from verdictd.features.log.events import LogEvent

#: One client gets this many rows at once for one list entry, or for the model.
ROWS_OF_AN_ENTRY = 250

#: A longer row uses up more of an allowance.
_ROW_BYTES = 256
_MOST_REMEMBERED = 50_000
_NAME_SECONDS = 3600


class _Allowances:
    """Each key may spend `most` at once, and gets one back every so many `seconds`."""

    def __init__(self, most: int, seconds: float) -> None:
        self._most, self._seconds = most, seconds
        self._whole_at: dict[int, float] = {}

    def is_whole(self, key: Hashable, now: float) -> bool:
        return self._whole_at.get(hash(key), now) <= now

    def spend(self, key: Hashable, amount: float, now: float) -> bool:
        whole_at = max(now, self._whole_at.get(hash(key), now)) + amount * self._seconds
        allowed = whole_at <= now + self._most * self._seconds
        _remember(self._whole_at, hash(key), whole_at if allowed else whole_at - amount * self._seconds)
        return allowed


class LogLimits:
    def __init__(self) -> None:
        self._entries = _Allowances(ROWS_OF_AN_ENTRY, 10)
        self._categories = _Allowances(500, 5)
        #: Once its category's allowance is spent, a client still gets a row for each further entry from this.
        self._first_rows = _Allowances(250, 10)
        self._new_names = _Allowances(2000, 5)
        self._names_seen: dict[int, float] = {}

    def apply(self, event: LogEvent, size: int, now: float) -> LogEvent:
        """Returns the event as it is to be logged, whole or as a count. `size` is its length as JSON."""
        owner, is_ipv6 = event, ":" in (event.client or "")
        if event.client and (event.user or is_ipv6):
            network = _network(event.client) if is_ipv6 else event.client
            if not self._is_believed(event, network, now):
                owner = event._replace(client=network, user=None)
                # A whole school may be in one /64, so its newcomers share one client's rows.
                if not is_ipv6:
                    return owner.as_count()
        return event if event.url and self._has_room(owner, size, now) else owner.as_count()

    def _has_room(self, event: LogEvent, size: int, now: float) -> bool:
        key, amount = (event.client, event.user, event.category, event.verdict), max(1.0, size / _ROW_BYTES)
        is_first = self._entries.is_whole((key, event.rule), now)
        return self._entries.spend((key, event.rule), amount, now) and (
            self._categories.spend(key, amount, now)
            or (is_first and self._first_rows.spend(key, amount, now))
        )

    def _is_believed(self, event: LogEvent, network: str, now: float) -> bool:
        """Returns false once a network has brought too many new clients, since each gets an allowance."""
        name = hash((event.client, event.user))
        is_known = name in self._names_seen and now < self._names_seen[name] + _NAME_SECONDS
        if believed := is_known or self._new_names.spend(network, 1, now):
            _remember(self._names_seen, name, now)
        return believed


@lru_cache(maxsize=4096)
def _network(address: str) -> str:
    """Returns the first address of an IPv6 address's /64. One device may take any address within that."""
    return str(IPv6Network((address, 64), strict=False).network_address)


def _remember(times: dict[int, float], key: int, time: float) -> None:
    """When there are too many, those that have been quiet the longest are forgotten."""
    times.pop(key, None)
    times[key] = time
    if len(times) > _MOST_REMEMBERED:
        for quiet in list(islice(times, _MOST_REMEMBERED // 10)):
            del times[quiet]
