"""`verdictd import` turns another filter's configuration into a policy."""

import sys
from pathlib import Path
from typing import Annotated

import typer

command = typer.Typer(help="Turn another filter's configuration into a policy.", no_args_is_help=True)


@command.command()
def squidguard(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A squidGuard.conf.")],
    dbhome: Annotated[
        Path | None,
        typer.Option(metavar="DIR", exists=True, file_okay=False, help="Where the lists are, if they moved."),
    ] = None,
) -> None:
    """Print the equivalent policy. What is left out or changes its meaning goes to standard error."""
    from verdictd.base.terminal import notice
    from verdictd.squidguard.importer import import_configuration

    policy, notes = import_configuration(file, dbhome)
    sys.stdout.buffer.write(policy.encode())
    sys.stdout.flush()
    for note in notes:
        notice(note)
