import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from verdictd.quality.maths.intervals import WeightSum, binomial_interval, weighted_interval


@given(st.integers(0, 5000), st.integers(0, 5000))
def test_the_interval_equals_scipys(successes, failures):
    trials = successes + failures
    estimate = binomial_interval(successes, trials)
    if trials == 0:
        assert all(map(math.isnan, estimate))
    else:
        expected = binomtest(successes, trials).proportion_ci(method="wilson")
        assert estimate == pytest.approx((successes / trials, expected.low, expected.high))


@given(st.integers(0, 400), st.integers(1, 400), st.floats(1, 1e6))
def test_with_equal_weights_the_weighted_interval_is_close_to_the_exact_one(successes, failures, weight):
    masses = [WeightSum(count * weight, count * weight**2) for count in (successes, failures)]
    estimate = weighted_interval(*masses, weight, weight)
    exact = binomtest(successes, successes + failures).proportion_ci()
    assert estimate.low <= estimate.value <= estimate.high
    assert estimate[1:] == pytest.approx((exact.low, exact.high), abs=0.015)


def test_a_heavy_stratum_with_no_miss_yet_still_widens_recall():
    caught, missed = WeightSum(1000, 10_000), WeightSum(0, 0)
    assert weighted_interval(caught, missed, 10, 10).low > 0.95
    assert weighted_interval(caught, missed, 10, 1000).low < 0.25
