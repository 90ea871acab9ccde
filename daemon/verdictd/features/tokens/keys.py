"""Keeps the tokens and the signing key at hand, so that they work while the database is down."""

import secrets
from contextlib import suppress

from verdictd.base.errors import DatabaseUnavailableError
from verdictd.base.files import replacing
from verdictd.base.state_folder import KEY_BYTES, StateFolder
from verdictd.engine.receipts import Receipts
from verdictd.features.tokens.table import OWNER, Holder, digest_of, named_holders, own_token
from verdictd.store.database import Database
from verdictd.store.documents import agree_on_document


class Keys:
    def __init__(self, database: Database, state: StateFolder) -> None:
        self._database, self._state = database, state
        self._use(state.stored_key() or secrets.token_bytes(KEY_BYTES))
        self._agreed = False
        self._owner = digest_of(own_token(state))
        self._named: dict[str, Holder] = {}

    def holder_by_digest(self, digest: str) -> Holder | None:
        return OWNER if secrets.compare_digest(digest, self._owner) else self._named.get(digest)

    def poll(self) -> None:
        """Blocks. Takes in new and revoked tokens, and the signing key that all replicas share."""
        with suppress(OSError):
            self._owner = digest_of(own_token(self._state))
        with suppress(DatabaseUnavailableError):
            if not self._agreed:
                self._use(bytes.fromhex(agree_on_document(self._database, "signing key", self.signing.hex())))
                self._agreed = True
            with self._database.read() as connection:
                self._named = named_holders(connection)

    def _use(self, key: bytes) -> None:
        self.signing, self.receipts = key, Receipts(key)
        if key != self._state.stored_key():
            with replacing(self._state.signing_key) as file:
                file.write(key)
