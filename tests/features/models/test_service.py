import shutil

import pytest

from tests.support.labelled import small_model
from verdictd.base.errors import UserError
from verdictd.base.state_folder import StateFolder
from verdictd.features.models import registry, releases
from verdictd.features.models.service import ModelService
from verdictd.model.artefact import SHIPPED, load_model
from verdictd.store.database import Database


@pytest.fixture
def start(database, tmp_path):
    def started(choice=None, folder="replica", on=database):
        service = ModelService(on, StateFolder(tmp_path / folder), choice)
        service.start()
        return service

    return started


@pytest.fixture
def promote(database, tmp_path):
    """As a command on another machine would."""

    def promoted():
        version = registry.register(database, small_model(tmp_path)[0], "file", "ann")
        old, state = load_model(SHIPPED).version, StateFolder(tmp_path / "desk")
        releases.promote(database, state, version, replacing=old, actor="ann", grounds="")
        return version

    return promoted


def test_every_replica_follows_a_promotion_a_shadow_and_a_rollback(database, start, promote, tmp_path):
    replicas, desk = [start(folder=name) for name in "ab"], StateFolder(tmp_path / "desk")
    shipped = load_model(SHIPPED).version

    def polled():
        (state,) = {(r.poll(), r.active.version, r.shadow and r.shadow.version) for r in replicas}
        assert all(load_model(r.active_path).version == r.active.version for r in replicas)
        return state

    assert polled() == (False, shipped, None)
    version = promote()
    assert [polled(), polled()] == [(True, version, None), (False, version, None)]
    releases.start_shadow(database, desk, shipped, "ann")
    assert [polled(), polled()] == [(True, version, shipped), (False, version, shipped)]
    releases.roll_back(database, desk, "ann")
    assert polled() == (True, shipped, None)


def test_a_damaged_model_is_refused_once_and_the_old_one_serves(database, start, promote, caplog):
    service = start()
    old, version = service.active, promote()
    with database.write() as connection:
        connection.execute(registry.model_files.update().filter_by(version=version).values(content=b"rot"))
    assert [service.poll(), service.poll(), service.active] == [False, False, old]
    assert caplog.text.count(f"Refused model {version}") == 1
    assert start(folder="new").active.version == old.version


def test_a_copy_that_is_damaged_or_removed_while_serving_is_rebuilt(start):
    service = start()
    with service.active_path.open("r+b") as file:
        file.seek(-4, 2)
        file.write(b"rot!")
    assert service.poll()
    assert service.active_path.read_bytes() == SHIPPED.read_bytes()
    shutil.rmtree(service.active_path.parent)
    assert service.poll()
    assert service.active_path.read_bytes() == SHIPPED.read_bytes()


def test_with_the_database_down_the_last_active_model_serves(start, promote, tmp_path):
    service = start()
    version = promote()
    service.poll()
    down = Database(f"sqlite:///{tmp_path}/no/such/folder.db")
    assert start(on=down).active.version == start(version, on=down).active.version == version
    assert start(folder="new", on=down).active_path == SHIPPED


def test_a_pinned_file_outlasts_promotions_and_its_own_ruin(start, promote, tmp_path):
    path, version = small_model(tmp_path, 1)
    service = start(str(path))
    promote()
    path.write_bytes(b"rot")
    assert not service.poll()
    assert load_model(service.active_path).version == service.active.version == version
    for choice in (str(path), "nonesuch"):
        with pytest.raises(UserError, match=choice):
            start(choice)
