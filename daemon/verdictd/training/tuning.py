"""From a goal to thresholds, and from those to policy YAML that says what they achieve."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from verdictd.policy.profile import Treatment
from verdictd.quality.formats import decimal, percent
from verdictd.quality.maths.confusion import ANY
from verdictd.training import thresholds
from verdictd.training.ceiling import under_ceiling
from verdictd.training.figures import Figures
from verdictd.training.judging import Judged, Level, judge
from verdictd.training.thresholds import Finding, Sample

#: For restating precision where no other is given.
USUAL_HARM_SHARE = 0.01


@dataclass(frozen=True)
class Request:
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


def tune(judged: Judged, request: Request) -> dict[str, Finding]:
    data, enabled, weight = judged.data, judged.enabled, 1.0
    if request.harm_share and 0 < (good := data.counts["benign"]) < len(data):
        weight = (len(data) - good) / good * (1 - request.harm_share) / request.harm_share
    sample = Sample(data.labels, judged.scores, data.site_numbers, weight)
    if request.max_fpr:
        together = [(name,) for name in enabled] if request.each else [enabled]
        found = (under_ceiling(sample, request.max_fpr, names) for names in together)
        return {name: finding for findings in found for name, finding in findings.items()}
    if request.min_precision:
        goal = thresholds.precision_floor(request.min_precision, request.any_category)
    elif request.min_recall:
        goal = thresholds.recall_floor(request.min_recall, request.any_category)
    else:
        goal = thresholds.least_cost(request.cost_ratio or 1)
    current = {name: getattr(judged.profile.treatments[name], request.level) for name in enabled}
    return thresholds.search(sample, goal, current)


def policy_yaml(judged: Judged, request: Request, findings: Mapping[str, Finding]) -> str:
    """The figures in its comments come from putting the labels through the engine again."""
    data, level, before = judged.data, request.level, judged.profile.treatments
    moved = {name: _moved(before[name], level, f.threshold) for name, f in findings.items() if f.threshold}
    again = judge(judged.snapshot, data, replace(judged.profile, treatments={**before, **moved}))
    harm = request.harm_share or USUAL_HARM_SHARE
    old, new = (
        Figures.of(data.labels, each.predicted(level), data.site_numbers, harm) for each in (judged, again)
    )
    lines = [
        f"# For model {judged.snapshot.model.version}: {request}.",
        f"# From {len(data):,} labels, {percent(1 - new.always_benign_accuracy)} of them harmful.",
        f"# Before: {_overall(old, harm)}",
        f"# After:  {_overall(new, harm)}",
        "categories:",
    ]
    for name, finding in findings.items():
        if name not in moved:
            lines.append(f"  # {name}: {finding.problem}")
            continue
        keys = [
            k for k in ("block", "warn") if k == level or getattr(moved[name], k) != getattr(before[name], k)
        ]
        values = ", ".join(f"{key}: {getattr(moved[name], key):g}" for key in keys)
        found = new.classes[name]
        figures = f"precision {decimal(found.precision.value)}, recall {decimal(found.recall.value)}"
        lines.append(f"  {name}: {{{values}}}  # {figures}, caught {decimal(found.caught.value)}")
    return "\n".join(lines)


def _moved(treatment: Treatment, level: Level, threshold: float) -> Treatment:
    """`warn` can't be above `block`, so the one that was not asked for gives way."""
    if level == "block":
        return replace(treatment, block=threshold, warn=min(treatment.warn, threshold))
    return replace(treatment, warn=threshold, block=max(treatment.block, threshold))


def _overall(figures: Figures, harm: float) -> str:
    return (
        f"{percent(figures.good_sites_refused.value)} of good sites refused "
        f"(up to {percent(figures.good_sites_refused.high)}), "
        f"{percent(figures.classes[ANY].recall.value)} of harm caught, "
        f"precision {decimal(figures.precision_at_harm_share.value)} at {harm * 100:g}% harm."
    )
