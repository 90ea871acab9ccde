"""This module holds a label beside what was served, and says whether the pair counts in the ratios."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from verdictd.base.vocabulary import STANDARD_CATEGORIES, VERDICTS
from verdictd.engine.decisions import Served
from verdictd.quality.maths.confusion import ANY, BENIGN
from verdictd.quality.maths.curves import Curve, Floats

Source = Literal["feedback", "audit"]
SOURCES: tuple[Source, ...] = ("feedback", "audit")

#: Each level counts these verdicts as a positive.
LEVELS = {"block": VERDICTS[2:], "warn": VERDICTS[1:]}
#: The windows' lengths are in seconds, shortest first.
WINDOWS = {"1h": 3600, "24h": 86_400, "7d": 7 * 86_400, "30d": 30 * 86_400}

UNSURE = "unsure"
COUNTED = "counted"
#: Only the first enters a ratio. The last two are verdicts that the policy asked for, and so no errors.
STATUSES = (COUNTED, UNSURE, "category_off", "refused_by_policy")
#: A counted pair is stored under these where it names a model's further category, or a list's own. Replicas
#: that know only the standard categories pass over both, and users see both as `COUNTED`.
COUNTED_FURTHER, COUNTED_OWN = "counted:further", "counted:own"
#: Only these enter `ANY` and the curves: a list's own category, such as games, is no harm and has no score.
ABOUT_HARM = (COUNTED, COUNTED_FURTHER)

#: A list may be filed under one of these words, but no label can then name its category.
_NO_CATEGORY = {None, BENIGN, UNSURE, ANY}


def labels_for(categories: Iterable[str]) -> tuple[str, ...]:
    return BENIGN, *dict.fromkeys(name for name in categories if name not in _NO_CATEGORY), UNSURE


def status_of(label: str, served: Served) -> str:
    if label == UNSURE:
        return UNSURE
    if label not in (BENIGN, served.category, *served.enabled):
        return "category_off"
    if served.verdict != "ALLOW" and served.category in _NO_CATEGORY:
        return "refused_by_policy"
    further = {label, served.category} - {*_NO_CATEGORY, *STANDARD_CATEGORIES}
    if not further:
        return COUNTED
    return COUNTED_FURTHER if further.issubset(served.categories) else COUNTED_OWN


class LabelledVerdict(NamedTuple):
    """What is absent is the empty text, so that these can be grouped and used as keys in any database."""

    label: str
    status: str
    verdict: str
    category: str
    reason: str
    feed: str
    model: str

    @classmethod
    def of(cls, label: str, served: Served) -> Self:
        category, feed = served.category or "", served.feed or ""
        return cls(
            label, status_of(label, served), served.verdict, category, served.reason, feed, served.model
        )

    @property
    def shown_status(self) -> str:
        """Returns one of `STATUSES`."""
        return self.status.partition(":")[0]


def predicted_class(verdict: str, category: str | None, level: str) -> str:
    return category if category and verdict in LEVELS[level] else BENIGN


class Label(NamedTuple):
    #: It has no credentials or query.
    url: str
    label: str
    #: The label arrived at this time.
    at: float
    served: Served


@dataclass(frozen=True)
class LabelledScores:
    """These labels are about harm and have scores, from any model. Each array has a row for each label."""

    labels: Sequence[Label]
    weights: Floats

    @cached_property
    def names(self) -> NDArray[np.str_]:
        return np.array([label.label for label in self.labels], str)

    @cached_property
    def by_model(self) -> NDArray[np.bool_]:
        """Marks where no list decided, so that another threshold could change the verdict."""
        return np.array([label.served.reason in ("model", "continued") for label in self.labels], bool)

    @cached_property
    def _columns(self) -> dict[str, Floats]:
        names = {name for label in self.labels for name in label.served.categories}
        columns = {name: np.full(len(self.labels), math.nan) for name in names}
        for row, (*_, served) in enumerate(self.labels):
            for name, score in zip(served.categories, served.scores or (), strict=True):
                columns[name][row] = score if name in served.enabled else -math.inf
        return columns

    def scores(self, target: str) -> Floats:
        """Returns NaN where the model lacked the category, and minus infinity where it was switched off."""
        columns = [column for name, column in self._columns.items() if target in (name, ANY)]
        highest: Floats = np.fmax.reduce([np.full(len(self.labels), math.nan), *columns])
        return highest

    def curve(self, target: str) -> Curve:
        """`target` is a category, or `ANY`, which goes by the highest score."""
        scores, positive = (
            self.scores(target),
            self.names != BENIGN if target == ANY else self.names == target,
        )
        return Curve.of(positive, scores.clip(0), self.weights * ~np.isnan(scores))
