"""Options that several commands share, so that each has one name, variable and help text."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_LISTEN = "127.0.0.1:8470"
DEFAULT_DAEMON = f"http://{DEFAULT_LISTEN}"

PolicyOption = Annotated[
    Path | None,
    typer.Option("--policy", envvar="VERDICTD_POLICY", metavar="FILE", help="Default: the built-in policy."),
]
StatePolicyOption = Annotated[
    Path | None,
    typer.Option(
        "--policy",
        envvar="VERDICTD_POLICY",
        metavar="FILE",
        help="Default: that of the daemon whose --state is named, or else the built-in policy.",
    ),
]
StateOption = Annotated[
    Path | None,
    typer.Option("--state", envvar="VERDICTD_STATE", metavar="DIR", help="Default: ~/.local/state/verdictd."),
]
ModelOption = Annotated[
    str | None,
    typer.Option(
        "--model", envvar="VERDICTD_MODEL", metavar="FILE|VERSION", help="Default: the active model."
    ),
]
DatabaseOption = Annotated[
    str | None,
    typer.Option(
        "--database", envvar="VERDICTD_DATABASE", metavar="URL", help="Default: SQLite in the state folder."
    ),
]
DaemonOption = Annotated[
    str, typer.Option("--daemon", envvar="VERDICTD_DAEMON", metavar="URL", help="Where the daemon listens.")
]
