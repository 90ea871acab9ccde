import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from verdictd.quality.maths.confusion import ANY, Confusion

CLASSES = "benign", "vaping", "adult", "games", "malware"
TARGETS = *CLASSES[1:], ANY

pytestmark = pytest.mark.filterwarnings("ignore:A single label was found")

rows = st.lists(
    st.tuples(st.integers(0, 4), st.integers(0, 4), st.just(1.0) | st.floats(0.5, 1e4)),
    min_size=1,
    max_size=30,
)


def close(value):
    return pytest.approx(value, nan_ok=True)


@settings(max_examples=60)
@given(rows)
def test_the_matrix_and_its_means_equal_scikit_learns(rows):
    actual, predicted, weights = zip(*rows, strict=True)
    matrix = Confusion.of(CLASSES, actual, predicted, weights)
    given = {"y_true": actual, "y_pred": predicted, "sample_weight": weights}
    assert matrix.cells == close(metrics.confusion_matrix(**given, labels=range(5)))
    assert matrix.accuracy == close(metrics.accuracy_score(**given))
    assert matrix.macro_f1 == close(metrics.f1_score(**given, average="macro"))
    assert matrix.weighted_f1 == close(metrics.f1_score(**given, average="weighted"))


@settings(max_examples=60)
@given(rows, st.sampled_from(TARGETS))
def test_each_targets_ratios_equal_scikit_learns(rows, target):
    actual, predicted, weights = map(np.array, zip(*rows, strict=True))
    counts = Confusion.of(CLASSES, actual, predicted, weights).counts(target)
    sides = [side > 0 if target == ANY else side == CLASSES.index(target) for side in (actual, predicted)]
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        *sides, labels=[True, False], sample_weight=weights, average=None, zero_division=np.nan
    )
    assert (counts.precision, counts.recall, counts.f1) == close((precision[0], recall[0], f1[0]))
    assert counts.false_positive_rate == close(1 - recall[1])


def test_no_labels_leave_every_ratio_undefined():
    matrix = Confusion.of(CLASSES, [], [])
    counts = matrix.counts(ANY)
    ratios = counts.precision, counts.recall, counts.false_positive_rate, counts.f1
    assert all(map(math.isnan, (*ratios, matrix.accuracy, matrix.macro_f1, matrix.weighted_f1)))
