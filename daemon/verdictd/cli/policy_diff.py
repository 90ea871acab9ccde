"""`verdictd policy diff`."""

import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from verdictd.base.errors import UserError
from verdictd.cli.options import DatabaseOption, ModelOption, StateOption


def command(
    old: Annotated[Path, typer.Argument(metavar="OLD")],
    new: Annotated[Path, typer.Argument(metavar="NEW")],
    logs: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[LOG]...", help="Squid access logs or lists of URLs. Default: standard input."
        ),
    ] = None,
    client: Annotated[str | None, typer.Option(metavar="C", help="For lines that name no client.")] = None,
    at: Annotated[str | None, typer.Option(metavar="TIME", help="For lines with no time.")] = None,
    top: Annotated[int, typer.Option(metavar="N", min=0, help="URLs shown for each change; 0 is all.")] = 20,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    exit_code: Annotated[bool, typer.Option("--exit-code", help="Exit with 1 if a verdict changes.")] = False,
    state: StateOption = None,
    model: ModelOption = None,
    database: DatabaseOption = None,
) -> None:
    """Show which verdicts would change, and why. A log's own clients, users and times are used."""
    import gc
    from dataclasses import replace

    from verdictd.base.state_folder import StateFolder
    from verdictd.base.terminal import notice, working
    from verdictd.cli.offline import offline_snapshot, warn_of_missing_feeds
    from verdictd.cli.policy_diff_output import print_changes, print_changes_as_json
    from verdictd.engine.access_log import LogReader
    from verdictd.engine.policy_diff import Replay
    from verdictd.policy.clients import require_client
    from verdictd.policy.loader import load_policy
    from verdictd.policy.times import parse_moment

    if not logs and sys.stdin.isatty():
        raise UserError("name an access log or a list of URLs after the two policies, or pipe one in")
    require_client(client)
    before = offline_snapshot(old, state, database, model)
    after = replace(before, policy=load_policy(new, StateFolder.at(state)))
    warn_of_missing_feeds(state, before.policy, after.policy)
    now = time.time() if at is None else parse_moment(at, after.policy.groups.zone)
    reader, replay = LogReader(), Replay(before, after, client, now)
    gc.set_threshold(100_000)
    with working("Replaying"):
        for log in logs or [Path("-")]:
            is_input = str(log) == "-"
            with open(sys.stdin.fileno() if is_input else log, "rb", closefd=not is_input) as file:
                for batch in reader.batches(file, "standard input" if is_input else str(log)):
                    replay.add(batch)
    skipped = reader.unreadable + replay.no_urls
    first = f" (such as {reader.first_unreadable})" if reader.first_unreadable else ""
    if skipped and not replay.requests:
        raise UserError(f"no line is a URL, or in Squid's native, common or combined log format{first}")
    if skipped:
        notice(f"warning: lines skipped, since they hold no URL: {skipped:,}{first}")
    if as_json:
        print_changes_as_json(replay, skipped, top or None)
    else:
        print_changes(replay, top or None)
    raise typer.Exit(exit_code and bool(replay.changes))
