"""This table sums each model's scores and verdicts by the hour, over all replicas. It holds no URL."""

from collections.abc import Mapping

import numpy as np
import sqlalchemy as sa

from verdictd.model.scorer import Model
from verdictd.quality.maths.drift import (
    BINS,
    KEPT_HOURS,
    LEAST_DECISIONS,
    Drift,
    Histogram,
    decisions_in,
    measure_drift,
)
from verdictd.store.database import metadata, upsert

#: This hour holds a model's first decisions, which serve as its reference until it has a better one.
_FIRST = -1

drift_histograms = sa.Table(
    "drift_histograms",
    metadata,
    sa.Column("model", sa.Text, primary_key=True),
    sa.Column("hour", sa.BigInteger, primary_key=True),
    sa.Column("counts", sa.LargeBinary, nullable=False),
)
_ROW = drift_histograms.c


def add_histograms(connection: sa.Connection, histograms: Mapping[tuple[str, int], Histogram]) -> None:
    """`histograms` is by model and hour. Writers must take turns."""
    for (model, present), counts in histograms.items():
        for hour in (present, _FIRST):
            packed = connection.scalar(sa.select(_ROW.counts).filter_by(model=model, hour=hour))
            stored = _unpack(packed or bytes(counts.nbytes))
            if hour != _FIRST or decisions_in(stored) < LEAST_DECISIONS:
                upsert(
                    connection, drift_histograms, [(model, hour, (stored + counts).astype("<i8").tobytes())]
                )


def read_drift(connection: sa.Connection, model: Model, hour: int) -> Drift:
    rows = connection.execute(sa.select(_ROW.hour, _ROW.counts).filter_by(model=model.version))
    hours = {row.hour: _unpack(row.counts) for row in rows}
    first = hours.pop(_FIRST, np.zeros((len(model.categories) + 2, BINS), np.int64))
    return measure_drift(model.categories, hours, first, hour)


def prune_histograms(connection: sa.Connection, hour: int) -> None:
    connection.execute(drift_histograms.delete().where(_ROW.hour != _FIRST, _ROW.hour < hour - KEPT_HOURS))


def _unpack(counts: bytes) -> Histogram:
    return np.frombuffer(counts, "<i8").reshape(-1, BINS)
