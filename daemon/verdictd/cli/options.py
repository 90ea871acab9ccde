"""Several commands share these options, so that each has one name, variable and help text."""

from pathlib import Path
from typing import Annotated, Any

import typer

from verdictd.base.errors import UserError

DEFAULT_LISTEN = "127.0.0.1:8470"
DEFAULT_DAEMON = f"http://{DEFAULT_LISTEN}"


def setting(name: str, metavar: str | None, help: str, **more: Any) -> Any:
    """Returns an option that is also a variable: `--log-days` is VERDICTD_LOG_DAYS."""
    variable = "VERDICTD_" + name.upper().replace("-", "_")
    return typer.Option(f"--{name}", envvar=variable, metavar=metavar, help=help, **more)


Policy = Annotated[Path | None, setting("policy", "FILE", "Default: the built-in policy.")]
StatePolicy = Annotated[
    Path | None,
    setting(
        "policy", "FILE", "Default: that of the daemon whose --state is named, or else the built-in policy."
    ),
]
DaemonsPolicy = Annotated[
    Path | None, setting("policy", "FILE", "Default: the one that the daemon last loaded.")
]
State = Annotated[Path | None, setting("state", "DIR", "Default: ~/.local/state/verdictd.")]
Model = Annotated[str | None, setting("model", "FILE|VERSION", "Default: the active model.")]
Database = Annotated[str | None, setting("database", "URL", "Default: SQLite in the state folder.")]
Daemon = Annotated[str, setting("daemon", "URL", "Where the daemon listens.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]

LabelFiles = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="[FILE]...",
        help="Labelled URLs: CSV, TSV or JSON Lines, plain or gzipped; - for standard input.",
    ),
]
LabelLists = Annotated[
    list[str] | None,
    typer.Option(
        "--list",
        metavar="CLASS=FILE",
        help="A file of URLs without labels, all of one class. May be repeated.",
    ),
]
MapLabels = Annotated[
    list[str] | None,
    typer.Option(
        "--map-label",
        metavar="OLD=NEW",
        help="Read a file's label OLD as NEW, or leave its rows out with OLD=skip. May be repeated.",
    ),
]
LabelColumn = Annotated[
    str | None,
    typer.Option("--label-column", metavar="HEADING", help="Where the labels are, if not under `label`."),
]
Feedback = Annotated[bool, typer.Option("--feedback", help="Use the labels that the daemon stored.")]
IncludeAudit = Annotated[
    bool, typer.Option("--include-audit", help="Use the stored labels, with those of the audit sample too.")
]


def check_share(option: str, value: float | None) -> None:
    if value is not None and not 0 < value < 1:
        raise UserError(f"{option} must lie between 0 and 1: write 0.01 for one in a hundred")
