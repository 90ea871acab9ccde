"""`verdictd evaluate`: judge a model on labelled URLs."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from verdictd.base.errors import UserError
from verdictd.base.state_folder import StateFolder
from verdictd.base.terminal import notice, print_table
from verdictd.base.text import printable
from verdictd.cli.labelled_data import AuditOption, FeedbackOption, FilesArgument, LabelSources, ListsOption
from verdictd.cli.life_cycle import (
    check_share,
    check_writable,
    count_looks,
    judge_sources,
    needing_train_extra,
    operators_policy,
)
from verdictd.cli.options import DatabaseOption, ModelOption, StateOption, StatePolicyOption

if TYPE_CHECKING:
    from verdictd.training.evaluation import Evaluation


def command(
    files: FilesArgument = None,
    lists: ListsOption = None,
    feedback: FeedbackOption = False,
    include_audit: AuditOption = False,
    model: ModelOption = None,
    policy: StatePolicyOption = None,
    json: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the figures as JSON; - for standard output.")
    ] = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a report with plots.")] = None,
    harm_share: Annotated[
        float, typer.Option(help="Restate precision for traffic of which this share is harmful.")
    ] = 0.01,
    scorecard: Annotated[
        bool,
        typer.Option("--scorecard", help="Save the main figures beside --model FILE, to travel with it."),
    ] = False,
    state: StateOption = None,
    database: DatabaseOption = None,
) -> None:
    """Judge a model on labelled URLs, through the engine, under a policy's thresholds."""
    from verdictd.features.models.registry import names_a_file
    from verdictd.policy.loader import load_policy
    from verdictd.training.evaluation import evaluate

    check_share("--harm-share", harm_share)
    if scorecard and not (model and names_a_file(model)):
        raise UserError("--scorecard needs --model FILE")
    if html:
        with needing_train_extra("--html"):
            from verdictd.training.report import render_report
    to_output = str(json) == "-"
    for path in filter(None, (html, None if to_output else json)):
        check_writable(path)

    folder, sources = StateFolder.at(state), LabelSources(files, lists, feedback, include_audit)
    thresholds = operators_policy(policy, folder) if state else load_policy(policy)
    judged = judge_sources(sources, model, thresholds, folder, database)
    evaluation = evaluate(judged, sources.name, harm_share)
    card = judged.scorecard(sources.name, evaluation.latency.model_batched)
    count_looks(folder, database, "evaluate", [card])
    if model and scorecard:
        card.save_beside(Path(model))
    if html:
        html.write_text(render_report(evaluation), "utf-8")
        notice(f"Wrote {html}")
    if to_output:
        sys.stdout.buffer.write(evaluation.to_json())
        return
    if json:
        json.write_bytes(evaluation.to_json())
        notice(f"Wrote {json}")
    _print(evaluation)


def _print(evaluation: "Evaluation") -> None:
    from verdictd.training.tables import tables_of

    data = evaluation.data
    print(f"Model {evaluation.model} on {printable(data.name)}: {data.rows:,} rows of {data.sites:,} sites.")
    print("Under a figure stands its 95% interval.\n")
    for table in tables_of(evaluation).values():
        if table.rows:
            print_table(*table)
