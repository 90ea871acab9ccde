import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from verdictd.base.vocabulary import VERDICTS
from verdictd.policy.profile import Profile, Treatment

NAMES = ("vaping", "adult", "phishing")
SCORE = st.sampled_from([0.0, 0.3, 0.6, 0.85, 1.0]) | st.floats(0, 1)
TREATMENT = st.builds(lambda on, a, b: Treatment(on, max(a, b), min(a, b)), st.booleans(), SCORE, SCORE)


@given(st.tuples(*[TREATMENT] * 3), st.lists(st.tuples(*[SCORE] * 3), max_size=8))
def test_rows_are_judged_as_single_scores_are(treatments, rows):
    profile = Profile(categories=NAMES, treatments=dict(zip(NAMES, treatments, strict=True)))
    verdicts, columns = profile.judge_rows(np.array(rows).reshape(-1, 3))
    judged = [(VERDICTS[v], (*NAMES, None)[c]) for v, c in zip(verdicts, columns, strict=True)]
    assert judged == [profile.judge(row) for row in rows]


def test_moving_a_threshold_switches_nothing_on_and_moves_no_other():
    treatments = {"vaping": Treatment(enabled=False), "adult": Treatment(), "phishing": Treatment()}
    moved = Profile(categories=NAMES, treatments=treatments).with_thresholds({"vaping": 0.1, "adult": 0.3})
    assert moved.judge([0.9, 0.3, 0.7]) == ("BLOCK", "adult")
    assert moved.judge([0.9, 0.2, 0.7]) == ("WARN", "phishing")
