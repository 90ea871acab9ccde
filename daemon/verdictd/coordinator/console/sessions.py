"""A console session is a sealed cookie, so it holds on every replica, and ends with its token."""

import asyncio
import secrets
import time
from contextlib import suppress
from typing import NamedTuple

import orjson
import sqlalchemy as sa

from verdictd.base.errors import DatabaseUnavailableError
from verdictd.engine.tickets import seal, unseal
from verdictd.features.tokens.keys import Keys
from verdictd.features.tokens.table import Holder, digest_of
from verdictd.store.database import Database
from verdictd.store.documents import read_document, write_document

SESSION_SECONDS = 12 * 3600

_SIGNED_OUT = "signed-out sessions"
_POLL_SECONDS = 1.0
_LOCK = 0x73657373


class Session(NamedTuple):
    holder: Holder
    id: str
    #: Every form carries this, and no other site can know it.
    form_key: str


class _Cookie(NamedTuple):
    digest: str
    end: float
    id: str
    form_key: str


class Sessions:
    def __init__(self, keys: Keys, database: Database) -> None:
        self._keys, self._database = keys, database
        #: Each has the time at which it would have ended by itself.
        self._signed_out: dict[str, float] = {}

    @property
    def cookie_name(self) -> str:
        """Cookies ignore ports, so each deployment has a name of its own."""
        return f"verdictd_{digest_of(self._keys.signing.hex())[:8]}"

    def begin(self, token: str) -> str | None:
        """Returns the cookie, if the token is valid."""
        digest, end = digest_of(token.strip()), time.time() + SESSION_SECONDS
        cookie = _Cookie(digest, end, secrets.token_hex(16), secrets.token_hex(24))
        return self._keys.holder_by_digest(digest) and seal(cookie, self._keys.signing)

    def read(self, text: str) -> Session | None:
        cookie = unseal(_Cookie, text, self._keys.signing)
        if cookie is None or cookie.end < time.time() or cookie.id in self._signed_out:
            return None
        holder = self._keys.holder_by_digest(cookie.digest)
        return holder and Session(holder, cookie.id, cookie.form_key)

    def end(self, session: Session) -> None:
        """Holds here at once, and on other replicas within seconds."""
        self._signed_out = {**self._signed_out, session.id: time.time() + SESSION_SECONDS}

    async def run(self) -> None:
        """Shares sign-outs with the other replicas, until it is cancelled."""
        while True:
            with suppress(DatabaseUnavailableError):
                stored = await asyncio.to_thread(self._share)
                self._signed_out = _current(self._signed_out | stored)
            await asyncio.sleep(_POLL_SECONDS)

    def _share(self) -> dict[str, float]:
        """Blocks. Tells the database of the sign-outs here, and returns all that it knows."""
        with self._database.read() as connection:
            stored = _stored(connection)
        if _current(self._signed_out).keys() - stored.keys():
            with self._database.write(_LOCK) as connection:
                stored = _current(_stored(connection) | self._signed_out)
                write_document(connection, _SIGNED_OUT, orjson.dumps(stored).decode())
        return stored


def _stored(connection: sa.Connection) -> dict[str, float]:
    return dict(orjson.loads(read_document(connection, _SIGNED_OUT) or "{}"))


def _current(signed_out: dict[str, float]) -> dict[str, float]:
    now = time.time()
    return {session_id: end for session_id, end in signed_out.items() if end > now}
