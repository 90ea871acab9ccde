import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from verdictd.quality.maths.intervals import binomial_interval
from verdictd.training.dataset import STANDARD_CLASSES
from verdictd.training.figures import Calibration, Figures, restated_precision, share


@given(st.integers(0, 1000))
def test_figures_equal_scikit_learn(seed):
    chance = np.random.default_rng(seed)
    actual = np.append(np.arange(5), chance.integers(0, 5, 60)).astype(np.int8)
    predicted = np.where(chance.random(65) < 0.6, actual, chance.integers(0, 5, 65)).astype(np.int8)
    found = Figures.of(STANDARD_CLASSES, actual, predicted, chance.integers(0, 30, 65), 0.01)
    assert found.confusion == metrics.confusion_matrix(actual, predicted).tolist()
    assert found.weighted_f1 == pytest.approx(metrics.f1_score(actual, predicted, average="weighted"))
    ours = [
        [c.precision.value, c.recall.value, c.f1.value, c.support]
        for c in map(found.classes.get, STANDARD_CLASSES)
    ]
    theirs = metrics.precision_recall_fscore_support(actual, predicted, average=None, zero_division=np.nan)
    np.testing.assert_allclose(ours, np.transpose(theirs))
    assert found.mean_recall == pytest.approx(
        np.mean([(predicted[actual == c] > 0).mean() for c in range(1, 5)])
    )


@pytest.mark.parametrize("hits", [0, 3])
def test_repeats_of_a_site_do_not_narrow_an_interval(hits):
    sites = np.repeat(np.arange(20), 50)
    assert share(sites < hits, sites >= 0, sites) == pytest.approx(binomial_interval(hits, 20))


def test_intervals_cover_the_truth_when_sites_differ_in_size():
    chance, covered = np.random.default_rng(0), 0
    for _ in range(2000):
        sites = np.repeat(np.arange(200), chance.geometric(0.2, 200))
        found = share((chance.random(200) < 0.1)[sites], sites >= 0, sites)
        covered += found.low <= 0.1 <= found.high
    assert covered >= 0.94 * 2000


def test_precision_at_a_realistic_share_of_harm():
    assert restated_precision(0.99, 0.01, 0.01) == pytest.approx(0.5)


def test_calibration_tells_a_true_probability_from_a_stretched_one():
    chance = np.random.default_rng(0)
    probability = chance.random(20_000)
    harmful, sites = chance.random(20_000) < probability, np.arange(20_000)
    found = Calibration.of(harmful, probability, probability**3, sites)
    assert (
        found.expected_error
        < 0.015
        < 0.2
        < Calibration.of(harmful, probability**3, probability, sites).expected_error
    )
    expected = [
        f(harmful, probability**3)
        for f in (metrics.root_mean_squared_error, metrics.mean_absolute_error, metrics.r2_score)
    ]
    assert [found.score.rmse, found.score.mae, found.score.r2] == pytest.approx(expected)
