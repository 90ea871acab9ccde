"""Drift says whether the last day's scores and verdicts differ from earlier ones. It needs no label."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from verdictd.base.vocabulary import VERDICTS
from verdictd.quality.maths.confusion import ANY, ratio
from verdictd.quality.maths.intervals import binomial_interval

#: Each category of one model has a row of counts by band of its score, and so has the highest score. The
#: last row counts verdicts.
Histogram = NDArray[np.int64]

BINS = 10
CURRENT_HOURS = 24
WEEK_HOURS = 7 * 24
#: The reference reaches this far back.
KEPT_HOURS = CURRENT_HOURS + 2 * WEEK_HOURS
#: Less traffic than this, on either side, proves nothing.
LEAST_DECISIONS = 1000

#: This is the usual mark of a large shift in the population stability index.
_LARGE_PSI = 0.2
#: WARN and BLOCK are too rare to move that index, so their shares are watched by this factor as well.
_LARGE_FACTOR = 2
#: One visit makes many requests, which are far from independent.
_REQUESTS_A_VISIT = 20


class Drift(NamedTuple):
    #: This is false while the reference is only the model's first decisions, which is too little to alert on.
    ready: bool
    #: These two are by signal.
    psi: dict[str, float]
    detected: dict[str, bool]
    #: These two are each verdict's share.
    current: dict[str, float]
    reference: dict[str, float]


def histogram(verdicts: NDArray[np.int8], scores: NDArray[np.float64]) -> Histogram:
    """`scores` has a row for each decision that has any. Most are low, so the bands are narrowest there."""
    bands = (np.sqrt(scores.T, order="C") * BINS).astype(np.intp).clip(max=BINS - 1)
    cells = np.vstack([bands, bands.max(0)]) + np.arange(len(bands) + 1)[:, None] * BINS
    counts = np.bincount(cells.ravel(), minlength=(len(cells) + 1) * BINS).reshape(-1, BINS)
    counts[-1] = np.bincount(verdicts, minlength=BINS)
    return counts


def decisions_in(counts: Histogram) -> int:
    return int(counts[-1].sum())


def measure_drift(
    categories: Sequence[str], hours: Mapping[int, Histogram], first: Histogram, hour: int
) -> Drift:
    """`hours` is one model's traffic by the hour, `first` its first decisions, and `hour` the present one."""

    def between(youngest: int, oldest: int) -> Histogram:
        return sum((c for h, c in hours.items() if youngest <= hour - h < oldest), np.zeros_like(first))

    current, reference = between(0, CURRENT_HOURS), between(CURRENT_HOURS, KEPT_HOURS)
    week_ago = between(WEEK_HOURS, WEEK_HOURS + CURRENT_HOURS)
    ready = (
        hour - min(hours, default=hour) >= 2 * CURRENT_HOURS and decisions_in(reference) >= LEAST_DECISIONS
    )
    if not ready:
        reference = first
    detected = _shifted(current, reference) & ready
    if decisions_in(week_ago) >= LEAST_DECISIONS:  # a Sunday that is like the last is no news
        detected &= _shifted(current, week_ago)
    signals = *categories, ANY, "verdicts"
    return Drift(
        ready,
        dict(zip(signals, map(_psi, current, reference), strict=True)),
        dict(zip(signals, detected.tolist(), strict=True)),
        _shares(current),
        _shares(reference),
    )


def _shares(counts: Histogram) -> dict[str, float]:
    return {name: ratio(int(counts[-1, n]), decisions_in(counts)) for n, name in enumerate(VERDICTS)}


def _psi(current: Histogram, reference: Histogram) -> float:
    """Returns the population stability index. Each side gets one more count, spread as both together are."""
    if not (current.any() and reference.any()):
        return math.nan
    pooled = current / current.sum() + reference / reference.sum()
    now, then = (((side + pooled / 2) / (side.sum() + 1))[pooled > 0] for side in (current, reference))
    return float((now - then) @ np.log(now / then))


def _shifted(current: Histogram, reference: Histogram) -> NDArray[np.bool_]:
    shifted = np.zeros(len(current), bool)
    for row, (now, then) in enumerate(zip(current, reference, strict=True)):
        if min(now.sum(), then.sum()) >= LEAST_DECISIONS:
            by_chance = (BINS - 1) * _REQUESTS_A_VISIT * (1 / now.sum() + 1 / then.sum())
            shifted[row] = _psi(now, then) - by_chance >= _LARGE_PSI
    sides = current[-1] / _REQUESTS_A_VISIT, reference[-1] / _REQUESTS_A_VISIT
    if min(decisions_in(current), decisions_in(reference)) >= LEAST_DECISIONS:
        for columns in ([1], [2], [1, 2]):  # WARN, BLOCK, and both
            less, more = sorted(binomial_interval(side[columns].sum(), side.sum()) for side in sides)
            shifted[-1] |= more.low > less.high and more.value >= _LARGE_FACTOR * less.value
    return shifted
