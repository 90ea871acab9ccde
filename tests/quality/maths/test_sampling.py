import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.audit_simulation import SCENARIOS, simulate
from tests.support.quality import made_up_population
from verdictd.base.state_folder import StateFolder
from verdictd.base.vocabulary import VERDICTS
from verdictd.quality.maths.figures import RATIOS
from verdictd.quality.maths.sampling import (
    CAPACITIES,
    HOUR,
    STRATA,
    labelling_order,
    strata_of,
    stratum_weights,
    weigh,
    worth_keeping,
)
from verdictd.store.database import Database


@pytest.mark.parametrize(("scenario", "runs"), [("one sitting", 60), ("uneven days", 30)])
def test_intervals_cover_the_truth_and_beat_uniform_labels(tmp_path, scenario, runs):
    days = [(decisions // 5, harm, labels) for decisions, harm, labels in SCENARIOS[scenario]]
    with Database.opened(StateFolder(tmp_path)) as database:
        found = simulate(database, made_up_population(), days, runs)
    for name in RATIOS:
        assert found["covered", "block", "any", name].mean() >= 0.93
        assert found["audit", name].mean() == pytest.approx(found["truth", name].mean(), rel=0.15)
    assert found["width", "precision"].mean() <= np.nanmean(found["uniform width"]) / 2
    assert np.nanmean(found["reports", "precision"]) < found["truth", "precision"].mean() - 0.1


@given(st.integers(0, 2), st.floats(0, 1))
def test_a_stratum_holds_one_verdict(verdict, score):
    (stratum,) = strata_of(np.array([verdict], np.int8), np.array([score]))
    assert STRATA[stratum].verdict == VERDICTS[verdict]


def test_a_month_keeps_a_small_sample_that_is_full_for_every_window():
    random = np.random.default_rng(1)
    times, priorities = np.repeat(np.arange(720.0) * HOUR, 400), random.random(720 * 400)
    kept = worth_keeping(np.zeros(len(times), int), priorities, times)
    assert kept.sum() < 9 * CAPACITIES[0]
    for hours in (1, 24, 168, 720):
        window = slice(-400 * hours, None)
        assert kept[window][priorities[window].argsort()[: CAPACITIES[0]]].all()


def test_the_first_items_reach_every_stratum_and_go_by_priority():
    random = np.random.default_rng(2)
    strata, priorities = np.repeat(np.arange(len(STRATA)), 700), random.random(700 * len(STRATA))
    order = labelling_order(strata, priorities)
    assert sorted(strata[order[: len(STRATA)]]) == list(range(len(STRATA)))
    assert np.bincount(strata[order[:500]]) == pytest.approx(CAPACITIES / 4, abs=1)
    assert all((np.diff(priorities[order][strata[order] == n]) > 0).all() for n in range(len(STRATA)))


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
