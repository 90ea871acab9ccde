import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from verdictd.base.vocabulary import STANDARD_CATEGORIES as CATEGORIES
from verdictd.coordinator.console.what_if import charts, what_if
from verdictd.engine.decisions import Served
from verdictd.policy.profile import Profile, Treatment
from verdictd.quality.maths.confusion import Confusion
from verdictd.quality.maths.curves import Curve
from verdictd.quality.maths.labels import Label, LabelledScores

CLASSES, TARGETS = ("benign", *CATEGORIES), (*CATEGORIES, "any")
SCORE = st.integers(1, 99).map(lambda hundredths: hundredths / 100)


def label(name, scores, verdict="ALLOW", category=None, reason="model"):
    return Label(
        "https://a.example/",
        name,
        0,
        Served(0, verdict, category, reason, None, "m", scores, CATEGORIES, CATEGORIES),
    )


@given(
    st.lists(st.tuples(st.sampled_from(CLASSES), st.tuples(*[SCORE] * 4))), st.sampled_from(TARGETS), SCORE
)
def test_the_slider_agrees_with_a_policy_that_has_that_threshold(rows, target, threshold):
    labelled = LabelledScores([label(*row) for row in rows], np.arange(1.0, len(rows) + 1))
    blocks = {name: threshold if target in (name, "any") else 0.85 for name in CATEGORIES}
    moved = Profile(treatments={name: Treatment(block=block, warn=block) for name, block in blocks.items()})
    predicted = [CLASSES.index(moved.judge(scores)[1] or "benign") for _, scores in rows]
    expected = Confusion.of(
        CLASSES, [CLASSES.index(name) for name, _ in rows], predicted, labelled.weights
    ).counts(target)
    assert what_if(labelled, Profile(), "block", target, threshold).then == pytest.approx(expected)


def test_what_a_list_decided_stays():
    low, high = (0, 0, 0.1, 0), (0, 0, 0.7, 0)
    rows = [label("adult", low, "BLOCK", "adult", "feed"), label("benign", high, reason="whitelist")]
    labelled = LabelledScores([*rows, label("benign", high)], np.array([1.0, 10, 100]))
    result = what_if(labelled, Profile(), "block", "adult", 0.5)
    assert (result.now, result.then) == ((1, 0, 0, 110), (1, 100, 0, 10))
    assert [shift[:4] for shift in result.shifts] == [(False, True, 100, 1)]


def test_the_marks_lie_where_the_thresholds_cut():
    curve = Curve.of([True, True, False, False], [0.9, 0.5, 0.5, 0.1], [1, 1, 1, 99])
    roc, tradeoff = charts(curve, (0.95, 0.5))
    assert roc.marks == [None, (0.5, 1)]  # 1% is half-way from 0.01% to 100%
    assert tradeoff.marks == [None, (1, 2 / 3)]
    assert charts(Curve.of([True], [0.5]), (0.5, 0.5)) == []
