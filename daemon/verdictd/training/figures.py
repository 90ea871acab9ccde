"""Works out ratios with their intervals, and calibration, from what a model said of labelled rows.

Rows of one site are right or wrong together, so an interval counts them for as much as they are worth.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from verdictd.quality.maths.confusion import ANY, Confusion, members, ratio
from verdictd.quality.maths.intervals import Estimate, binomial_interval

Mask = NDArray[np.bool_]
#: Each row's site has a small number.
Sites = NDArray[np.intp]
Labels = NDArray[np.int8]

_BINS = 10


def share(hits: Mask, among: Mask, sites: Sites) -> Estimate:
    """Uses Wilson's interval at Kish's effective number of rows: each site is all right or all wrong."""
    sizes = np.bincount(sites[among])
    rows = int(sizes.sum())
    if not rows:
        return Estimate()
    value, worth = int(hits[among].sum()) / rows, rows**2 / int(sizes @ sizes)
    return binomial_interval(value * worth, worth)._replace(value=value)


def restated_precision(recall: float, false_positive_rate: float, harm_share: float) -> float:
    """Returns the precision in traffic of which that share is harmful."""
    caught = recall * harm_share
    return ratio(caught, caught + false_positive_rate * (1 - harm_share))


@dataclass(frozen=True)
class ClassFigures:
    """These set one class against all others. A harmful row refused under another category is a miss."""

    support: int
    precision: Estimate
    recall: Estimate
    f1: Estimate
    false_positive_rate: Estimate
    #: This share of its rows is refused under any category.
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
    """These follow from the verdicts at one level."""

    accuracy: float
    always_benign_accuracy: float
    macro_f1: float
    weighted_f1: float
    #: The mean is over the harmful classes that have rows, and counts a refusal under any category.
    mean_recall: float
    mean_strict_recall: float
    #: This share of the sites with benign rows has any of those refused.
    good_sites_refused: Estimate
    precision_at_harm_share: Estimate
    #: Each class of the data has an entry, and so has `any`.
    classes: dict[str, ClassFigures]
    #: Rows are actual and columns predicted, in the order of `classes`.
    confusion: list[list[int]]

    @classmethod
    def of(
        cls, names: Sequence[str], actual: Labels, predicted: Labels, sites: Sites, harm_share: float
    ) -> Self:
        matrix, refused, good = Confusion.of(names, actual, predicted), predicted > 0, actual == 0
        classes = {
            name: ClassFigures.of(
                members(names, name)[actual], members(names, name)[predicted], refused, sites
            )
            for name in (*names, ANY)
        }
        present = [classes[name] for name in names[1:] if classes[name].support]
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


@dataclass(frozen=True)
class Errors:
    """These say how far values lie from the truth, which is 1 for a harmful row and 0 for a benign one."""

    rmse: float
    mae: float
    r2: float

    @classmethod
    def of(cls, truth: Mask, values: NDArray[np.float64]) -> Self:
        errors = values - truth
        square = float((errors**2).mean())
        return cls(square**0.5, float(abs(errors).mean()), 1 - ratio(square, float(truth.var())))


@dataclass(frozen=True)
class Bin:
    rows: int
    predicted: float
    observed: Estimate


@dataclass(frozen=True)
class Calibration:
    """This says whether a probability of harm means what it says."""

    #: This is the mean gap between predicted and observed, over ten equal bins weighted by their rows.
    expected_error: float
    probability: Errors
    #: A score is stretched so that thresholds keep their meaning, so it fits worse than the probability.
    score: Errors
    bins: list[Bin]

    @classmethod
    def of(
        cls, harmful: Mask, probabilities: NDArray[np.float64], scores: NDArray[np.float64], sites: Sites
    ) -> Self:
        places = np.minimum(probabilities * _BINS, _BINS - 1).astype(int)
        bins = [
            Bin(int(rows.sum()), float(probabilities[rows].mean()), share(harmful, rows, sites))
            for rows in (places == place for place in np.unique(places))
        ]
        error = sum(each.rows * abs(each.predicted - each.observed.value) for each in bins) / len(harmful)
        return cls(error, Errors.of(harmful, probabilities), Errors.of(harmful, scores), bins)
