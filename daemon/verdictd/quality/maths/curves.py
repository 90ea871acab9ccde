"""This module draws up ROC and precision-recall curves and their areas, for rows that may carry weights."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Curve:
    """A curve says what `score >= threshold` would flag, at each distinct score from the highest down.

    A ratio that is undefined, as recall is without a positive row, is NaN.
    """

    thresholds: Floats
    true_positives: Floats
    false_positives: Floats

    @classmethod
    def of(cls, positive: ArrayLike, scores: ArrayLike, weights: ArrayLike | None = None) -> Self:
        values = np.asarray(scores, np.float64)
        mass = np.ones(len(values)) if weights is None else np.asarray(weights, np.float64)
        truth = np.asarray(positive, bool)
        counted = mass > 0
        thresholds, place = np.unique(-values[counted], return_inverse=True)
        hits, misses = (
            np.bincount(place, (mass * side)[counted], len(thresholds)).cumsum(dtype=np.float64)
            for side in (truth, ~truth)
        )
        return cls(-thresholds, hits, misses)

    @property
    def positives(self) -> float:
        return float(self.true_positives[-1:].sum())

    @property
    def negatives(self) -> float:
        return float(self.false_positives[-1:].sum())

    @property
    def recall(self) -> Floats:
        return self.true_positives / (self.positives or np.nan)

    @property
    def false_positive_rate(self) -> Floats:
        return self.false_positives / (self.negatives or np.nan)

    @property
    def precision(self) -> Floats:
        return self.true_positives / (self.true_positives + self.false_positives)

    @property
    def roc_auc(self) -> float:
        """Returns the chance that a positive row outscores a negative one; a tie counts half."""
        if not (self.positives and self.negatives):
            return float("nan")
        return float(np.trapezoid(np.append(0, self.recall), np.append(0, self.false_positive_rate)))

    @property
    def average_precision(self) -> float:
        """Returns the area under the precision-recall curve, in steps: straight lines would flatter it."""
        if not self.positives:
            return float("nan")
        return float(np.diff(self.recall, prepend=0) @ self.precision)

    def thinned(self, points: int = 200) -> Self:
        """Keeps about so many points for a plot, closest together where false positives are few."""
        if len(self.thresholds) <= points:
            return self
        steps = np.linspace(0, 1, points // 2)
        by_hits = np.searchsorted(self.true_positives, steps * self.positives)
        by_misses = np.searchsorted(self.false_positives, steps**4 * self.negatives, side="right") - 1
        kept = np.unique(np.concatenate([by_hits, by_misses.clip(0)]))
        return type(self)(self.thresholds[kept], self.true_positives[kept], self.false_positives[kept])
