import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.postgres import Postgres
from verdictd.base.state_folder import StateFolder
from verdictd.store.database import Database

pytest_plugins = ["tests.support.browser", "tests.support.daemon", "tests.support.policies"]

# Hundreds of daemons and commands are started, and each would otherwise compile the whole package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_environment(tmp_path_factory, monkeypatch):
    """No test reads or writes the state of whoever runs it."""
    for name in list(os.environ):
        if name.startswith("VERDICTD_") and name != "VERDICTD_TEST_DATA":
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def postgres():
    server = Postgres()
    yield server
    server.remove()


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path):
    """An empty, migrated database of each kind."""
    url = request.getfixturevalue("postgres").new_database() if request.param == "postgresql" else None
    with Database.opened(StateFolder(tmp_path / "state"), url) as opened:
        yield opened
