"""From a period's labels to its figures: counts, ratios and intervals, for each category and level."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from verdictd.base.vocabulary import CLASSES, VERDICTS
from verdictd.quality.maths.confusion import (
    ANY,
    TARGETS,
    Confusion,
    Counts,
)
from verdictd.quality.maths.intervals import Estimate, WeightSum, binomial_interval, weighted_interval
from verdictd.quality.maths.labels import COUNTED, LEVELS, LabelledVerdict
from verdictd.quality.maths.sampling import Weighting

RATIOS = ("precision", "recall", "false_positive_rate")
SUMMARIES = ("accuracy", "macro_f1", "weighted_f1")
SPLITS = ("reason", "feed", "model")

#: A ratio that rests on fewer labels than this is too thin to show to people.
ENOUGH_LABELS = 30


class Ratio(NamedTuple):
    """With its 95% interval. NaN where it is undefined."""

    value: float
    low: float
    high: float
    #: How many labels are in its denominator.
    labels: int

    @property
    def labels_needed(self) -> int:
        return max(0, ENOUGH_LABELS - self.labels)


class Figure(NamedTuple):
    """One category, or `any`, at one level."""

    #: Decisions: for feedback the labels themselves, and for the audit the traffic that they stand for.
    counts: Counts
    labels: Counts
    precision: Ratio
    recall: Ratio
    false_positive_rate: Ratio
    f1: float


class LevelFigures(NamedTuple):
    confusion: Confusion
    #: By the names in `SUMMARIES`.
    summaries: dict[str, float]
    #: By the names in `TARGETS`.
    figures: dict[str, Figure]


@dataclass(frozen=True)
class Evidence:
    """One source's labels in one period."""

    #: Each outcome with its labels, their weights summed, and their squared weights summed.
    outcomes: Mapping[LabelledVerdict, tuple[int, float, float]]
    #: As in `Weighting`. None where labels are unweighted.
    next_weights: Mapping[str, float] | None = None
    unlabelled: frozenset[str] = field(default_factory=frozenset)

    @classmethod
    def counted(cls, counts: Mapping[LabelledVerdict, int]) -> Self:
        return cls({outcome: (count, count, count) for outcome, count in counts.items()})

    @classmethod
    def weighted(cls, outcomes: Iterable[LabelledVerdict], weighting: Weighting) -> Self:
        sums: dict[LabelledVerdict, tuple[int, float, float]] = {}
        for outcome, weight in zip(outcomes, weighting.weights.tolist(), strict=True):
            labels, total, squares = sums.get(outcome, (0, 0.0, 0.0))
            sums[outcome] = labels + 1, total + weight, squares + weight**2
        return cls(sums, weighting.next_weights, weighting.unlabelled)

    @property
    def labels(self) -> int:
        """Whatever their standing."""
        return sum(sums[0] for sums in self.outcomes.values())

    def labels_by(self, part: str) -> Counter[str]:
        """`part` is a field of `LabelledVerdict`, such as `standing`."""
        counts: Counter[str] = Counter()
        for outcome, sums in self.outcomes.items():
            counts[getattr(outcome, part)] += sums[0]
        return counts

    def split(self, part: str) -> dict[str, Self]:
        """The evidence on each reason, feed or model alone."""
        return {
            name: replace(self, outcomes={o: s for o, s in self.outcomes.items() if getattr(o, part) == name})
            for name in sorted(self.labels_by(part))
            if name
        }

    @cached_property
    def levels(self) -> dict[str, LevelFigures]:
        return {level: self._level(level) for level in LEVELS}

    def _level(self, level: str) -> LevelFigures:
        matrices = np.zeros((len(CLASSES), len(CLASSES), 3))
        for outcome, sums in self.outcomes.items():
            if outcome.standing == COUNTED:
                matrices[outcome.cell(level)] += sums
        labels, confusion, squares = (Confusion(CLASSES, cells) for cells in np.moveaxis(matrices, 2, 0))
        # Without labels on both allowed and refused traffic, only precision can be told.
        one_sided = bool(self.unlabelled & {"ALLOW", "BLOCK"})
        summaries = {name: math.nan if one_sided else getattr(confusion, name) for name in SUMMARIES}
        figures = {}
        for target in TARGETS:
            counts, raw, square = (matrix.counts(target) for matrix in (confusion, labels, squares))
            precision, recall, rate = self._estimates(level, target, counts, square)
            if one_sided:
                recall = rate = Estimate()
            figures[target] = Figure(
                counts,
                raw,
                Ratio(*precision, int(raw.tp + raw.fp)),
                Ratio(*recall, int(raw.tp + raw.fn)),
                Ratio(*rate, int(raw.fp + raw.tn)),
                math.nan if one_sided else counts.f1,
            )
        return LevelFigures(confusion, summaries, figures)

    def _estimates(self, level: str, target: str, counts: Counts, squares: Counts) -> list[Estimate]:
        """In the order of `RATIOS`."""
        tp, fp, fn, tn = map(WeightSum, counts, squares)
        if self.next_weights is None:
            return [binomial_interval(a.total, a.total + b.total) for a, b in ((tp, fp), (tp, fn), (fp, tn))]
        flagging = LEVELS[level]
        # A verdict under another category is a negative for this one.
        passing = [verdict for verdict in VERDICTS if target != ANY or verdict not in flagging]
        flagged, passed = (max(self.next_weights.get(v, 0.0) for v in side) for side in (flagging, passing))
        return [
            weighted_interval(tp, fp, flagged, flagged),
            weighted_interval(tp, fn, flagged, passed),
            weighted_interval(fp, tn, flagged, passed),
        ]
