"""Keeps a daemon's models in step with the registry. Every call blocks, so it belongs on a thread.

Whatever goes wrong after the start, the model that was serving goes on serving.
"""

import logging
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

import sqlalchemy as sa

from verdictd.base.errors import DatabaseUnavailableError, UserError
from verdictd.base.state_folder import StateFolder
from verdictd.features.models import copies, registry
from verdictd.features.models.releases import adopt_shipped, waiting_version
from verdictd.model.artefact import SHIPPED, ModelError, load_model
from verdictd.model.scorer import Model
from verdictd.store.database import Database

log = logging.getLogger(__name__)

_RETRY_SECONDS = 10


class _Loaded(NamedTuple):
    model: Model
    path: Path
    #: This changes when the file is written to, removed or replaced.
    stamp: tuple[int, ...]

    @classmethod
    def of(cls, path: Path) -> Self:
        stamp = _stamp(path)
        return cls(load_model(path), path, stamp)

    @property
    def is_untouched(self) -> bool:
        return _stamp(self.path) == self.stamp


class ModelService:
    def __init__(self, database: Database, state: StateFolder, choice: str | None) -> None:
        """A `choice` of file or version is served whatever the registry calls active."""
        self._database, self._state, self._choice = database, state, choice or None
        self._adopted = False
        self._active: _Loaded
        self._shadow: _Loaded | None = None
        #: These versions and digests could not be loaded. Each has the time of its next try.
        self._refused: dict[tuple[str, str | None], float] = {}
        self._trouble = ""
        #: The operator's choice keeps this newer shipped version from serving.
        self.waiting: str | None = None
        #: The registered models have these. A policy may name them, as after a rollback.
        self.former_categories: set[str] = set()

    @property
    def active(self) -> Model:
        return self._active.model

    @property
    def active_path(self) -> Path:
        return self._active.path

    @property
    def shadow(self) -> Model | None:
        return self._shadow.model if self._shadow else None

    def start(self) -> None:
        """Raises `UserError` only for a `choice` that can't be served."""
        with suppress(DatabaseUnavailableError):
            self._adopt()
        if self._choice:
            self._active = self._pinned(self._choice)
        else:
            self._active = _Loaded.of(SHIPPED)
            with suppress(ModelError, OSError):
                self._active = _Loaded.of(copies.last_active(self._state) or SHIPPED)
        self.poll()
        kept = [self.active_path, copies.last_active(self._state), self._shadow and self._shadow.path]
        copies.remove_copies(self._state, but={path.stem for path in kept if path})
        log.info("Serving model %s%s", self.active.version, ", as --model says" if self._choice else "")

    def poll(self) -> bool:
        """Returns True if `active` or `shadow` changed, or the file behind either was rebuilt."""
        active, shadow = self._active, self._shadow
        try:
            self._adopt()
            with self._database.read() as connection:
                self.former_categories = registry.all_categories(connection)
                self._follow_active(connection)
                self._follow_shadow(connection)
                self.waiting = waiting_version(connection, self.active if self._choice else None)
            self._trouble = ""
        except DatabaseUnavailableError:
            pass  # the database logs its own faults
        except (UserError, OSError) as error:
            if str(error) != self._trouble:
                log.warning("Keeping model %s: %s", self.active.version, error)
            self._trouble = str(error)
        return self._active is not active or self._shadow is not shadow

    def _adopt(self) -> None:
        if not self._adopted:
            self._database.migrate()  # it may have been down when the daemon started
            if note := adopt_shipped(self._database):
                log.warning("%s", note)
            self._adopted = True

    def _pinned(self, choice: str) -> _Loaded:
        """A file is served from a copy, since writing to a mapped file would change a live model."""
        if registry.names_a_file(choice):
            load_model(Path(choice))
            return _Loaded.of(copies.keep_copy(self._state, Path(choice).read_bytes()))
        try:
            with self._database.read() as connection:
                version = registry.find_version(connection, choice)
                return _Loaded.of(registry.file_of(connection, self._state, version))
        except DatabaseUnavailableError:
            for path in copies.sound_copies(self._state):
                if (loaded := _Loaded.of(path)).model.version.startswith(choice.lower()):
                    return loaded
            raise

    def _follow_active(self, connection: sa.Connection) -> None:
        serving = self._active
        if self._choice:
            if not serving.is_untouched:
                self._active = self._pinned(self._choice)
            return
        for version in (registry.active_version(connection), serving.model.version):
            if version == serving.model.version and serving.is_untouched and serving.path != SHIPPED:
                return
            if version and (loaded := self._load(connection, version)):
                self._active = loaded
                if version != serving.model.version:
                    log.info("Model %s takes over from %s", version, serving.model.version)
                copies.remember_active(self._state, loaded.path)
                return

    def _follow_shadow(self, connection: sa.Connection) -> None:
        version = registry.shadow_version(connection)
        if version is None or version == self.active.version:
            self._shadow = None
        elif not (self._shadow and self._shadow.model.version == version and self._shadow.is_untouched):
            self._shadow = self._load(connection, version)

    def _load(self, connection: sa.Connection, version: str) -> _Loaded | None:
        key = version, registry.stored_digest(connection, version)
        if time.monotonic() < self._refused.get(key, 0):
            return None
        try:
            return _Loaded.of(registry.file_of(connection, self._state, version))
        except ModelError as error:
            if key not in self._refused:
                log.error("Refused model %s, and %s keeps serving: %s", version, self.active.version, error)
            self._refused[key] = time.monotonic() + _RETRY_SECONDS
            return None


def _stamp(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns
