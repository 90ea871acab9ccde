"""`verdictd log`: what the decision log holds about one client."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from verdictd.base.files import replacing
from verdictd.cli.life_cycle import actor, check_writable
from verdictd.cli.options import DatabaseOption, StateOption
from verdictd.cli.stored import existing_database, let_daemons_catch_up

command = typer.Typer(no_args_is_help=True, help="Export or erase one client's log.")

Client = Annotated[str, typer.Option("--client", metavar="CLIENT", help="An IP address, or user:NAME.")]


@command.command()
def export(
    client: Client,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Default: standard output.")
    ] = None,
    state: StateOption = None,
    database: DatabaseOption = None,
) -> None:
    """Write one client's log as CSV."""
    from verdictd.features.log.erasing import LoggedClient, export_client

    visitor = LoggedClient.parse(client)
    if output:
        check_writable(output)
    with existing_database(state, database) as opened:
        let_daemons_catch_up()
        pieces = (piece.encode() for piece in export_client(opened, visitor, actor()))
        if output is None:
            sys.stdout.buffer.writelines(pieces)
        else:
            with replacing(output) as file:
                file.writelines(pieces)


@command.command()
def erase(client: Client, state: StateOption = None, database: DatabaseOption = None) -> None:
    """Erase one client's log and continue passes. This can't be undone."""
    from verdictd.features.log.erasing import POSTGRESQL_NOTE, LoggedClient, erase_client

    visitor = LoggedClient.parse(client)
    with existing_database(state, database) as opened:
        let_daemons_catch_up()
        print(f"Rows erased from the log: {erase_client(opened, visitor, actor()):,}")
        if not opened.is_sqlite:
            print(POSTGRESQL_NOTE, file=sys.stderr)
