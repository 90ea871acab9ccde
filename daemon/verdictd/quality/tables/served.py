"""The columns in which labels and the audit sample both keep what was served."""

import struct
from collections.abc import Sequence
from functools import cache
from typing import Any

import sqlalchemy as sa

from verdictd.base.vocabulary import CATEGORIES
from verdictd.engine.decisions import Served

SERVED = ("decided_at", "verdict", "category", "reason", "feed", "model", "scores", "enabled")

_SCORES = struct.Struct(f"<{len(CATEGORIES)}d")


def served_columns() -> list[sa.Column[Any]]:
    return [
        sa.Column("decided_at", sa.Double, nullable=False),
        *(sa.Column(name, sa.Text, nullable=False) for name in SERVED[1:6]),
        sa.Column("scores", sa.LargeBinary),
        # A bit for each category.
        sa.Column("enabled", sa.Integer, nullable=False),
    ]


def to_cells(served: Served) -> tuple[Any, ...]:
    """In the order of `SERVED`."""
    scores = None if served.scores is None else _SCORES.pack(*served.scores)
    names = served.verdict, served.category or "", served.reason, served.feed or "", served.model
    return served.at, *names, scores, _bits(served.enabled)


def from_cells(cells: Sequence[Any]) -> Served:
    at, verdict, category, reason, feed, model, packed, bits = cells
    scores = None if packed is None else _SCORES.unpack(packed)
    return Served(
        at, verdict, category or None, reason, feed or None, model, scores, CATEGORIES, _names(bits)
    )


@cache
def _bits(enabled: tuple[str, ...]) -> int:
    return sum(1 << CATEGORIES.index(name) for name in enabled if name in CATEGORIES)


@cache
def _names(bits: int) -> tuple[str, ...]:
    return tuple(name for bit, name in enumerate(CATEGORIES) if bits >> bit & 1)
