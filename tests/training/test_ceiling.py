import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

from verdictd.base.vocabulary import STANDARD_CATEGORIES
from verdictd.training.ceiling import blocks_allowed, sites_needed, under_ceiling
from verdictd.training.dataset import STANDARD_CLASSES
from verdictd.training.thresholds import Sample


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
