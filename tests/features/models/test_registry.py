import subprocess
import sys
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from tests.support.daemon import verdictd
from tests.support.labelled import small_model
from verdictd.base.errors import UserError
from verdictd.base.state_folder import StateFolder
from verdictd.features.models import registry, releases
from verdictd.model.artefact import SHIPPED, ModelError, load_model, save_model
from verdictd.store.history import changes
from verdictd.training.dataset import STANDARD_CLASSES
from verdictd.training.scorecard import Scorecard


@pytest.fixture
def state(tmp_path):
    return StateFolder(tmp_path / "state")


@pytest.fixture
def versions(database, tmp_path):
    """The shipped model, which is active, and two candidates."""
    assert releases.adopt_shipped(database) is None
    added = [registry.register(database, small_model(tmp_path, seed)[0], "file", "ann") for seed in (0, 1)]
    return load_model(SHIPPED).version, *added


def statuses(database):
    with database.read() as connection:
        return [each.status for each in reversed(registry.list_versions(connection))]


def summaries(database):
    with database.read() as connection:
        return [change.summary for change in changes(connection)]


def test_rollbacks_undo_promotions_one_by_one(database, state, versions):
    shipped, one, two = versions
    releases.start_shadow(database, state, one, "ann")
    assert statuses(database) == ["active", "shadow", "candidate"]
    releases.promote(database, state, one, replacing=shipped, actor="ann", grounds="passed")
    releases.promote(database, state, two, replacing=one, actor="ann", grounds="overridden")
    assert statuses(database) == ["retired", "retired", "active"]
    assert releases.roll_back(database, state, "bo", "blocks homework") == (two, one)
    assert summaries(database)[:2] == [
        f"Rolled back from model {two} to {one}: blocks homework",
        f"Promoted model {two} over {one}: overridden",
    ]
    assert releases.roll_back(database, state, "bo") == (one, shipped)
    assert statuses(database) == ["active", "retired", "retired"]
    with pytest.raises(UserError, match="no promotion"):
        releases.roll_back(database, state, "bo")


def test_a_promotion_that_was_overtaken_is_refused(database, state, versions):
    with pytest.raises(UserError, match="became active during"):
        releases.promote(database, state, versions[2], replacing=versions[1], actor="ann", grounds="")


@pytest.fixture
def upgrade(database, tmp_path, monkeypatch):
    """`upgrade(year)` installs a package whose model was trained then. Returns its version and the note."""

    def install(year):
        model = load_model(small_model(tmp_path, blind_to="gambling")[0])
        model = replace(model, info=replace(model.info, trained_at=f"{year}-01-01T00:00:00+00:00"))
        save_model(model, path := tmp_path / "shipped.safetensors")
        Scorecard(
            model.version, 1.0, "test", "f" * 16, STANDARD_CLASSES, np.eye(5, dtype=int).tolist(), 2.0
        ).save_beside(path)
        monkeypatch.setattr(releases, "SHIPPED", path)
        return model.version, releases.adopt_shipped(database)

    return install


def waiting(database, pinned=None):
    with database.read() as connection:
        return releases.waiting_version(connection, pinned)


def test_an_upgrade_replaces_a_shipped_model_once_and_a_rollback_sticks(database, state, versions, upgrade):
    version, note = upgrade(2100)
    assert (note, statuses(database)) == (None, ["retired", "candidate", "candidate", "active"])
    assert summaries(database)[0] == f"Made the shipped model {version} active, over {versions[0]}"
    with database.read() as connection:
        assert registry.describe(connection, version[:8]).scorecard.data_name == "test"
    assert (waiting(database), waiting(database, load_model(SHIPPED))) == (None, version)
    assert releases.roll_back(database, state, "bo") == (version, versions[0])
    assert upgrade(2100) == (version, None)
    assert (statuses(database)[0], waiting(database)) == ("active", None)


@pytest.mark.parametrize("is_after", [True, False], ids=["after the upgrade", "before it"])
def test_a_rollback_from_an_own_model_sticks_if_it_knew_of_the_newer_one(
    database, state, versions, upgrade, is_after
):
    releases.promote(database, state, versions[1], replacing=versions[0], actor="ann", grounds="")
    if is_after:
        upgrade(2100)
    releases.roll_back(database, state, "ann")
    version, _ = upgrade(2100)
    with database.read() as connection:
        assert registry.active_version(connection) == (versions[0] if is_after else version)


@pytest.mark.parametrize("chosen", [[1], [1, 0]], ids=["their own", "the shipped one"])
def test_an_upgrade_leaves_a_promoted_model(database, state, versions, upgrade, chosen):
    for old, new in pairwise([0, *chosen]):
        releases.promote(database, state, versions[new], replacing=versions[old], actor="ann", grounds="")
    version, note = upgrade(2100)
    assert (statuses(database).index("active"), waiting(database)) == (chosen[-1], version)
    advice = note.partition("verdictd models promote")[2].split()
    place = (
        "--state",
        state.root,
        *([] if database.is_sqlite else ["--database", database.engine.url.render_as_string(False)]),
    )
    done = verdictd("models", "promote", *advice, *place)
    assert (done.returncode, waiting(database)) == (0, None), done.stderr


def test_an_older_package_does_not_bring_its_model_back(database, versions, upgrade):
    assert upgrade(2000)[1] is None
    assert (statuses(database)[0], waiting(database)) == ("active", None)


@pytest.mark.parametrize("spoil", [lambda data: data[:-9], lambda data: b"", lambda data: b"\x80\x04pickle."])
def test_a_damaged_or_foreign_file_is_not_registered(database, tmp_path, spoil):
    path, _ = small_model(tmp_path)
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(ModelError):
        registry.register(database, path, "file", "ann")
    assert statuses(database) == []


def test_damage_in_the_database_stops_a_promotion_until_the_file_is_added_again(
    database, state, versions, tmp_path
):
    shipped, one, _ = versions
    with database.write() as connection:
        connection.execute(registry.model_files.update().filter_by(version=one).values(content=b"rot"))
    with pytest.raises(ModelError, match="damaged in the database"):
        releases.promote(database, state, one, replacing=shipped, actor="ann", grounds="")
    registry.register(database, small_model(tmp_path)[0], "file", "ann")
    releases.promote(database, state, one, replacing=shipped, actor="ann", grounds="")
    assert statuses(database) == ["retired", "active", "candidate"]


def test_resolving_rebuilds_a_damaged_copy(database, state, versions):
    url = database.engine.url.render_as_string(hide_password=False)
    assert load_model(registry.resolve_model(state, url, None)).version == versions[0]
    registry.resolve_model(state, url, versions[1][:7]).write_bytes(b"rot")
    assert load_model(registry.resolve_model(state, url, versions[1])).version == versions[1]


def test_resolving_needs_neither_a_state_folder_nor_the_write_lock(database, versions, tmp_path):
    url, absent = database.engine.url.render_as_string(hide_password=False), tmp_path / "absent"
    with database.write(registry.LOCK):
        assert (
            load_model(registry.resolve_model(StateFolder(absent), url, versions[1])).version == versions[1]
        )
    assert not absent.exists()


def test_resolving_creates_no_state(state):
    assert registry.resolve_model(state, None, None) == SHIPPED
    assert registry.resolve_model(state, None, load_model(SHIPPED).version) == SHIPPED
    with pytest.raises(UserError, match="no model file or version"):
        registry.resolve_model(state, None, "nonesuch")
    assert not state.root.exists()


_KILLED_AT_A_STATEMENT = """
import itertools, os, pathlib, sys
import sqlalchemy as sa
from verdictd.features.models import releases
from verdictd.store.database import Database
from verdictd.base.state_folder import StateFolder

url, folder, old, new, last = sys.argv[1:]
database, writes = Database(url), itertools.count(1)

@sa.event.listens_for(database.engine, "after_cursor_execute")
def die(connection, cursor, statement, *rest):
    if statement.startswith("INSERT") and next(writes) == int(last):
        os.kill(os.getpid(), 9)

releases.promote(database, StateFolder(pathlib.Path(folder)), new, replacing=old, actor="ann", grounds="")
"""


def test_a_kill_after_any_write_of_a_promotion_leaves_the_old_state_or_the_new(database, state, versions):
    releases.start_shadow(database, state, versions[1], "ann")
    before = statuses(database), summaries(database)
    given = database.engine.url.render_as_string(hide_password=False), state.root, *versions[:2]
    for last in "123":
        assert subprocess.run([sys.executable, "-c", _KILLED_AT_A_STATEMENT, *given, last]).returncode == -9
        assert (statuses(database), summaries(database)) == before
    subprocess.run([sys.executable, "-c", _KILLED_AT_A_STATEMENT, *given, "4"], check=True)
    assert statuses(database) == ["retired", "active", "candidate"]
