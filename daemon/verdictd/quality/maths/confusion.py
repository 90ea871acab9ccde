"""This module holds the confusion matrix and the ratios that follow from it. An undefined ratio is NaN."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

BENIGN = "benign"
#: This target is harmful against benign, whichever the category.
ANY = "any"


def ratio(part: float, whole: float) -> float:
    return part / whole if whole > 0 else math.nan


class Counts(NamedTuple):
    """These count one class against all the others."""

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


def members(classes: Sequence[str], target: str) -> NDArray[np.bool_]:
    """Returns which of `classes` count as `target`, which is a class or `ANY`."""
    return np.array([name != BENIGN if target == ANY else name == target for name in classes], bool)


@dataclass(frozen=True, eq=False)
class Confusion:
    """Rows are the actual class and columns the predicted one. Cells may be weights."""

    #: The first is `BENIGN`.
    classes: tuple[str, ...]
    cells: NDArray[np.float64]

    @classmethod
    def of(
        cls, classes: Sequence[str], actual: ArrayLike, predicted: ArrayLike, weights: ArrayLike | None = None
    ) -> Self:
        """`actual` and `predicted` are indexes into `classes`."""
        size = len(classes)
        places = np.asarray(actual, np.intp) * size + np.asarray(predicted, np.intp)
        return cls(tuple(classes), np.bincount(places, weights, size**2).astype(float).reshape(size, size))

    @classmethod
    def of_names(
        cls,
        classes: Sequence[str],
        actual: Sequence[str],
        predicted: Sequence[str],
        weights: ArrayLike | None,
    ) -> Self:
        """Any class that `classes` lacks is added after them."""
        places = {name: n for n, name in enumerate(dict.fromkeys((*classes, *actual, *predicted)))}
        return cls.of([*places], [places[n] for n in actual], [places[n] for n in predicted], weights)

    @property
    def categories(self) -> tuple[str, ...]:
        return self.classes[1:]

    @property
    def targets(self) -> tuple[str, ...]:
        """Returns everything that has a precision and a recall of its own."""
        return *self.categories, ANY

    def counts(self, target: str) -> Counts:
        inside = members(self.classes, target)
        sides = np.array([inside, ~inside], np.float64)
        (tp, fn), (fp, tn) = (sides @ self.cells @ sides.T).tolist()
        return Counts(tp, fp, fn, tn)

    @property
    def accuracy(self) -> float:
        return ratio(float(self.cells.trace()), float(self.cells.sum()))

    @property
    def macro_f1(self) -> float:
        """Returns the mean F1 of the classes, `benign` included, that were labelled or predicted at all."""
        return self._mean_f1(np.sign(self.cells.sum(0) + self.cells.sum(1)))

    @property
    def weighted_f1(self) -> float:
        """Returns the mean F1 of the classes, each weighted by its labels."""
        return self._mean_f1(self.cells.sum(1))

    def _mean_f1(self, weights: NDArray[np.float64]) -> float:
        used = weights > 0
        f1 = 2 * self.cells.diagonal()[used] / (self.cells.sum(0) + self.cells.sum(1))[used]
        return ratio(float(f1 @ weights[used]), float(weights.sum()))
