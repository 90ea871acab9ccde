"""`verdictd tune`: find thresholds that meet a goal, and print them as policy YAML."""

import math
from enum import StrEnum
from typing import Annotated

import typer

from verdictd.base.errors import UserError
from verdictd.base.state_folder import StateFolder
from verdictd.base.terminal import notice
from verdictd.cli.labelled_data import AuditOption, FeedbackOption, FilesArgument, LabelSources, ListsOption
from verdictd.cli.life_cycle import OwnPolicyOption, check_share, count_looks, judge_sources, operators_policy
from verdictd.cli.options import DatabaseOption, ModelOption, StateOption

_GOALS = "Goal (give one)"


class Threshold(StrEnum):
    BLOCK = "block"
    WARN = "warn"


def command(
    files: FilesArgument = None,
    lists: ListsOption = None,
    feedback: FeedbackOption = False,
    include_audit: AuditOption = False,
    min_precision: Annotated[
        float | None, typer.Option(help="Refuse all that this precision allows.", rich_help_panel=_GOALS)
    ] = None,
    min_recall: Annotated[
        float | None, typer.Option(help="Refuse no more than this recall needs.", rich_help_panel=_GOALS)
    ] = None,
    cost_ratio: Annotated[
        float | None,
        typer.Option(help="One wrong block costs as much as so many misses.", rich_help_panel=_GOALS),
    ] = None,
    max_fpr: Annotated[
        float | None,
        typer.Option(help="The share of good sites refused, with 95% confidence.", rich_help_panel=_GOALS),
    ] = None,
    each: Annotated[
        bool, typer.Option("--each", help="Hold each category to --max-fpr, rather than all together.")
    ] = False,
    any_category: Annotated[
        bool,
        typer.Option("--any-category", help="Count a harmful URL refused under another category as right."),
    ] = False,
    harm_share: Annotated[
        float | None,
        typer.Option(help="Weight the labels as if this share were harmful. Default: as they are."),
    ] = None,
    level: Annotated[Threshold, typer.Option(help="Which threshold to find.")] = Threshold.BLOCK,
    model: ModelOption = None,
    policy: OwnPolicyOption = None,
    state: StateOption = None,
    database: DatabaseOption = None,
) -> None:
    """Find each category's threshold for a goal, and print it as policy YAML."""
    from verdictd.training.judging import scoring_microseconds
    from verdictd.training.tuning import Request, policy_yaml, tune

    if [min_precision, min_recall, cost_ratio, max_fpr].count(None) != 3:
        raise UserError("give one goal: --min-precision, --min-recall, --cost-ratio or --max-fpr")
    shares = {"--min-precision": min_precision, "--min-recall": min_recall, "--max-fpr": max_fpr}
    for option, value in (shares | {"--harm-share": harm_share}).items():
        check_share(option, value)
    if cost_ratio is not None and not 0 < cost_ratio < math.inf:
        raise UserError("--cost-ratio must be a number above 0")

    folder, sources = StateFolder.at(state), LabelSources(files, lists, feedback, include_audit)
    judged = judge_sources(sources, model, operators_policy(policy, folder), folder, database)
    request = Request(
        level.value, min_precision, min_recall, cost_ratio, max_fpr, each, any_category, harm_share
    )
    findings = tune(judged, request)
    card = judged.scorecard(sources.name, *scoring_microseconds([judged.snapshot.model], judged.data))
    count_looks(folder, database, "tune", [card])

    problems: dict[str, list[str]] = {}
    for name, finding in findings.items():
        if finding.threshold is None:
            problems.setdefault(finding.problem, []).append(name)
    lines = [f"{', '.join(names)}: {problem}" for problem, names in problems.items()]
    if all(finding.threshold is None for finding in findings.values()):
        raise UserError("\n".join(f"no threshold for {line}" for line in lines))
    print(policy_yaml(judged, request, findings))
    for line in lines:
        notice(f"No threshold for {line}")
