"""`verdictd models list` and `show`."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from verdictd.base.state_folder import StateFolder
from verdictd.base.terminal import print_json, print_table
from verdictd.cli.life_cycle import JsonOption, opened_registry
from verdictd.cli.options import DatabaseOption, StateOption

if TYPE_CHECKING:
    from verdictd.features.models.looks import Look
    from verdictd.features.models.registry import ModelVersion
    from verdictd.quality.maths.shadow import ShadowEvidence


def list_models(json: JsonOption = False, state: StateOption = None, database: DatabaseOption = None) -> None:
    """Every registered model with its latest figures, and how often each test set has been looked at."""
    from verdictd.cli.scorecards import print_scorecards
    from verdictd.features.models.looks import looks_by_data
    from verdictd.features.models.registry import list_versions

    with opened_registry(StateFolder.at(state), database) as opened, opened.read() as connection:
        versions, looks = list_versions(connection), looks_by_data(connection)
    test_sets = [_test_set(each) for each in looks.values()]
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


def show(
    version: Annotated[str | None, typer.Argument(help="Default: the active model.")] = None,
    json: JsonOption = False,
    state: StateOption = None,
    database: DatabaseOption = None,
) -> None:
    """One model: where it came from, each time that it was judged, its shadowing and its history."""
    from verdictd.cli.scorecards import print_scorecards, scorecard_figures
    from verdictd.features.models import registry
    from verdictd.features.models.looks import all_looks
    from verdictd.quality.tables.shadow import shadow_evidence
    from verdictd.store import history

    with opened_registry(StateFolder.at(state), database) as opened, opened.read() as connection:
        found = registry.describe(connection, version)
        looks = [look for look in all_looks(connection) if look.scorecard.model == found.version]
        changes = [c for c in history.changes(connection) if c.kind == "model" and found.version in c.summary]
        evidence = shadow_evidence(connection, found.version)
    shadowing = _shadowing(evidence) if evidence else None
    if json:
        judged = [{"purpose": purpose, **scorecard_figures(card)} for purpose, card in looks]
        print_json(
            _plain(found) | {"looks": judged, "shadow": shadowing, "history": [c._asdict() for c in changes]}
        )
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
    print_table(
        "History", ["when", "who", "what"], ([_when(c.at), c.actor, c.summary] for c in changes), "<<<"
    )


def _when(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M} UTC"


def _plain(model: "ModelVersion") -> dict[str, Any]:
    from verdictd.cli.scorecards import scorecard_figures

    return model._asdict() | {"scorecard": model.scorecard and scorecard_figures(model.scorecard)}


def _test_set(looks: Sequence["Look"]) -> dict[str, Any]:
    last = looks[-1].scorecard
    about = {"fingerprint": last.fingerprint, "name": last.data_name, "rows": last.rows}
    return about | {"looks": len(looks), "last": _when(last.at)}


def _shadowing(evidence: "ShadowEvidence") -> dict[str, Any]:
    from verdictd.quality.maths.confusion import ANY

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
    from verdictd.quality.formats import decimal, percent

    title = f"Shadowing {found['against']}: {found['decisions']:,} live decisions"
    print_table(
        title, ["", ""], ([name.replace("_", " "), percent(x)] for name, x in found["traffic"].items())
    )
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
