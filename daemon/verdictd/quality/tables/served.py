"""Labels and the audit sample both keep what was served in these columns.

Replicas of schema 0004 share these rows during an upgrade. So `scores` and `enabled` keep their meaning,
which is about the standard categories, and all else goes in columns whose defaults fit those replicas' rows.
"""

import struct
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import sqlalchemy as sa

from verdictd.base.vocabulary import STANDARD_CATEGORIES
from verdictd.engine.decisions import Served

#: No name holds a control character.
_SEPARATOR = "\t"


def served_columns() -> list[sa.Column[Any]]:
    return [
        sa.Column("decided_at", sa.Double, nullable=False),
        *(
            sa.Column(name, sa.Text, nullable=False)
            for name in ("verdict", "category", "reason", "feed", "model")
        ),
        # These name the scores. Only one of the next two is set, and neither for a local host.
        sa.Column("categories", sa.Text, nullable=False, server_default=_SEPARATOR.join(STANDARD_CATEGORIES)),
        sa.Column("scores", sa.LargeBinary),
        sa.Column("other_scores", sa.LargeBinary),
        # Each standard category has a bit, and the others are named.
        sa.Column("enabled", sa.Integer, nullable=False),
        sa.Column("others_enabled", sa.Text, nullable=False, server_default=""),
    ]


SERVED = tuple(column.name for column in served_columns())


def to_cells(served: Served) -> tuple[Any, ...]:
    """Returns them in the order of `SERVED`."""
    packed = served.scores and struct.pack(f"<{len(served.scores)}d", *served.scores)
    scores = (packed, None) if served.categories == STANDARD_CATEGORIES else (None, packed)
    names = served.verdict, served.category or "", served.reason, served.feed or "", served.model
    return served.at, *names, _SEPARATOR.join(served.categories), *scores, *_pack_enabled(served.enabled)


def from_cells(cells: Sequence[Any]) -> Served:
    at, verdict, category, reason, feed, model, names, packed, other_packed, bits, others = cells
    categories, enabled = _unpack_names(names, bits, others)
    packed = packed or other_packed
    scores = packed and struct.unpack(f"<{len(categories)}d", packed)
    return Served(at, verdict, category or None, reason, feed or None, model, scores, categories, enabled)


@lru_cache
def _pack_enabled(enabled: tuple[str, ...]) -> tuple[int, str]:
    bits = sum(1 << bit for bit, name in enumerate(STANDARD_CATEGORIES) if name in enabled)
    return bits, _SEPARATOR.join(name for name in enabled if name not in STANDARD_CATEGORIES)


@lru_cache
def _unpack_names(categories: str, bits: int, others: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    standard = (name for bit, name in enumerate(STANDARD_CATEGORIES) if bits >> bit & 1)
    return tuple(categories.split(_SEPARATOR)), (*standard, *filter(None, others.split(_SEPARATOR)))
