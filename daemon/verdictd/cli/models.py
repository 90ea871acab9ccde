"""`verdictd models` shows the registry of models, and changes which of them serves."""

import math
from dataclasses import astuple
from pathlib import Path
from typing import Annotated, Any

import typer

from verdictd.base.commands import actor, check_writable
from verdictd.base.errors import UserError
from verdictd.base.files import replacing
from verdictd.base.state_folder import StateFolder
from verdictd.base.terminal import print_json
from verdictd.cli import options
from verdictd.training.margins import Margins

command = typer.Typer(no_args_is_help=True, help="List, compare, shadow, promote and roll back models.")

_DEFAULT = Margins()


def _margin(name: str, help: str) -> Any:
    return options.setting(name, None, help, min=0, rich_help_panel="Margins")


@command.command("list")
def list_(json: options.Json = False, state: options.State = None, database: options.Database = None) -> None:
    """List every registered model with its latest figures, and how often each test set was looked at."""
    from verdictd.features.models import listing, releases

    with releases.opened_registry(StateFolder.at(state), database) as opened, opened.read() as connection:
        listing.print_versions(connection, json=json)


@command.command()
def show(
    version: Annotated[str | None, typer.Argument(help="Default: the active model.")] = None,
    json: options.Json = False,
    state: options.State = None,
    database: options.Database = None,
) -> None:
    """Show one model: where it came from, each time that it was judged, its shadowing and its history."""
    from verdictd.features.models import listing, releases

    with releases.opened_registry(StateFolder.at(state), database) as opened, opened.read() as connection:
        listing.print_version(connection, version, json=json)


@command.command()
def compare(
    first: Annotated[str, typer.Argument(metavar="A", help="A model's file or version, or `active`.")],
    second: Annotated[str, typer.Argument(metavar="B", help="The model to set beside it.")],
    files: options.LabelFiles = None,
    lists: options.LabelLists = None,
    map_labels: options.MapLabels = None,
    label_column: options.LabelColumn = None,
    feedback: options.Feedback = False,
    include_audit: options.IncludeAudit = False,
    policy: options.DaemonsPolicy = None,
    json: options.Json = False,
    state: options.State = None,
    database: options.Database = None,
) -> None:
    """Set two models side by side on the same labels. With none given, on all that the daemon stored."""
    from verdictd.features.models.trials import Trials
    from verdictd.training.inputs import LabelSources
    from verdictd.training.label_names import LabelMap

    folder = StateFolder.at(state)
    sources = LabelSources(
        files, lists, feedback, include_audit, LabelMap.of_options(map_labels, label_column)
    )
    found = Trials(sources, policy, folder, database).compare(first, second)
    if json:
        print_json(found.figures())
        return
    found.print()
    if found.shortfalls:
        print(f"The labels are too few to tell: {'; '.join(found.shortfalls)}.")


@command.command()
def promote(
    model: Annotated[str, typer.Argument(metavar="FILE|VERSION", help="The candidate.")],
    files: options.LabelFiles = None,
    lists: options.LabelLists = None,
    map_labels: options.MapLabels = None,
    label_column: options.LabelColumn = None,
    feedback: options.Feedback = False,
    include_audit: options.IncludeAudit = False,
    policy: options.DaemonsPolicy = None,
    override: Annotated[
        str | None,
        typer.Option(metavar="REASON", help="Promote despite a refusal. The history keeps the reason."),
    ] = None,
    precision: Annotated[
        float, _margin("max-precision-drop", "Overall or in a category.")
    ] = _DEFAULT.precision,
    recall: Annotated[float, _margin("max-recall-drop", "Overall or in a category.")] = _DEFAULT.recall,
    fpr: Annotated[float, _margin("max-fpr-rise", "Of good URLs blocked.")] = _DEFAULT.false_positives,
    warnings: Annotated[
        float, _margin("max-warn-rise", "Of those warned or blocked.")
    ] = _DEFAULT.false_warnings,
    traffic: Annotated[float, _margin("max-newly-blocked", "Of shadowed traffic.")] = _DEFAULT.newly_blocked,
    latency: Annotated[float, _margin("max-latency-rise", "0.5 is half as long again.")] = _DEFAULT.latency,
    good: Annotated[int, _margin("min-good-sites", "Labelled benign.")] = _DEFAULT.good_sites,
    harmful: Annotated[int, _margin("min-harmful-sites", "In all categories.")] = _DEFAULT.harmful_sites,
    each: Annotated[int, _margin("min-category-sites", "In each category.")] = _DEFAULT.sites_per_category,
    state: options.State = None,
    database: options.Database = None,
) -> None:
    """Make a candidate the active model, if it is no worse. With no labels given, on all that are stored."""
    from verdictd.features.models.trials import Trials
    from verdictd.training.inputs import LabelSources
    from verdictd.training.label_names import LabelMap

    margins = Margins(precision, recall, fpr, warnings, traffic, latency, good, harmful, each)
    if any(map(math.isnan, astuple(margins))):
        raise UserError("a margin must be a number")
    if override is not None and (not override.strip() or override.startswith("--")):
        raise UserError("--override needs a reason, which the history keeps")
    folder = StateFolder.at(state)
    sources = LabelSources(
        files, lists, feedback, include_audit, LabelMap.of_options(map_labels, label_column)
    )
    Trials(sources, policy, folder, database).promote(model, margins, override)


@command.command()
def rollback(
    reason: Annotated[str, typer.Option(help="Kept in the history.")] = "",
    state: options.State = None,
    database: options.Database = None,
) -> None:
    """Go back to the model that was active before the latest promotion."""
    from verdictd.features.models import releases

    folder = StateFolder.at(state)
    with releases.opened_registry(folder, database) as opened:
        left, restored = releases.roll_back(opened, folder, actor(), reason.strip())
    print(f"Model {restored} is active again, in place of {left}.")


@command.command()
def shadow(
    model: Annotated[str | None, typer.Argument(metavar="[FILE|VERSION]", help="The candidate.")] = None,
    stop: Annotated[bool, typer.Option("--stop", help="Stop shadowing.")] = False,
    state: options.State = None,
    database: options.Database = None,
) -> None:
    """Have the daemon score live traffic with a candidate too. No verdict changes."""
    from verdictd.features.models import registry, releases

    if stop == bool(model):
        raise UserError("name the model to shadow with, or give --stop")
    folder = StateFolder.at(state)
    with releases.opened_registry(folder, database) as opened:
        if not model:
            stopped = releases.stop_shadow(opened, actor())
            print(f"Model {stopped} no longer shadows." if stopped else "No model was shadowing.")
            return
        version = registry.version_for(opened, model, actor())
        releases.start_shadow(opened, folder, version, actor())
    print(f"Model {version} now shadows live traffic. To see what it finds: verdictd models show {version}")


@command.command()
def add(
    file: Annotated[Path, typer.Argument(help="A model, as `train --out` or `models export` writes it.")],
    state: options.State = None,
    database: options.Database = None,
) -> None:
    """Register a model file as a candidate."""
    from verdictd.features.models import registry, releases

    with releases.opened_registry(StateFolder.at(state), database) as opened:
        print(f"Model {registry.register(opened, file, 'file', actor())} is registered.")


@command.command()
def export(version: str, file: Path, state: options.State = None, database: options.Database = None) -> None:
    """Write a registered model to a file, to take it to another deployment."""
    from verdictd.features.models import registry, releases

    check_writable(file)
    folder = StateFolder.at(state)
    with releases.opened_registry(folder, database) as opened, opened.read() as connection:
        found = registry.describe(connection, version)
        with replacing(file) as copy:
            copy.write(registry.file_of(connection, folder, found.version).read_bytes())
    if found.scorecard:
        found.scorecard.save_beside(file)
    print(f"Wrote model {found.version} to {file}.")
