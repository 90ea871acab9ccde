"""Every BLOCK and WARN becomes one event, whichever adapter was asked. It is a row of the decision log."""

from functools import lru_cache
from typing import NamedTuple, Self

import orjson

from verdictd.base.text import printable
from verdictd.base.tuples import quick_constructor
from verdictd.engine.decisions import Decision
from verdictd.policy.requests import Client, identify

#: A worker, and then the coordinator, keeps at most this many events waiting to be written.
MAX_WAITING_EVENTS = 100_000

_MAX_URL_LENGTH = 1024
_MAX_NAME_LENGTH = 256


class LogEvent(NamedTuple):
    """The fields are the columns of the decision log, from `at` up to `repeats`."""

    at: float
    #: It has no credentials or query, and is empty in an event that only counts requests.
    url: str
    client: str | None
    user: str | None
    group: str
    #: This is the ruling's verdict, and `enforced` says whether it was served.
    verdict: str
    enforced: bool
    category: str | None
    reason: str
    rule: str | None
    score: float | None

    @staticmethod
    def of(decision: Decision, at: float) -> "LogEvent":
        ruling, (address, user) = decision.ruling, _as_logged(decision.request.client)
        url, group = decision.subject.redacted[:_MAX_URL_LENGTH], decision.profile.group
        verdict, enforced = ruling.verdict, decision.verdict != "ALLOW"
        category, reason, score = ruling.category, ruling.reason, decision.score
        rule = ruling.rule and printable(ruling.rule[:_MAX_URL_LENGTH])
        return _new_event((at, url, address, user, group, verdict, enforced, category, reason, rule, score))

    @classmethod
    def from_json(cls, text: bytes) -> Self:
        return cls._make(orjson.loads(text))

    def to_json(self) -> bytes:
        return bytes(memoryview(orjson.dumps(tuple(self))))  # orjson's own buffer is many times the size

    def as_count(self) -> Self:
        return self._replace(url="", rule=None, score=None)


_new_event = quick_constructor(
    LogEvent, "at url client user group verdict enforced category reason rule score"
)


@lru_cache(maxsize=4096)
def _as_logged(client: Client) -> tuple[str | None, str | None]:
    address, name = identify(client)
    if name is not None:  # PostgreSQL stores neither NUL nor a lone surrogate
        name = name[:_MAX_NAME_LENGTH].replace("\0", "").encode(errors="replace").decode()
    return None if address is None else str(address), name
