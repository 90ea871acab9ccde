"""What `train`, `evaluate`, `tune` and `models` all do before and after their own work."""

import getpass
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from verdictd.base.errors import UserError
from verdictd.base.state_folder import StateFolder
from verdictd.base.terminal import notice, working
from verdictd.cli.labelled_data import LabelSources

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from verdictd.features.models.looks import Purpose
    from verdictd.model.scorer import Model
    from verdictd.policy.rules import Policy
    from verdictd.store.database import Database
    from verdictd.training.dataset import Dataset
    from verdictd.training.judging import Judged
    from verdictd.training.scorecard import Scorecard

OwnPolicyOption = Annotated[
    Path | None,
    typer.Option(
        "--policy",
        envvar="VERDICTD_POLICY",
        metavar="FILE",
        help="Default: the one that the daemon last loaded.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]

_TRAIN_EXTRA = ("matplotlib", "scipy", "sklearn")


@contextmanager
def needing_train_extra(what: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in _TRAIN_EXTRA:
            raise
        raise UserError(f"{what} needs the `train` extra: pip install '.[train]'") from None


def check_writable(path: Path) -> None:
    """So that a slip in an output's name shows before the long work, not after it."""
    if path.is_dir():
        raise UserError(f"{path} is a folder; name a file")
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise UserError(f"{path} can't be written")


def actor() -> str:
    """Who the history names."""
    try:
        return os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"uid {os.getuid()}"


@contextmanager
def opened_registry(state: StateFolder, database_url: str | None) -> Iterator["Database"]:
    """The database, with the shipped model registered as a daemon's start would have it."""
    from verdictd.features.models.releases import adopt_shipped
    from verdictd.store.database import Database

    with Database.opened(state, database_url) as database:
        if note := adopt_shipped(database):
            notice(note)
        yield database


def count_looks(
    state: StateFolder, database_url: str | None, purpose: "Purpose", cards: Sequence["Scorecard"]
) -> None:
    """A failure to record them loses no result."""
    from verdictd.features.models.looks import record_look
    from verdictd.store.database import Database

    try:
        with Database.opened(state, database_url) as database, database.write() as connection:
            for card in cards:
                record_look(connection, purpose, card)
    except (UserError, OSError) as error:
        notice(f"The figures were not kept in the registry: {error}")


def check_share(option: str, value: float | None) -> None:
    if value is not None and not 0 < value < 1:
        raise UserError(f"{option} must lie between 0 and 1: write 0.01 for one in a hundred")


def operators_policy(path: Path | None, state: StateFolder) -> "Policy":
    """The file named, or else the policy that the daemon of this state folder last accepted."""
    from verdictd.features.offline.snapshot import daemons_policy
    from verdictd.policy.loader import load_policy

    if path or not state.last_good_policy.exists():
        return load_policy(path, state)
    policy = daemons_policy(state)
    notice(f"Using the thresholds that the daemon last loaded, in {state.root}")
    return policy


def trained_rows(
    data: "Dataset", models: Sequence["Model"], state: StateFolder, database_url: str | None
) -> "NDArray[np.bool_]":
    """The rows that the registry knows one of the models to have been trained on."""
    import numpy as np

    from verdictd.features.models.registry import trained_on
    from verdictd.store.database import Database

    with Database.opened(state, database_url) as database, database.read() as connection:
        return np.isin(data.keys, np.concatenate([trained_on(connection, each.version) for each in models]))


def judge_sources(
    sources: LabelSources, model: str | None, policy: "Policy", state: StateFolder, database_url: str | None
) -> "Judged":
    """The labels, put through the engine under the policy's top-level thresholds alone."""
    from verdictd.engine.deciding import Snapshot
    from verdictd.features.offline.snapshot import chosen_model
    from verdictd.training.judging import fit_to_judge, judge

    snapshot = Snapshot(policy.without_rules(), chosen_model(state, database_url, model))
    data = fit_to_judge(sources.read(state, database_url), policy.top_level.enabled, notice)
    with suppress(UserError, OSError):  # judging needs no registry
        if flattering := trained_rows(data, [snapshot.model], state, database_url).sum():
            notice(f"The model was trained on {flattering:,} of these rows, so the figures flatter it")
    with working(f"Deciding {len(data):,} URLs"):
        return judge(snapshot, data)
