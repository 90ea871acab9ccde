import signal
import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests.support.needs import eventually, program
from tests.support.quality import POLICY

CASINO = "https://casino.example/"
ANY_BLOCK = {"category": "any", "level": "block", "window": "1h"}


def test_labels_show_at_once_and_survive_a_kill(serve):
    daemon = serve(POLICY)
    served = daemon.decide(CASINO)
    assert daemon.post("/v1/feedback", {"url": CASINO + "a", "label": "benign"}).json() == {"accepted": 1}
    assert daemon.metric("verdictd_precision", **ANY_BLOCK) == 0
    assert daemon.metric("verdictd_recall", **ANY_BLOCK) is None
    daemon.stop(signal.SIGKILL)
    daemon.start()
    assert eventually(lambda: daemon.metric("verdictd_labels", window="1h")) == 1
    daemon.post("/v1/feedback", [{**served, "label": "gambling"}])
    assert daemon.metric("verdictd_precision", **ANY_BLOCK) == 0.5

    figures = daemon.get("/v1/quality").json()["feedback"]["1h"]
    gambling = figures["block"]["categories"]["gambling"]
    assert gambling["counts"] == {"tp": 1, "fp": 1, "fn": 0, "tn": 0}
    assert gambling["precision"] == pytest.approx(
        {"value": 0.5, "low": 0.0945, "high": 0.9055, "labels": 2}, abs=1e-4
    )
    assert figures["block"]["categories"]["adult"]["precision"]["value"] is None
    assert (list(figures["by_reason"]), list(figures["by_model"])) == (["blacklist"], [served["model"]])


def test_the_audit_is_exact_across_workers_and_its_metrics_pass_promtool(serve):
    daemon = serve(POLICY, "--workers", 2)
    for number in range(40):
        daemon.decide(f"{CASINO}{number}" if number % 4 else f"https://news.example/{number}")
    items = daemon.get("/v1/audit").json()["items"]
    assert [item.keys() for item in items] == [{"id", "url"}] * 40
    daemon.post("/v1/feedback", [{**item, "label": "gambling"} for item in items])
    assert daemon.metric("verdictd_recall", source="audit", **ANY_BLOCK) == pytest.approx(0.75)
    assert daemon.metric("verdictd_labels", source="feedback") == 0
    text = daemon.get("/metrics").text
    assert "example" not in text
    check = subprocess.run(
        [program("promtool"), "check", "metrics"], input=text, text=True, capture_output=True
    )
    assert check.returncode == 0, check.stderr


def test_refusals(serve):
    daemon = serve(POLICY)
    label = {"url": CASINO, "label": "benign"}
    assert daemon.post("/v1/feedback", label, {}).status == 401
    assert [daemon.get(path, {}).status for path in ("/v1/quality", "/v1/audit")] == [401, 401]
    assert [daemon.get(f"/v1/audit?limit={n}").status for n in ("0", "x", "10001", "1")] == [
        400,
        400,
        400,
        200,
    ]
    assert [daemon.post("/v1/feedback", body).status for body in (b"{", 7, [[]], [label] * 10_001)] == [
        400
    ] * 3 + [413]
    assert daemon.post("/v1/feedback", []).json() == {"accepted": 0}
    with closing(sqlite3.connect(daemon.state / "verdictd.db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        reply = daemon.post("/v1/feedback", label)
        assert (reply.status, "Retry-After" in reply.headers) == (503, True)
        assert daemon.metric("verdictd_labels") == 0
    assert daemon.post("/v1/feedback", label).status == 200
