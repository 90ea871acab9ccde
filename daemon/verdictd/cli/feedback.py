"""`verdictd feedback` sends a file of labels to a running daemon."""

from pathlib import Path
from typing import Annotated

import typer

from verdictd.base.state_folder import StateFolder
from verdictd.cli import options


def command(
    file: Annotated[
        Path,
        typer.Argument(
            help="CSV, TSV or JSON Lines with `url`, `label` and perhaps `id`; - for standard input."
        ),
    ],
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
    """Send labelled URLs to a running daemon. The whole file is checked before any of it is sent."""
    from verdictd.training.feedback import send_labels

    total = send_labels(file, daemon, StateFolder.at(state), patience, ignore_ids=ignore_ids, dry_run=dry_run)
    labels = f"{total:,} label{'s' * (total != 1)}"
    print(f"Checked {labels}, and sent none." if dry_run else f"The daemon accepted {labels}.")
