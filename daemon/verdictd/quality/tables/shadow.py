"""These tables compare each shadow model with the model that was active, summed over all replicas."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import orjson
import sqlalchemy as sa

from verdictd.base.vocabulary import STANDARD_CATEGORIES
from verdictd.quality.maths.confusion import BENIGN, Confusion
from verdictd.quality.maths.labels import Source
from verdictd.quality.maths.shadow import LabelComparison, ShadowEvidence, VerdictPair
from verdictd.store.database import metadata, upsert

shadow_traffic = sa.Table(
    "shadow_traffic",
    metadata,
    sa.Column("version", sa.Text, primary_key=True),
    sa.Column("active", sa.Text, primary_key=True),
    sa.Column("active_verdict", sa.Text, primary_key=True),
    sa.Column("candidate_verdict", sa.Text, primary_key=True),
    sa.Column("compared", sa.BigInteger, nullable=False),
    sa.Column("weight", sa.Double, nullable=False),
)
shadow_trials = sa.Table(
    "shadow_trials",
    metadata,
    sa.Column("version", sa.Text, primary_key=True),
    sa.Column("active", sa.Text, primary_key=True),
    sa.Column("at", sa.Double, nullable=False),
    # This JSON holds each source's `LabelComparison`.
    sa.Column("trials", sa.Text, nullable=False),
)
_SIDES = "active", "candidate"


def add_comparisons(
    connection: sa.Connection, version: str, active: str, pairs: Mapping[VerdictPair, list[float]]
) -> None:
    # The rows go in one order everywhere, so that replicas can't deadlock.
    rows = sorted((version, active, *pair, len(weights), sum(weights)) for pair, weights in pairs.items())
    upsert(connection, shadow_traffic, rows, add=True)


def put_trials(
    connection: sa.Connection, version: str, active: str, trials: Mapping[Source, LabelComparison], at: float
) -> None:
    text = orjson.dumps({source: _to_json(trial) for source, trial in trials.items()}).decode()
    upsert(connection, shadow_trials, [(version, active, at, text)])


def shadow_evidence(
    connection: sa.Connection, version: str, active: str | None = None
) -> ShadowEvidence | None:
    """Compares with `active`, or else with the latest active model. Returns None if it was never a shadow."""
    query = sa.select(shadow_trials).filter_by(version=version).order_by(shadow_trials.c.at.desc())
    latest = connection.execute(query.filter_by(active=active) if active else query).first()
    if latest is None:
        return None
    rows = connection.execute(
        sa.select(shadow_traffic).filter_by(version=version, active=latest.active)
    ).all()
    trials = {source: _from_json(trial) for source, trial in orjson.loads(latest.trials).items()}
    traffic = {VerdictPair(row.active_verdict, row.candidate_verdict): row.weight for row in rows}
    return ShadowEvidence(version, latest.active, sum(row.compared for row in rows), traffic, trials)


def _to_json(trial: LabelComparison) -> dict[str, Any]:
    cells = {side: {k: m.cells.tolist() for k, m in getattr(trial, side).items()} for side in _SIDES}
    return {"labels": trial.labels, "categories": trial.active["block"].categories, **cells}


def _from_json(trial: dict[str, Any]) -> LabelComparison:
    classes = BENIGN, *trial.get("categories", STANDARD_CATEGORIES)  # the first release named none
    sides = (
        {level: Confusion(classes, np.array(cells)) for level, cells in trial[s].items()} for s in _SIDES
    )
    return LabelComparison(trial["labels"], *sides)
