"""What was erased or has expired can't be found in the bytes of the files."""

import random
import shutil
import sqlite3
import subprocess
import tarfile
import time
from contextlib import closing

import pytest

from tests.support.daemon import RULES_ONLY, verdictd
from tests.support.needs import eventually
from verdictd.base.errors import DatabaseUnavailableError
from verdictd.base.state_folder import StateFolder
from verdictd.engine.deciding import Pass
from verdictd.features.complaints.table import Complaint, close_complaint, expire_complaints, file_complaint
from verdictd.features.log.erasing import LoggedClient, erase_client
from verdictd.features.log.table import append_rows, purge_before
from verdictd.features.passes.table import expire_passes, save_passes
from verdictd.quality.tables.audit import audit_sample, prune_sample
from verdictd.store import wiping
from verdictd.store.database import Database

LEAVER = LoggedClient.parse("user:leaver")


@pytest.fixture
def sqlite(tmp_path):
    with Database.opened(StateFolder(tmp_path / "state")) as database:
        yield database


def fill(database, leaver_at):
    """Rows of mixed owners and lengths, which SQLite moves between pages as the leaver's are deleted."""
    dice, rows = random.Random(1), []
    for _ in range(6000):
        name = dice.choice(["leaver", "stayer", "other"])
        at = leaver_at if name == "leaver" else time.time() + 3600
        url = f"https://{name}.example/{'x' * dice.randrange(200)}"
        rows.append((at, url, "192.0.2.1", name, "default", "BLOCK", True, None, "model", None, 0.9, 1))
    append_rows(database, rows)
    save_passes(database, {Pass("", "leaver", f"{n}.example"): leaver_at for n in range(200)})


def stored(tmp_path):
    """Another process reads them, since closing a file would drop this one's locks on it."""
    files = (tmp_path / "state").glob("verdictd.db*")
    return subprocess.run(["cat", *files], capture_output=True, check=True).stdout


def test_erasing_beside_a_daemon_clears_the_files_and_later_backups(sqlite, serve, tmp_path):
    fill(sqlite, time.time() + 3600)
    daemon = serve(RULES_ONLY)
    assert verdictd("log", "erase", "--client", "user:leaver", "--state", daemon.state).returncode == 0
    found = stored(tmp_path)
    assert (found.count(b"leaver"), b"stayer" in found) == (0, True)
    verdictd("state", "backup", tmp_path / "backup", "--state", daemon.state)
    with tarfile.open(tmp_path / "backup") as archive:
        found = b"".join(archive.extractfile(item).read() for item in archive)
    assert (found.count(b"leaver"), b"stayer" in found) == (0, True)


def test_a_daemon_clears_the_files_of_what_has_expired(sqlite, serve, tmp_path):
    fill(sqlite, 1000)
    with sqlite.write() as connection:  # this leaves for certain the copies that deleting leaves by chance
        connection.exec_driver_sql("PRAGMA secure_delete = OFF")
        connection.exec_driver_sql("DELETE FROM decision_log WHERE user_name = 'leaver' AND id < 3000")
    serve(RULES_ONLY)
    eventually(lambda: b"leaver" not in stored(tmp_path))
    assert b"stayer" in stored(tmp_path)


def test_wipes_are_spaced(sqlite):
    assert wiping.wipe_is_due(sqlite, 3600)
    wiping.wipe(sqlite)
    assert (wiping.wipe_is_due(sqlite, 3600), wiping.wipe_is_due(sqlite, 0)) == (False, True)


def test_erasing_says_when_a_reader_kept_it_from_finishing(sqlite, tmp_path, monkeypatch):
    monkeypatch.setattr(wiping, "_CHECKPOINT_TRIES", 1)
    fill(sqlite, 1000)
    with closing(sqlite3.connect(sqlite.engine.url.database)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM decision_log").fetchall()
        with pytest.raises(DatabaseUnavailableError, match=r"could not finish erasing: another program"):
            erase_client(sqlite, LEAVER, "ann")
    assert wiping.owed_wipe(sqlite)
    assert not wiping.wipe_is_due(sqlite, 3600)  # or a daemon would take the lock from the next try
    assert erase_client(sqlite, LEAVER, "ann") == 0
    assert (b"leaver" in stored(tmp_path), wiping.owed_wipe(sqlite)) == (False, None)


def test_erasing_does_not_fill_the_disk(sqlite, monkeypatch):
    usage = shutil.disk_usage(".")._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(DatabaseUnavailableError, match=r"could not finish erasing: .* MB of free disk"):
        erase_client(sqlite, LEAVER, "ann")


def test_a_wipe_that_was_given_up_is_still_owed(sqlite, monkeypatch):
    monkeypatch.setattr(wiping, "_STEPS_BETWEEN_CHECKS", 100)
    fill(sqlite, 1000)
    purge_before(sqlite, 2000)
    with pytest.raises(DatabaseUnavailableError, match="interrupted"):
        wiping.wipe(sqlite, lambda: True)
    assert wiping.owed_wipe(sqlite)


@pytest.mark.parametrize(
    "expire",
    [
        expire_passes,
        expire_complaints,
        lambda c, _: close_complaint(c, 1),
        lambda c, at: prune_sample(c, at, at),
    ],
)
def test_every_table_of_history_calls_for_a_wipe(sqlite, expire):
    save_passes(sqlite, {Pass("", "leaver", "a.example"): 1})
    file_complaint(sqlite, Complaint(1, "https://a.example/", "default", "BLOCK", None, "model", "", None))
    with sqlite.write() as connection:
        connection.execute(
            audit_sample.insert().values({c.name: 1 for c in audit_sample.c if not c.nullable})
        )
    assert wiping.owed_wipe(sqlite) is None
    with sqlite.write() as connection:
        expire(connection, 2)
    assert wiping.owed_wipe(sqlite)
