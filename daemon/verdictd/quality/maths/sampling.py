"""The design of the audit sample: its strata, what is kept, and the order of labelling.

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

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

HOUR = 3600


class Stratum(NamedTuple):
    verdict: Verdict
    #: It holds the decisions whose highest score is at least this, and below the next stratum's.
    floor: float
    #: How many are kept of any span that ends now. Labels are asked for in the same proportions.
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
#: Verdict and score on one axis, so that one search finds a stratum.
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
    """Each stratum's lowest priorities, up to its capacity."""
    strata = np.array([item.stratum for item in sample], np.int64)
    ranks = _ranks(strata, np.array([item.priority for item in sample]))
    return [sample[index] for index in np.flatnonzero(ranks < CAPACITIES[strata]).tolist()]


def worth_keeping(strata: Integers, priorities: Floats, times: Floats) -> NDArray[np.bool_]:
    """Those among their stratum's lowest priorities, counting from the start of their own hour until now.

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
    """How many of the same stratum have a lower priority."""
    order = np.lexsort((priorities, strata))
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order)) - strata[order].searchsorted(strata[order])
    return ranks
