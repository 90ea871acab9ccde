"""Finds thresholds for the goal of `verdictd tune`, and writes policy YAML that says what they achieve."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

from verdictd.base.errors import UserError
from verdictd.base.terminal import notice
from verdictd.quality.formats import decimal, percent
from verdictd.quality.maths.confusion import ANY
from verdictd.training import thresholds
from verdictd.training.figures import Figures
from verdictd.training.judging import Judged, Level, judge
from verdictd.training.thresholds import Finding, Sample

#: Precision is restated for this share where no other is given.
_USUAL_HARM_SHARE = 0.01


@dataclass(frozen=True)
class TuningGoal:
    """One of the four goals is set."""

    level: Level = "block"
    min_precision: float | None = None
    min_recall: float | None = None
    cost_ratio: float | None = None
    max_fpr: float | None = None
    each: bool = False
    any_category: bool = False
    harm_share: float | None = None

    def __str__(self) -> str:
        if self.max_fpr:
            whom = "by each category" if self.each else "in all"
            return f"at most {self.max_fpr * 100:g}% of good sites refused {whom}, with 95% confidence"
        traffic = f", where {self.harm_share * 100:g}% is harmful" if self.harm_share else ""
        if self.cost_ratio:
            return f"least cost if a wrong refusal costs {self.cost_ratio:g} misses{traffic}"
        goal = f"precision {self.min_precision:g}" if self.min_precision else f"recall {self.min_recall:g}"
        return f"{goal} or more{', under any category' if self.any_category else ''}{traffic}"


def print_thresholds(judged: Judged, wanted: TuningGoal) -> None:
    """Raises `UserError` if no category has one."""
    findings = _find(judged, wanted)
    problems: dict[str, list[str]] = {}
    for name, finding in findings.items():
        if finding.threshold is None:
            problems.setdefault(finding.problem, []).append(name)
    lines = [f"{', '.join(names)}: {problem}" for problem, names in problems.items()]
    if all(finding.threshold is None for finding in findings.values()):
        raise UserError("\n".join(f"no threshold for {line}" for line in lines))
    print(_policy_yaml(judged, wanted, findings))
    for line in lines:
        notice(f"No threshold for {line}")


def _find(judged: Judged, wanted: TuningGoal) -> dict[str, Finding]:
    data, enabled, weight = judged.data, judged.enabled, 1.0
    if wanted.harm_share and 0 < (good := data.counts["benign"]) < len(data):
        weight = (len(data) - good) / good * (1 - wanted.harm_share) / wanted.harm_share
    sample = Sample(data.classes, data.labels, judged.scores, data.site_numbers, weight)
    if wanted.max_fpr:
        together = [(name,) for name in enabled] if wanted.each else [enabled]
        found = (thresholds.under_ceiling(sample, wanted.max_fpr, names) for names in together)
        return {name: finding for findings in found for name, finding in findings.items()}
    if wanted.min_precision:
        goal = thresholds.precision_floor(wanted.min_precision, wanted.any_category)
    elif wanted.min_recall:
        goal = thresholds.recall_floor(wanted.min_recall, wanted.any_category)
    else:
        goal = thresholds.least_cost(wanted.cost_ratio or 1)
    return thresholds.search(sample, goal, judged.profile, wanted.level)


def _policy_yaml(judged: Judged, wanted: TuningGoal, findings: Mapping[str, Finding]) -> str:
    """The figures in its comments come from putting the labels through the engine again."""
    data, level, before = judged.data, wanted.level, judged.profile.treatments
    new_thresholds = {name: each.threshold for name, each in findings.items() if each.threshold}
    again = judge(judged.snapshot, data, thresholds.moved(judged.profile, level, new_thresholds))
    harm = wanted.harm_share or _USUAL_HARM_SHARE
    old, new = judged.figures(level, harm), again.figures(level, harm)
    lines = [
        f"# For model {judged.snapshot.model.version}: {wanted}.",
        f"# From {len(data):,} labels, {percent(1 - new.always_benign_accuracy)} of them harmful.",
        f"# Before: {_overall(old, harm)}",
        f"# After:  {_overall(new, harm)}",
        "categories:",
    ]
    for name, finding in findings.items():
        if name not in new_thresholds:
            lines.append(f"  # {name}: {finding.problem}")
            continue
        was, now = vars(before[name]), vars(again.profile.treatments[name])
        keys = [key for key in ("block", "warn") if key == level or now[key] != was[key]]
        values = ", ".join(f"{key}: {now[key]:g}" for key in keys)
        quoted = name if name.replace("-", "").isalpha() else json.dumps(name, ensure_ascii=False)
        found = new.classes[name]
        figures = f"precision {decimal(found.precision.value)}, recall {decimal(found.recall.value)}"
        lines.append(f"  {quoted}: {{{values}}}  # {figures}, caught {decimal(found.caught.value)}")
    return "\n".join(lines)


def _overall(figures: Figures, harm: float) -> str:
    return (
        f"{percent(figures.good_sites_refused.value)} of good sites refused "
        f"(up to {percent(figures.good_sites_refused.high)}), "
        f"{percent(figures.classes[ANY].recall.value)} of harm caught, "
        f"precision {decimal(figures.precision_at_harm_share.value)} at {harm * 100:g}% harm."
    )
