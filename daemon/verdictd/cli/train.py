"""`verdictd train` improves a model with labels, or fits a new one."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from verdictd.base.commands import check_writable, needing_train_extra
from verdictd.base.errors import UserError
from verdictd.base.state_folder import StateFolder
from verdictd.cli import options


def command(
    files: options.LabelFiles = None,
    lists: options.LabelLists = None,
    map_labels: options.MapLabels = None,
    label_column: options.LabelColumn = None,
    feedback: options.Feedback = False,
    include_audit: options.IncludeAudit = False,
    validation: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Labels to calibrate on. Default: a tenth of the sites."),
    ] = None,
    test: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Labels to report on. Default: a tenth of the sites.")
    ] = None,
    split: Annotated[Literal["site", "time"], typer.Option(help="How to make splits not given.")] = "site",
    base: Annotated[
        str | None,
        typer.Option(metavar="FILE|VERSION", help="The model to improve. Default: the active one."),
    ] = None,
    from_scratch: Annotated[bool, typer.Option("--from-scratch", help="Start from no model.")] = False,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the model to a file too.")] = None,
    register: Annotated[bool, typer.Option(help="Add the model to the registry, as a candidate.")] = True,
    notes: Annotated[str, typer.Option(help="Kept with the model.")] = "",
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1)] = 0,
    state: options.State = None,
    database: options.Database = None,
) -> None:
    """Train a candidate model on labelled URLs. What is served does not change until it is promoted."""
    with needing_train_extra("verdictd train"):
        from verdictd.features.models import candidates
    from verdictd.features.offline.snapshot import chosen_model
    from verdictd.store.database import Database
    from verdictd.training.inputs import LabelSources
    from verdictd.training.label_names import LabelMap

    if base and from_scratch:
        raise UserError("give --base or --from-scratch, not both")
    if not (register or out):
        raise UserError("--no-register needs --out, or the model would be lost")
    folder = StateFolder.at(state)
    # Whatever would lose the model at the end should fail now.
    if out:
        check_writable(out)
    if register:
        with Database.opened(folder, database):
            pass
    start = None if from_scratch else chosen_model(folder, database, base)
    sources = LabelSources(
        files, lists, feedback, include_audit, LabelMap.of_options(map_labels, label_column)
    )
    by_time = split == "time"
    splits = candidates.read_splits(sources, (validation, test), start, folder, database, by_time=by_time)
    model, card = candidates.train(splits, start, seed, notes, out, test.name if test else "its test split")
    if register:
        candidates.register(model, splits, card, folder, database)
