"""This module reads a period's labels from either source, with their weights. Periods go by whole minutes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from verdictd.quality.maths.confusion import BENIGN
from verdictd.quality.maths.figures import Evidence
from verdictd.quality.maths.labels import (
    ABOUT_HARM,
    COUNTED,
    UNSURE,
    Label,
    LabelledScores,
    LabelledVerdict,
    Source,
)
from verdictd.quality.maths.sampling import MINUTE, Weighting, weigh
from verdictd.quality.tables.audit import audit_sample, traffic_before
from verdictd.quality.tables.labels import count_labels, labels, sample_labels
from verdictd.quality.tables.served import SERVED, from_cells

#: A curve gains nothing visible from more feedback than this, so a random sample stands in for the rest.
MOST_SCORES = 20_000
#: A period that is still going on has this end.
OPEN_END = 86_400e6


class WrongVerdict(NamedTuple):
    url: str
    label: str
    verdict: str
    category: str
    reason: str
    feed: str
    #: So many labels say so.
    labels: int


def read_evidence(connection: sa.Connection, source: Source, start: float, end: float = OPEN_END) -> Evidence:
    """Feedback goes by when the label arrived, and the audit by when the decision was made."""
    if source == "feedback":
        return Evidence.counted(count_labels(connection, start, end))
    rows, weighting = _audited(connection, start, end, LabelledVerdict._fields)
    return Evidence.weighted(map(LabelledVerdict._make, rows), weighting)


def last_label_time(connection: sa.Connection, source: Source) -> float | None:
    table = audit_sample if source == "audit" else labels
    return connection.execute(sa.select(sa.func.max(table.c.at))).scalar()


def read_scores(
    connection: sa.Connection, source: Source, start: float, end: float = OPEN_END, most: int = MOST_SCORES
) -> LabelledScores:
    if source == "feedback":
        statuses = read_evidence(connection, source, start, end).labels_by("status")
        counted = sum(statuses[status] for status in ABOUT_HARM)
        share = most / max(most, counted)
        found = sample_labels(connection, start - start % MINUTE, end - end % MINUTE, share)
        weights, usable = np.full(len(found), counted / max(1, len(found))), [True] * len(found)
    else:
        rows, (weights, _, _) = _audited(connection, start, end, ("status", "url", "label", "at", *SERVED))
        found = [Label(url, label, at, from_cells(cells)) for _, url, label, at, *cells in rows]
        usable = [row[0] in ABOUT_HARM for row in rows]
    kept = [n for n, label in enumerate(found) if usable[n] and label.served.scores is not None]
    return LabelledScores([found[n] for n in kept], weights[kept])


def wrong_verdicts(connection: sa.Connection, start: float, end: float, limit: int) -> list[WrongVerdict]:
    """Returns up to `limit` each of wrong blocks, wrong warnings and misses, the most labelled first."""
    parts = (
        sa.select(*table.c[WrongVerdict._fields[:-1]]).where(
            time >= start, time < end, table.c.status.startswith(COUNTED)
        )
        for table, time in ((labels, labels.c.at), (audit_sample, audit_sample.c.decided_at))
    )
    both = sa.union_all(*parts).subquery()
    query = sa.select(both, sa.func.count()).group_by(*both.c).order_by(sa.func.count().desc(), both.c.url)
    benign = both.c.label == BENIGN
    return [
        WrongVerdict(*row)
        for verdict, wrong in (("BLOCK", benign), ("WARN", benign), ("ALLOW", ~benign))
        for row in connection.execute(query.where(both.c.verdict == verdict, wrong).limit(limit))
    ]


def _audited(
    connection: sa.Connection, start: float, end: float, columns: Sequence[str]
) -> tuple[list[Sequence[Any]], Weighting]:
    """`unsure` says nothing of a decision, so it weighs nothing and its neighbours stand in for it."""
    item = audit_sample.c
    starts, ends = traffic_before(connection, start), traffic_before(connection, end)
    query = sa.select(item.stratum, item.position, item.label != UNSURE, *item[tuple(columns)])
    period = item.decided_at >= start - start % MINUTE, item.decided_at < end - end % MINUTE
    # Through the index on `at`, since most of the sample has no label.
    rows = connection.execute(query.where(item.at > 0, *period)).all()
    strata, positions, sure = np.array([row[:3] for row in rows], np.int64).reshape(-1, 3).T
    # A decision that was stored just after its minute ended is counted in the next one.
    used = (sure == 1) & (starts[strata] <= positions) & (positions < ends[strata])
    weighting = weigh(strata[used], positions[used], starts, ends)
    weights = np.zeros(len(rows))
    weights[used] = weighting.weights
    return [row[3:] for row in rows], weighting._replace(weights=weights)
