"""These tables keep feedback for good. A label holds a URL without its query, and never a client.

Running counts by day, hour and minute change with the labels, so that no figure has to read the labels.
"""

import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import sqlalchemy as sa

from verdictd.quality.maths.labels import ABOUT_HARM, UNSURE, Label, LabelledVerdict
from verdictd.quality.maths.sampling import MINUTE
from verdictd.quality.tables.audit import audit_sample
from verdictd.quality.tables.served import SERVED, from_cells, served_columns, to_cells
from verdictd.store.database import insert_tuples, metadata, upsert
from verdictd.urls.canonical import Url

_KEY_BYTES = 16
_KEYS_A_QUERY = 2000

labels = sa.Table(
    "labels",
    metadata,
    # This is a digest of what a second label must share in order to replace this one.
    sa.Column("key", sa.LargeBinary, primary_key=True),
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("url", sa.Text, nullable=False),
    sa.Column("label", sa.Text, nullable=False),
    sa.Column("standing", sa.Text, nullable=False, key="status"),
    *served_columns(),
    sa.Index("ix_labels_at", "at", "key"),
)


class TrainingLabel(NamedTuple):
    url: str
    label: str
    time: float


def key_of_id(decision_id: str) -> bytes:
    return hashlib.blake2b(decision_id.encode(), digest_size=_KEY_BYTES, person=b"id").digest()


def key_of_url(url: Url) -> bytes:
    whole = f"{url.redacted}?{url.query}"  # the query tells two URLs apart, though it is not kept
    return hashlib.blake2b(whole.encode(), digest_size=_KEY_BYTES, person=b"url").digest()


def put_labels(connection: sa.Connection, by_key: Mapping[bytes, Label]) -> None:
    """Each replaces the label that has its key. Writers must take turns, or the counts would go wrong."""
    changes: Counter[tuple[int, LabelledVerdict]] = Counter()
    keys = sorted(by_key)
    for start in range(0, len(keys), _KEYS_A_QUERY):
        some = {"keys": keys[start : start + _KEYS_A_QUERY]}
        if replaced := connection.execute(_FIND, some).all():
            changes.subtract((int(at // MINUTE), LabelledVerdict(*old)) for at, *old in replaced)
            connection.execute(_REMOVE, some)
    rows = []
    for key in keys:
        url, label, at, served = by_key[key]
        pair = LabelledVerdict.of(label, served)
        changes[int(at // MINUTE), pair] += 1
        rows.append((key, at, url, label, pair.status, *to_cells(served)))
    insert_tuples(connection, labels, [column.name for column in labels.c], rows)
    change_counts(connection, changes)


def sample_labels(connection: sa.Connection, start: float, end: float, share: float) -> list[Label]:
    """Returns a share of a period's labels about harm. Keys are hashes, so the lowest are a random sample."""
    query = sa.select(labels.c.url, labels.c.label, labels.c.at, *labels.c[SERVED])
    query = query.where(labels.c.at >= start, labels.c.at < end, labels.c.status.in_(ABOUT_HARM))
    if share < 1:
        query = query.where(labels.c.key < int(share * 2**64).to_bytes(8))
    return [Label(url, label, at, from_cells(cells)) for url, label, at, *cells in connection.execute(query)]


def training_labels(connection: sa.Connection, include_audit: bool) -> Iterator[TrainingLabel]:
    """Yields the oldest first, and leaves out `unsure`. A URL may come more than once."""
    tables = (labels, audit_sample) if include_audit else (labels,)
    parts = (sa.select(t.c.url, t.c.label, t.c.at).where(t.c.label != UNSURE) for t in tables)
    query = sa.union_all(*parts).order_by("at").execution_options(yield_per=10_000)
    return map(TrainingLabel._make, connection.execute(query))


# These are two statements, since SQLite before 3.35 has no RETURNING.
_HAS_KEY = labels.c.key.in_(sa.bindparam("keys", expanding=True))
_FIND = sa.select(labels.c.at, *labels.c[LabelledVerdict._fields]).where(_HAS_KEY)
_REMOVE = labels.delete().where(_HAS_KEY)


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
_SUMS = (
    sa.select(*label_counts.c[LabelledVerdict._fields], sa.func.sum(label_counts.c.labels))
    .where(label_counts.c.span == sa.bindparam("span"))
    .where(label_counts.c.minute >= sa.bindparam("first"), label_counts.c.minute < sa.bindparam("last"))
    .group_by(*label_counts.c[LabelledVerdict._fields])
)


def change_counts(connection: sa.Connection, changes: Mapping[tuple[int, LabelledVerdict], int]) -> None:
    """`changes` is by minute and labelled verdict."""
    sums: Counter[tuple[int, int, LabelledVerdict]] = Counter()
    for (minute, pair), change in changes.items():
        for span in _SPANS:
            sums[span, minute - minute % span, pair] += change
    upsert(connection, label_counts, [(s, m, *pair, n) for (s, m, pair), n in sums.items() if n], add=True)


def count_labels(connection: sa.Connection, start: float, end: float) -> Counter[LabelledVerdict]:
    """Counts those that arrived from the minute of `start`, and before the minute of `end`."""
    counts: Counter[LabelledVerdict] = Counter()
    for span, first, last in _pieces(int(start // MINUTE), int(end // MINUTE), _SPANS):
        for *pair, total in connection.execute(_SUMS, {"span": span, "first": first, "last": last}):
            counts[LabelledVerdict(*pair)] += int(total)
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
