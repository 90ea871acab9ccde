from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

from verdictd.base.vocabulary import STANDARD_CATEGORIES
from verdictd.policy.profile import Profile, Treatment
from verdictd.quality.maths.confusion import Confusion
from verdictd.training.dataset import STANDARD_CLASSES
from verdictd.training.thresholds import (
    GRID,
    Sample,
    Sweep,
    blocks_allowed,
    least_cost,
    moved,
    precision_floor,
    recall_floor,
    search,
    sites_needed,
    under_ceiling,
)

CURRENT = Profile()


def sample(seed, rows=4000):
    chance = np.random.default_rng(seed)
    labels = chance.choice(5, rows, p=[0.6, 0.1, 0.1, 0.1, 0.1]).astype(np.int8)
    logits = chance.normal(3.5 * np.eye(5)[labels, 1:] - 2.5)
    return Sample(STANDARD_CLASSES, labels, 1 / (1 + np.exp(-logits)), np.arange(rows))


def matrix(data, thresholds):
    profile = Profile(treatments={name: Treatment(block=at, warn=at) for name, at in thresholds.items()})
    predicted = [STANDARD_CLASSES.index(profile.judge(row)[1] or "benign") for row in data.scores.tolist()]
    return Confusion.of(STANDARD_CLASSES, data.labels, predicted)


def found(data, goal):
    return {name: finding.threshold for name, finding in search(data, goal, CURRENT).items()}


@pytest.mark.parametrize(("figure", "goal"), [("precision", precision_floor), ("recall", recall_floor)])
def test_a_floor_holds_on_new_rows_without_much_to_spare(figure, goal):
    fresh = matrix(sample(1, 20_000), found(sample(0), goal(0.85)))
    assert all(0.85 <= getattr(fresh.counts(name), figure) < 0.93 for name in STANDARD_CATEGORIES)


def test_rare_harm_needs_a_higher_threshold_for_the_same_precision():
    as_is, weighted = (found(replace(sample(0), benign_weight=w), precision_floor(0.8)) for w in (1, 8))
    assert all(weighted[name] > as_is[name] for name in STANDARD_CATEGORIES)


def test_a_precision_floor_spends_no_mistake_that_catches_nothing():
    labels = np.repeat(np.array([0, 0, 3], np.int8), [995, 5, 1000])
    scores = np.zeros((2000, 4))
    scores[:, 2] = np.repeat([0.001, 0.3, 0.9], [995, 5, 1000])
    data = Sample(STANDARD_CLASSES, labels, scores, np.arange(2000))
    assert found(data, precision_floor(0.95))["adult"] == pytest.approx(0.6, abs=0.001)


def test_no_single_move_lowers_the_cost():
    data = sample(0, 2000)

    def cost(thresholds):
        cells = matrix(data, thresholds).cells
        return 5 * cells[0, 1:].sum() + cells[1:, 0].sum()

    best = found(data, least_cost(5))
    assert cost(best) <= min(
        cost(best | {name: at}) for name in STANDARD_CATEGORIES for at in np.arange(0.1, 1, 0.1)
    )


@pytest.mark.parametrize("goal", [precision_floor(0.9), recall_floor(0.9), least_cost(2)])
def test_many_rows_of_few_sites_are_too_few(goal):
    data = sample(0)
    findings = search(replace(data, sites=data.sites % 10), goal, CURRENT)
    assert all(f.threshold is None and f.problem.startswith("too few labels: 10 ") for f in findings.values())


def test_a_floor_that_no_threshold_reaches_is_said_so():
    data = sample(0)
    findings = search(replace(data, scores=data.scores[::-1]), precision_floor(0.9), CURRENT)
    assert findings["adult"].threshold is None
    assert "none is shown to reach precision 0.9" in findings["adult"].problem


@given(st.integers(0, 60_000), st.floats(1e-5, 0.5))
def test_the_binomial_tail_equals_scipy(sites, ceiling):
    blocks = blocks_allowed(sites, ceiling)
    assert binom.cdf(blocks - 1, sites, ceiling) <= 0.05 < binom.cdf(blocks, sites, ceiling)


def test_one_in_a_thousand_needs_2995_good_sites():
    assert (sites_needed(0.001), blocks_allowed(2994, 0.001), blocks_allowed(2995, 0.001)) == (2995, 0, 1)
    sample = Sample(STANDARD_CLASSES, np.zeros(6000, np.int8), np.zeros((6000, 4)), np.arange(6000) // 3)
    assert under_ceiling(sample, 0.001, ["adult"])["adult"] == (
        None,
        "too few labels: 2,000 benign sites, 995 short of 2,995",
    )


@pytest.mark.parametrize("sites", [160, 2000])
def test_the_ceiling_holds_95_times_in_100_for_all_categories_together(sites):
    chance, rates = np.random.default_rng(0), []
    for _ in range(1000):
        sample = Sample(
            STANDARD_CLASSES, np.zeros(sites, np.int8), chance.random((sites, 4)), np.arange(sites)
        )
        rates.append(
            1 - np.prod([f.threshold for f in under_ceiling(sample, 0.02, STANDARD_CATEGORIES).values()])
        )
    assert 0.94 <= np.mean(np.array(rates) <= 0.02) <= 0.99


@pytest.mark.parametrize("level", ["block", "warn"])
def test_a_sweep_counts_what_the_profile_would_refuse(level):
    data = sample(0, 1000)
    sweep = Sweep.of(data, "adult", CURRENT, level)
    for step in (999, 4999, 6999, 9499):
        profile = moved(CURRENT, level, {"adult": GRID[step]})
        refusals = [(verdict, "adult") for verdict in ("BLOCK", level.upper())]
        refused = np.array([profile.judge(row) in refusals for row in data.scores.tolist()])
        assert sweep.own[step] == (refused & data.rows_of("adult")).sum()
        assert sweep.own[step] + sweep.other[step] + sweep.benign[step] == refused.sum()
