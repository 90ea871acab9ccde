"""A look is one model judged on one data set. A test set that is looked at often stops being a test."""

from typing import Literal, NamedTuple

import sqlalchemy as sa

from verdictd.store.database import Serial, metadata
from verdictd.training.scorecard import Scorecard

Purpose = Literal["train", "evaluate", "tune", "compare", "promote", "came with the file"]

model_looks = sa.Table(
    "model_looks",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("purpose", sa.Text, nullable=False),
    sa.Column("scorecard", sa.Text, nullable=False),
)


class Look(NamedTuple):
    purpose: Purpose
    scorecard: Scorecard


def record_look(connection: sa.Connection, purpose: Purpose, scorecard: Scorecard) -> None:
    connection.execute(model_looks.insert().values(purpose=purpose, scorecard=scorecard.to_json()))


def all_looks(connection: sa.Connection) -> list[Look]:
    """Returns the oldest first."""
    rows = connection.execute(sa.select(model_looks).order_by(model_looks.c.id))
    return [Look(row.purpose, Scorecard.from_json(row.scorecard)) for row in rows]
