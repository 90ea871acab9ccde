import numpy as np
import pytest

from verdictd.base.vocabulary import STANDARD_CATEGORIES
from verdictd.quality.maths.confusion import Confusion
from verdictd.quality.maths.shadow import LabelComparison, ShadowEvidence, VerdictPair
from verdictd.training.gate import latency_check, quality_checks, shadow_checks, shortfalls
from verdictd.training.margins import Margins

ACTIVE = Confusion(("benign", *STANDARD_CATEGORIES), np.diag([10_000.0, 800, 800, 800, 800]))
ACTIVE.cells[1:, 0] = 200


def moved(actual, source, target, rows):
    matrix = ACTIVE.cells.copy()
    matrix[actual, source] -= rows
    matrix[actual, target] += rows
    return Confusion(ACTIVE.classes, matrix)


def failed(checks):
    return [check.name for check in checks if check.failed]


@pytest.mark.parametrize(
    ("candidate", "names"),
    [
        (ACTIVE, []),
        (moved(4, 0, 4, 100), []),
        (moved(4, 4, 0, 20), []),
        (moved(4, 4, 0, 21), ["gambling recall at BLOCK"]),
        (moved(4, 4, 0, 800), ["overall recall at BLOCK", "gambling recall at BLOCK"]),
        (moved(0, 0, 1, 10), []),
        (moved(0, 0, 1, 11), ["false-positive rate at BLOCK"]),
        (moved(4, 4, 3, 100), ["adult precision at BLOCK"]),
    ],
)
def test_only_a_change_past_its_margin_fails(candidate, names):
    assert failed(quality_checks(ACTIVE, candidate, "block", STANDARD_CATEGORIES, Margins())) == names


def test_margins_are_configurable():
    assert not failed(
        quality_checks(ACTIVE, moved(4, 4, 0, 50), "block", STANDARD_CATEGORIES, Margins(recall=0.05))
    )
    assert latency_check(10, 16, Margins()).failed
    assert not latency_check(10, 16, Margins(latency=1)).failed


def test_shortfalls_say_how_many_more_are_needed():
    assert shortfalls({"benign": 2995, "adult": 149}, Margins()) == []
    assert shortfalls({"benign": 2000, "adult": 100, "malware": 9}, Margins()) == [
        "2,000 benign sites, 995 short of 2,995",
        "9 malware sites, 20 short of 29",
        "109 harmful sites in all, 40 short of 149",
    ]


def test_shadow_evidence_counts_once_there_is_enough():
    def evidence(decisions, labels):
        traffic = {VerdictPair("ALLOW", "ALLOW"): 99.0, VerdictPair("ALLOW", "BLOCK"): 1.0}
        trial = LabelComparison(labels, {"block": ACTIVE}, {"block": moved(1, 1, 0, 400)})
        return ShadowEvidence("new", "old", decisions, traffic, {"audit": trial})

    assert shadow_checks(evidence(999, 99), Margins()) == []
    assert failed(shadow_checks(evidence(1000, 100), Margins())) == [
        "traffic newly blocked",
        "overall recall at BLOCK",
    ]
