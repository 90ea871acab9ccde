"""These tables hold the audit sample, its labels, and the traffic that it stands for. They name no client."""

import hashlib
import math
import struct
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from verdictd.quality.maths import sampling
from verdictd.quality.maths.labels import status_of
from verdictd.quality.maths.observer import Observations
from verdictd.quality.maths.sampling import HOUR, MINUTE, STRATA, Integers, Sampled
from verdictd.quality.tables.served import SERVED, from_cells, served_columns, to_cells
from verdictd.store.database import insert_into, metadata
from verdictd.store.wiping import forget

#: No decision's own id starts so.
ID_PREFIX = "audit-"

#: An item that was handed out waits this long for its label, even once the sample has no more need of it.
_OFFER_SECONDS = 7 * 24 * HOUR

audit_sample = sa.Table(
    "audit_sample",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("priority", sa.Double, nullable=False),
    sa.Column("stratum", sa.Integer, nullable=False),
    sa.Column("position", sa.BigInteger, nullable=False),
    sa.Column("url", sa.Text, nullable=False),
    *served_columns(),
    sa.Column("offered_at", sa.Double),
    # These three are null until the label arrives, which is `at`.
    sa.Column("label", sa.Text),
    sa.Column("standing", sa.Text, key="status"),
    sa.Column("at", sa.Double, index=True),
    sa.Index("ix_audit_sample_decided_at", "decided_at"),
)
audit_traffic = sa.Table(
    "audit_traffic",
    metadata,
    sa.Column("minute", sa.BigInteger, primary_key=True, autoincrement=False),
    # This counts each stratum's decisions from the very first to the end of that minute.
    sa.Column("totals", sa.LargeBinary, nullable=False),
)
_ITEM = audit_sample.c


class AuditItem(NamedTuple):
    id: str
    url: str


def traffic_before(connection: sa.Connection, at: float | None = None) -> Integers:
    """Counts each stratum's decisions before the minute of `at`, or all of them."""
    query = sa.select(audit_traffic.c.totals).order_by(audit_traffic.c.minute.desc()).limit(1)
    totals = connection.scalar(
        query if at is None else query.where(audit_traffic.c.minute < int(at // MINUTE))
    )
    return np.zeros(len(STRATA), np.int64) if totals is None else np.frombuffer(totals, "<i8")


def add_to_sample(connection: sa.Connection, seen: Observations, now: float) -> None:
    """Writers must take turns, since positions go on from the stored totals."""
    before, minute = traffic_before(connection), int(now // MINUTE)
    # A later minute can only have come from a clock that was ahead.
    connection.execute(audit_traffic.delete().where(audit_traffic.c.minute >= minute))
    totals = (before + seen.traffic).astype("<i8").tobytes()
    connection.execute(audit_traffic.insert().values(minute=minute, totals=totals))
    if seen.sample:
        # Thinning comes first, or the file would grow by rows that are deleted at once.
        fresh = _thin(connection, now - now % HOUR, now, seen.sample)
        if rows := [_row(item, int(before[item.stratum])) for item in fresh]:
            connection.execute(insert_into(connection, audit_sample).on_conflict_do_nothing(), rows)


def prune_sample(connection: sa.Connection, oldest: float, now: float) -> None:
    """Of the time before `oldest`, only labelled items stay, and the traffic by the quarter of an hour."""
    forget(connection, audit_sample.delete().where(_ITEM.decided_at < oldest, _ITEM.label.is_(None)))
    _thin(connection, oldest, now)
    minute = audit_traffic.c.minute
    last_of_quarters = sa.select(sa.func.max(minute)).group_by(minute // sa.literal_column("15", sa.Integer))
    old = minute < int(min(oldest, now - 31 * 24 * HOUR) // MINUTE)
    connection.execute(audit_traffic.delete().where(old, minute.not_in(last_of_quarters)))


def offer_items(connection: sa.Connection, oldest: float, now: float, limit: int) -> list[AuditItem]:
    """Returns the next to be labelled. They stay the next until they are."""
    ids, strata, priorities, _, labelled, _ = _sample_arrays(connection, oldest)
    order = sampling.labelling_order(strata, priorities)
    chosen = ids[order[~labelled[order]][:limit]].tolist()
    connection.execute(
        audit_sample.update().where(_ITEM.id.in_(chosen), _ITEM.offered_at.is_(None)).values(offered_at=now)
    )
    urls = urls_of(connection, chosen)
    return [AuditItem(item, urls[item]) for item in chosen]


def count_waiting(connection: sa.Connection, oldest: float) -> int:
    waiting = _ITEM.decided_at >= oldest, _ITEM.label.is_(None)
    return connection.execute(sa.select(sa.func.count()).where(*waiting)).scalar_one()


def urls_of(connection: sa.Connection, ids: Sequence[str]) -> dict[str, str]:
    return {
        row.id: row.url for row in connection.execute(sa.select(_ITEM.id, _ITEM.url).where(_ITEM.id.in_(ids)))
    }


def label_items(connection: sa.Connection, labels: Mapping[str, str], at: float) -> None:
    """`labels` is by id. A second label replaces the first."""
    found = connection.execute(sa.select(_ITEM.id, *_ITEM[SERVED]).where(_ITEM.id.in_(labels)))
    rows = [
        {"item": item, "label": labels[item], "status": status_of(labels[item], from_cells(cells))}
        for item, *cells in found
    ]
    connection.execute(audit_sample.update().where(_ITEM.id == sa.bindparam("item")).values(at=at), rows)


def sampled_categories(connection: sa.Connection, start: float = 0, end: float = math.inf) -> list[str]:
    """Returns those that sampled decisions were refused under. No model or list may have them by now."""
    named = _ITEM.decided_at >= start, _ITEM.decided_at < end, _ITEM.category != ""
    return sorted(connection.scalars(sa.select(_ITEM.category).where(*named).distinct()))


def _row(item: Sampled, before: int) -> dict[str, Any]:
    digest = hashlib.blake2b(struct.pack("<2d", item.priority, item.served.at), digest_size=12)
    return {
        "id": ID_PREFIX + digest.hexdigest(),
        "priority": item.priority,
        "stratum": item.stratum,
        "position": item.position + before,
        "url": item.url,
        **dict(zip(SERVED, to_cells(item.served), strict=True)),
    }


def _sample_arrays(connection: sa.Connection, oldest: float) -> list[Any]:
    """Returns an array for each of: id, stratum, priority, time, whether labelled, and when offered."""
    columns = (
        _ITEM.id,
        _ITEM.stratum,
        _ITEM.priority,
        _ITEM.decided_at,
        _ITEM.label.is_not(None),
        _ITEM.offered_at,
    )
    rows = connection.execute(sa.select(*columns).where(_ITEM.decided_at >= oldest)).all()
    kinds = object, np.int64, float, float, bool, float
    return [np.array([row[n] for row in rows], kind) for n, kind in enumerate(kinds)]


def _thin(
    connection: sa.Connection, oldest: float, now: float, fresh: Sequence[Sampled] = ()
) -> list[Sampled]:
    """Deletes the items that the sample does not need, and returns the `fresh` ones that it does."""
    ids, strata, priorities, times, labelled, offered = _sample_arrays(connection, oldest)
    worth = sampling.worth_keeping(
        np.append(strata, np.array([item.stratum for item in fresh], np.int64)),
        np.append(priorities, [item.priority for item in fresh]),
        np.append(times, [item.served.at for item in fresh]),
    )
    kept = worth[: len(ids)] | labelled | (offered > now - _OFFER_SECONDS)
    if not kept.all():
        surplus = [{"item": item} for item in ids[~kept]]
        connection.execute(audit_sample.delete().where(_ITEM.id == sa.bindparam("item")), surplus)
    return list(compress(fresh, worth[len(ids) :]))
