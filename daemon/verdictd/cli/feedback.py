"""`verdictd feedback` sends files of labels to a running daemon."""

from typing import Annotated

import typer

from verdictd.base.errors import UserError
from verdictd.base.state_folder import StateFolder
from verdictd.cli import options


def command(
    files: options.LabelFiles = None,
    lists: options.LabelLists = None,
    map_labels: options.MapLabels = None,
    label_column: options.LabelColumn = None,
    daemon: options.Daemon = options.DEFAULT_DAEMON,
    state: options.State = None,
    ignore_ids: Annotated[
        bool, typer.Option("--ignore-ids", help="The file's `id` column holds no decision ids.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check the file, and send nothing.")] = False,
    patience: Annotated[
        int, typer.Option(min=0, help="Seconds to go on trying while the daemon is busy.")
    ] = 120,
) -> None:
    """Send labelled URLs to a running daemon. Every file is checked whole before anything is sent."""
    from verdictd.training.feedback import send_labels
    from verdictd.training.label_files import named_files
    from verdictd.training.label_names import LabelMap

    named, label_map = named_files(files, lists), LabelMap.of_options(map_labels, label_column)
    if not named:
        raise UserError("give labels: a FILE, or --list CLASS=FILE")
    total = send_labels(
        named, label_map, daemon, StateFolder.at(state), patience, ignore_ids=ignore_ids, dry_run=dry_run
    )
    labels = f"{total:,} label{'s' * (total != 1)}"
    print(f"Checked {labels}, and sent none." if dry_run else f"The daemon accepted {labels}.")
