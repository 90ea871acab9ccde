"""A decision as users see it: the JSON object of the API and of `verdictd check --json`."""

from typing import Any

from verdictd.engine.deciding import Snapshot
from verdictd.engine.decisions import Decision
from verdictd.engine.receipts import Receipts


def answer(decision: Decision, snapshot: Snapshot, receipts: Receipts, at: float) -> dict[str, Any]:
    request, _, verdict, ruling, scores, profile, target = decision
    model = snapshot.model.version
    by_category = None if scores is None else dict(zip(profile.categories, scores, strict=True))
    body: dict[str, Any] = {
        "id": receipts.issue(decision, model, at),
        "verdict": verdict,
        "category": decision.category,
        "score": decision.score,
        "scores": by_category,
        "reason": ruling.reason,
        "rule": ruling.rule,
        "group": profile.group,
        "url": request.url,
        "model": model,
        "policy": snapshot.policy.version,
    }
    if ruling.feed is not None:
        body["feed"] = ruling.feed
    if verdict != ruling.verdict:
        body["unenforced"] = {"verdict": ruling.verdict, "category": ruling.category}
    if target is not None:
        body["target"] = target.redacted
    return body
