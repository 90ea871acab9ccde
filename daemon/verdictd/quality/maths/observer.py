"""A worker notes its decisions here: for the audit sample, for drift, and for a shadow model.

This runs on the serving core. It works on whole arrays, and touches only the few decisions that it samples.
"""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from verdictd.engine.decisions import Decision, Served
from verdictd.quality.maths.curves import Floats
from verdictd.quality.maths.drift import Histogram, histogram
from verdictd.quality.maths.sampling import (
    CAPACITIES,
    HOUR,
    STRATA,
    Integers,
    Sampled,
    lowest,
    strata_of,
)
from verdictd.urls.canonical import Url

#: This is far more than the model reads or a person would, and it bounds the sample's size in bytes.
_URL_LENGTH = 2048
#: What an hour's sampled URLs have beyond this length comes out of one allowance, so a flood stays small.
_SHORT_URL_LENGTH = 160
_LONG_URL_ALLOWANCE = 50_000
_SHADOW_RATE = 100
_SHADOW_BURST = 256
_MOST_SHADOW_CASES = 2048


class ShadowCase(NamedTuple):
    """The active model made this decision, and a shadow model will try it."""

    url: Url
    #: The client's thresholds follow from these two.
    group: str
    at: float
    verdict: str
    #: It stands for so many decisions.
    weight: float


@dataclass
class Observations:
    """These sum up some decisions, in a form whose size doesn't grow with their number."""

    #: This counts the decisions of each stratum.
    traffic: Integers = field(default_factory=lambda: np.zeros(len(STRATA), np.int64))
    #: Positions count from the first of these decisions.
    sample: list[Sampled] = field(default_factory=list)
    #: The keys are model and hour.
    histograms: dict[tuple[str, int], Histogram] = field(default_factory=dict)
    shadow_cases: list[ShadowCase] = field(default_factory=list)

    def extend(self, later: Self) -> None:
        before = self.traffic.tolist()
        self.sample += [item._replace(position=item.position + before[item.stratum]) for item in later.sample]
        if len(self.sample) > 2 * CAPACITIES.sum():
            self.sample = lowest(self.sample)
        self.traffic = self.traffic + later.traffic
        for key, counts in later.histograms.items():
            self.histograms[key] = counts + self.histograms.get(key, 0)
        self.shadow_cases += later.shadow_cases
        del self.shadow_cases[:-_MOST_SHADOW_CASES]


class Observer:
    def __init__(self, seed: int | None = None) -> None:
        self._random = np.random.default_rng(seed)
        self._seen = Observations()
        self._hour, self._spare_characters = 0, _LONG_URL_ALLOWANCE
        #: These are the hour's lowest priorities. A decision that is not among them can be in no sample.
        self._best: list[Floats] = []
        self._cutoffs = np.ones(len(STRATA))
        self._allowance, self._allowed_at = 0.0, 0.0

    def observe(
        self, at: float, model: str, decisions: list[Decision], verdicts: NDArray[np.int8], scores: Floats
    ) -> None:
        """`verdicts` are the rulings', as indexes into `VERDICTS`. A local host's `scores` are NaN."""
        if not decisions:
            return
        if (hour := int(at // HOUR)) != self._hour:
            self._hour, self._best = hour, [np.ones(stratum.capacity) for stratum in STRATA]
            self._cutoffs[:], self._spare_characters = 1, _LONG_URL_ALLOWANCE
        highest = np.ascontiguousarray(scores.T).max(0)  # far faster than along short rows
        if (local := np.isnan(highest)).any():
            highest[local], scores = 0, scores[~local]
        strata, priorities = strata_of(verdicts, highest), self._random.random(len(decisions))
        sample = [
            Sampled(priority, stratum, position, self._url(decisions[n]), Served.of(decisions[n], model, at))
            for n, priority, stratum, position in self._draw(strata, priorities)
        ]
        traffic = np.bincount(strata, minlength=len(STRATA))
        histograms = {(model, hour): histogram(verdicts, scores)}
        self._seen.extend(Observations(traffic, sample, histograms, self._shadow_cases(at, decisions)))

    def drain(self) -> Observations | None:
        """Returns all that was noted since the last call."""
        if not self._seen.histograms:
            return None
        seen, self._seen = self._seen, Observations()
        return seen

    def _url(self, decision: Decision) -> str:
        url = decision.subject.redacted[: min(_URL_LENGTH, _SHORT_URL_LENGTH + self._spare_characters)]
        self._spare_characters -= max(0, len(url) - _SHORT_URL_LENGTH)
        return url

    def _draw(self, strata: NDArray[np.intp], priorities: Floats) -> list[tuple[int, float, int, int]]:
        """Returns the index, priority, stratum and position of each decision that enters the sample."""
        drawn = []
        for stratum in set(strata[priorities < self._cutoffs[strata]].tolist()):
            members = np.flatnonzero(strata == stratum)
            own, best = priorities[members], self._best[stratum]
            best[:] = np.partition(np.concatenate([best, own]), len(best) - 1)[: len(best)]
            self._cutoffs[stratum] = best[-1]
            for position in np.flatnonzero(own <= best[-1]).tolist():
                drawn.append((int(members[position]), float(own[position]), stratum, position))
        return drawn

    def _shadow_cases(self, at: float, decisions: list[Decision]) -> list[ShadowCase]:
        """Picks every decision of a quiet daemon, and an even spread of a busy one's."""
        self._allowance = min(_SHADOW_BURST, self._allowance + abs(at - self._allowed_at) * _SHADOW_RATE)
        count = min(len(decisions), max(1, int(self._allowance)))
        self._allowance, self._allowed_at = max(0, self._allowance - count), at
        if len(self._seen.shadow_cases) > 2 * _SHADOW_BURST:
            return []
        chosen = self._random.choice(len(decisions), count, replace=False, shuffle=False).tolist()
        return [
            ShadowCase(each.subject, each.profile.group, at, each.ruling.verdict, len(decisions) / count)
            for each in map(decisions.__getitem__, chosen)
            if each.ruling.reason in ("model", "continued")
        ]
