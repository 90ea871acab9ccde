"""Two models on the same rows, under each set of thresholds that a policy has."""

from collections.abc import Sequence
from dataclasses import dataclass

from verdictd.base.vocabulary import CATEGORIES
from verdictd.engine.deciding import Snapshot
from verdictd.model.scorer import Model
from verdictd.policy.rules import Policy
from verdictd.training.dataset import Dataset
from verdictd.training.gate import Check, latency_check, quality_checks, shortfalls
from verdictd.training.inputs import Notice
from verdictd.training.judging import LEVELS, fit_to_judge, judge, scoring_microseconds, threshold_sets
from verdictd.training.margins import Margins
from verdictd.training.scorecard import Scorecard


@dataclass(frozen=True)
class Comparison:
    #: The active model's, then the candidate's, under the first set of thresholds.
    scorecards: list[Scorecard]
    #: By what they were measured on.
    checks: dict[str, list[Check]]
    #: Where the labels are too few to tell.
    shortfalls: list[str]
    #: Rows that the candidate blocks and the active model doesn't, and the other way round.
    newly_blocked: dict[str, int]
    no_longer_blocked: dict[str, int]


def compare(
    models: Sequence[Model], policy: Policy, data: Dataset, name: str, margins: Margins, notice: Notice
) -> Comparison:
    """`models` are the active one and the candidate."""
    profiles = threshold_sets(policy)
    enabled = [each for each in CATEGORIES if any(each in profile.enabled for profile in profiles)]
    data = fit_to_judge(data, enabled, notice)
    snapshots = [Snapshot(policy.without_rules(), model) for model in models]
    before, after = times = scoring_microseconds(models, data)
    pairs, checks = [], {}
    for profile in profiles:
        rows = fit_to_judge(data, profile.enabled, lambda already_said: None)
        old, new = (judge(snapshot, rows, profile) for snapshot in snapshots)
        pairs.append((old, new))
        checks["top level" if profile.group == "default" else f"group {profile.group}"] = [
            check
            for level in LEVELS
            for check in quality_checks(old.matrix(level), new.matrix(level), level, profile.enabled, margins)
        ]
    next(iter(checks.values())).append(latency_check(before, after, margins))
    sites = {each: data.site_count(each) for each in ("benign", *enabled)}
    old, new = pairs[0]
    was, now = old.predicted("block") > 0, new.predicted("block") > 0
    return Comparison(
        [judged.scorecard(name, time) for judged, time in zip((old, new), times, strict=True)],
        checks,
        shortfalls(sites, margins),
        newly_blocked=old.data.take(now & ~was).counts,
        no_longer_blocked=old.data.take(was & ~now).counts,
    )
