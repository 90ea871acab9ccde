"""The registry holds a deployment's models with their files' bytes, so that every replica can serve any.

This module reads the registry and adds to it. Which model serves is changed in `releases.py`.
"""

import json
import os
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from verdictd.base.errors import UserError
from verdictd.base.state_folder import StateFolder
from verdictd.features.models import copies
from verdictd.features.models.looks import all_looks, record_look
from verdictd.lists.cache import TableCache
from verdictd.model.artefact import SHIPPED, ModelError, load_model
from verdictd.store.database import Database, Serial, metadata
from verdictd.store.documents import read_document, write_document
from verdictd.store.history import record_change
from verdictd.training.scorecard import Scorecard

Origin = Literal["shipped", "trained", "file"]
Status = Literal["active", "shadow", "candidate", "retired"]

#: Whatever writes to the registry takes this lock.
LOCK = 0x6D6F646C
SHADOW_DOCUMENT = "shadow-model"
_CATEGORIES_DOCUMENT = "model-categories"

models = sa.Table(
    "models",
    metadata,
    sa.Column("version", sa.Text, primary_key=True),
    sa.Column("registered_at", sa.Double, nullable=False),
    sa.Column("origin", sa.Text, nullable=False),
    sa.Column("trained_at", sa.Text, nullable=False),
    sa.Column("row_count", sa.BigInteger, nullable=False),
    sa.Column("fingerprint", sa.Text, nullable=False),
    sa.Column("notes", sa.Text, nullable=False),
    sa.Column("digest", sa.Text, nullable=False),
)
model_files = sa.Table(
    "model_files",
    metadata,
    sa.Column("version", sa.Text, sa.ForeignKey("models.version"), primary_key=True),
    sa.Column("content", sa.LargeBinary, nullable=False),
    # `Dataset.keys` of the rows that it was trained on here, little-endian. They can't judge it.
    sa.Column("trained_on", sa.LargeBinary, nullable=False),
)
#: This is a stack: the newest row that is not undone names the active model.
model_activations = sa.Table(
    "model_activations",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("version", sa.Text, sa.ForeignKey("models.version"), nullable=False),
    sa.Column("undone", sa.Boolean, nullable=False),
)


class ModelVersion(NamedTuple):
    version: str
    status: Status
    registered_at: float
    origin: Origin
    trained_at: str
    rows: int
    fingerprint: str
    notes: str
    #: This is the latest, if the model has been judged.
    scorecard: Scorecard | None


def active_version(connection: sa.Connection) -> str | None:
    in_force = sa.select(model_activations.c.version).where(~model_activations.c.undone)
    version: str | None = connection.scalar(in_force.order_by(model_activations.c.id.desc()).limit(1))
    return version


def shadow_version(connection: sa.Connection) -> str | None:
    return read_document(connection, SHADOW_DOCUMENT) or None


def all_categories(connection: sa.Connection) -> set[str]:
    """Returns the categories of every registered model. A policy may name them whichever model serves."""
    return set(json.loads(read_document(connection, _CATEGORIES_DOCUMENT) or "[]"))


def list_versions(connection: sa.Connection) -> list[ModelVersion]:
    """Returns the newest first."""
    status: dict[str | None, Status] = dict.fromkeys(
        connection.scalars(sa.select(model_activations.c.version)), "retired"
    )
    status |= {shadow_version(connection): "shadow", active_version(connection): "active"}
    cards = {card.model: card for purpose, card in all_looks(connection) if purpose != "tune"}
    columns = models.c[
        "version", "registered_at", "origin", "trained_at", "row_count", "fingerprint", "notes"
    ]
    rows = connection.execute(sa.select(*columns).order_by(models.c.registered_at.desc()))
    return [
        ModelVersion._make((version, status.get(version, "candidate"), *rest, cards.get(version)))
        for version, *rest in rows
    ]


def find_version(connection: sa.Connection, name: str) -> str:
    """A version may be cut short, as long as that leaves only one."""
    versions: list[str] = list(connection.scalars(sa.select(models.c.version)))
    found = [version for version in versions if name and version.startswith(name.lower())]
    if len(found) > 1:
        raise UserError(f"{name!r} could be any of the versions {', '.join(sorted(found))}")
    if not found:
        raise _unknown(name)
    return found[0]


def describe(connection: sa.Connection, name: str | None) -> ModelVersion:
    """Returns the version named, or else the active one."""
    version = find_version(connection, name or active_version(connection) or "")
    return next(each for each in list_versions(connection) if each.version == version)


def version_for(database: Database, choice: str, actor: str) -> str:
    """Returns the version for FILE|VERSION. A file is registered first."""
    if names_a_file(choice):
        return register(database, Path(choice), "file", actor)
    with database.read() as connection:
        return find_version(connection, choice)


def register(
    database: Database, path: Path, origin: Origin, actor: str, trained_on: NDArray[np.uint64] | None = None
) -> str:
    """Adds the model as a candidate, and gives its version. Adding it again mends a damaged stored file."""
    model, content = load_model(path), path.read_bytes()
    version, info, digest = model.version, model.info, copies.digest_of(content)
    with database.write(LOCK) as connection:
        if (known := stored_digest(connection, version)) is not None:
            if copies.digest_of(_content(connection, version)) != known:
                connection.execute(models.update().filter_by(version=version).values(digest=digest))
                connection.execute(model_files.update().filter_by(version=version).values(content=content))
            return version
        about = {"trained_at": info.trained_at, "row_count": info.rows, "fingerprint": info.fingerprint}
        about |= {"notes": info.notes.replace("\0", ""), "origin": origin, "registered_at": time.time()}
        connection.execute(models.insert().values(version=version, digest=digest, **about))
        keys = b"" if trained_on is None else np.unique(trained_on).astype("<u8").tobytes()
        connection.execute(model_files.insert().values(version=version, content=content, trained_on=keys))
        categories = sorted({*all_categories(connection), *model.categories})
        write_document(connection, _CATEGORIES_DOCUMENT, json.dumps(categories))
        if origin != "trained" and (card := Scorecard.found_beside(path, version)):
            record_look(connection, "came with the file", card)
        record_change(connection, actor, "model", f"Registered model {version} ({origin})")
    return version


def stored_digest(connection: sa.Connection, version: str) -> str | None:
    digest: str | None = connection.scalar(sa.select(models.c.digest).filter_by(version=version))
    return digest


def trained_on(connection: sa.Connection, version: str) -> NDArray[np.uint64]:
    keys = connection.scalar(sa.select(model_files.c.trained_on).filter_by(version=version))
    return np.frombuffer(keys or b"", "<u8")


def file_of(connection: sa.Connection, state: StateFolder, version: str) -> Path:
    """Returns an undamaged local copy, made now if need be."""
    digest = stored_digest(connection, version)
    if digest is None:
        raise _unknown(version)
    if copy := copies.sound_copy(state, digest):
        return copy
    content = _content(connection, version)
    if copies.digest_of(content) != digest:
        raise ModelError(f"model {version} is damaged in the database; `verdictd models add FILE` mends it")
    return copies.keep_copy(state, content)


def resolve_model(state: StateFolder, database_url: str | None, choice: str | None) -> Path:
    """Returns the file for `--model FILE|VERSION`, or the active model's. It only reads the database."""
    if choice and names_a_file(choice):
        return Path(choice)
    with reading(state, database_url) as connection, suppress(_UnknownVersionError):
        if connection:
            # A state folder that is absent, or another user's, gets no copy: the user's cache does.
            own = state if os.access(state.root, os.W_OK) else StateFolder(TableCache.of_user(None).folder)
            version = find_version(connection, choice or active_version(connection) or "")
            return file_of(connection, own, version)
    if choice and not load_model(SHIPPED).version.startswith(choice.lower()):
        raise _unknown(choice)
    return SHIPPED


@contextmanager
def reading(state: StateFolder, database_url: str | None) -> Iterator[sa.Connection | None]:
    """Connects to the registry if there is one. Nothing is created or migrated."""
    if database_url is None and not state.database.exists():
        yield None
        return
    with closing(Database.of(state, database_url, create=False)) as database, database.read() as connection:
        yield connection if sa.inspect(connection).has_table(models.name) else None


def names_a_file(choice: str) -> bool:
    return "/" in choice or "." in choice or Path(choice).is_file()


class _UnknownVersionError(UserError):
    pass


def _unknown(name: str) -> UserError:
    return _UnknownVersionError(f"{name!r} is no model file or version; `verdictd models list` shows them")


def _content(connection: sa.Connection, version: str) -> bytes:
    return connection.scalar(sa.select(model_files.c.content).filter_by(version=version)) or b""
