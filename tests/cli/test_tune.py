import json

import pytest

from tests.support.daemon import verdictd
from tests.support.labelled import labelled_rows, small_model, write_rows
from verdictd.base.vocabulary import STANDARD_CATEGORIES


@pytest.mark.parametrize("level", ["block", "warn"])
def test_the_yaml_is_a_policy_that_meets_the_goal(tmp_path, level):
    given = write_rows(tmp_path / "a.csv", labelled_rows(4)), "--model", small_model(tmp_path)[0]

    def tuned(*goal):
        done = verdictd("tune", *given, *goal, "--level", level)
        (tmp_path / "policy.yaml").write_text(done.stdout)
        assert done.stdout.count(f"{level}: ") == 4, done
        found = verdictd("evaluate", *given, "--policy", tmp_path / "policy.yaml", "--json", "-")
        return json.loads(found.stdout)["levels"][level]

    assert tuned("--max-fpr", "0.005")["good_sites_refused"]["value"] < 0.005
    classes = tuned("--min-recall", "0.8")["classes"]
    assert all(classes[name]["recall"]["low"] >= 0.8 for name in STANDARD_CATEGORIES)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--max-fpr", "0.001"], "too few labels: 100 benign sites, 2,895 short of 2,995"),
        (["--min-precision", "0.99"], "too few labels: 5 adult sites"),
        (["--cost-ratio", "10"], "too few labels"),
        ([], "give one goal"),
        (["--min-recall", "0.5", "--max-fpr", "0.1"], "give one goal"),
        (["--min-precision", "95"], "between 0 and 1"),
        (["--cost-ratio", "nan"], "above 0"),
    ],
)
def test_no_yaml_is_printed_where_no_threshold_is_known(tmp_path, arguments, message):
    done = verdictd("tune", write_rows(tmp_path / "a.csv", labelled_rows(4, 100, 5)), *arguments)
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr
