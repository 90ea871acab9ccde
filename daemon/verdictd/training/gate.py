"""The release gate checks that a candidate is no worse than the active model, and that labels can tell."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from verdictd.quality.formats import decimal, percent
from verdictd.quality.maths.confusion import ANY, Confusion, ratio
from verdictd.quality.maths.shadow import ShadowEvidence
from verdictd.training.margins import Margins

#: Shadow evidence from fewer decisions, or fewer audit labels, is passed over.
_MIN_SHADOW_DECISIONS = 1000
_MIN_SHADOW_LABELS = 100
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Check:
    name: str
    active: float
    candidate: float
    #: The worst value that passes: a floor for a `ratio`, a ceiling for the others.
    limit: float
    unit: Literal["ratio", "share", "microseconds"]

    @property
    def failed(self) -> bool:
        """A figure that is undefined for either model fails nothing."""
        excess = self.candidate - self.limit
        return (-excess if self.unit == "ratio" else excess) > _ROUNDING

    @property
    def shown(self) -> list[str]:
        """Returns the active model's value, the candidate's and the limit, as text."""
        values = self.active, self.candidate, self.limit
        if self.unit == "share":
            return list(map(percent, values))
        return [decimal(value, 3 if self.unit == "ratio" else 1) for value in values]


def quality_checks(
    active: Confusion, candidate: Confusion, level: str, categories: Sequence[str], margins: Margins
) -> list[Check]:
    """Precision is strict. Recall counts a refusal under any category, since that is what protects."""
    at = f"at {level.upper()}"
    before, after = (matrix.counts(ANY).false_positive_rate for matrix in (active, candidate))
    rise = margins.false_positives if level == "block" else margins.false_warnings
    checks = [Check(f"false-positive rate {at}", before, after, before + rise, "share")]
    for target in (ANY, *categories):
        name = "overall" if target == ANY else target
        before, after = (matrix.counts(target).precision for matrix in (active, candidate))
        checks.append(Check(f"{name} precision {at}", before, after, before - margins.precision, "ratio"))
        before, after = (_caught(matrix, target) for matrix in (active, candidate))
        checks.append(Check(f"{name} recall {at}", before, after, before - margins.recall, "ratio"))
    return checks


def latency_check(active: float, candidate: float, margins: Margins) -> Check:
    return Check("latency, µs a URL", active, candidate, active * (1 + margins.latency), "microseconds")


def shadow_checks(evidence: ShadowEvidence, margins: Margins) -> list[Check]:
    """Live traffic holds the sites that nobody has labelled, and its audit has true weights."""
    checks = []
    if evidence.compared >= _MIN_SHADOW_DECISIONS:
        checks.append(
            Check("traffic newly blocked", 0, evidence.newly_blocked, margins.newly_blocked, "share")
        )
    trial = evidence.trials.get("audit")
    if trial and trial.labels >= _MIN_SHADOW_LABELS:
        checks += quality_checks(trial.active["block"], trial.candidate["block"], "block", (), margins)
    return checks


def shortfalls(sites: Mapping[str, int], margins: Margins) -> list[str]:
    """Says where the labels are too few to tell. `sites` counts them for benign and each category in use."""
    found = {f"{name} sites": count for name, count in sites.items()}
    needed = dict.fromkeys(found, margins.sites_per_category) | {"benign sites": margins.good_sites}
    found["harmful sites in all"] = sum(sites.values()) - sites["benign"]
    needed["harmful sites in all"] = margins.harmful_sites
    return [
        f"{found[name]:,} {name}, {need - found[name]:,} short of {need:,}"
        for name, need in needed.items()
        if found[name] < need
    ]


def _caught(matrix: Confusion, target: str) -> float:
    if target == ANY:
        return matrix.counts(ANY).recall
    row = matrix.cells[matrix.classes.index(target)]
    return ratio(float(row[1:].sum()), float(row.sum()))
