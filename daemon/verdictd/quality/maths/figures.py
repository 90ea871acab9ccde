"""This module turns a period's labels into counts, ratios and intervals, for each category and level."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

from verdictd.base.vocabulary import VERDICTS
from verdictd.quality.maths.confusion import ANY, BENIGN, Confusion, Counts
from verdictd.quality.maths.intervals import Estimate, WeightSum, binomial_interval, weighted_interval
from verdictd.quality.maths.labels import (
    ABOUT_HARM,
    COUNTED,
    LEVELS,
    LabelledVerdict,
    labels_for,
    predicted_class,
)
from verdictd.quality.maths.sampling import Weighting

RATIOS = ("precision", "recall", "false_positive_rate")
SUMMARIES = ("accuracy", "macro_f1", "weighted_f1")
SPLITS = ("reason", "feed", "model")

#: A ratio that rests on fewer labels than this is too thin to show to people.
ENOUGH_LABELS = 30
#: No more categories get figures of their own, since each adds some hundreds of metrics.
MOST_CATEGORIES = 32


class Ratio(NamedTuple):
    """A ratio comes with its 95% interval, and is NaN where it is undefined."""

    value: float
    low: float
    high: float
    #: So many labels are in its denominator.
    labels: int

    @property
    def labels_needed(self) -> int:
        return max(0, ENOUGH_LABELS - self.labels)


class Figure(NamedTuple):
    """A figure is about one category, or `any`, at one level."""

    #: Feedback counts the labels themselves, and the audit the traffic that they stand for.
    counts: Counts
    labels: Counts
    precision: Ratio
    recall: Ratio
    false_positive_rate: Ratio
    f1: float


class LevelFigures(NamedTuple):
    confusion: Confusion
    #: The keys are `SUMMARIES`.
    summaries: dict[str, float]
    #: The keys are the categories and `ANY`.
    figures: dict[str, Figure]


@dataclass(frozen=True)
class Evidence:
    """This holds one source's labels in one period."""

    #: Each has its labels, their weights summed, and their squared weights summed.
    sums: Mapping[LabelledVerdict, tuple[int, float, float]]
    #: This is None where labels are unweighted.
    weighting: Weighting | None = None
    #: These get figures of their own.
    categories: tuple[str, ...] = ()

    @classmethod
    def counted(cls, counts: Mapping[LabelledVerdict, int]) -> Self:
        return cls({pair: (count, count, count) for pair, count in counts.items()})

    @classmethod
    def weighted(cls, pairs: Iterable[LabelledVerdict], weighting: Weighting) -> Self:
        sums: dict[LabelledVerdict, tuple[int, float, float]] = {}
        for pair, weight in zip(pairs, weighting.weights.tolist(), strict=True):
            labels, total, squares = sums.get(pair, (0, 0.0, 0.0))
            sums[pair] = labels + 1, total + weight, squares + weight**2
        return cls(sums, weighting)

    @property
    def labels(self) -> int:
        """Counts the labels of every status."""
        return sum(sums[0] for sums in self.sums.values())

    def labels_by(self, part: str) -> Counter[str]:
        """`part` is an attribute of `LabelledVerdict`."""
        counts: Counter[str] = Counter()
        for pair, sums in self.sums.items():
            counts[getattr(pair, part)] += sums[0]
        return counts

    def split(self, part: str) -> dict[str, Self]:
        """Returns the evidence on each reason, feed or model alone."""
        return {
            name: replace(self, sums={p: s for p, s in self.sums.items() if getattr(p, part) == name})
            for name in sorted(self.labels_by(part))
            if name
        }

    def covering(self, categories: tuple[str, ...]) -> Self:
        return self if categories == self.categories else replace(self, categories=categories)

    @cached_property
    def levels(self) -> dict[str, LevelFigures]:
        return {level: self._level(level) for level in LEVELS}

    def _level(self, level: str) -> LevelFigures:
        counted = [pair for pair in self.sums if pair.shown_status == COUNTED]
        matrices = self._matrices(counted, level)
        figures = {name: self._figure(matrices, level, name) for name in self.categories}
        about_harm = self._matrices([pair for pair in counted if pair.status in ABOUT_HARM], level)
        figures[ANY] = self._figure(about_harm, level, ANY)
        whole, size = matrices[1], 1 + len(self.categories)
        summaries = {name: math.nan if self._one_sided else getattr(whole, name) for name in SUMMARIES}
        return LevelFigures(Confusion(whole.classes[:size], whole.cells[:size, :size]), summaries, figures)

    def _matrices(self, pairs: Sequence[LabelledVerdict], level: str) -> list[Confusion]:
        """Returns one for each of the three sums."""
        sides = [p.label for p in pairs], [predicted_class(p.verdict, p.category, level) for p in pairs]
        classes = BENIGN, *self.categories
        return [Confusion.of_names(classes, *sides, [self.sums[p][n] for p in pairs]) for n in range(3)]

    @property
    def _one_sided(self) -> bool:
        """Without labels on both allowed and refused traffic, only precision can be told."""
        return bool(self.weighting and self.weighting.unlabelled & {"ALLOW", "BLOCK"})

    def _figure(self, matrices: Sequence[Confusion], level: str, target: str) -> Figure:
        labels, counts, squares = (matrix.counts(target) for matrix in matrices)
        precision, recall, rate = self._estimates(level, target, counts, squares)
        if self._one_sided:
            recall = rate = Estimate()
        return Figure(
            counts,
            labels,
            Ratio(*precision, int(labels.tp + labels.fp)),
            Ratio(*recall, int(labels.tp + labels.fn)),
            Ratio(*rate, int(labels.fp + labels.tn)),
            math.nan if self._one_sided else counts.f1,
        )

    def _estimates(self, level: str, target: str, counts: Counts, squares: Counts) -> list[Estimate]:
        """Returns them in the order of `RATIOS`."""
        tp, fp, fn, tn = map(WeightSum, counts, squares)
        if self.weighting is None:
            return [binomial_interval(a.total, a.total + b.total) for a, b in ((tp, fp), (tp, fn), (fp, tn))]
        flagging, heaviest = LEVELS[level], self.weighting.next_weights
        # A verdict under another category is a negative for this one.
        passing = [verdict for verdict in VERDICTS if target != ANY or verdict not in flagging]
        flagged, passed = (max(heaviest.get(v, 0.0) for v in side) for side in (flagging, passing))
        return [
            weighted_interval(tp, fp, flagged, flagged),
            weighted_interval(tp, fn, flagged, passed),
            weighted_interval(fp, tn, flagged, passed),
        ]


def covered_categories(
    first: Sequence[str], others: Iterable[str], periods: Iterable[Evidence]
) -> tuple[str, ...]:
    """Returns `first`, then those of `others` and of the labels. Past the limit, the most labelled stay."""
    labels: Counter[str] = Counter(dict.fromkeys(others, 0))
    for pair, sums in (each for period in periods for each in period.sums.items()):
        if pair.shown_status == COUNTED:
            labels.update(dict.fromkeys({pair.label, pair.category or BENIGN}, sums[0]))
    ranked = labels_for([*first, *sorted(labels, key=lambda name: (-labels[name], name))])[1:-1]
    return *first, *sorted(ranked[len(first) : MOST_CATEGORIES])
