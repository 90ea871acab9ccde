"""This table counts feedback by day, hour and minute, so that no figure has to read the labels themselves.

It changes in the transaction that changes the labels. Any period is a few whole days, hours and minutes.
"""

from collections import Counter
from collections.abc import Mapping

import sqlalchemy as sa

from verdictd.quality.maths.labels import LabelledVerdict
from verdictd.store.database import Database, metadata

MINUTE = 60
#: These are in minutes, longest first.
_SPANS = (24 * 60, 60, 1)

label_counts = sa.Table(
    "label_counts",
    metadata,
    sa.Column("span", sa.Integer, primary_key=True),
    sa.Column("minute", sa.BigInteger, primary_key=True),
    sa.Column("label", sa.Text, primary_key=True),
    sa.Column("standing", sa.Text, primary_key=True, key="status"),
    *(sa.Column(name, sa.Text, primary_key=True) for name in LabelledVerdict._fields[2:]),
    sa.Column("labels", sa.BigInteger, nullable=False),
)


def change_counts(
    database: Database, connection: sa.Connection, changes: Mapping[tuple[int, LabelledVerdict], int]
) -> None:
    """`changes` is by minute and labelled verdict."""
    sums: Counter[tuple[int, int, LabelledVerdict]] = Counter()
    for (minute, pair), change in changes.items():
        for span in _SPANS:
            sums[span, minute - minute % span, pair] += change
    rows = [{"span": s, "minute": m, "labels": n, **p._asdict()} for (s, m, p), n in sums.items() if n]
    if rows:
        insert = database.insert(label_counts)
        added = {"labels": label_counts.c.labels + insert.excluded.labels}
        key = label_counts.primary_key
        connection.execute(insert.on_conflict_do_update(index_elements=key, set_=added), rows)


def count_labels(connection: sa.Connection, start: float, end: float) -> Counter[LabelledVerdict]:
    """Counts those that arrived from the minute of `start`, and before the minute of `end`."""
    counts: Counter[LabelledVerdict] = Counter()
    for span, first, last in _pieces(int(start // MINUTE), int(end // MINUTE), _SPANS):
        for *pair, labels in connection.execute(_SUMS, {"span": span, "first": first, "last": last}):
            counts[LabelledVerdict(*pair)] += int(labels)
    return +counts


def _pieces(first: int, last: int, spans: tuple[int, ...]) -> list[tuple[int, int, int]]:
    if first >= last:
        return []
    span, finer = spans[0], spans[1:]
    inner_first, inner_last = first + -first % span, last - last % span
    if inner_first >= inner_last:
        return _pieces(first, last, finer)
    return [
        (span, inner_first, inner_last),
        *_pieces(first, inner_first, finer),
        *_pieces(inner_last, last, finer),
    ]


_SUMS = (
    sa.select(*label_counts.c[LabelledVerdict._fields], sa.func.sum(label_counts.c.labels))
    .where(label_counts.c.span == sa.bindparam("span"))
    .where(label_counts.c.minute >= sa.bindparam("first"), label_counts.c.minute < sa.bindparam("last"))
    .group_by(*label_counts.c[LabelledVerdict._fields])
)
