import pickle

import numpy as np

from tests.support.quality import NOON, made_up_population
from verdictd.quality.maths.observer import Observations, Observer
from verdictd.quality.maths.sampling import CAPACITIES, HOUR, lowest, strata_of

POPULATION = made_up_population()
ROWS = np.arange(len(POPULATION.actual))


def test_nothing_seen_is_nothing_sent():
    observer = Observer()
    observer.observe(NOON, "model", [], np.empty(0, np.int8), np.empty((0, 4)))
    assert observer.drain() is None


def test_merged_drains_hold_the_lowest_priorities_at_their_true_positions():
    observer, merged = Observer(seed=3), Observations()
    for rows in np.array_split(ROWS, 17):
        POPULATION.show(observer, NOON, rows)
        merged.extend(pickle.loads(pickle.dumps(observer.drain())))
    strata = strata_of(POPULATION.verdicts, POPULATION.scores.max(1))
    assert merged.traffic.tolist() == np.bincount(strata, minlength=len(CAPACITIES)).tolist()
    sample = lowest(merged.sample)
    assert len(sample) == np.minimum(merged.traffic, CAPACITIES).sum()
    for item in sample:
        assert item.url == f"https://site-{np.flatnonzero(strata == item.stratum)[item.position]}.example/"


def test_early_and_late_decisions_have_the_same_chance():
    observer = Observer(seed=4)
    for _ in range(20):
        POPULATION.show(observer, NOON, ROWS)
    seen = observer.drain()
    shares = [item.position / seen.traffic[item.stratum] for item in lowest(seen.sample)]
    assert np.histogram(shares, 4, (0, 1))[0].min() > 0.22 * len(shares)


def test_each_hour_starts_a_new_sample_and_memory_stays_bounded():
    observer, waiting = Observer(seed=5), Observations()
    for hour in range(10):
        POPULATION.show(observer, NOON + hour * HOUR, ROWS)
        drained = observer.drain()
        assert len(drained.sample) > 1500
        assert sum(case.weight for case in drained.shadow_cases) == len(ROWS)
        waiting.extend(drained)
    assert len(waiting.sample) <= 2 * CAPACITIES.sum()
    assert waiting.traffic.sum() == 10 * len(ROWS)
