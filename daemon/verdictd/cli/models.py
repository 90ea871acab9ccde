"""`verdictd models`: the registry of models, and which of them serves."""

from pathlib import Path
from typing import Annotated

import typer

from verdictd.base.errors import UserError
from verdictd.base.state_folder import StateFolder
from verdictd.cli import model_comparison, model_listing
from verdictd.cli.life_cycle import actor, check_writable, opened_registry
from verdictd.cli.options import DatabaseOption, StateOption

command = typer.Typer(no_args_is_help=True, help="List, compare, shadow, promote and roll back models.")
command.command("list")(model_listing.list_models)
command.command("show")(model_listing.show)
command.command("compare")(model_comparison.compare)
command.command("promote")(model_comparison.promote)


@command.command()
def rollback(
    reason: Annotated[str, typer.Option(help="Kept in the history.")] = "",
    state: StateOption = None,
    database: DatabaseOption = None,
) -> None:
    """Go back to the model that was active before the latest promotion."""
    from verdictd.features.models.releases import roll_back

    folder = StateFolder.at(state)
    with opened_registry(folder, database) as opened:
        left, restored = roll_back(opened, folder, actor(), reason.strip())
    print(f"Model {restored} is active again, in place of {left}.")


@command.command()
def shadow(
    model: Annotated[str | None, typer.Argument(metavar="[FILE|VERSION]", help="The candidate.")] = None,
    stop: Annotated[bool, typer.Option("--stop", help="Stop shadowing.")] = False,
    state: StateOption = None,
    database: DatabaseOption = None,
) -> None:
    """Have the daemon score live traffic with a candidate too. No verdict changes."""
    from verdictd.features.models import registry, releases

    if stop == bool(model):
        raise UserError("name the model to shadow with, or give --stop")
    folder = StateFolder.at(state)
    with opened_registry(folder, database) as opened:
        if not model:
            stopped = releases.stop_shadow(opened, actor())
            print(f"Model {stopped} no longer shadows." if stopped else "No model was shadowing.")
            return
        version = registry.registered(opened, model, actor())
        releases.start_shadow(opened, folder, version, actor())
    print(f"Model {version} now shadows live traffic. To see what it finds: verdictd models show {version}")


@command.command()
def add(
    file: Annotated[Path, typer.Argument(help="A model, as `train --out` or `models export` writes it.")],
    state: StateOption = None,
    database: DatabaseOption = None,
) -> None:
    """Register a model file as a candidate."""
    from verdictd.features.models.registry import register

    with opened_registry(StateFolder.at(state), database) as opened:
        print(f"Model {register(opened, file, 'file', actor())} is registered.")


@command.command()
def export(version: str, file: Path, state: StateOption = None, database: DatabaseOption = None) -> None:
    """Write a registered model to a file, to take it to another deployment."""
    from verdictd.base.files import replacing
    from verdictd.features.models import registry

    check_writable(file)
    folder = StateFolder.at(state)
    with opened_registry(folder, database) as opened, opened.read() as connection:
        found = registry.describe(connection, version)
        with replacing(file) as copy:
            copy.write(registry.file_of(connection, folder, found.version).read_bytes())
    if found.scorecard:
        found.scorecard.save_beside(file)
    print(f"Wrote model {found.version} to {file}.")
