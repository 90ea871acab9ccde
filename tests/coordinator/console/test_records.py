"""The pages that only show things, in states that a young daemon doesn't reach."""

from dataclasses import replace

import numpy as np

from tests.support.console import Operator, words
from tests.support.labelled import small_model
from verdictd.base.state_folder import StateFolder
from verdictd.coordinator.console.rendering import Renderer
from verdictd.features.models.registry import ModelVersion
from verdictd.model.artefact import SHIPPED, load_model, save_model
from verdictd.quality.maths.confusion import Confusion
from verdictd.quality.maths.drift import Drift
from verdictd.quality.maths.figures import Evidence
from verdictd.quality.maths.shadow import LabelComparison, ShadowEvidence, VerdictPair
from verdictd.store.database import Database
from verdictd.store.history import record_change
from verdictd.training.dataset import STANDARD_CLASSES
from verdictd.training.scorecard import Scorecard

CLASSES = "benign", "phishing", "malware", "adult", "gambling"
#: One good site in ten is blocked, and nothing else is wrong.
CONFUSION = np.diag([9, 1, 1, 1, 1]) + np.diag([1, 0, 0, 0], 1)


def rendered(template, **context):
    common = {"session": None, "demo": False, "categories": load_model(SHIPPED).categories}
    return words(Renderer(lambda: None).page(template, 200, **common, **context))


def test_a_scorecard_and_a_shadow():
    card = Scorecard("new", 0, "week.csv", "", STANDARD_CLASSES, CONFUSION.tolist(), 1)
    trial = LabelComparison(
        14, {"block": Confusion(CLASSES, np.eye(5))}, {"block": Confusion(CLASSES, CONFUSION)}
    )
    traffic = {VerdictPair("ALLOW", "ALLOW"): 3, VerdictPair("ALLOW", "BLOCK"): 1}
    page = rendered(
        "models.html",
        versions=[ModelVersion("new", "shadow", 0, "trained", "2027-01-01", 5, "", "", card)],
        serving="old",
        waiting=None,
        pinned=None,
        shadow=ShadowEvidence("new", "old", 4, traffic, {"audit": trial}),
        changes=[],
    )
    assert "10.0% Trained; judged on 14 rows of week.csv" in page
    assert "Newly blocked25.0%" in page
    assert "100.0% → 80.0%" in page


def test_drift_shows_without_labels():
    drift = Drift(True, {"adult": 0.5, "any": 0.01}, {"adult": True, "any": False}, {}, {})
    view = {"source": "feedback", "window": "1h", "level": "block", "category": "any"}
    page = rendered("quality.html", view=view, windows=["1h"], evidence=Evidence({}), drift=drift)
    assert "adult shifted PSI 0.500 any steady PSI 0.010" in page


def test_the_history_goes_back_page_by_page(serve):
    daemon = serve()
    with Database.opened(StateFolder(daemon.state)) as database, database.write() as connection:
        for number in range(150):
            record_change(connection, "ann", "token", f"Change {number}.")
    operator = Operator(daemon)
    first = operator.get("history", kind="token")
    second = operator.get("history", kind="token", start=first.text.partition("start=")[2].partition('"')[0])
    shown = [part.partition(".")[0] for page in (first, second) for part in words(page).split("Change ")[1:]]
    assert shown == [str(number) for number in reversed(range(150))]


def test_a_pinned_older_model_is_told_of_the_newer(serve, tmp_path):
    model = load_model(small_model(tmp_path)[0])
    save_model(replace(model, info=replace(model.info, trained_at="2020-01-01")), tmp_path / "old.model")
    operator = Operator(serve("{}", "--model", tmp_path / "old.model"))
    assert f"A newer model waits. This release ships {load_model(SHIPPED).version}" in words(
        operator.get("models")
    )
