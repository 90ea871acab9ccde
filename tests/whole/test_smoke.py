"""One pass through every library that verdictd uses. `make lowest` runs it with their oldest releases."""

import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from tests.support.console import JUNIOR, Operator, school_policy
from tests.support.daemon import verdictd
from tests.support.labelled import labelled_rows, write_rows
from tests.support.needs import ROOT, eventually
from verdictd.cli.main import COMMANDS, build_app


def test_every_command_has_help_and_the_policy_s_commands_work():
    app, runner = build_app(list(COMMANDS)), CliRunner()
    for name in COMMANDS:
        assert "Usage:" in runner.invoke(app, [name, "--help"], catch_exceptions=False).output
    assert runner.invoke(app, ["serve", "--workers", "0"], catch_exceptions=False).exit_code == 2
    assert "blacklist" in json.loads(runner.invoke(app, ["policy", "schema"]).output)["properties"]
    assert verdictd("policy", "check", ROOT / "policies/school.yaml").returncode == 0


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_a_daemon_decides_stores_shows_and_is_backed_up(serve, tmp_path, request, kind):
    options = ("--database", request.getfixturevalue("postgres").new_database()) if kind != "sqlite" else ()
    daemon = serve(school_policy(tmp_path).replace("lure.example]", "{regex: lure}]"), *options)
    decision = daemon.decide("http://bücher.example/lure", client=JUNIOR)
    assert decision["verdict"] == "BLOCK"
    sent = {"id": decision["id"], "url": decision["url"], "label": "phishing"}
    assert [daemon.post("/v1/feedback", sent).status for _ in range(2)] == [200, 200]
    assert daemon.metric("verdictd_labels", source="feedback", window="1h") == 1
    operator = Operator(daemon)
    eventually(lambda: "/lure" in operator.get("log").text)
    for page in ("", "models", "history", "review", "reports", "overrides", "quality", "what-if"):
        assert operator.get(page).status == 200
    stored = ("--state", daemon.state, *options)
    assert verdictd("tokens", "create", "desk", "--role", "viewer", *stored).returncode == 0
    assert verdictd("state", "backup", tmp_path / "state.tar.gz", *stored).returncode == 0
    assert daemon.metric("verdictd_database_up") == 1


def test_a_model_is_trained_and_plotted(tmp_path):
    data, model = write_rows(tmp_path / "rows.csv", labelled_rows(1)), tmp_path / "model.safetensors"
    assert verdictd("train", data, "--from-scratch", "--out", model).returncode == 0
    assert verdictd("evaluate", data, "--model", model, "--html", tmp_path / "report.html").returncode == 0
    assert "svg" in (tmp_path / "report.html").read_text()


def test_a_worker_loads_no_library_that_only_the_coordinator_needs():
    code = "import sys, verdictd.worker.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pydantic", "sqlalchemy", "yaml"} & set(loaded)
