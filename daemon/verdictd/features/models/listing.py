"""Prints what the registry holds, for `verdictd models list` and `show`."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from verdictd.base.terminal import print_json, print_table
from verdictd.features.models import registry
from verdictd.features.models.looks import all_looks
from verdictd.quality.formats import decimal, percent
from verdictd.quality.maths.confusion import ANY
from verdictd.quality.maths.shadow import ShadowEvidence
from verdictd.quality.tables.shadow import shadow_evidence
from verdictd.store import history
from verdictd.training.scorecard import print_scorecards


def print_versions(connection: sa.Connection, *, json: bool) -> None:
    versions, test_sets = registry.list_versions(connection), _test_sets(connection)
    if json:
        print_json({"models": list(map(_plain, versions)), "test_sets": test_sets})
        return
    rows = (
        [each.version, each.status, each.trained_at[:10], f"{each.rows:,}", each.fingerprint, each.notes]
        for each in versions
    )
    print_table("Models", ["version", "status", "trained", "rows", "fingerprint", "notes"], rows, "<<<><<")
    if cards := [each.scorecard for each in versions if each.scorecard]:
        print_scorecards("Latest figures at BLOCK; they compare only on the same data and thresholds", cards)
    if test_sets:
        rows = (
            [t["fingerprint"], t["name"], f"{t['rows']:,}", str(t["looks"]), t["last"]] for t in test_sets
        )
        print_table("Test sets", ["data", "name", "rows", "looks", "last"], rows, "<<>><")
    if len(cards) < len(versions):
        print("A model gets its figures from: verdictd evaluate --model VERSION FILE")


def print_version(connection: sa.Connection, version: str | None, *, json: bool) -> None:
    """Prints all that is known of the version named, or else of the active one."""
    found = registry.describe(connection, version)
    looks = [look for look in all_looks(connection) if look.scorecard.model == found.version]
    changes = [c for c in history.changes(connection) if c.kind == "model" and found.version in c.summary]
    evidence = shadow_evidence(connection, found.version)
    shadowing = _shadowing(evidence) if evidence else None
    if json:
        judged = [{"purpose": purpose, **card.figures()} for purpose, card in looks]
        changed = [change._asdict() for change in changes]
        print_json(_plain(found) | {"looks": judged, "shadow": shadowing, "history": changed})
        return
    facts = {
        "status": found.status,
        "trained": found.trained_at,
        "on": f"{found.rows:,} rows, fingerprint {found.fingerprint}",
        "registered": f"{_when(found.registered_at)} ({found.origin})",
        "notes": found.notes,
    }
    print_table(f"Model {found.version}", ["", ""], facts.items(), "<<")
    if looks:
        rows = ([_when(c.at), purpose, c.fingerprint, c.data_name, f"{c.rows:,}"] for purpose, c in looks)
        print_table("Judged", ["when", "by", "data", "name", "rows"], rows, "<<<<")
        print_scorecards("At BLOCK, in that order", [card for _, card in looks])
    if shadowing:
        _print_shadowing(shadowing)
    rows = ([_when(change.at), change.actor, change.summary] for change in changes)
    print_table("History", ["when", "who", "what"], rows, "<<<")


def _when(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M} UTC"


def _plain(model: registry.ModelVersion) -> dict[str, Any]:
    return model._asdict() | {"scorecard": model.scorecard and model.scorecard.figures()}


def _test_sets(connection: sa.Connection) -> list[dict[str, Any]]:
    """Counts the looks by fingerprint, so that renaming or reordering a file doesn't make it new."""
    found: dict[str, dict[str, Any]] = {}
    for _, card in all_looks(connection):
        looks = found.get(card.fingerprint, {}).get("looks", 0) + 1
        about = {"fingerprint": card.fingerprint, "name": card.data_name, "rows": card.rows}
        found[card.fingerprint] = about | {"looks": looks, "last": _when(card.at)}
    return list(found.values())


def _shadowing(evidence: ShadowEvidence) -> dict[str, Any]:
    trials = [
        {"source": source, "labels": trial.labels, "model": model}
        | {name: getattr(counts, name) for name in ("precision", "recall", "false_positive_rate")}
        for source, trial in evidence.trials.items()
        for model, counts in zip((evidence.active, evidence.version), trial.counts(ANY), strict=True)
    ]
    shares = {
        name: getattr(evidence, name) for name in ("disagreement", "newly_blocked", "no_longer_blocked")
    }
    return {"against": evidence.active, "decisions": evidence.compared, "traffic": shares, "labelled": trials}


def _print_shadowing(found: Mapping[str, Any]) -> None:
    title = f"Shadowing {found['against']}: {found['decisions']:,} live decisions"
    shares = ([name.replace("_", " "), percent(share)] for name, share in found["traffic"].items())
    print_table(title, ["", ""], shares)
    if found["labelled"]:
        rows = (
            [
                *(t["source"], t["model"], f"{t['labels']:,}"),
                *(decimal(t["precision"]), decimal(t["recall"]), percent(t["false_positive_rate"])),
            ]
            for t in found["labelled"]
        )
        headings = ["source", "model", "labels", "precision", "recall", "false positives"]
        print_table("On labelled decisions, at BLOCK", headings, rows, "<<")
