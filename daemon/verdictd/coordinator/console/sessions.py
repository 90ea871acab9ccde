"""Console sessions. One is a signed cookie, so it holds on every replica, and ends with its token."""

import asyncio
import hashlib
import hmac
import secrets
import time
from contextlib import suppress
from typing import NamedTuple

import orjson
import sqlalchemy as sa

from verdictd.base.errors import DatabaseUnavailableError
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


class Sessions:
    def __init__(self, keys: Keys, database: Database) -> None:
        self._keys, self._database = keys, database
        #: When each would have ended by itself.
        self._signed_out: dict[str, float] = {}

    @property
    def cookie_name(self) -> str:
        """Cookies ignore ports, so each deployment has a name of its own."""
        return f"verdictd_{self._sign('', b'console cookie')[:8]}"

    def begin(self, token: str) -> str | None:
        """The cookie, if the token is valid."""
        digest = digest_of(token.strip())
        if self._keys.holder_by_digest(digest) is None:
            return None
        claim = f"{digest}.{int(time.time()) + SESSION_SECONDS}.{secrets.token_hex(16)}"
        return f"{claim}.{self._sign(claim)}"

    def read(self, cookie: str) -> Session | None:
        claim, _, signature = cookie.rpartition(".")
        if not (cookie.isascii() and hmac.compare_digest(signature, self._sign(claim))):
            return None
        digest, end, session_id = claim.split(".")
        holder = self._keys.holder_by_digest(digest)
        if holder is None or int(end) < time.time() or session_id in self._signed_out:
            return None
        return Session(holder, session_id, self._sign(session_id, b"console form"))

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
                write_document(self._database, connection, _SIGNED_OUT, orjson.dumps(stored).decode())
        return stored

    def _sign(self, text: str, purpose: bytes = b"console session") -> str:
        return hashlib.blake2b(
            text.encode(), key=self._keys.signing, person=purpose, digest_size=24
        ).hexdigest()


def _stored(connection: sa.Connection) -> dict[str, float]:
    return dict(orjson.loads(read_document(connection, _SIGNED_OUT) or "{}"))


def _current(signed_out: dict[str, float]) -> dict[str, float]:
    now = time.time()
    return {session_id: end for session_id, end in signed_out.items() if end > now}
