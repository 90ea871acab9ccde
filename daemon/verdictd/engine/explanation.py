"""Why a URL got its verdict, in words: the rule with its file and line, or what moved the score."""

from verdictd.engine.decisions import Decision
from verdictd.model.scorer import Model

_MOST_PARTS = 6


def explain(decision: Decision, model: Model) -> list[str]:
    ruling, profile = decision.ruling, decision.profile
    lines = [] if decision.target is None else [f"judged by the URL inside it, {decision.target.redacted}"]
    if ruling.origin is not None:
        source = ruling.reason if ruling.feed is None else f"feed {ruling.feed}"
        lines.append(f"{source}: the entry {ruling.rule} at {ruling.origin}")
    elif ruling.rule is not None:
        lines.append(f"rule: {ruling.rule}")
    elif ruling.reason == "default":
        lines.append("default: block, and no whitelist entry covers it")
    elif ruling.reason == "local":
        lines.append("a local host, which the model does not judge")
    elif (url := decision.subject).address and not url.path:
        lines.append("an IP address alone, which is no evidence of harm")
    else:
        lines += _model_lines(decision, model)
    if ruling.reason == "continued":
        lines.append("the client chose to continue past the warning")
    elif decision.verdict != ruling.verdict:
        lines.append(f"mode {profile.mode}: {ruling.verdict} is recorded but not enforced")
    return [*lines, f"group: {profile.group}"]


def _model_lines(decision: Decision, model: Model) -> list[str]:
    profile = decision.profile
    if not profile.enabled:
        return ["model: every category is switched off"]
    scores = dict(zip(profile.categories, decision.scores or (), strict=True))
    category = decision.ruling.category or max(profile.enabled, key=scores.__getitem__)
    treatment = profile.treatments[category]
    limits = f"warn at {treatment.warn:g}, block at {treatment.block:g}"
    influences = model.explain(decision.subject, category)[:_MOST_PARTS]
    return [
        f"model: {category} scores {int(scores[category] * 1000) / 1000:.3f} ({limits})",
        *(f"  {each.effect:+.2f} {each.part}: {each.text[:80]}" for each in influences),
    ]
