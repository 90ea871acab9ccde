import os
import shutil
import sys
import tempfile
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, settings

from tests.support.postgres import Postgres
from verdictd.base.state_folder import StateFolder
from verdictd.store.database import Database

pytest_plugins = ["tests.support.browser", "tests.support.daemon", "tests.support.policies"]

# Hundreds of daemons and commands are started, and each would otherwise compile the whole package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
# Our matrices are small, and BLAS threads would only spin on the cores that other tests need.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# Each daemon writes the model three times, so temporary folders are in memory where there is plenty.
with suppress(OSError):
    if shutil.disk_usage("/dev/shm").free > 8 * 2**30 and not os.statvfs("/dev/shm").f_flag & os.ST_NOEXEC:
        tempfile.tempdir = os.environ.setdefault("TMPDIR", "/dev/shm")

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
