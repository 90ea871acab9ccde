"""`verdictd train`: improve a model with labels, or fit a new one."""

import gc
import tempfile
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from verdictd.base.errors import UserError
from verdictd.base.state_folder import StateFolder
from verdictd.base.terminal import notice, print_table, progress_bar
from verdictd.base.vocabulary import CLASSES
from verdictd.cli.labelled_data import AuditOption, FeedbackOption, FilesArgument, LabelSources, ListsOption
from verdictd.cli.life_cycle import actor, check_writable, needing_train_extra, opened_registry
from verdictd.cli.options import DatabaseOption, StateOption

if TYPE_CHECKING:
    from verdictd.model.scorer import Model
    from verdictd.training.scorecard import Scorecard
    from verdictd.training.splits import Splits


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
    from verdictd.features.models.registry import resolve_model
    from verdictd.model.artefact import load_model, save_model
    from verdictd.store.database import Database
    from verdictd.training.splits import make_splits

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

    gc.disable()  # millions of rows, and no cycle among them
    by_time = split is SplitBy.TIME
    data = LabelSources(files, lists, feedback, include_audit).read(folder, database, timed=by_time)
    given = [LabelSources([path]).read(folder, None) if path else None for path in (validation, test)]
    splits = make_splits(data, *given, by_time=by_time)
    gc.freeze()
    gc.enable()
    _describe(splits, len(data) + sum(len(part) for part in given if part))

    notice(f"Improving model {start.version}" if start else "Training from scratch")
    with progress_bar() as progress, needing_train_extra("verdictd train"):
        model = fit(splits.train, splits.validation, base=start, seed=seed, notes=notes, progress=progress)
    with tempfile.TemporaryDirectory() as scratch:
        path = out or Path(scratch, "model.safetensors")
        save_model(model, path)
        print(f"Trained model {model.version}{f', written to {out}' if out else ''}\n")
        card = _test(model, splits, test.name if test else "its test split")
        if card and out:
            card.save_beside(out)
        if register:
            _register(path, splits, card, folder, database)


def _describe(splits: "Splits", rows: int) -> None:
    print_table(
        "Splits",
        ["", "rows", "sites", *CLASSES, "fingerprint"],
        (
            [
                name,
                *(f"{n:,}" for n in (len(data), len(set(data.sites)), *data.counts.values())),
                data.fingerprint,
            ]
            for name, data in splits.named.items()
        ),
    )
    if dropped := rows - sum(map(len, splits.named.values())):
        why = "as local hosts or unclear wrapped links, or since their site is in an earlier split"
        notice(f"Rows left out {why}: {dropped:,}")


def _test(model: "Model", splits: "Splits", name: str) -> "Scorecard | None":
    if splits.test is None:
        return None
    from verdictd.cli.scorecards import print_scorecards
    from verdictd.engine.deciding import Snapshot
    from verdictd.policy.loader import load_policy
    from verdictd.training.judging import fit_to_judge, judge, scoring_microseconds

    data = fit_to_judge(splits.test, CLASSES[1:], notice)
    judged = judge(Snapshot(load_policy(None).without_rules(), model), data)
    card = judged.scorecard(name, *scoring_microseconds([model], data))
    print_scorecards(f"On {name}, at the default BLOCK threshold", [card])
    return card


def _register(
    path: Path, splits: "Splits", card: "Scorecard | None", state: StateFolder, database_url: str | None
) -> None:
    import numpy as np

    from verdictd.features.models import looks, registry

    seen = np.concatenate([splits.train.keys, splits.validation.keys])
    with opened_registry(state, database_url) as database:
        version = registry.register(database, path, "trained", actor(), seen)
        if card:
            with database.write() as connection:
                looks.record_look(connection, "train", card)
    print(f"Registered {version} as a candidate. To release it: verdictd models promote {version} [FILE]...")
