"""`verdictd models compare` and `promote`."""

import math
from dataclasses import astuple
from typing import Annotated, Any

import typer

from verdictd.base.errors import UserError
from verdictd.base.state_folder import StateFolder
from verdictd.base.terminal import print_json
from verdictd.cli.labelled_data import AuditOption, FeedbackOption, FilesArgument, LabelSources, ListsOption
from verdictd.cli.life_cycle import JsonOption, OwnPolicyOption, actor, opened_registry, operators_policy
from verdictd.cli.options import DatabaseOption, StateOption
from verdictd.training.margins import Margins

_DEFAULT = Margins()


def _margin(name: str, help: str) -> Any:
    variable = f"VERDICTD_{name.upper().replace('-', '_')}"
    return typer.Option(f"--{name}", envvar=variable, min=0, help=help, rich_help_panel="Margins")


def compare(
    first: Annotated[str, typer.Argument(metavar="A", help="A model's file or version, or `active`.")],
    second: Annotated[str, typer.Argument(metavar="B", help="The model to set beside it.")],
    files: FilesArgument = None,
    lists: ListsOption = None,
    feedback: FeedbackOption = False,
    include_audit: AuditOption = False,
    policy: OwnPolicyOption = None,
    json: JsonOption = False,
    state: StateOption = None,
    database: DatabaseOption = None,
) -> None:
    """Set two models side by side on the same labels. With none given, on all that the daemon stored."""
    from verdictd.cli.trial import hold_trial, print_trial, trial_figures
    from verdictd.features.models.registry import resolve_model
    from verdictd.model.artefact import load_model

    folder, sources = StateFolder.at(state), LabelSources(files, lists, feedback, include_audit)
    with opened_registry(folder, database):
        paths = [
            resolve_model(folder, database, None if name == "active" else name) for name in (first, second)
        ]
    models = list(map(load_model, paths))
    found = hold_trial(
        "compare", models, sources, operators_policy(policy, folder), _DEFAULT, folder, database
    )
    if json:
        print_json(trial_figures(found))
        return
    print_trial(found)
    if found.shortfalls:
        print(f"The labels are too few to tell: {'; '.join(found.shortfalls)}.")


def promote(
    model: Annotated[str, typer.Argument(metavar="FILE|VERSION", help="The candidate.")],
    files: FilesArgument = None,
    lists: ListsOption = None,
    feedback: FeedbackOption = False,
    include_audit: AuditOption = False,
    policy: OwnPolicyOption = None,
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
    state: StateOption = None,
    database: DatabaseOption = None,
) -> None:
    """Make a candidate the active model, if it is no worse. With no labels given, on all that are stored."""
    from verdictd.cli.trial import failed_tests, hold_trial, objections, print_trial
    from verdictd.features.models import registry, releases
    from verdictd.model.artefact import ModelError, load_model
    from verdictd.training.dataset import TooFewLabelsError

    margins = Margins(precision, recall, fpr, warnings, traffic, latency, good, harmful, each)
    if any(map(math.isnan, astuple(margins))):
        raise UserError("a margin must be a number")
    if override is not None and (not override.strip() or override.startswith("--")):
        raise UserError("--override needs a reason, which the history keeps")
    folder, sources = StateFolder.at(state), LabelSources(files, lists, feedback, include_audit)
    thresholds = operators_policy(policy, folder)
    with opened_registry(folder, database) as opened:
        version = registry.registered(opened, model, actor())
        with opened.read() as connection:
            active = registry.describe(connection, None).version
            candidate = load_model(registry.file_of(connection, folder, version))
        if version == active:
            print(f"Model {version} is active already.")
            return
        try:
            serving = load_model(registry.resolve_model(folder, database, active))
            found = hold_trial(
                "promote", [serving, candidate], sources, thresholds, margins, folder, database
            )
        except (TooFewLabelsError, ModelError) as error:
            problems, grounds = [str(error)], ""
        else:
            print_trial(found)
            card = found.scorecards[1]
            problems, grounds = objections(found), f"passed on {card.rows:,} labels ({card.fingerprint})"
        problems += failed_tests(thresholds, candidate)
        if problems and override is None:
            advice = "Nothing changed. To promote it all the same, add --override REASON"
            raise UserError("\n".join([f"refused to promote {version}:", *problems]) + f"\n{advice}")
        if problems:
            grounds = f"overridden because {override!r}, despite: {'; '.join(problems)}"
        elif margins != _DEFAULT:
            changed = (f"{name} {value:g}" for name, value in vars(margins).items() - vars(_DEFAULT).items())
            grounds += f", with margins of its own: {', '.join(sorted(changed))}"
        releases.promote(opened, folder, version, replacing=active, actor=actor(), grounds=grounds)
    print(f"Model {version} is active, in place of {active}: {grounds}.")
    print(
        "A running daemon follows within seconds, unless --model pins it. To undo: verdictd models rollback"
    )
