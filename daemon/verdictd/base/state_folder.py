"""The state folder: where it is, and what lies where in it."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from verdictd.base.errors import UserError

KEY_BYTES = 32


@dataclass(frozen=True)
class StateFolder:
    root: Path

    @classmethod
    def at(cls, path: Path | None) -> Self:
        """The folder named, or else the user's own."""
        if path is None:
            path = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "verdictd"
        return cls(path.absolute())

    def create(self) -> None:
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)

    @contextmanager
    def locked(self, wait_seconds: float = 0) -> Iterator[None]:
        """Held by the one daemon that uses the folder. The kernel lets go of it however that daemon ends."""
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
        """The signing key, if there is a sound one that may be read."""
        with suppress(OSError):
            key = self.signing_key.read_bytes()
            return key if len(key) == KEY_BYTES else None
        return None

    @property
    def database(self) -> Path:
        return self.root / "verdictd.db"

    @property
    def token(self) -> Path:
        return self.root / "token"

    @property
    def signing_key(self) -> Path:
        return self.root / "signing.key"

    @property
    def overrides(self) -> Path:
        return self.root / "overrides.yaml"

    @property
    def last_good_policy(self) -> Path:
        return self.root / "last-good-policy.json"

    @property
    def lock(self) -> Path:
        return self.root / "lock"

    @property
    def tables(self) -> Path:
        """Compiled lists. Each can be built again from its source."""
        return self.root / "tables"

    @property
    def feeds(self) -> Path:
        """The last good copy of each downloaded feed."""
        return self.root / "feeds"

    @property
    def models(self) -> Path:
        """Copies of registered models, for mapping into memory."""
        return self.root / "models"
