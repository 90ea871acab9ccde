"""Labelled decisions with their scores and weights: what curves, live AUC and a threshold slider need."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from verdictd.base.vocabulary import CATEGORIES, CLASSES, VERDICTS
from verdictd.engine.decisions import Served
from verdictd.quality.maths.confusion import ANY, members
from verdictd.quality.maths.curves import Curve
from verdictd.quality.maths.sampling import Floats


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
        return Curve.of(members(target)[self.actual], scores, self.weights)
