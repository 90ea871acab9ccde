"""This module gives 95% intervals for a share: of plain trials, and of weighted ones."""

import math
from statistics import NormalDist
from typing import NamedTuple

Z95 = NormalDist().inv_cdf(0.975)


class Estimate(NamedTuple):
    """All three are NaN where the ratio is undefined."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan


def binomial_interval(successes: float, trials: float) -> Estimate:
    """Returns Wilson's score interval, which keeps a width at 0 and at 1. The counts need not be whole."""
    if trials <= 0:
        return Estimate()
    share, spread = successes / trials, Z95**2 / trials
    centre = (share + spread / 2) / (1 + spread)
    reach = math.sqrt(spread * share * (1 - share) + spread**2 / 4) / (1 + spread)
    return Estimate(share, centre - reach if share > 0 else 0.0, centre + reach if share < 1 else 1.0)


class WeightSum(NamedTuple):
    total: float
    squares: float

    def plus(self, weight: float) -> "WeightSum":
        return WeightSum(self.total + weight, self.squares + weight**2)


def weighted_interval(part: WeightSum, rest: WeightSum, next_part: float, next_rest: float) -> Estimate:
    """Bounds `part / (part + rest)`, taking each sum for a gamma variable (Fay and Feuer, 1997).

    Each bound supposes that the next label, weighing `next_part` or `next_rest`, falls on the side that
    moves it outward. So a side on which nothing was seen yet still widens the interval. With equal weights
    this is close to Clopper and Pearson's.
    """
    if part.total + rest.total <= 0:
        return Estimate()
    share = part.total / (part.total + rest.total)
    return Estimate(
        share, _least_share(part, rest.plus(next_rest)), 1 - _least_share(rest, part.plus(next_part))
    )


def _least_share(part: WeightSum, rest: WeightSum) -> float:
    """Uses Paulson's approximation: the cube root of a gamma variable is nearly normal."""
    if part.total <= 0 or rest.total <= 0:
        return float(part.total > 0)
    u, v = (side.squares / side.total**2 / 9 for side in (part, rest))
    reach = Z95 * math.sqrt(u * (1 - v) ** 2 + v * (1 - u) ** 2 - Z95**2 * u * v)
    least = part.total * (((1 - u) * (1 - v) - reach) / ((1 - v) ** 2 - Z95**2 * v)) ** 3
    return least / (least + rest.total)
