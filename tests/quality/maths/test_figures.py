from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from verdictd.base.vocabulary import STANDARD_CATEGORIES, VERDICTS
from verdictd.engine.decisions import Served
from verdictd.quality.maths.figures import Evidence
from verdictd.quality.maths.labels import LEVELS, LabelledVerdict
from verdictd.quality.maths.sampling import Weighting

CATEGORIES = *STANDARD_CATEGORIES, "vaping"
CLASSES = "benign", *CATEGORIES


def outcome(label, verdict, category=None, reason="model", enabled=CATEGORIES):
    category = None if verdict == "ALLOW" else category
    return LabelledVerdict.of(
        label, Served(0, verdict, category, reason, None, "m", None, CATEGORIES, enabled)
    )


rows = st.lists(
    st.tuples(*map(st.sampled_from, (CLASSES, VERDICTS, CATEGORIES)), st.floats(1, 1e3)),
    min_size=1,
    max_size=30,
)


@settings(max_examples=40)
@given(rows, st.sampled_from(list(LEVELS)), st.booleans())
def test_figures_equal_scikit_learns(rows, level, weighted):
    outcomes = [outcome(*row[:3]) for row in rows]
    weights = np.array([row[3] for row in rows]) if weighted else None
    evidence = (
        Evidence.weighted(outcomes, Weighting(weights, dict.fromkeys(VERDICTS, 1.0), frozenset()))
        if weighted
        else Evidence.counted(Counter(outcomes))
    ).covering(CATEGORIES)
    flagging = {"block": ["BLOCK"], "warn": ["BLOCK", "WARN"]}[level]
    predicted = [category if verdict in flagging else "benign" for _, verdict, category, _ in rows]
    expected = metrics.precision_recall_fscore_support(
        [row[0] for row in rows],
        predicted,
        labels=CATEGORIES,
        sample_weight=weights,
        average=None,
        zero_division=np.nan,
    )
    figures = [evidence.levels[level].figures[name] for name in CATEGORIES]
    found = [(figure.precision.value, figure.recall.value, figure.f1) for figure in figures]
    assert pytest.approx(np.array(expected[:3]), nan_ok=True) == np.array(found).T


def test_the_wrong_category_is_a_miss_for_its_class_and_a_hit_for_any():
    figures = (
        Evidence.counted({outcome("malware", "BLOCK", "phishing"): 1})
        .covering(CATEGORIES)
        .levels["block"]
        .figures
    )
    assert (figures["malware"].recall.value, figures["phishing"].precision.value) == (0, 0)
    assert (figures["any"].recall.value, figures["any"].precision.value) == (1, 1)


@pytest.mark.parametrize(
    ("found", "status"),
    [
        (outcome("unsure", "BLOCK", "adult"), "unsure"),
        (outcome("adult", "ALLOW", enabled=("phishing",)), "category_off"),
        (outcome("benign", "ALLOW", enabled=()), "counted"),
        (outcome("benign", "BLOCK", None, "blacklist"), "refused_by_policy"),
        (outcome("adult", "BLOCK", None, "default"), "refused_by_policy"),
        (outcome("benign", "BLOCK", "games", "feed"), "counted"),
        (outcome("benign", "BLOCK", "any", "feed"), "refused_by_policy"),
        (outcome("games", "ALLOW"), "category_off"),
        (outcome("benign", "BLOCK", "adult", "feed"), "counted"),
        (outcome("adult", "ALLOW", None, "whitelist"), "counted"),
        (outcome("benign", "WARN", "adult", "continued"), "counted"),
    ],
)
def test_a_verdict_that_the_policy_asked_for_is_in_no_ratio(found, status):
    assert found.shown_status == status
    assert Evidence.counted({found: 1}).covering((*CATEGORIES, "games")).levels[
        "warn"
    ].confusion.cells.sum() == (status == "counted")


def test_with_no_label_on_allowed_traffic_the_audit_gives_precision_alone():
    weighting = Weighting(np.ones(2), {"ALLOW": 900, "BLOCK": 1}, frozenset({"ALLOW"}))
    outcomes = [outcome("adult", "BLOCK", "adult"), outcome("benign", "BLOCK", "adult")]
    figure = Evidence.weighted(outcomes, weighting).levels["block"].figures["any"]
    assert figure.precision.value == 0.5
    assert np.isnan([figure.recall.value, figure.false_positive_rate.value, figure.f1]).all()
