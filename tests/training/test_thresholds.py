from dataclasses import replace

import numpy as np
import pytest

from verdictd.base.vocabulary import STANDARD_CATEGORIES
from verdictd.policy.profile import Profile, Treatment
from verdictd.quality.maths.confusion import Confusion
from verdictd.training.dataset import STANDARD_CLASSES
from verdictd.training.thresholds import Sample, least_cost, precision_floor, recall_floor, search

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
