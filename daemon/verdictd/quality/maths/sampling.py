"""This module designs the audit sample: its strata, what is kept, the order of labelling, and the weights.

The unit is one decision. Each draws a random *priority*, and a stratum's sample is its lowest priorities.
So the samples of any number of workers merge into the sample that one would have drawn, and the first so
many of a sample are a random sample too. Each also has a *position*: how many of its stratum came before.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from verdictd.base.vocabulary import VERDICTS, Verdict
from verdictd.engine.decisions import Served
from verdictd.quality.maths.curves import Floats

Integers = NDArray[np.int64]

MINUTE, HOUR = 60, 3600


class Stratum(NamedTuple):
    verdict: Verdict
    #: It holds the decisions whose highest score is at least this, and below the next stratum's.
    floor: float
    #: So many are kept of any span that ends now. Labels are asked for in the same proportions.
    capacity: int


#: Stored samples name a stratum by its place here, so a change needs a migration.
STRATA = (
    Stratum("ALLOW", 0.0, 300),
    Stratum("ALLOW", 0.1, 250),
    Stratum("ALLOW", 0.3, 300),
    Stratum("WARN", 0.0, 250),
    Stratum("BLOCK", 0.0, 200),  # where the model sees little, so mostly the work of lists
    Stratum("BLOCK", 0.6, 700),
)
CAPACITIES = np.array([stratum.capacity for stratum in STRATA])
#: Verdict and score lie on one axis, so that one search finds a stratum.
_FLOORS = np.array([VERDICTS.index(stratum.verdict) + stratum.floor for stratum in STRATA[1:]])


class Sampled(NamedTuple):
    priority: float
    stratum: int
    position: int
    url: str
    served: Served


def strata_of(verdicts: NDArray[np.int8], highest: Floats) -> NDArray[np.intp]:
    """`highest` is each decision's highest score."""
    return _FLOORS.searchsorted(verdicts + np.minimum(highest, 0.99), side="right")


def lowest(sample: Sequence[Sampled]) -> list[Sampled]:
    """Returns each stratum's lowest priorities, up to its capacity."""
    strata = np.array([item.stratum for item in sample], np.int64)
    ranks = _ranks(strata, np.array([item.priority for item in sample]))
    return [sample[index] for index in np.flatnonzero(ranks < CAPACITIES[strata]).tolist()]


def worth_keeping(strata: Integers, priorities: Floats, times: Floats) -> NDArray[np.bool_]:
    """Marks those among their stratum's lowest priorities, from the start of their own hour until now.

    Every window then has a full sample, while the total grows only with the logarithm of the hours.
    """
    kept, hours = np.zeros(len(strata), bool), times // HOUR
    for number, stratum in enumerate(STRATA):
        best = np.empty(0)
        members = np.flatnonzero(strata == number)
        members = members[np.argsort(-hours[members])]
        for group in np.split(members, np.flatnonzero(np.diff(hours[members])) + 1):
            best = np.sort(np.append(best, priorities[group]))[: stratum.capacity]
            kept[group] = priorities[group] <= best.max(initial=0)
    return kept


def labelling_order(strata: Integers, priorities: Floats) -> NDArray[np.intp]:
    """Wherever labelling stops, each stratum has its share of the labels, and a random sample of its own."""
    return np.lexsort((priorities, _ranks(strata, priorities) / CAPACITIES[strata]))


def _ranks(strata: Integers, priorities: Floats) -> Integers:
    """Counts those of the same stratum that have a lower priority."""
    order = np.lexsort((priorities, strata))
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order)) - strata[order].searchsorted(strata[order])
    return ranks


#: Evenly spread labels seldom reach this log-likelihood ratio at any cut.
_CLEAR_CHANGE = 6


class Weighting(NamedTuple):
    #: Each labelled decision stands for so many.
    weights: Floats
    #: One more label could weigh this much, by each verdict that has traffic.
    next_weights: dict[str, float]
    #: These verdicts have traffic, but no label.
    unlabelled: frozenset[str]


def weigh(strata: Integers, positions: Integers, starts: Integers, ends: Integers) -> Weighting:
    """A stratum with no label is stood in for by the others of its verdict, and widens the intervals."""
    weights = np.zeros(len(strata))
    next_weights: dict[str, float] = {}
    traffic: dict[str, int] = {}
    for number, (stratum, start, end) in enumerate(zip(STRATA, starts.tolist(), ends.tolist(), strict=True)):
        if end <= start:
            continue
        heaviest = end - start
        if (members := strata == number).any():
            weights[members] = own = stratum_weights(positions[members], start, end)
            heaviest = float(own @ own / own.sum())
        next_weights[stratum.verdict] = max(heaviest, next_weights.get(stratum.verdict, 0))
        traffic[stratum.verdict] = traffic.get(stratum.verdict, 0) + end - start
    verdicts = np.array([stratum.verdict for stratum in STRATA])[strata]
    for verdict in set(verdicts.tolist()):
        weights[verdicts == verdict] *= traffic[verdict] / weights[verdicts == verdict].sum()
    return Weighting(weights, next_weights, frozenset(traffic.keys() - set(verdicts.tolist())))


def stratum_weights(positions: Integers, start: int, end: int) -> Floats:
    """Weighs the labelled ones among a stratum's decisions from position `start` up to `end`.

    Labels lie thicker at some times than at others, as people find time for them. So the traffic is cut
    wherever their density clearly changes, and each stretch is shared by its own labels. A stretch with
    none, such as all that came after the last sitting, is shared by all.
    """
    weights = np.empty(len(positions))
    stretches = [(np.argsort(positions), start, end)]
    while stretches:
        members, first, last = stretches.pop()
        if (cut := _change_of_density(positions[members] - first, last - first)) is None:
            weights[members] = (last - first) / len(members)
        else:
            early = positions[members] < first + cut
            halves = (members[early], first, first + cut), (members[~early], first + cut, last)
            stretches += [half for half in halves if len(half[0])]
    return weights * ((end - start) / float(weights.sum()))


def _change_of_density(positions: Integers, length: int) -> int | None:
    """Finds the cut that best explains sorted positions as two Poisson processes, if far better than one."""
    cuts = np.concatenate([positions, positions + 1])
    cuts = cuts[(cuts > 0) & (cuts < length)]
    before, density = positions.searchsorted(cuts), len(positions) / length
    gains = np.zeros(len(cuts))
    for labels, span in ((before, cuts), (len(positions) - before, length - cuts)):
        gains += labels * np.log(np.maximum(labels, 1) / (span * density))
    return int(cuts[gains.argmax()]) if gains.max(initial=0) > _CLEAR_CHANGE else None
