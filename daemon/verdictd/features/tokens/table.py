"""The daemon's own token is in the state folder. Named ones are in the database, as digests alone."""

import hashlib
import os
import re
import secrets
import time
from contextlib import suppress
from typing import Literal, NamedTuple

import sqlalchemy as sa

from verdictd.base.errors import UserError
from verdictd.base.files import replacing
from verdictd.base.state_folder import StateFolder
from verdictd.store.database import Database, insert_into, metadata
from verdictd.store.history import record_change

Right = Literal["read", "label", "unblock", "history", "admin"]

#: Only `history` shows who visited what.
ROLES: dict[str, frozenset[Right]] = {
    "viewer": frozenset({"read"}),
    "labeller": frozenset({"read", "label"}),
    "helpdesk": frozenset({"read", "label", "unblock"}),
    "admin": frozenset({"read", "label", "unblock", "history", "admin"}),
}

_NAME = re.compile(r"\w[\w.@-]{0,63}")

tokens = sa.Table(
    "tokens",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("role", sa.Text, nullable=False),
    sa.Column("digest", sa.Text, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
)


class Holder(NamedTuple):
    name: str
    role: str

    def may(self, right: Right) -> bool:
        return right in ROLES.get(self.role, ())


OWNER = Holder("owner", "admin")


def new_token() -> str:
    return secrets.token_hex(32)


def digest_of(token: str) -> str:
    return hashlib.sha256(token.encode(errors="surrogateescape")).hexdigest()


def own_token(state: StateFolder) -> str:
    """Returns VERDICTD_TOKEN, or else the state folder's, which is made if there is none."""
    if token := os.environ.get("VERDICTD_TOKEN", "").strip():
        return token
    return (state.token.exists() and state.token.read_text().strip()) or renew_own_token(state)


def renew_own_token(state: StateFolder) -> str:
    with replacing(state.token) as file:
        file.write(f"{(token := new_token())}\n".encode())
        if os.geteuid() == 0:  # under sudo; a daemon that can't read the new token would keep the old
            with suppress(PermissionError):
                os.fchown(file.fileno(), state.root.stat().st_uid, -1)
    return token


def named_holders(connection: sa.Connection) -> dict[str, Holder]:
    """Returns them by the digest of each token."""
    return {row.digest: Holder(row.name, row.role) for row in connection.execute(tokens.select())}


def list_tokens(connection: sa.Connection) -> list[tuple[str, str, float]]:
    """Returns each one's name and role, and when it was made or last rotated."""
    query = sa.select(tokens.c.name, tokens.c.role, tokens.c.created_at).order_by(tokens.c.name)
    return [(name, role, at) for name, role, at in connection.execute(query)]


def create_token(database: Database, name: str, role: str, actor: str) -> str:
    """Returns the token, which can't be had again."""
    name, role, token = name.lower(), role.lower(), new_token()
    if role not in ROLES:
        raise UserError(f"{role!r} is no role; choose from {', '.join(ROLES)}")
    if not _NAME.fullmatch(name):
        raise UserError(f"{name[:80]!r} is no name for a token; use up to 64 letters, digits and . @ - _")
    row = {"name": name, "role": role, "digest": digest_of(token), "created_at": time.time()}
    insert = insert_into(database.engine, tokens).values(row).on_conflict_do_nothing()
    with database.write() as connection:
        if (
            name == OWNER.name
            or not connection.execute(insert.execution_options(preserve_rowcount=True)).rowcount
        ):
            raise UserError(f"there is a token named {name} already; `verdictd tokens rotate` replaces it")
        record_change(connection, actor, "token", f"Created the token {name} with the role {role}")
    return token


def rotate_token(database: Database, name: str, actor: str) -> str:
    """Returns a new token, with the name and role of the old."""
    token = new_token()
    update = tokens.update().values(digest=digest_of(token), created_at=time.time())
    _change(database, update, name.lower(), actor, "Rotated")
    return token


def revoke_token(database: Database, name: str, actor: str) -> None:
    _change(database, tokens.delete(), name.lower(), actor, "Revoked")


def _change(database: Database, statement: sa.Update | sa.Delete, name: str, actor: str, verb: str) -> None:
    with database.write() as connection:
        if not (_NAME.fullmatch(name) and connection.execute(statement.filter_by(name=name)).rowcount):
            raise UserError(f"no token is named {name[:80]!r}; `verdictd tokens list` shows them")
        record_change(connection, actor, "token", f"{verb} the token {name}")
