"""How many decisions each of the audit's labels stands for."""

from typing import NamedTuple

import numpy as np

from verdictd.quality.maths.sampling import STRATA, Floats, Integers

#: Evenly spread labels seldom reach this log-likelihood ratio at any cut.
_CLEAR_CHANGE = 6


class Weighting(NamedTuple):
    #: For each labelled decision.
    weights: Floats
    #: By verdict that has traffic: what one more label could weigh.
    next_weights: dict[str, float]
    #: The verdicts that have traffic, but no label.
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
    """For the labelled ones among a stratum's decisions from position `start` up to `end`.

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
    """The cut that best explains sorted positions as two Poisson processes, if far better than one does."""
    cuts = np.concatenate([positions, positions + 1])
    cuts = cuts[(cuts > 0) & (cuts < length)]
    before, density = positions.searchsorted(cuts), len(positions) / length
    gains = np.zeros(len(cuts))
    for labels, span in ((before, cuts), (len(positions) - before, length - cuts)):
        gains += labels * np.log(np.maximum(labels, 1) / (span * density))
    return int(cuts[gains.argmax()]) if gains.max(initial=0) > _CLEAR_CHANGE else None
