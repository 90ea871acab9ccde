import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from verdictd.quality.maths.curves import Curve

ROW = st.tuples(st.booleans(), st.integers(0, 10).map(lambda n: n / 10), st.floats(0.1, 50))


@given(st.lists(ROW, max_size=40))
def test_curves_and_areas_equal_scikit_learn(rows):
    truth, scores, weights = zip(*rows, (True, 0.5, 1), (False, 0.5, 2), strict=True)
    curve, options = Curve.of(truth, scores, weights), {"sample_weight": weights}
    assert curve.roc_auc == pytest.approx(metrics.roc_auc_score(truth, scores, **options))
    assert curve.average_precision == pytest.approx(metrics.average_precision_score(truth, scores, **options))
    roc = np.array(metrics.roc_curve(truth, scores, drop_intermediate=False, **options))[:, 1:]
    np.testing.assert_allclose([curve.false_positive_rate, curve.recall, curve.thresholds], roc)
    precision = metrics.precision_recall_curve(truth, scores, **options)[0]
    np.testing.assert_allclose(curve.precision, precision[-2::-1])


@pytest.mark.parametrize("truth", [[], [False, False]])
def test_an_undefined_area_is_nan(truth):
    curve = Curve.of(truth, [0.5] * len(truth))
    assert math.isnan(curve.roc_auc)
    assert math.isnan(curve.average_precision)


def test_thinning_keeps_the_shape_and_the_end():
    chance = np.random.default_rng(0)
    truth = chance.random(50_000) < 0.3
    curve = Curve.of(truth, chance.normal(2 * truth))
    few = curve.thinned(200)
    assert len(few.thresholds) <= 200
    assert (few.positives, few.negatives) == (curve.positives, curve.negatives)
    assert few.roc_auc == pytest.approx(curve.roc_auc, abs=0.001)
