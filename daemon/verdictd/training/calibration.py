"""Whether a probability of harm means what it says."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from verdictd.quality.maths.confusion import ratio
from verdictd.quality.maths.intervals import Estimate
from verdictd.training.figures import Mask, Sites, share

_BINS = 10


@dataclass(frozen=True)
class Fit:
    """How far values lie from the truth, which is 1 for a harmful row and 0 for a benign one."""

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
    #: The mean gap between predicted and observed, over ten bins of equal width, weighted by their rows.
    expected_error: float
    probability: Fit
    #: A score is stretched so that thresholds keep their meaning, so it fits worse than the probability.
    score: Fit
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
        return cls(error, Fit.of(harmful, probabilities), Fit.of(harmful, scores), bins)
