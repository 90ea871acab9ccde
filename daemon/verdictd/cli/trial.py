"""Holding two models to the same labels, and telling what came of it."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from verdictd.base.errors import UserError
from verdictd.base.state_folder import StateFolder
from verdictd.base.terminal import notice, print_table, working
from verdictd.base.vocabulary import CLASSES
from verdictd.cli.labelled_data import LabelSources
from verdictd.cli.life_cycle import count_looks, trained_rows
from verdictd.cli.scorecards import print_scorecards, scorecard_figures
from verdictd.engine.deciding import Snapshot
from verdictd.engine.policy_tests import run_tests
from verdictd.features.models.looks import Purpose
from verdictd.model.scorer import Model
from verdictd.policy.rules import Policy
from verdictd.quality.formats import decimal, percent
from verdictd.quality.tables.shadow import shadow_evidence
from verdictd.store.database import Database
from verdictd.training.comparison import Comparison, compare
from verdictd.training.dataset import TooFewLabelsError
from verdictd.training.gate import Check, shadow_checks
from verdictd.training.margins import Margins


def hold_trial(
    purpose: Purpose,
    models: Sequence[Model],
    sources: LabelSources,
    policy: Policy,
    margins: Margins,
    state: StateFolder,
    database_url: str | None,
) -> Comparison:
    """On the rows that neither model is known to have been trained on, and on what shadowing showed."""
    if not sources.name:
        sources = LabelSources(None, include_audit=True)
    data = sources.read(state, database_url)
    with Database.opened(state, database_url) as database, database.read() as connection:
        evidence = shadow_evidence(connection, models[1].version, models[0].version)
    seen = trained_rows(data, models, state, database_url)
    if seen.all():
        raise TooFewLabelsError("too few labels to tell: one of the models was trained on every row")
    if seen.any():
        notice(f"Rows left out since one of the models was trained on them: {seen.sum():,}")
    with working("Comparing"):
        found = compare(models, policy, data.take(~seen), sources.name, margins, notice)
    count_looks(state, database_url, purpose, found.scorecards)
    if evidence and (checks := shadow_checks(evidence, margins)):
        return replace(found, checks=found.checks | {"shadow": checks})
    return found


def objections(found: Comparison) -> list[str]:
    """Why the candidate should not be promoted."""
    too_few = [f"too few labels to tell: {', and '.join(found.shortfalls)}"] if found.shortfalls else []
    return too_few + [
        "{} goes from {} to {}, past the limit of {} ({})".format(check.name, *_values(check), where)
        for where, checks in found.checks.items()
        for check in checks
        if check.failed
    ]


def failed_tests(policy: Policy, candidate: Model) -> list[str]:
    """A daemon refuses a policy whose own tests fail, so such a model would hold up every later edit."""
    try:
        run_tests(Snapshot(policy, candidate), time.time())
    except UserError as error:
        return str(error).splitlines()
    return []


def print_trial(found: Comparison) -> None:
    old, new = found.scorecards
    print_scorecards(f"On {old.data_name}, {old.rows:,} rows, at BLOCK", found.scorecards)
    changes = {"newly blocked": found.newly_blocked, "no longer blocked": found.no_longer_blocked}
    rows = ([name, *(f"{count:,}" for count in counts.values())] for name, counts in changes.items())
    print_table(f"Rows that {new.model} treats differently", ["", *CLASSES], rows)
    for where, checks in found.checks.items():
        rows = ([check.name, *_values(check), "WORSE" if check.failed else "ok"] for check in checks)
        print_table(f"Margins: {where}", ["", old.model, new.model, "limit", ""], rows)


def trial_figures(found: Comparison) -> dict[str, Any]:
    checks = {
        where: [vars(c) | {"failed": c.failed} for c in checks] for where, checks in found.checks.items()
    }
    return vars(found) | {"scorecards": list(map(scorecard_figures, found.scorecards)), "checks": checks}


def _values(check: Check) -> list[str]:
    values = check.active, check.candidate, check.limit
    if check.unit == "share":
        return list(map(percent, values))
    return [decimal(value, 3 if check.unit == "ratio" else 1) for value in values]
