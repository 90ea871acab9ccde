"""`verdictd evaluate` judges a model on labelled URLs."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from verdictd.base.commands import check_writable, needing_train_extra
from verdictd.base.errors import UserError
from verdictd.base.state_folder import StateFolder
from verdictd.base.terminal import notice
from verdictd.cli import options


def command(
    files: options.LabelFiles = None,
    lists: options.LabelLists = None,
    map_labels: options.MapLabels = None,
    label_column: options.LabelColumn = None,
    feedback: options.Feedback = False,
    include_audit: options.IncludeAudit = False,
    model: options.Model = None,
    policy: options.StatePolicy = None,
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
    state: options.State = None,
    database: options.Database = None,
) -> None:
    """Judge a model on labelled URLs, through the engine, under a policy's thresholds."""
    from verdictd.features.models.registry import names_a_file
    from verdictd.features.models.trials import Trials
    from verdictd.training.evaluation import evaluate
    from verdictd.training.inputs import LabelSources
    from verdictd.training.label_names import LabelMap
    from verdictd.training.tables import print_evaluation

    options.check_share("--harm-share", harm_share)
    if scorecard and not (model and names_a_file(model)):
        raise UserError("--scorecard needs --model FILE")
    if html:
        with needing_train_extra("--html"):
            from verdictd.training.evaluation_page import render_page
    to_output = str(json) == "-"
    for path in filter(None, (html, None if to_output else json)):
        check_writable(path)

    folder = StateFolder.at(state)
    sources = LabelSources(
        files, lists, feedback, include_audit, LabelMap.of_options(map_labels, label_column)
    )
    trials = Trials(sources, policy, folder, database, or_daemons=bool(state))
    judged = trials.judge(model)
    evaluation = evaluate(judged, sources.name, harm_share)
    card = judged.scorecard(sources.name, evaluation.latency.model_batched)
    trials.record("evaluate", card)
    if model and scorecard:
        card.save_beside(Path(model))
    if html:
        html.write_text(render_page(evaluation), "utf-8")
        notice(f"Wrote {html}")
    if to_output:
        sys.stdout.buffer.write(evaluation.to_json())
        return
    if json:
        json.write_bytes(evaluation.to_json())
        notice(f"Wrote {json}")
    print_evaluation(evaluation)
