import json

import pytest
from sklearn import metrics

from tests.support.daemon import verdictd
from tests.support.labelled import labelled_rows, write_rows
from verdictd.training.dataset import STANDARD_CLASSES

ROWS = [*labelled_rows(3, 300, 50), ("10.0.0.7/x.exe", "malware")]


def test_the_figures_are_those_of_the_verdicts_that_check_gives(tmp_path):
    policy = tmp_path / "policy.yaml"
    policy.write_text("thresholds: {block: 0.5, warn: 0.1}\ncategories: {gambling: {block: 0.3}}\n")
    checked = verdictd("check", "--json", "--policy", policy, "-", stdin="\n".join(url for url, _ in ROWS))
    decisions, actual = list(map(json.loads, checked.stdout.splitlines())), [label for _, label in ROWS]
    policy.write_text(f"{policy.read_text()}blacklist: [{ROWS[0][0]}]\nmode: monitor\n")  # neither may count
    done = verdictd("evaluate", write_rows(tmp_path / "a.csv", ROWS), "--policy", policy, "--json", "-")
    found = json.loads(done.stdout)
    for level, verdicts in (("block", ["BLOCK"]), ("warn", ["BLOCK", "WARN"])):
        predicted = [d["category"] if d["verdict"] in verdicts else "benign" for d in decisions]
        figures = found["levels"][level]
        assert (
            figures["confusion"]
            == metrics.confusion_matrix(actual, predicted, labels=STANDARD_CLASSES).tolist()
        )
        assert figures["macro_f1"] == pytest.approx(metrics.f1_score(actual, predicted, average="macro"))
        assert figures["always_benign_accuracy"] == pytest.approx(300 / 501)
    scores = [(d.get("scores") or {}).get("adult", 0) for d in decisions]
    area = metrics.roc_auc_score([label == "adult" for label in actual], scores)
    assert found["curves"]["adult"]["roc_auc"] == pytest.approx(area, abs=0.01)


def test_rows_that_can_count_in_no_figure_are_left_out(tmp_path):
    (tmp_path / "policy.yaml").write_text("categories: {adult: {enabled: false}}\n")
    (tmp_path / "a.csv").write_text(
        "url,label,source\na.example,benign,\nb.example,adult,\nc.example,benign,model-labelled\n"
    )
    done = verdictd(
        "evaluate", "a.csv", "--policy=policy.yaml", "--json=a.json", "--html=a.html", cwd=tmp_path
    )
    found = json.loads((tmp_path / "a.json").read_text())
    assert found["data"]["rows"] == 1
    assert found["levels"]["block"]["classes"]["any"]["recall"]["value"] is None
    assert "nan" not in done.stdout.lower().split()
    assert "Warning" not in done.stderr


def test_each_look_at_a_test_set_is_counted_under_any_name(tmp_path):
    verdictd("evaluate", write_rows(tmp_path / "a.csv", ROWS))
    verdictd("tune", write_rows(tmp_path / "b.csv", ROWS[::-1]), "--max-fpr", "0.1")
    listed = json.loads(verdictd("models", "list", "--json").stdout)
    assert [each["looks"] for each in listed["test_sets"] if each["rows"] == len(ROWS)] == [2]


def test_the_report_loads_nothing_and_keeps_hostile_text_as_text(tmp_path, page):
    hostile = "<img src=x onerror=alert(1)>[red]\x1b[2J"
    rows = [{"url": f"{url}/<script>", "label": label, "source": hostile} for url, label in ROWS]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    done = verdictd("evaluate", "a.jsonl", "--html", "a.html", cwd=tmp_path)
    assert "[red]\\x1b[2J" in done.stdout
    assert "\x1b" not in done.stdout

    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto((tmp_path / "a.html").as_uri())
    assert [url for url in asked if not url.startswith("data:")] == [page.url]
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 3
    assert page.locator("script, a").count() == 0
    assert "<img src=x onerror=alert(1)>" in page.inner_text("main")
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390
