"""Compares two models on the same rows, under each set of thresholds that a policy has.

The models may differ in their categories. Rows of a category that only one has count for both.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from verdictd.base.terminal import notice, print_table
from verdictd.engine.deciding import Snapshot
from verdictd.model.scorer import Model
from verdictd.policy.profile import Profile
from verdictd.policy.rules import Policy
from verdictd.training.dataset import Dataset
from verdictd.training.gate import Check, latency_check, quality_checks, shortfalls
from verdictd.training.judging import LEVELS, judge, rows_to_judge, scoring_microseconds
from verdictd.training.margins import Margins
from verdictd.training.scorecard import Scorecard, print_scorecards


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


def compare(
    models: Sequence[Model], policy: Policy, data: Dataset, name: str, margins: Margins
) -> Comparison:
    """`models` are the active one and the candidate."""
    profile_pairs = _distinct_profiles(policy, models)
    all_profiles = [profile for pair in profile_pairs for profile in pair]
    data = rows_to_judge(data, all_profiles, notice)
    snapshots = [Snapshot(policy.without_rules(), model) for model in models]
    before, after = scoring_microseconds(models, data)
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


def print_comparison(found: Comparison) -> None:
    old, new = found.scorecards
    print_scorecards(f"On {old.data_name}, {old.rows:,} rows, at BLOCK", found.scorecards)
    changes = {"newly blocked": found.newly_blocked, "no longer blocked": found.no_longer_blocked}
    rows = ([name, *(f"{count:,}" for count in counts.values())] for name, counts in changes.items())
    print_table(f"Rows that {new.model} treats differently", ["", *old.classes], rows)
    for where, checks in found.checks.items():
        rows = ([check.name, *check.shown, "WORSE" if check.failed else "ok"] for check in checks)
        print_table(f"Margins: {where}", ["", old.model, new.model, "limit", ""], rows)
