import time

from verdictd.engine.deciding import Pass
from verdictd.features.passes import service
from verdictd.features.passes.service import MAX_PASSES_EACH, Passes
from verdictd.features.passes.table import passes, save_passes, stored_passes

ANN = Pass("192.0.2.1", "ann", "a.example")


class Replica(Passes):
    def __init__(self, database):
        super().__init__(database, self.publish)
        self.in_force = {}

    async def publish(self, live):
        self.in_force = live


def stored(database):
    with database.read() as connection:
        return stored_passes(connection)


async def test_a_pass_is_shared_and_never_shortened(database):
    here, there, end = Replica(database), Replica(database), time.time() + 100
    await here.grant(ANN, end)
    await there.grant(ANN, end - 50)
    for replica in (here, there):
        await replica.sync()
    assert here.in_force == there.in_force == stored(database) == {ANN: end}


async def test_what_has_expired_is_forgotten(database):
    save_passes(database, {ANN: time.time() - 1})
    replica = Replica(database)
    for _ in range(2):
        await replica.sync()
    assert replica.in_force == stored(database) == {}


async def test_an_erased_pass_is_not_written_back(database):
    save_passes(database, {ANN: time.time() + 100})
    replica = Replica(database)
    await replica.sync()
    assert ANN in replica.in_force
    with database.write() as connection:
        connection.execute(passes.delete())
    for _ in range(2):
        await replica.sync()
    assert replica.in_force == stored(database) == {}


async def test_passes_are_bounded(database, monkeypatch):
    monkeypatch.setattr(service, "MAX_PASSES", MAX_PASSES_EACH)
    now, replica = time.time(), Replica(database)
    save_passes(database, {ANN._replace(site=f"{n}.example"): now + 100 + n for n in range(MAX_PASSES_EACH)})
    await replica.sync()
    assert not await replica.grant(ANN, now + 500)
    assert await replica.grant(ANN._replace(user="bob"), now + 500)
    assert len(replica.in_force) == MAX_PASSES_EACH
    assert ANN._replace(site="0.example") not in replica.in_force
