"""Finds thresholds that keep the false-positive rate under a ceiling, with 95% confidence (Neyman-Pearson).

If a threshold lies just above the k-th highest of n good sites' scores, the share of all good sites above
it follows Beta(k, n + 1 - k), whatever the scores' distribution. Taking those k in turns by several
categories' scores leaves that law as it is (Tukey's statistically equivalent blocks).
"""

import math
from collections.abc import Sequence

import numpy as np

from verdictd.training.thresholds import GRID, Finding, Sample, too_few_labels

_RISK = 0.05


def sites_needed(ceiling: float) -> int:
    return math.ceil(math.log(_RISK) / math.log1p(-ceiling))


def blocks_allowed(sites: int, ceiling: float) -> int:
    """Returns the largest k for which P(Binomial(sites, ceiling) < k) is at most 5%."""
    errors = np.arange(1, sites + 1)
    steps = np.log((sites - errors + 1) / errors) + math.log(ceiling / (1 - ceiling))
    masses = np.exp(sites * math.log1p(-ceiling) + np.append(0, steps.cumsum()))
    return int((masses.cumsum() <= _RISK).sum())


def under_ceiling(sample: Sample, ceiling: float, categories: Sequence[str]) -> dict[str, Finding]:
    """The ceiling holds for these categories together. A site counts if any of its good rows is refused."""
    good, columns = sample.rows_of("benign"), [sample.classes.index(name) - 1 for name in categories]
    sites, places = np.unique(sample.sites[good], return_inverse=True)
    scores = np.zeros((len(sites), len(categories)))
    np.maximum.at(scores, places, sample.scores[good][:, columns])
    blocks = blocks_allowed(len(sites), ceiling)
    if not blocks:
        return dict.fromkeys(categories, too_few_labels("benign", len(sites), sites_needed(ceiling)))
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
