"""Changes which model serves, and which one shadows it.

Each change is one transaction with its line of history, so a crash leaves the old state or the new.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from verdictd.base.errors import UserError
from verdictd.base.state_folder import StateFolder
from verdictd.base.terminal import notice
from verdictd.features.models import registry
from verdictd.features.models.registry import LOCK, SHADOW_DOCUMENT, model_activations, models
from verdictd.model.artefact import SHIPPED, load_model
from verdictd.model.scorer import Model
from verdictd.store.database import Database
from verdictd.store.documents import write_document
from verdictd.store.history import history, record_change

#: Stored histories are searched for these words.
_PROMOTED, _ROLLED_BACK = "Promoted model", "Rolled back from model"


@contextmanager
def opened_registry(state: StateFolder, database_url: str | None) -> Iterator[Database]:
    """Opens the database for a command, with the shipped model registered as a daemon's start would."""
    with Database.opened(state, database_url) as database:
        if note := adopt_shipped(database):
            notice(note)
        yield database


def adopt_shipped(database: Database) -> str | None:
    """Registers the package's model. It becomes active, once, unless the operator chose the active one.

    Returns a note for the operator for as long as it waits.
    """
    shipped = load_model(SHIPPED)
    version = shipped.version
    with database.read() as connection:
        if _has_been_active(connection, version):
            return None
        known = registry.stored_digest(connection, version) is not None
    if not known:
        registry.register(database, SHIPPED, "shipped", "verdictd")
    with database.write(LOCK) as connection:
        active = registry.active_version(connection)
        if _has_been_active(connection, version) or _has_later_shipped(connection, shipped):
            return None
        if active and _was_chosen(connection, active, over=version):
            return (
                f"This release ships the newer model {version}, but your own choice, {active}, stays "
                "active. The newer one knows none of your labels or categories. To use it: "
                f"verdictd models promote {version} --override upgrade"
            )
        _activate(database, connection, version)
        summary = f"Made the shipped model {version} active"
        record_change(connection, "verdictd", "model", f"{summary}, over {active}" if active else summary)
    return None


def waiting_version(connection: sa.Connection, pinned: Model | None) -> str | None:
    """Returns the latest shipped model, if the operator's choice of an older one keeps it from serving."""
    shipped = sa.select(models.c.version, models.c.trained_at).filter_by(origin="shipped")
    latest = connection.execute(shipped.order_by(models.c.trained_at.desc()).limit(1)).first()
    if latest is None:
        return None
    is_passed_over = pinned and pinned.info.trained_at < latest.trained_at
    return latest.version if is_passed_over or not _has_been_active(connection, latest.version) else None


def promote(
    database: Database, state: StateFolder, version: str, *, replacing: str, actor: str, grounds: str
) -> None:
    """`replacing` is the model that the candidate was compared with."""
    with database.write(LOCK) as connection:
        if (active := registry.active_version(connection)) != replacing:
            raise UserError(f"model {active} became active during the comparison; promote again")
        load_model(registry.file_of(connection, state, version))
        _activate(database, connection, version)
        record_change(connection, actor, "model", f"{_PROMOTED} {version} over {replacing}: {grounds}")


def roll_back(database: Database, state: StateFolder, actor: str, reason: str = "") -> tuple[str, str]:
    """Undoes the latest promotion that still stands. Returns the versions from and to."""
    with database.write(LOCK) as connection:
        in_force = sa.select(model_activations).where(~model_activations.c.undone)
        rows = connection.execute(in_force.order_by(model_activations.c.id.desc()).limit(2)).all()
        if len(rows) < 2:
            raise UserError("there is no promotion to roll back")
        latest, earlier = rows
        load_model(registry.file_of(connection, state, earlier.version))
        connection.execute(model_activations.update().filter_by(id=latest.id).values(undone=True))
        _leave_shadow(database, connection, earlier.version)
        summary = f"{_ROLLED_BACK} {latest.version} to {earlier.version}"
        record_change(connection, actor, "model", f"{summary}: {reason}" if reason else summary)
    return latest.version, earlier.version


def start_shadow(database: Database, state: StateFolder, version: str, actor: str) -> None:
    with database.write(LOCK) as connection:
        if version == registry.active_version(connection):
            raise UserError(f"model {version} is the active one, and can't shadow itself")
        load_model(registry.file_of(connection, state, version))
        write_document(connection, SHADOW_DOCUMENT, version)
        record_change(connection, actor, "model", f"Started shadowing with model {version}")


def stop_shadow(database: Database, actor: str) -> str | None:
    """Returns the version that was shadowing, if any."""
    with database.write(LOCK) as connection:
        if version := registry.shadow_version(connection):
            _leave_shadow(database, connection, version)
            record_change(connection, actor, "model", f"Stopped shadowing with model {version}")
    return version


def _activate(database: Database, connection: sa.Connection, version: str) -> None:
    connection.execute(model_activations.insert().values(version=version, undone=False))
    _leave_shadow(database, connection, version)


def _leave_shadow(database: Database, connection: sa.Connection, version: str) -> None:
    if registry.shadow_version(connection) == version:
        write_document(connection, SHADOW_DOCUMENT, "")


def _has_been_active(connection: sa.Connection, version: str) -> bool:
    return bool(connection.scalar(sa.select(sa.exists().where(model_activations.c.version == version))))


def _has_later_shipped(connection: sa.Connection, model: Model) -> bool:
    """Tells whether a later release has been here, as during a rolling upgrade or after a downgrade."""
    later = models.c.origin == "shipped", models.c.trained_at > model.info.trained_at
    return bool(connection.scalar(sa.select(sa.exists().where(*later))))


def _was_chosen(connection: sa.Connection, version: str, *, over: str) -> bool:
    """Tells whether the operator promoted it, or rolled back to it once the newer model was here."""
    arrived = sa.select(models.c.registered_at).filter_by(version=over).scalar_subquery()
    promoted = history.c.summary.startswith(f"{_PROMOTED} {version} ")
    restored = history.c.summary.like(f"{_ROLLED_BACK} % to {version}%") & (history.c.at >= arrived)
    return bool(
        connection.scalar(sa.select(sa.exists().where(history.c.kind == "model", promoted | restored)))
    )
