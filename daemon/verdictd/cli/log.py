"""`verdictd log` exports or erases what the decision log holds about one client."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from verdictd.base.commands import actor, check_writable, let_daemons_catch_up
from verdictd.base.files import replacing
from verdictd.base.state_folder import StateFolder
from verdictd.cli import options

command = typer.Typer(no_args_is_help=True, help="Export or erase one client's log.")

ClientOption = Annotated[str, typer.Option("--client", metavar="CLIENT", help="An IP address, or user:NAME.")]


@command.command()
def export(
    client: ClientOption,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Default: standard output.")
    ] = None,
    state: options.State = None,
    database: options.Database = None,
) -> None:
    """Write one client's log as CSV."""
    from verdictd.features.log.erasing import LoggedClient, export_client
    from verdictd.store.database import Database

    logged = LoggedClient.parse(client)
    if output:
        check_writable(output)
    with Database.opened(StateFolder.at(state), database, create=False) as opened:
        let_daemons_catch_up()
        pieces = (piece.encode() for piece in export_client(opened, logged, actor()))
        if output is None:
            sys.stdout.buffer.writelines(pieces)
        else:
            with replacing(output) as file:
                file.writelines(pieces)


@command.command()
def erase(client: ClientOption, state: options.State = None, database: options.Database = None) -> None:
    """Erase one client's log and continue passes. This can't be undone."""
    from verdictd.features.log.erasing import POSTGRESQL_NOTE, LoggedClient, erase_client
    from verdictd.store.database import Database

    logged = LoggedClient.parse(client)
    with Database.opened(StateFolder.at(state), database, create=False) as opened:
        let_daemons_catch_up()
        print(f"Rows erased from the log: {erase_client(opened, logged, actor()):,}")
        if not opened.is_sqlite:
            print(POSTGRESQL_NOTE, file=sys.stderr)
