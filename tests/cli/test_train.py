import json
import subprocess
import sys

import pytest

from tests.support.daemon import verdictd
from tests.support.labelled import labelled_rows, small_model, write_rows
from verdictd.model.artefact import load_model
from verdictd.urls.canonical import parse_url


def listed(*options):
    return json.loads(verdictd("models", "list", "--json", *options).stdout)


def test_files_and_lists_make_a_candidate_with_figures(tmp_path):
    rows, out = labelled_rows(1), tmp_path / "new" / "model.safetensors"
    data = write_rows(tmp_path / "a.csv", [row for row in rows if row[1] != "gambling"])
    (tmp_path / "vice").write_text("".join(f"0.0.0.0 {url}\n" for url, label in rows if label == "gambling"))
    done = verdictd(
        "train", data, f"--list=gambling={tmp_path}/vice", "--from-scratch", "--out", out, "--notes=mine"
    )
    assert done.returncode == 0, done.stderr
    new, shipped = listed()["models"]
    assert (new["version"], new["notes"]) == (load_model(out).version, "mine")
    assert (new["status"], shipped["status"]) == ("candidate", "active")
    assert new["rows"] == pytest.approx(3200, rel=0.15)
    assert new["scorecard"]["rows"] == pytest.approx(400, rel=0.15)
    assert verdictd("models", "add", out, "--state", tmp_path / "other").returncode == 0
    assert listed("--state", tmp_path / "other")["models"][0]["scorecard"] == new["scorecard"]

    assert "so the figures flatter it" in verdictd("evaluate", data, "--model", out).stderr
    refused = verdictd("models", "promote", new["version"], data, f"--list=gambling={tmp_path}/vice")
    assert f"trained on them: {4000 - new['scorecard']['rows']:,}" in refused.stderr


def test_stored_feedback_improves_a_model_without_its_corpus(tmp_path, serve):
    base, _ = small_model(tmp_path)
    daemon, out = serve(), tmp_path / "better.safetensors"
    rows = labelled_rows(2, 300, 30) + [(f"zebrawins{number}.example", "gambling") for number in range(100)]
    assert daemon.post("/v1/feedback", [{"url": url, "label": label} for url, label in rows]).status == 200
    done = verdictd("train", "--feedback", "--base", base, "--state", daemon.state, "--out", out)
    assert done.returncode == 0, done.stderr
    urls = [parse_url("zebrawinsnow.example")]
    assert load_model(out).probabilities(urls)[0, 3] > load_model(base).probabilities(urls)[0, 3]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "give labels"),
        (["missing.csv"], "missing.csv: No such file"),
        (["a.csv", "--validation", "a.csv"], "train and validation splits share"),
        (["a.csv", "--split", "time"], "a.csv:2: a split by time needs a `time` column"),
        (["--list", "a.csv"], "--list takes CLASS=FILE"),
        (["--list", "gamblng=a.csv"], "did you mean 'gambling'"),
        (["a.csv", "--no-register"], "needs --out"),
        (["a.csv", "--out", "."], "is a folder"),
        (["--feedback"], "too few labels"),
    ],
)
def test_mistakes(tmp_path, arguments, message):
    write_rows(tmp_path / "a.csv", labelled_rows(1, 20, 5))
    done = verdictd("train", *arguments, cwd=tmp_path)
    assert (done.returncode, message in done.stderr) == (1, True), done.stderr


def test_only_training_and_plots_need_the_extra(tmp_path):
    data = write_rows(tmp_path / "a.csv", labelled_rows(1, 200, 5))
    hide = "import sys; sys.modules.update(dict.fromkeys(['scipy', 'sklearn', 'matplotlib']))"

    def run(*arguments):
        program = [sys.executable, "-c", f"{hide}; from verdictd.cli.main import main; main()"]
        return subprocess.run([*program, *arguments], capture_output=True, text=True)

    for arguments in (
        ["train", "--help"],
        ["models", "list"],
        ["evaluate", data],
        ["tune", data, "--max-fpr=0.1"],
    ):
        assert run(*arguments).returncode == 0
    refused = run("evaluate", data, "--html", tmp_path / "a.html")
    assert refused.stderr == "verdictd: --html needs the `train` extra: pip install '.[train]'\n"
