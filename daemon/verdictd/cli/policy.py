"""`verdictd policy` checks and compares policy files."""

import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from verdictd.base.errors import UserError
from verdictd.base.state_folder import StateFolder
from verdictd.base.terminal import notice
from verdictd.cli import options

command = typer.Typer(help="Check and compare policy files.", no_args_is_help=True)


@command.command()
def check(
    file: Annotated[Path, typer.Argument(metavar="FILE")],
    state: options.State = None,
    model: options.Model = None,
    database: options.Database = None,
) -> None:
    """Validate a policy and run its own tests, as the daemon does before a reload. Downloads nothing."""
    from verdictd.engine.policy_tests import run_tests, tunnel_warnings
    from verdictd.features.offline.snapshot import (
        offline_snapshot,
        registered_categories,
        warn_of_missing_feeds,
    )
    from verdictd.lists.set_aside import set_aside_notes
    from verdictd.policy.feeds import check_keys
    from verdictd.policy.list_loader import skipped_lines

    snapshot, now = offline_snapshot(file, state, database, model), time.time()
    policy = snapshot.policy
    feed_notes = check_keys(policy.feeds)
    warn_of_missing_feeds(state, policy)
    not_run = run_tests(snapshot, now, registered_categories(StateFolder.at(state), database))
    for feed in policy.feeds:
        if feed.is_remote and feed.compiled:  # the policy's warnings cover a file's
            feed_notes += map(feed.without_keys, skipped_lines(feed.name, feed.compiled))
        feed_notes += set_aside_notes(feed.name, feed.set_aside)
    for warning in (*policy.warnings, *feed_notes, *tunnel_warnings(snapshot, now), *not_run):
        notice(f"warning: {warning}")
    entries = len(policy.lists.inline) + len(policy.lists.regexes)
    entries += sum(file.compiled.entries - len(file.set_aside) for file in policy.lists.files)
    entries += sum(feed.counts[0] for feed in policy.feeds)
    counts = f"entries: {entries:,}, groups: {len(policy.groups.named)}, feeds: {len(policy.feeds)}"
    set_aside = sum(len(feed.set_aside) for feed in policy.feeds)
    if set_aside := set_aside + sum(len(each.set_aside) for each in policy.lists.files):
        counts += f", set aside: {set_aside:,}"
    print(f"{file} is valid ({counts}, tests passed: {len(policy.tests) - len(not_run)})")


@command.command()
def schema() -> None:
    """Print the JSON Schema of a policy file, for editors."""
    from verdictd.policy.schema import editor_schema

    print(editor_schema(), end="")


@command.command()
def diff(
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
    state: options.State = None,
    model: options.Model = None,
    database: options.Database = None,
) -> None:
    """Show which verdicts would change, and why. A log's own clients, users and times are used."""
    from verdictd.engine.policy_diff import Replay
    from verdictd.features.offline.policy_diff import print_changes, print_changes_as_json, replay_logs
    from verdictd.features.offline.snapshot import check_categories, offline_snapshot, warn_of_missing_feeds
    from verdictd.policy.loader import load_policy
    from verdictd.policy.requests import require_client
    from verdictd.policy.times import parse_moment

    if not logs and sys.stdin.isatty():
        raise UserError("name an access log or a list of URLs after the two policies, or pipe one in")
    require_client(client)
    before = offline_snapshot(old, state, database, model)
    after = replace(before, policy=load_policy(new, StateFolder.at(state)))
    check_categories(after.policy, StateFolder.at(state), database)
    warn_of_missing_feeds(state, before.policy, after.policy)
    now = time.time() if at is None else parse_moment(at, after.policy.groups.zone)
    replay = Replay(before, after, client, now)
    skipped = replay_logs(replay, logs or [Path("-")])
    if as_json:
        print_changes_as_json(replay, skipped, top or None)
    else:
        print_changes(replay, top or None)
    raise typer.Exit(exit_code and bool(replay.changes))
