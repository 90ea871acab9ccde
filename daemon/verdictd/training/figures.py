"""Ratios with their intervals, from actual and predicted classes.

Rows of one site are right or wrong together, so an interval counts them for as much as they are worth.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from verdictd.base.vocabulary import CATEGORIES, CLASSES
from verdictd.quality.maths.confusion import ANY, Confusion, members, ratio
from verdictd.quality.maths.intervals import Estimate, binomial_interval

Mask = NDArray[np.bool_]
#: A small number for each row's site.
Sites = NDArray[np.intp]


def share(hits: Mask, among: Mask, sites: Sites) -> Estimate:
    """Wilson's interval at Kish's effective number of rows: each site is all right or all wrong."""
    sizes = np.bincount(sites[among])
    rows = int(sizes.sum())
    if not rows:
        return Estimate()
    value, worth = int(hits[among].sum()) / rows, rows**2 / int(sizes @ sizes)
    return binomial_interval(value * worth, worth)._replace(value=value)


def restated_precision(recall: float, false_positive_rate: float, harm_share: float) -> float:
    """The precision in traffic of which that share is harmful."""
    caught = recall * harm_share
    return ratio(caught, caught + false_positive_rate * (1 - harm_share))


@dataclass(frozen=True)
class ClassFigures:
    """One class against all others. Strict: a harmful row refused under another category is a miss."""

    support: int
    precision: Estimate
    recall: Estimate
    f1: Estimate
    false_positive_rate: Estimate
    #: The share of its rows that are refused under any category.
    caught: Estimate

    @classmethod
    def of(cls, actual: Mask, predicted: Mask, refused: Mask, sites: Sites) -> Self:
        overlap = share(actual & predicted, actual | predicted, sites)  # F1 is a rising function of this
        return cls(
            support=int(actual.sum()),
            precision=share(actual, predicted, sites),
            recall=share(predicted, actual, sites),
            f1=Estimate(*(2 * value / (1 + value) for value in overlap)),
            false_positive_rate=share(predicted, ~actual, sites),
            caught=share(refused, actual, sites),
        )


@dataclass(frozen=True)
class Figures:
    """All that follows from the verdicts at one level."""

    accuracy: float
    always_benign_accuracy: float
    macro_f1: float
    weighted_f1: float
    #: Over the harmful classes that have rows, counting a refusal under any category.
    mean_recall: float
    mean_strict_recall: float
    #: Of the sites with benign rows, the share with any of those refused.
    good_sites_refused: Estimate
    precision_at_harm_share: Estimate
    #: Each of `CLASSES`, and `any`.
    classes: dict[str, ClassFigures]
    #: Rows actual, columns predicted, in the order of `CLASSES`.
    confusion: list[list[int]]

    @classmethod
    def of(
        cls, actual: NDArray[np.int8], predicted: NDArray[np.int8], sites: Sites, harm_share: float
    ) -> Self:
        matrix, refused, good = Confusion.of(CLASSES, actual, predicted), predicted > 0, actual == 0
        classes = {
            name: ClassFigures.of(
                members(CLASSES, name)[actual], members(CLASSES, name)[predicted], refused, sites
            )
            for name in (*CLASSES, ANY)
        }
        present = [classes[name] for name in CATEGORIES if classes[name].support]
        recall, wrong = classes[ANY].recall, classes[ANY].false_positive_rate
        bounds = (recall.value, wrong.value), (recall.low, wrong.high), (recall.high, wrong.low)
        return cls(
            accuracy=matrix.accuracy,
            always_benign_accuracy=float(good.mean()),
            macro_f1=matrix.macro_f1,
            weighted_f1=matrix.weighted_f1,
            mean_recall=ratio(math.fsum(each.caught.value for each in present), len(present)),
            mean_strict_recall=ratio(math.fsum(each.recall.value for each in present), len(present)),
            good_sites_refused=binomial_interval(
                len(np.unique(sites[good & refused])), len(np.unique(sites[good]))
            ),
            precision_at_harm_share=Estimate(*(restated_precision(*pair, harm_share) for pair in bounds)),
            classes=classes,
            confusion=matrix.cells.astype(int).tolist(),
        )
