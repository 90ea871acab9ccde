"""This module turns a database's URL into an engine, and keeps PostgreSQL's connections from hanging."""

import os
import re
import socket
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import sqlalchemy as sa

#: A lock or a server is waited for this long.
WAIT_SECONDS = 3

# Parameters hold URLs and clients, which have no place in an error message.
_OPTIONS: dict[str, Any] = {"hide_parameters": True, "pool_timeout": WAIT_SECONDS}
#: A URL's own parameters replace these. PgBouncer would refuse `options` among them.
_DEFAULTS = {
    "connect_timeout": str(WAIT_SECONDS),
    "tcp_user_timeout": "10000",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
}
_PRAGMAS = (
    "journal_mode=WAL",
    "synchronous=FULL",
    "foreign_keys=ON",
    "secure_delete=ON",
    # The write-ahead log holds copies of browsing history, so it is kept short.
    "wal_autocheckpoint=64",
    "journal_size_limit=262144",
)
_SEVERAL_HOSTS = re.compile(r"(postgres[\w+]*://(?:[^@]*@)?)([^/?@]*,[^/?@]*)((?:/[^?@]*)?(?:\?.*)?)")


class Sockets:
    """A stopped server still acknowledges packets, so only closing its sockets frees the calls that wait."""

    def __init__(self) -> None:
        self.server_is_silent = False
        #: This counts the times that all connections were cut off.
        self.cut_offs = 0
        self._of_connection: dict[Any, socket.socket] = {}
        self._lock = threading.Lock()

    def add(self, connection: Any, _: object) -> None:
        with self._lock:
            for closed in [each for each in self._of_connection if each.closed]:
                self._of_connection.pop(closed).close()
            # The driver may close its own descriptor at any time, and the number then goes to another file.
            self._of_connection[connection] = socket.socket(fileno=os.dup(connection.fileno()))
        with self.deadline(WAIT_SECONDS):  # PgBouncer lets clients in even while its server hangs
            connection.execute("SELECT 1")
            connection.rollback()

    @contextmanager
    def deadline(self, seconds: float) -> Iterator[None]:
        """Every connection is cut off unless the block ends in time."""
        timer = threading.Timer(seconds, self.give_up)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    def give_up(self) -> None:
        self.server_is_silent = True
        self.cut_offs += 1
        self.close()

    def close(self) -> None:
        with self._lock:
            while self._of_connection:
                with self._of_connection.popitem()[1] as each, suppress(OSError):
                    each.shutdown(socket.SHUT_RDWR)


def create_engine(text: str, sockets: Sockets) -> sa.Engine:
    url = _parse(text)
    if url.get_backend_name() == "sqlite" and url.database:
        engine = sa.create_engine(url, connect_args={"timeout": WAIT_SECONDS}, **_OPTIONS)
        sa.event.listen(engine, "connect", _prepare_sqlite)
        return engine
    if url.get_backend_name() not in ("postgresql", "postgres"):
        raise ValueError(url.drivername)
    defaults = dict(_DEFAULTS)
    if "," in ",".join(url.normalized_query.get("host", ())):
        defaults["target_session_attrs"] = "read-write"  # which passes over a standby
    url = url.set(drivername="postgresql+psycopg", query={**defaults, **url.query})
    # Behind PgBouncer each transaction may run on another server connection, which lacks what was prepared.
    arguments = {"client_encoding": "utf8", "prepare_threshold": None}
    engine = sa.create_engine(url, connect_args=arguments, **_OPTIONS)
    sa.event.listen(engine, "connect", sockets.add, insert=True)
    return engine


def _parse(text: str) -> sa.URL:
    """SQLAlchemy takes several hosts only in the query, so libpq's `HOST:PORT,HOST:PORT` is moved there."""
    if not (match := _SEVERAL_HOSTS.fullmatch(text)):
        return sa.make_url(text)
    start, listed, rest = match.groups("")
    servers = [sa.make_url(f"postgresql://{each}") for each in listed.split(",")]
    hosts, ports = [each.host or "" for each in servers], [str(each.port or 5432) for each in servers]
    return sa.make_url(start + rest).update_query_dict({"host": ",".join(hosts), "port": ",".join(ports)})


def _prepare_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # we say BEGIN ourselves, which makes DDL transactional too
    for pragma in _PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")
    connection.execute("PRAGMA schema_version").fetchall()  # a first read opens the write-ahead log
