"""Runs a file of cases that is kept outside the repository: each is a policy, its files and its verdicts."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
import yaml

from tests.support.needs import outside_data
from verdictd.base.errors import PolicyError


def test_each_case_gives_its_verdicts(policy_of, tmp_path):
    cases = yaml.safe_load(outside_data("cases.yaml").read_text())
    assert cases
    wrong = []
    for case in cases:
        for path in [path for path in tmp_path.rglob("*") if path.is_file()]:
            path.unlink()
        if case.get("refused"):
            with pytest.raises(PolicyError):
                policy_of(case["policy"], case.get("files"))
            continue
        asked = policy_of(case["policy"], case.get("files"))
        zone = ZoneInfo(case["policy"].get("timezone", "UTC"))
        for url, verdict, *more in case["asks"]:
            asker = dict(*more)
            if "at" in asker:
                asker["at"] = datetime.fromisoformat(asker["at"]).replace(tzinfo=zone).isoformat()
            if asked.verdict(url, **asker) != verdict:
                wrong.append((case["name"], url, verdict))
    assert wrong == []
