"""The confusion matrix, and every ratio that follows from it. An undefined ratio is NaN, never 0.

Rows are the actual class and columns the predicted one, both in the order of `CLASSES`. Cells may be weights.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from verdictd.base.vocabulary import CATEGORIES, CLASSES

Matrix = NDArray[np.float64]

#: Harmful against benign, whichever the category.
ANY = "any"
#: Everything that has a precision and a recall of its own.
TARGETS = (*CATEGORIES, ANY)


def ratio(part: float, whole: float) -> float:
    return part / whole if whole > 0 else math.nan


class Counts(NamedTuple):
    """One class against all the others."""

    tp: float
    fp: float
    fn: float
    tn: float

    @property
    def precision(self) -> float:
        return ratio(self.tp, self.tp + self.fp)

    @property
    def recall(self) -> float:
        return ratio(self.tp, self.tp + self.fn)

    @property
    def false_positive_rate(self) -> float:
        return ratio(self.fp, self.fp + self.tn)

    @property
    def f1(self) -> float:
        return ratio(2 * self.tp, 2 * self.tp + self.fp + self.fn)


def confusion_matrix(actual: ArrayLike, predicted: ArrayLike, weights: ArrayLike | None = None) -> Matrix:
    """`actual` and `predicted` are indexes into `CLASSES`."""
    size = len(CLASSES)
    cells = np.asarray(actual, np.intp) * size + np.asarray(predicted, np.intp)
    return np.bincount(cells, weights, size * size).astype(np.float64).reshape(size, size)


def members(target: str) -> NDArray[np.bool_]:
    """Which of `CLASSES` count as `target`, which is a class or `ANY`."""
    return np.array([name != "benign" if target == ANY else name == target for name in CLASSES])


def counts_of(matrix: Matrix, target: str) -> Counts:
    inside = members(target)
    sides = np.array([inside, ~inside], np.float64)
    (tp, fn), (fp, tn) = (sides @ matrix @ sides.T).tolist()
    return Counts(tp, fp, fn, tn)


def accuracy(matrix: Matrix) -> float:
    return ratio(float(matrix.trace()), float(matrix.sum()))


def macro_f1(matrix: Matrix) -> float:
    """The mean F1 of the classes, `benign` included, that were labelled or predicted at all."""
    return _mean_f1(matrix, (matrix.sum(0) + matrix.sum(1) > 0).astype(np.float64))


def weighted_f1(matrix: Matrix) -> float:
    """The mean F1 of the classes, each weighted by its labels."""
    return _mean_f1(matrix, matrix.sum(1))


def _mean_f1(matrix: Matrix, weights: NDArray[np.float64]) -> float:
    used = weights > 0
    f1 = 2 * matrix.diagonal()[used] / (matrix.sum(0) + matrix.sum(1))[used]
    return ratio(float(f1 @ weights[used]), float(weights.sum()))
