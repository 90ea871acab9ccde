"""`verdictd tokens` manages named tokens. A new token is all that goes to standard output."""

import os
from typing import Annotated

import typer

from verdictd.base.commands import actor, let_daemons_catch_up
from verdictd.base.errors import UserError
from verdictd.base.state_folder import StateFolder
from verdictd.base.terminal import notice, print_table
from verdictd.cli import options

command = typer.Typer(
    no_args_is_help=True, help="Make, rotate and revoke tokens for the API and the console."
)

NameArgument = Annotated[str, typer.Argument(metavar="NAME", help="What the history calls its holder.")]

_ROLES = "viewer (figures), labeller (and labels), helpdesk (and lifts blocks) or admin (and sees clients)."
_ENDED = "The old token and its console sessions have ended."


@command.command()
def create(
    name: NameArgument,
    role: Annotated[str, typer.Option("--role", metavar="ROLE", help=_ROLES)],
    state: options.State = None,
    database: options.Database = None,
) -> None:
    """Make a token, and print it this once."""
    from verdictd.features.tokens.table import create_token
    from verdictd.store.database import Database

    with Database.opened(StateFolder.at(state), database) as opened:
        print(create_token(opened, name, role, actor()))
    let_daemons_catch_up()
    place = "the database" if database else StateFolder.at(state).root
    notice(f"Keep this token now: {place} has only its digest.")


@command.command("list")
def list_(state: options.State = None, database: options.Database = None) -> None:
    """Show each token's name and role."""
    from verdictd.features.tokens.table import OWNER, list_tokens
    from verdictd.policy.times import format_moment
    from verdictd.store.database import Database

    with (
        Database.opened(StateFolder.at(state), database, create=False) as opened,
        opened.read() as connection,
    ):
        rows = [(name, role, format_moment(at)) for name, role, at in list_tokens(connection)]
    print_table("Tokens", ("Name", "Role", "Made"), [(*OWNER, "the daemon's own"), *rows], "<<<")


@command.command()
def rotate(name: NameArgument, state: options.State = None, database: options.Database = None) -> None:
    """Replace a token, and print the new one. `owner` is the one in the state folder."""
    from verdictd.features.tokens.table import OWNER, renew_own_token, rotate_token
    from verdictd.store.database import Database
    from verdictd.store.history import record_change

    with Database.opened(StateFolder.at(state), database, create=False) as opened:
        if name.lower() != OWNER.name:
            token = rotate_token(opened, name, actor())
        elif os.environ.get("VERDICTD_TOKEN", "").strip() or not StateFolder.at(state).token.exists():
            raise UserError("the owner's token is VERDICTD_TOKEN; change that and restart the daemon")
        else:
            with opened.write() as connection:
                record_change(connection, actor(), "token", f"Rotated the token {OWNER.name}")
                token = renew_own_token(StateFolder.at(state))
    print(token)
    let_daemons_catch_up()
    notice(_ENDED)


@command.command()
def revoke(name: NameArgument, state: options.State = None, database: options.Database = None) -> None:
    """End a token for good."""
    from verdictd.features.tokens.table import OWNER, revoke_token
    from verdictd.store.database import Database

    if name.lower() == OWNER.name:
        raise UserError("the owner's token can't be revoked; `verdictd tokens rotate owner` replaces it")
    with Database.opened(StateFolder.at(state), database, create=False) as opened:
        revoke_token(opened, name, actor())
    let_daemons_catch_up()
    notice(_ENDED)
