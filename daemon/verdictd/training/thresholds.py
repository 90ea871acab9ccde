"""Finds each category's threshold from labelled scores.

A threshold is a multiple of 0.0001, so that what is printed is exactly what was measured.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from verdictd.base.vocabulary import VERDICTS
from verdictd.policy.profile import Profile
from verdictd.quality.maths.intervals import Z95, binomial_interval
from verdictd.training.judging import Level

Floats = NDArray[np.float64]

GRID = np.arange(1, 10_001) / 10_000
#: A cost is estimated only from this many sites on, both of the category and benign.
_MIN_SITES_FOR_COST = 30
_MAX_PASSES = 10
_RISK = 0.05


class Finding(NamedTuple):
    """This is a threshold, or says why there is none."""

    threshold: float | None
    problem: str = ""


@dataclass(frozen=True, eq=False)
class Sample:
    #: "benign" comes first, then the model's categories.
    classes: tuple[str, ...]
    #: These index `classes`.
    labels: NDArray[np.int8]
    #: Each category has a column.
    scores: Floats
    #: Each row's site has a small number.
    sites: NDArray[np.intp]
    #: A benign row stands for this many.
    benign_weight: float = 1.0

    def site_count(self, name: str) -> int:
        return len(np.unique(self.sites[self.rows_of(name)]))

    def rows_of(self, name: str) -> NDArray[np.bool_]:
        return np.equal(self.labels, self.classes.index(name))


@dataclass(frozen=True, eq=False)
class Sweep:
    """These count the rows that one category refuses at each threshold of `GRID`, if no other moves."""

    sample: Sample
    category: str
    #: This category refuses these: rows of its own class, of other harmful classes, and benign.
    own: Floats
    other: Floats
    benign: Floats
    #: These rows of its class are refused under any category.
    caught: Floats
    #: No other category refuses these: harmful rows, and benign.
    gained: Floats
    lost: Floats

    @classmethod
    def of(cls, sample: Sample, category: str, profile: Profile, level: Level) -> "Sweep":
        # The other categories decide a row unless this one reaches its threshold and outranks them.
        switched_off = {**profile.treatments, category: replace(profile.treatments[category], enabled=False)}
        verdicts, _ = replace(profile, treatments=switched_off).judge_rows(sample.scores)
        _, winners = moved(profile, level, {category: 0}).judge_rows(sample.scores)
        column = profile.categories.index(category)
        wins, alone = winners == column, verdicts < VERDICTS.index(level.upper())
        steps = np.searchsorted(GRID, sample.scores[:, column], side="right")

        def reached(rows: NDArray[np.bool_]) -> Floats:
            return np.bincount(steps[rows], minlength=len(GRID) + 1)[:0:-1].cumsum(dtype=np.float64)[::-1]

        own, good = sample.rows_of(category), sample.rows_of("benign")
        named = reached(wins & own), reached(wins & ~own & ~good), reached(wins & good)
        caught = reached(alone & own) + (own & ~alone).sum()
        return cls(sample, category, *named, caught, reached(alone & ~good), reached(alone & good))

    @property
    def rows(self) -> int:
        return int(self.sample.rows_of(self.category).sum())

    @property
    def sites(self) -> int:
        return self.sample.site_count(self.category)

    def lower_bounds(self, hits: Floats, trials: Floats) -> Floats:
        """Counts a site's rows as one, since they are right or wrong together."""
        worth = self.sites / self.rows
        pairs = zip(hits.tolist(), trials.tolist(), strict=True)
        return np.nan_to_num([binomial_interval(hit * worth, trial * worth).low for hit, trial in pairs])

    def unseen(self, right: Floats, wrong: Floats) -> Floats:
        """Returns how many more wrong rows there would be at the low end of the precision's interval."""
        low = self.lower_bounds(right, right + wrong).clip(1e-12)
        more: Floats = right * (1 - low) / low - wrong
        return more


Goal = Callable[[Sweep], Finding]


def precision_floor(floor: float, any_category: bool = False) -> Goal:
    """Seeks to catch the most with the precision's 95% interval above the floor, and no needless mistake."""

    def find(sweep: Sweep) -> Finding:
        if problem := _too_few(sweep, _sites_to_show(floor), benign=_sites_to_show(floor)):
            return problem
        right, muddled = (
            (sweep.own + sweep.other, 0 * sweep.other) if any_category else (sweep.own, sweep.other)
        )
        weight, mistakes = sweep.sample.benign_weight, muddled + sweep.benign
        doubt = np.maximum(sweep.unseen(right, mistakes), sweep.unseen(right, sweep.benign) * weight)
        wrong = muddled + sweep.benign * weight + doubt
        met = np.flatnonzero((right > 0) & (right >= floor * (right + wrong)))
        if not len(met):
            return Finding(None, f"none is shown to reach precision {floor:g}; more labels may show one")
        best = met[right[met] == right[met[0]]]
        return Finding(_middle_of_run(best[mistakes[best].argmin()], right + mistakes))

    return find


def recall_floor(floor: float, any_category: bool = False) -> Goal:
    """Seeks the highest threshold at which the recall's 95% interval lies above the floor."""

    def find(sweep: Sweep) -> Finding:
        if problem := _too_few(sweep, _sites_to_show(floor)):
            return problem
        hits = sweep.caught if any_category else sweep.own
        met = np.flatnonzero(sweep.lower_bounds(hits, np.full(len(GRID), sweep.rows)) >= floor)
        if not len(met):
            return Finding(
                None, f"none is shown to reach recall {floor:g}: {hits[0] / sweep.rows:.3f} at most"
            )
        return Finding(float(GRID[met[-1]]))

    return find


def least_cost(ratio: float) -> Goal:
    """Seeks the least cost, where one good URL refused costs as much as `ratio` harmful ones let through."""

    def find(sweep: Sweep) -> Finding:
        price = ratio * sweep.sample.benign_weight
        # Three errors can go unseen in any sample. They must not cost more than all the harm there is.
        good, harmful = np.bincount(sweep.sample.labels > 0, minlength=2).tolist()
        needed = math.ceil(min(3 * price * good / max(harmful, 1), 1e12))
        if problem := _too_few(sweep, _MIN_SITES_FOR_COST, benign=max(needed, _MIN_SITES_FOR_COST)):
            return problem
        cost = price * sweep.lost - sweep.gained
        return Finding(_middle_of_run(int(cost.argmin()), cost))

    return find


def sites_needed(ceiling: float) -> int:
    return math.ceil(math.log(_RISK) / math.log1p(-ceiling))


def blocks_allowed(sites: int, ceiling: float) -> int:
    """Returns the largest k for which P(Binomial(sites, ceiling) < k) is at most 5%."""
    errors = np.arange(1, sites + 1)
    steps = np.log((sites - errors + 1) / errors) + math.log(ceiling / (1 - ceiling))
    masses = np.exp(sites * math.log1p(-ceiling) + np.append(0, steps.cumsum()))
    return int((masses.cumsum() <= _RISK).sum())


def under_ceiling(sample: Sample, ceiling: float, categories: Sequence[str]) -> dict[str, Finding]:
    """Keeps these categories' false-positive rate together under a ceiling, with 95% confidence.

    A site counts if any of its good rows is refused. If a threshold lies just above the k-th highest of n
    good sites' scores, the share of all good sites above it follows Beta(k, n + 1 - k), whatever the scores'
    distribution (Neyman-Pearson). Taking those k in turns by several categories' scores leaves that law as
    it is (Tukey's statistically equivalent blocks).
    """
    good, columns = sample.rows_of("benign"), [sample.classes.index(name) - 1 for name in categories]
    sites, places = np.unique(sample.sites[good], return_inverse=True)
    scores = np.zeros((len(sites), len(categories)))
    np.maximum.at(scores, places, sample.scores[good][:, columns])
    blocks = blocks_allowed(len(sites), ceiling)
    if not blocks:
        return dict.fromkeys(categories, _too_few_labels("benign", len(sites), sites_needed(ceiling)))
    if blocks < len(categories):  # too few to share out
        return dict.fromkeys(categories, _just_above(np.sort(scores.max(1))[-blocks]))
    findings = {}
    for column, name in enumerate(categories):
        order = np.argsort(-scores[:, column])
        taken = (blocks + len(categories) - 1 - column) // len(categories)
        findings[name] = _just_above(scores[order[taken - 1], column])
        scores = scores[order[taken:]]
    return findings


def _just_above(score: float) -> Finding:
    return Finding(float(GRID[min(int(np.searchsorted(GRID, score, side="right")), len(GRID) - 1)]))


def search(sample: Sample, goal: Goal, profile: Profile, level: Level = "block") -> dict[str, Finding]:
    """A URL is refused under one category only, so each is searched in turn until none moves."""
    findings: dict[str, Finding] = {}
    for _ in range(_MAX_PASSES):
        before = dict(findings)
        for name in profile.enabled:
            others = {key: each.threshold for key, each in findings.items() if each.threshold and key != name}
            findings[name] = goal(Sweep.of(sample, name, moved(profile, level, others), level))
        if findings == before:
            break
    return findings


def moved(profile: Profile, level: Level, thresholds: Mapping[str, float]) -> Profile:
    """Sets thresholds of one level. `warn` can't be above `block`, so the other level's may give way."""
    treatments = dict(profile.treatments)
    for name, at in thresholds.items():
        old = treatments[name]
        block, warn = (at, min(old.warn, at)) if level == "block" else (max(old.block, at), at)
        treatments[name] = replace(old, block=block, warn=warn)
    return replace(profile, treatments=treatments)


def _middle_of_run(first: int, values: Floats) -> float:
    """Thresholds between two neighbouring scores do alike on these labels; the middle is safest on others."""
    length = int(np.append(values[first:] != values[first], True).argmax())
    return float(GRID[first + (length - 1) // 2])


def _sites_to_show(floor: float) -> int:
    """Returns how many sites, all of them right, lift the interval above the floor."""
    return math.ceil(Z95**2 * floor / (1 - floor))


def _too_few(sweep: Sweep, own: int, benign: int = 0) -> Finding | None:
    for name, needed in ((sweep.category, own), ("benign", benign)):
        if (found := sweep.sample.site_count(name)) < needed:
            return _too_few_labels(name, found, needed)
    return None


def _too_few_labels(name: str, found: int, needed: int) -> Finding:
    return Finding(None, f"too few labels: {found:,} {name} sites, {needed - found:,} short of {needed:,}")
