import numpy as np
import pytest

from benchmarks.drift_simulation import SHIFTS, simulate
from tests.support.quality import made_up_population
from verdictd.base.vocabulary import STANDARD_CATEGORIES
from verdictd.quality.maths.drift import histogram, measure_drift


def traffic(allowed, blocked):
    verdicts = np.repeat(np.array([0, 2], np.int8), [allowed, blocked])
    return histogram(verdicts, np.repeat([[0.01] * 4, [0.9, 0, 0, 0]], [allowed, blocked], 0))


def test_a_steady_week_is_quiet_and_a_real_shift_alerts():
    assert simulate(made_up_population(), 3, 2000) == {"steady week": 0, **dict.fromkeys(SHIFTS, 1)}


def test_a_young_model_is_measured_against_its_first_decisions_but_never_alerts():
    first = traffic(990, 10)
    drift = measure_drift(STANDARD_CATEGORIES, {5: first, 6: traffic(5000, 5000)}, first, 6)
    assert (drift.ready, any(drift.detected.values())) == (False, False)
    assert drift.psi["phishing"] > 1
    assert drift.reference["BLOCK"] == 0.01


def test_a_day_that_is_like_the_same_day_a_week_ago_is_no_drift():
    days = {day * 24: traffic(20_000, 4000 if day % 7 == 0 else 100) for day in range(15)}
    assert not any(measure_drift(STANDARD_CATEGORIES, days, days[0], 14 * 24).detected.values())
    days[7 * 24] = days[24]
    assert measure_drift(STANDARD_CATEGORIES, days, days[0], 14 * 24).detected["verdicts"]


def test_the_index_is_the_usual_one():
    drift = measure_drift(
        STANDARD_CATEGORIES, {0: traffic(90_000, 10_000), 48: traffic(70_000, 30_000)}, traffic(1, 0), 48
    )
    assert drift.psi["verdicts"] == pytest.approx(0.2 * np.log(3) - 0.2 * np.log(7 / 9), rel=1e-3)


def test_no_traffic_is_no_figure():
    drift = measure_drift(STANDARD_CATEGORIES, {}, traffic(0, 0), 100)
    assert np.isnan([*drift.psi.values(), *drift.current.values()]).all()
