"""`verdictd check` decides about URLs with no daemon."""

import sys
import time
from typing import Annotated

import typer

from verdictd.cli import options


def command(
    urls: Annotated[
        list[str], typer.Argument(metavar="URL...", help="`-` reads one a line from standard input.")
    ],
    policy: options.StatePolicy = None,
    state: options.State = None,
    model: options.Model = None,
    database: options.Database = None,
    client: Annotated[str | None, typer.Option(metavar="C", help="An IP address, or user:NAME.")] = None,
    user: Annotated[str | None, typer.Option(metavar="NAME", help="The proxy's name for the user.")] = None,
    group: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A directory group.")] = None,
    at: Annotated[
        str | None, typer.Option(metavar="TIME", help="Such as 2027-06-30T16:00. Default: now.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="One JSON object a line.")] = False,
    explain: Annotated[bool, typer.Option("--explain", help="Say why.")] = False,
) -> None:
    """Decide about URLs with no daemon, by the same engine. Exits with 1 if one of them is no URL."""
    from verdictd.base.state_folder import StateFolder
    from verdictd.base.text import as_typed
    from verdictd.features.offline.checking import Checker, batches
    from verdictd.features.offline.snapshot import offline_snapshot, warn_of_missing_feeds
    from verdictd.policy.requests import Client, require_client
    from verdictd.policy.times import parse_moment

    client, user, *groups = (name and as_typed(name) for name in (client, user, *(group or ())))
    require_client(client)
    snapshot = offline_snapshot(policy, state, database, model)
    warn_of_missing_feeds(state, snapshot.policy)
    moment = None if at is None else parse_moment(at, snapshot.policy.groups.zone)
    checker = Checker(
        snapshot, Client(client, user, tuple(filter(None, groups))), StateFolder.at(state), explain=explain
    )
    write = (
        checker.write_json if as_json else checker.write_table if sys.stdout.isatty() else checker.write_lines
    )
    for batch in batches(urls):
        write(batch, time.time() if moment is None else moment)
        sys.stdout.flush()
    raise typer.Exit(checker.met_errors)
