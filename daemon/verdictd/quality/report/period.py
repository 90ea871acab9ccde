"""What a report says: a period's figures beside the previous one's, its worst errors and its changes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, tzinfo
from itertools import product
from typing import NamedTuple, Self

import sqlalchemy as sa

from verdictd.quality.maths.confusion import TARGETS
from verdictd.quality.maths.figures import RATIOS, Evidence, Ratio
from verdictd.quality.maths.outcomes import LEVELS, SOURCES, Source
from verdictd.quality.tables.audit import traffic_before
from verdictd.quality.tables.evidence import Mistake, read_evidence, worst_mistakes
from verdictd.store.history import Change, changes

_MISTAKES_OF_A_KIND = 20


class Line(NamedTuple):
    source: Source
    level: str
    category: str
    name: str
    now: Ratio
    before: Ratio


@dataclass(frozen=True)
class Report:
    """`previous_start`, `start` and `end` mark two periods of one length. Neither holds its end."""

    previous_start: datetime
    start: datetime
    end: datetime
    decisions: int
    evidence: dict[Source, Evidence]
    previous: dict[Source, Evidence]
    mistakes: list[Mistake]
    #: Oldest first.
    changes: list[Change]

    @classmethod
    def read(cls, connection: sa.Connection, start: float, end: float, zone: tzinfo | None) -> Self:
        """With no `zone`, times are this machine's."""
        first, last = (datetime.fromtimestamp(at, zone) for at in (start, end))
        earlier = (first - (last - first)).timestamp()  # by the wall clock, so that days stay whole
        return cls(
            local_time(earlier, zone),
            local_time(start, zone),
            local_time(end, zone),
            int((traffic_before(connection, end) - traffic_before(connection, start)).sum()),
            {source: read_evidence(connection, source, start, end) for source in SOURCES},
            {source: read_evidence(connection, source, earlier, start) for source in SOURCES},
            worst_mistakes(connection, start, end, _MISTAKES_OF_A_KIND),
            [
                c
                for c in reversed(changes(connection, start, end))
                if c.kind in ("model", "policy", "override")
            ],
        )

    def lines(self) -> Iterator[Line]:
        for source, level, target in product(reversed(SOURCES), LEVELS, TARGETS):
            figures = [
                period[source].levels[level].figures[target] for period in (self.evidence, self.previous)
            ]
            for name in RATIOS:
                yield Line(source, level, target, name, *(getattr(figure, name) for figure in figures))


def local_time(at: float, zone: tzinfo | None) -> datetime:
    return datetime.fromtimestamp(at, zone).astimezone(zone)


def thinness(ratio: Ratio) -> str:
    """Why a ratio is not shown; empty if it is."""
    if ratio.labels_needed:
        return f"too few labels: {ratio.labels_needed} more needed"
    if math.isnan(ratio.value):
        return "too few labels: at least 1 more needed, as allowed or blocked traffic has none"
    return ""
