"""`verdictd tune` finds thresholds that meet a goal, and prints them as policy YAML."""

import math
from typing import Annotated, Literal

import typer

from verdictd.base.errors import UserError
from verdictd.base.state_folder import StateFolder
from verdictd.cli import options

_GOALS = "Goal (give one)"


def command(
    files: options.LabelFiles = None,
    lists: options.LabelLists = None,
    map_labels: options.MapLabels = None,
    label_column: options.LabelColumn = None,
    feedback: options.Feedback = False,
    include_audit: options.IncludeAudit = False,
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
    level: Annotated[Literal["block", "warn"], typer.Option(help="Which threshold to find.")] = "block",
    model: options.Model = None,
    policy: options.DaemonsPolicy = None,
    state: options.State = None,
    database: options.Database = None,
) -> None:
    """Find each category's threshold for a goal, and print it as policy YAML."""
    from verdictd.features.models.trials import Trials
    from verdictd.training.inputs import LabelSources
    from verdictd.training.label_names import LabelMap
    from verdictd.training.tuning import TuningGoal, print_thresholds

    goals = min_precision, min_recall, cost_ratio, max_fpr
    if goals.count(None) != 3:
        raise UserError("give one goal: --min-precision, --min-recall, --cost-ratio or --max-fpr")
    shares = {"--min-precision": min_precision, "--min-recall": min_recall, "--max-fpr": max_fpr}
    for option, value in (shares | {"--harm-share": harm_share}).items():
        options.check_share(option, value)
    if cost_ratio is not None and not 0 < cost_ratio < math.inf:
        raise UserError("--cost-ratio must be a number above 0")

    folder = StateFolder.at(state)
    sources = LabelSources(
        files, lists, feedback, include_audit, LabelMap.of_options(map_labels, label_column)
    )
    trials = Trials(sources, policy, folder, database)
    judged = trials.judge(model)
    trials.record("tune", judged.scorecard(sources.name))
    print_thresholds(judged, TuningGoal(level, *goals, each, any_category, harm_share))
