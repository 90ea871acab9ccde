"""`verdictd train` improves a model with labels, or fits a new one."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from verdictd.base.commands import check_writable, needing_train_extra
from verdictd.base.errors import UserError
from verdictd.base.state_folder import StateFolder
from verdictd.base.terminal import notice, progress_bar
from verdictd.cli.options import (
    AuditOption,
    DatabaseOption,
    FeedbackOption,
    FilesArgument,
    ListsOption,
    StateOption,
)


class SplitBy(StrEnum):
    SITE = "site"
    TIME = "time"


def command(
    files: FilesArgument = None,
    lists: ListsOption = None,
    feedback: FeedbackOption = False,
    include_audit: AuditOption = False,
    validation: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Labels to calibrate on. Default: a tenth of the sites."),
    ] = None,
    test: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Labels to report on. Default: a tenth of the sites.")
    ] = None,
    split: Annotated[SplitBy, typer.Option(help="How to make the splits that are not given.")] = SplitBy.SITE,
    base: Annotated[
        str | None,
        typer.Option(metavar="FILE|VERSION", help="The model to improve. Default: the active one."),
    ] = None,
    from_scratch: Annotated[bool, typer.Option("--from-scratch", help="Start from no model.")] = False,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the model to a file too.")] = None,
    register: Annotated[bool, typer.Option(help="Add the model to the registry, as a candidate.")] = True,
    notes: Annotated[str, typer.Option(help="Kept with the model.")] = "",
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1)] = 0,
    state: StateOption = None,
    database: DatabaseOption = None,
) -> None:
    """Train a candidate model on labelled URLs. What is served does not change until it is promoted."""
    with needing_train_extra("verdictd train"):
        from verdictd.training.fit import fit
    from verdictd.features.models import candidates
    from verdictd.features.models.registry import resolve_model
    from verdictd.model.artefact import load_model, save_model
    from verdictd.store.database import Database
    from verdictd.training.inputs import LabelSources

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
    start = None if from_scratch else load_model(resolve_model(folder, database, base))

    sources, by_time = LabelSources(files, lists, feedback, include_audit), split is SplitBy.TIME
    splits = candidates.read_splits(sources, (validation, test), start, folder, database, by_time=by_time)
    notice(f"Improving model {start.version}" if start else "Training from scratch")
    with progress_bar() as progress, needing_train_extra("verdictd train"):
        model = fit(splits.train, splits.validation, base=start, seed=seed, notes=notes, progress=progress)
    if out:
        save_model(model, out)
    candidates.tell_categories(model, start, splits.train)
    print(f"Trained model {model.version}{f', written to {out}' if out else ''}\n")
    card = candidates.score_test_split(model, splits.test, test.name if test else "its test split")
    if card and out:
        card.save_beside(out)
    if register:
        candidates.register_candidate(model, splits, card, folder, database)
