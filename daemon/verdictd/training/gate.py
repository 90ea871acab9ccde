"""The release gate checks that a candidate is no worse than the active model, and that labels can tell.

The models may differ in their categories. Rows of a category that only one has count for both.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from verdictd.base.terminal import notice, print_table
from verdictd.engine.deciding import Snapshot
from verdictd.model.scorer import Model
from verdictd.policy.profile import Profile
from verdictd.policy.rules import Policy
from verdictd.quality.formats import decimal, percent
from verdictd.quality.maths.confusion import ANY, Confusion, ratio
from verdictd.quality.maths.shadow import ShadowEvidence
from verdictd.training.dataset import Dataset
from verdictd.training.judging import LEVELS, judge, rows_to_judge, scoring_time
from verdictd.training.margins import Margins
from verdictd.training.scorecard import Scorecard, print_scorecards

#: Shadow evidence from fewer decisions, or fewer audit labels, is passed over.
_MIN_SHADOW_DECISIONS = 1000
_MIN_SHADOW_LABELS = 100
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Check:
    name: str
    active: float
    candidate: float
    #: This is the worst value that passes: a floor for a `ratio`, a ceiling for the others.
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


@dataclass(frozen=True)
class Comparison:
    #: The active model's comes first. Both are under the first set of thresholds.
    scorecards: list[Scorecard]
    #: The key says what they were measured on.
    checks: dict[str, list[Check]]
    #: These say where the labels are too few to tell.
    shortfalls: list[str]
    #: These count the rows that the candidate blocks and the active model doesn't, and the other way round.
    newly_blocked: dict[str, int]
    no_longer_blocked: dict[str, int]

    def objections(self) -> list[str]:
        """Says why the candidate should not be promoted."""
        too_few = [f"too few labels to tell: {', and '.join(self.shortfalls)}"] if self.shortfalls else []
        return too_few + [
            "{} goes from {} to {}, past the limit of {} ({})".format(check.name, *check.shown, where)
            for where, checks in self.checks.items()
            for check in checks
            if check.failed
        ]

    def figures(self) -> dict[str, Any]:
        """Returns all of it, for JSON."""
        checks = {key: [vars(c) | {"failed": c.failed} for c in each] for key, each in self.checks.items()}
        return vars(self) | {"scorecards": [card.figures() for card in self.scorecards], "checks": checks}

    def print(self) -> None:
        old, new = self.scorecards
        print_scorecards(f"On {old.data_name}, {old.rows:,} rows, at BLOCK", self.scorecards)
        changes = {"newly blocked": self.newly_blocked, "no longer blocked": self.no_longer_blocked}
        rows = ([name, *(f"{count:,}" for count in counts.values())] for name, counts in changes.items())
        print_table(f"Rows that {new.model} treats differently", ["", *old.classes], rows)
        for where, checks in self.checks.items():
            rows = ([check.name, *check.shown, "WORSE" if check.failed else "ok"] for check in checks)
            print_table(f"Margins: {where}", ["", old.model, new.model, "limit", ""], rows)


def compare(
    models: Sequence[Model], policy: Policy, data: Dataset, name: str, margins: Margins
) -> Comparison:
    """`models` are the active one and the candidate."""
    profile_pairs = _distinct_profiles(policy, models)
    all_profiles = [profile for pair in profile_pairs for profile in pair]
    data = rows_to_judge(data, all_profiles, notice)
    snapshots = [Snapshot(policy.without_rules(), model) for model in models]
    before, after = scoring_time(models, data)
    judged_pairs, checks = [], {}
    for pair in profile_pairs:
        rows = rows_to_judge(data, pair, lambda already_said: None)
        old, new = (judge(snapshot, rows, profile) for snapshot, profile in zip(snapshots, pair, strict=True))
        judged_pairs.append((old, new))
        checks["top level" if pair[0].group == "default" else f"group {pair[0].group}"] = [
            check
            for level in LEVELS
            for check in quality_checks(old.matrix(level), new.matrix(level), level, _enabled(pair), margins)
        ]
    next(iter(checks.values())).append(latency_check(before, after, margins))
    old, new = judged_pairs[0]
    was, now = old.predicted("block") > 0, new.predicted("block") > 0
    return Comparison(
        [old.scorecard(name, before), new.scorecard(name, after)],
        checks,
        shortfalls({each: data.site_count(each) for each in ("benign", *_enabled(all_profiles))}, margins),
        newly_blocked=old.data.take(now & ~was).counts,
        no_longer_blocked=old.data.take(was & ~now).counts,
    )


def _distinct_profiles(policy: Policy, models: Sequence[Model]) -> list[list[Profile]]:
    """Returns each model's thresholds at the top level, and in each group that differs outside schedules."""
    bound = (policy.for_model(model.categories).groups for model in models)
    distinct: dict[object, list[Profile]] = {}
    for pair in zip(*(groups.profiles_with(groups.top.place) for groups in bound), strict=True):
        bands = tuple((n, p.treatments[n].block, p.treatments[n].warn) for p in pair for n in p.enabled)
        if bands and bands not in distinct:
            distinct[bands] = [
                Profile(p.group, categories=p.categories, treatments=p.treatments) for p in pair
            ]
    return list(distinct.values())


def _enabled(profiles: Sequence[Profile]) -> list[str]:
    return list(dict.fromkeys(name for profile in profiles for name in profile.enabled))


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
