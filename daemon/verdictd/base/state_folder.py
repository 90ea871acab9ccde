"""This module knows where the state folder is, and what lies where in it."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from verdictd.base.errors import UserError

KEY_BYTES = 32


class StateFolder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.database = root / "verdictd.db"
        self.token = root / "token"
        self.signing_key = root / "signing.key"
        self.overrides = root / "overrides.yaml"
        self.last_good_policy = root / "last-good-policy.json"
        self.lock = root / "lock"
        #: This holds compiled lists. Each can be built again from its source.
        self.tables = root / "tables"
        #: This holds the last good copy of each downloaded feed.
        self.feeds = root / "feeds"
        #: This holds copies of registered models, for mapping into memory.
        self.models = root / "models"

    @classmethod
    def at(cls, path: Path | None) -> Self:
        """Returns the folder named, or else the user's own."""
        if path is None:
            path = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "verdictd"
        return cls(path.absolute())

    def create(self) -> None:
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)

    @contextmanager
    def locked(self, wait_seconds: float = 0) -> Iterator[None]:
        """Keeps other daemons out of the folder. The kernel lets go of the lock however this one ends."""
        self.create()
        deadline = time.monotonic() + wait_seconds
        with self.lock.open("a") as file:
            while True:
                with suppress(BlockingIOError):
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                if time.monotonic() >= deadline:
                    raise UserError(f"another verdictd is using the state folder {self.root}")
                time.sleep(0.05)
            yield

    def stored_key(self) -> bytes | None:
        """Returns the signing key, if there is a sound one that may be read."""
        with suppress(OSError):
            key = self.signing_key.read_bytes()
            return key if len(key) == KEY_BYTES else None
        return None
