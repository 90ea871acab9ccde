"""This module shows a decision to users: as the JSON object of the API, and as an explanation in words."""

from typing import Any

from verdictd.engine.deciding import Snapshot
from verdictd.engine.decisions import Decision
from verdictd.engine.receipts import Receipts
from verdictd.model.scorer import Model

_MAX_PARTS = 6


def answer(decision: Decision, snapshot: Snapshot, receipts: Receipts, at: float) -> dict[str, Any]:
    ruling, scores, profile = decision.ruling, decision.scores, decision.profile
    model = snapshot.model.version
    by_category = None if scores is None else {name: scores[column] for name, column in profile.columns}
    body: dict[str, Any] = {
        "id": receipts.issue(decision, model, at),
        "verdict": decision.verdict,
        "category": decision.category,
        "score": decision.score,
        "scores": by_category,
        "reason": ruling.reason,
        "rule": ruling.rule,
        "group": profile.group,
        "url": decision.request.url,
        "model": model,
        "policy": snapshot.policy.version,
    }
    if ruling.feed is not None:
        body["feed"] = ruling.feed
    if decision.verdict != ruling.verdict:
        body["unenforced"] = {"verdict": ruling.verdict, "category": ruling.category}
    if decision.target is not None:
        body["target"] = decision.target.redacted
    return body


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
    if ruling.verdict != "ALLOW" and profile.not_inherited:
        lines.append("inherit: false, so whitelists and overrides from above don't apply here")
    elif ruling.verdict != "ALLOW" and profile.default_block:
        lines.append("overrides for everyone don't apply here")
    return [*lines, f"group: {profile.group}", *(f"schedule: {name}" for name in profile.schedules)]


def _model_lines(decision: Decision, model: Model) -> list[str]:
    profile = decision.profile
    if not profile.enabled:
        return ["model: every category is switched off"]
    scores = dict(zip(profile.categories, decision.scores or (), strict=True))
    category = decision.ruling.category or max(profile.enabled, key=scores.__getitem__)
    treatment = profile.treatments[category]
    limits = f"warn at {treatment.warn:g}, block at {treatment.block:g}"
    influences = model.explain(decision.subject, category)[:_MAX_PARTS]
    return [
        f"model: {category} scores {int(scores[category] * 1000) / 1000:.3f} ({limits})",
        *(f"  {each.effect:+.2f} {each.part}: {each.text[:80]}" for each in influences),
    ]
