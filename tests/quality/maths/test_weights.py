import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from verdictd.quality.maths.sampling import stratum_weights, weigh


@given(st.sets(st.integers(100, 999), min_size=1))
def test_weights_are_positive_and_add_up_to_the_traffic(positions):
    weights = stratum_weights(np.array(list(positions)), 100, 1000)
    assert weights.min() > 0
    assert weights.sum() == pytest.approx(900)


@given(st.integers(1, 300))
def test_with_every_decision_labelled_each_weighs_one(count):
    assert stratum_weights(np.arange(count)[::-1] + 7, 7, count + 7) == pytest.approx(np.ones(count))


def test_a_time_that_was_labelled_thickly_weighs_no_more():
    positions = np.concatenate([np.arange(0, 1000, 5), np.arange(1000, 10_000, 90)])
    assert stratum_weights(positions, 0, 10_000)[:200].sum() == pytest.approx(1000, rel=0.01)


def test_traffic_after_the_last_label_does_not_fall_on_the_last_few():
    weights = stratum_weights(np.arange(0, 1000, 10), 0, 50_000)
    assert weights.max() < 1.5 * weights.min()


def test_an_unlabelled_stratum_is_stood_in_for_and_counts_as_unknown():
    ends = np.array([900, 100, 0, 5, 0, 20])
    weighting = weigh(np.array([0, 5]), np.array([450, 10]), np.zeros(6, int), ends)
    assert weighting.weights.tolist() == [1000, 20]
    assert weighting.next_weights == {"ALLOW": 900, "WARN": 5, "BLOCK": 20}
    assert weighting.unlabelled == {"WARN"}
