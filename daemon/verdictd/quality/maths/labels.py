"""This module holds a label beside what was served, and says whether the pair counts in the ratios."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from verdictd.base.vocabulary import CATEGORIES, CLASSES, VERDICTS
from verdictd.engine.decisions import Served
from verdictd.quality.maths.confusion import ANY, members
from verdictd.quality.maths.curves import Curve
from verdictd.quality.maths.sampling import Floats

Source = Literal["feedback", "audit"]
SOURCES: tuple[Source, ...] = ("feedback", "audit")

#: Each level, with the verdicts that it counts as a positive.
LEVELS = {"block": VERDICTS[2:], "warn": VERDICTS[1:]}
#: Each window's length in seconds, shortest first.
WINDOWS = {"1h": 3600, "24h": 86_400, "7d": 7 * 86_400, "30d": 30 * 86_400}

COUNTED = "counted"
#: Only the first enters a ratio. The last two are verdicts that the policy asked for, and so no errors.
STANDINGS = (COUNTED, "unsure", "category_off", "refused_by_policy")


class LabelledVerdict(NamedTuple):
    """What is absent is the empty text, so that outcomes can be grouped and used as keys in any database."""

    label: str
    standing: str
    verdict: str
    category: str
    reason: str
    feed: str
    model: str

    @classmethod
    def of(cls, label: str, served: Served) -> Self:
        if label == "unsure":
            standing = "unsure"
        elif label != "benign" and label not in served.enabled:
            standing = "category_off"
        elif served.verdict != "ALLOW" and served.category not in CATEGORIES:
            standing = "refused_by_policy"
        else:
            standing = COUNTED
        category, feed = served.category or "", served.feed or ""
        return cls(label, standing, served.verdict, category, served.reason, feed, served.model)

    def cell(self, level: str) -> tuple[int, int]:
        """Its row and column in the confusion matrix. Only for an outcome that is counted."""
        predicted = self.category if self.verdict in LEVELS[level] else "benign"
        return CLASSES.index(self.label), CLASSES.index(predicted)


class Label(NamedTuple):
    #: With no credentials or query.
    url: str
    label: str
    #: When the label arrived.
    at: float
    served: Served


@dataclass(frozen=True)
class LabelledScores:
    """Only labels that are counted and have scores. The arrays have a row for each."""

    labels: Sequence[Label]
    weights: Floats

    @cached_property
    def actual(self) -> NDArray[np.intp]:
        """Indexes into `CLASSES`."""
        return np.array([CLASSES.index(label.label) for label in self.labels], np.intp)

    @cached_property
    def verdicts(self) -> NDArray[np.intp]:
        """Indexes into `VERDICTS`."""
        return np.array([VERDICTS.index(label.served.verdict) for label in self.labels], np.intp)

    @cached_property
    def by_model(self) -> NDArray[np.bool_]:
        """Where no list decided, so that another threshold could change the verdict."""
        return np.array([label.served.reason in ("model", "continued") for label in self.labels], bool)

    @cached_property
    def scores(self) -> Floats:
        """As served, a column for each of `CATEGORIES`; 0 for one that was switched off."""
        shape = -1, len(CATEGORIES)
        scores = np.array([label.served.scores for label in self.labels], np.float64).reshape(shape)
        enabled = [name in label.served.enabled for label in self.labels for name in CATEGORIES]
        return np.where(np.array(enabled, bool).reshape(shape), scores, 0.0)

    def curve(self, target: str) -> Curve:
        """`target` is a category, or `ANY`, which goes by the highest score."""
        scores = self.scores.max(1) if target == ANY else self.scores[:, CATEGORIES.index(target)]
        return Curve.of(members(CLASSES, target)[self.actual], scores, self.weights)
