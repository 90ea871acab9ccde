"""`verdictd policy`."""

import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from verdictd.cli import policy_diff
from verdictd.cli.options import DatabaseOption, ModelOption, StateOption

command = typer.Typer(help="Check and compare policy files.", no_args_is_help=True)


@command.command()
def check(
    file: Annotated[Path, typer.Argument(metavar="FILE")],
    state: StateOption = None,
    model: ModelOption = None,
    database: DatabaseOption = None,
) -> None:
    """Validate a policy and run its own tests, as the daemon does before a reload. Downloads nothing."""
    from verdictd.base.text import printable
    from verdictd.cli.offline import offline_snapshot, warn_of_missing_feeds
    from verdictd.engine.policy_tests import run_tests, tunnel_warnings

    snapshot, now = offline_snapshot(file, state, database, model), time.time()
    policy = snapshot.policy
    warn_of_missing_feeds(state, policy)
    not_run = run_tests(snapshot, now)
    for warning in (*policy.warnings, *tunnel_warnings(snapshot, now), *not_run):
        print(f"warning: {printable(warning)}", file=sys.stderr)
    entries = len(policy.lists.inline) + len(policy.lists.regexes)
    entries += sum(file.compiled.entries for file in policy.lists.files) + sum(
        f.counts[0] for f in policy.feeds
    )
    counts = f"entries: {entries:,}, groups: {len(policy.groups.named)}, feeds: {len(policy.feeds)}"
    print(f"{file} is valid ({counts}, tests passed: {len(policy.tests) - len(not_run)})")


@command.command()
def schema() -> None:
    """Print the JSON Schema of a policy file, for editors."""
    from verdictd.policy.editor_schema import editor_schema

    print(editor_schema(), end="")


command.command("diff")(policy_diff.command)
