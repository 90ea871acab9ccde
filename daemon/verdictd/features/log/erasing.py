"""This module exports and erases all that is stored about one client: its log and its passes."""

import csv
import io
from collections.abc import Iterator
from typing import NamedTuple, Self

import sqlalchemy as sa

from verdictd.base.errors import DatabaseUnavailableError, UserError
from verdictd.base.text import as_text, printable
from verdictd.features.complaints.table import complaints
from verdictd.features.log.table import decision_log, delete_rows
from verdictd.features.passes.table import passes
from verdictd.policy.requests import Client, identify
from verdictd.policy.times import format_moment
from verdictd.quality.tables.audit import audit_sample
from verdictd.store.database import Database
from verdictd.store.history import record_change
from verdictd.store.wiping import forget, put_off_wipes, wipe

_HEADINGS = "time,url,client,user,group,verdict,enforced,category,reason,rule,score,repeats\r\n"
_EXPORTED_AT_ONCE = 2000
_COUNTED = "(too many requests to list; counted only)"

POSTGRESQL_NOTE = (
    "PostgreSQL keeps the bytes of deleted rows until it reuses their space, and in its write-ahead log. "
    "No query or later `verdictd state backup` holds them."
)


class LoggedClient(NamedTuple):
    """This is an address or else a user, spelt as the log spells them."""

    address: str | None
    user: str | None

    @classmethod
    def parse(cls, text: str) -> Self:
        address, user = identify(Client(text))
        if address is None and not (user and printable(user) == user):
            raise UserError(f"{text[:80]!r} is no client; give an IP address or user:NAME")
        return cls(None if address is None else str(address), user)

    def is_in(self, address: sa.ColumnElement[str], user: sa.ColumnElement[str]) -> sa.ColumnElement[bool]:
        return user == self.user if self.address is None else address == self.address

    @property
    def in_log(self) -> sa.ColumnElement[bool]:
        return self.is_in(decision_log.c.client, decision_log.c.user_name)


def export_client(database: Database, client: LoggedClient, actor: str) -> Iterator[str]:
    """Yields pieces of a CSV file, oldest rows first. No transaction stays open between two."""
    with database.write() as connection:
        record_change(connection, actor, "privacy", "Exported one client's log")
    yield _HEADINGS
    query = decision_log.select().where(client.in_log).order_by(decision_log.c.id).limit(_EXPORTED_AT_ONCE)
    last = 0
    while True:
        with database.read() as connection:
            rows = connection.execute(query.where(decision_log.c.id > last)).all()
        if not rows:
            return
        piece, last = io.StringIO(), rows[-1].id
        csv.writer(piece).writerows(
            [format_moment(at), *(as_text(c) if isinstance(c, str) else c for c in (url or _COUNTED, *cells))]
            for _, at, url, *cells in rows
        )
        yield piece.getvalue()


def erase_client(database: Database, client: LoggedClient, actor: str) -> int:
    """Returns how many rows of the log were theirs. On SQLite, the files then hold no trace of them."""
    try:
        if database.is_sqlite:
            put_off_wipes(database)
        erased = _delete(database, client, actor)
        if database.is_sqlite:
            wipe(database)
    except DatabaseUnavailableError as error:
        raise DatabaseUnavailableError(
            f"could not finish erasing: {error}. Some of that client's history may still be in the "
            "database's files; put that right and erase again"
        ) from None
    return erased


def clear_browsing_history(database: Database) -> None:
    """A SQLite file that no daemon uses any more loses all that a daemon would have let expire."""
    with database.write() as connection:
        for table in (decision_log, passes, complaints):
            forget(connection, table.delete())
        forget(connection, audit_sample.delete().where(audit_sample.c.label.is_(None)))
    wipe(database)


def _delete(database: Database, client: LoggedClient, actor: str) -> int:
    erased = delete_rows(database, client.in_log)
    with database.write() as connection:
        forget(connection, passes.delete().where(client.is_in(passes.c.address, passes.c.user_name)))
        record_change(connection, actor, "privacy", f"Erased one client's log ({erased:,} rows)")
    return erased
