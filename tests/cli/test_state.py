import gzip
import io
import os
import random
import re
import sqlite3
import stat
import subprocess
import tarfile
import threading
from contextlib import closing

import psycopg
import pytest
import sqlalchemy as sa

from tests.support.daemon import RULES_ONLY, VERDICTD, RunningDaemon, verdictd
from tests.support.needs import eventually
from verdictd.base.state_folder import StateFolder
from verdictd.quality.tables.labels import labels
from verdictd.store.database import Database

POLICY = RULES_ONLY + "blacklist: [{entry: casino.example, category: gambling}, lifted.example]\n"


def on(url):
    return ("--database", url) if url else ()


def label(daemon, decision):
    return daemon.post(
        "/v1/feedback", {"id": decision["id"], "url": decision["url"], "label": "gambling"}
    ).status


def test_a_moved_state_serves_on_postgresql(serve, postgres):
    daemon, url = serve(POLICY), postgres.new_database()
    first, second = (daemon.decide(f"casino.example/{number}") for number in (1, 2))
    assert label(daemon, first) == 200
    move = ("state", "move", "--state", daemon.state, "--database", url)
    assert "another verdictd is using the state folder" in verdictd(*move).stderr
    daemon.stop()
    assert "of which 1 are labels" in verdictd(*move).stdout
    assert "not empty" in verdictd(*move).stderr
    replica = serve(POLICY, "--database", url)
    assert [label(replica, first), label(replica, second)] == [200, 200]
    assert stored_labels(replica.state, url) == 2


def log_visits(database):
    """Rows of mixed sizes in a random order, so that pages split and leave copies behind."""
    ids = random.Random(1).sample(range(1, 3001), 3000)
    rows = [(n, f"http://visited-{n % 2}.example/{'x' * (n % 300)}") for n in ids]
    with database.write() as connection:
        connection.exec_driver_sql(
            "INSERT INTO decision_log (id, url, group_name, at, verdict, enforced, reason, repeats)"
            " VALUES (?, ?, '', 1, 'BLOCK', 1, 'model', 1)",
            rows,
        )


def bytes_in(state):
    return b"".join(path.read_bytes() for path in state.root.glob("verdictd.db*"))


def test_a_move_clears_the_old_file_s_history_but_only_once_all_has_arrived(tmp_path, postgres):
    url = postgres.new_database()
    with Database.opened(state := StateFolder(tmp_path)) as database:
        log_visits(database)
        with database.write() as connection:
            connection.exec_driver_sql(
                "INSERT INTO passes VALUES ('192.0.2.1', '', 'visited-pass.example', 1)"
            )
            connection.exec_driver_sql("INSERT INTO tokens VALUES ('ann', 'viewer', 'digest', 'noon')")
    move, before = ("state", "move", "--state", tmp_path, "--database", url), bytes_in(state)
    assert "nothing was copied" in verdictd(*move).stderr
    assert bytes_in(state) == before
    with closing(sqlite3.connect(state.database)) as connection, connection:
        connection.execute("UPDATE tokens SET created_at = 1")
    assert verdictd(*move).returncode == 0
    assert b"visited-" not in bytes_in(state)
    with closing(sqlite3.connect(state.database)) as connection:
        assert connection.execute("SELECT name FROM tokens").fetchall() == [("ann",)]
    with psycopg.connect(url) as connection:
        assert connection.execute("SELECT count(*) FROM decision_log").fetchone() == (3000,)


def test_a_backup_holds_nothing_of_deleted_rows(tmp_path):
    with Database.opened(state := StateFolder(tmp_path)) as database:
        log_visits(database)
        with database.write() as connection:
            connection.exec_driver_sql("DELETE FROM decision_log WHERE id % 2 = 1")
    assert b"visited-1" in bytes_in(state)
    verdictd("state", "backup", tmp_path / "state.tar.gz", "--state", tmp_path)
    content = gzip.decompress((tmp_path / "state.tar.gz").read_bytes())
    assert (b"visited-0" in content, b"visited-1" in content) == (True, False)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda content: content[:-40960] + b"\xff" * 4096 + content[-36864:],
        lambda content: content.replace(b"indexed.example", b"changed.example", 1),
        lambda content: content[: len(content) // 2],
        lambda _: b"",
    ],
    ids=["a page", "a row that its index lacks", "cut off", "empty"],
)
def test_a_damaged_database_does_not_replace_a_backup(tmp_path, spoil):
    with Database.opened(state := StateFolder(tmp_path)) as database:
        log_visits(database)
        with database.write() as connection:
            connection.exec_driver_sql("INSERT INTO passes VALUES ('192.0.2.1', '', 'indexed.example', 1)")
    state.database.write_bytes(spoil(state.database.read_bytes()))
    (earlier := tmp_path / "state.tar.gz").write_text("earlier")
    done = verdictd("state", "backup", earlier, "--state", tmp_path)
    assert (done.returncode, earlier.read_text()) == (1, "earlier")
    assert re.search("damaged|malformed|holds nothing", done.stderr)


def stored_labels(state, url):
    with closing(Database.of(StateFolder(state), url)) as database, database.read() as connection:
        return connection.scalar(sa.select(sa.func.count()).select_from(labels))


@pytest.mark.parametrize(("source", "target"), [(False, False), (True, True), (True, False)])
def test_a_backup_under_feedback_restores_to_a_working_daemon(serve, tmp_path, request, source, target):
    """Each of `source` and `target` is PostgreSQL if true."""
    old_url, new_url = (
        each and request.getfixturevalue("postgres").new_database() for each in (source, target)
    )
    daemon, backup = serve(POLICY, *on(old_url)), tmp_path / "state.tar.gz"
    (daemon.state / "overrides.yaml").write_text("whitelist: [lifted.example/page]\n")
    served, sent, done = daemon.decide("casino.example"), [], threading.Event()

    def send():
        while not done.wait(0.01):
            batch = [{"url": f"casino.example/{len(sent)}/{n}", "label": "gambling"} for n in range(10)]
            sent.append(daemon.post("/v1/feedback", batch).status)

    (sender := threading.Thread(target=send)).start()
    try:
        before = eventually(lambda: len(sent))
        taken = verdictd("state", "backup", backup, "--state", daemon.state, *on(old_url))
    finally:
        done.set()
        sender.join()
    assert (taken.returncode, set(sent), stat.S_IMODE(backup.stat().st_mode)) == (0, {200}, 0o600)

    restored = RunningDaemon(tmp_path / "restored", POLICY, on(new_url))
    restore = ("state", "restore", backup, "--state", restored.state, *on(new_url))
    assert verdictd(*restore).returncode == 0
    assert "is in the way" in verdictd(*restore).stderr
    count = stored_labels(restored.state, new_url or None)
    assert (count % 10, before * 10 <= count <= len(sent) * 10) == (0, True)
    assert {stat.S_IMODE(path.stat().st_mode) for path in restored.state.glob("[tsv]*")} == {0o600}
    try:
        assert restored.start().token == daemon.token
        assert restored.decide("lifted.example/page")["reason"] == "whitelist"
        assert label(restored, served) == 200
        assert restored.metric("verdictd_labels", source="feedback", window="1h") == count + 1
    finally:
        restored.stop()


@pytest.fixture
def backup(tmp_path):
    """Through a pipe."""
    with Database.opened(state := StateFolder(tmp_path / "state")):
        state.feeds.mkdir()
        (state.feeds / "copy").write_text("lure.example\n")
        os.utime(state.feeds / "copy", (1e9, 1e9))
    return subprocess.run(
        [VERDICTD, "state", "backup", "-", "--state", state.root], capture_output=True
    ).stdout


def test_feeds_keep_their_age(backup, tmp_path):
    subprocess.run([VERDICTD, "state", "restore", "-", "--state", tmp_path / "new"], input=backup, check=True)
    assert (tmp_path / "new/feeds/copy").stat().st_mtime == 1e9


def archive_of(name):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo(name), io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    "spoil",
    [
        lambda content: content[:-5],
        lambda content: content[:900] + bytes(50) + content[950:],
        lambda content: content[:-6] + bytes([content[-6] ^ 1]) + content[-5:],
        lambda _: b"no archive",
        lambda _: archive_of("verdictd-state-2/verdictd.db"),
        lambda _: archive_of("verdictd-state-1/../../outside"),
    ],
)
def test_what_is_no_sound_backup_restores_nothing(backup, tmp_path, spoil):
    (tmp_path / "spoilt.tar.gz").write_bytes(spoil(backup))
    done = verdictd("state", "restore", tmp_path / "spoilt.tar.gz", "--state", tmp_path / "new")
    assert (done.returncode, "no backup" in done.stderr) == (1, True)
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["lock"]
    assert not (tmp_path / "outside").exists()


def test_a_slip_in_the_state_s_name_does_not_replace_a_backup(tmp_path):
    (earlier := tmp_path / "state.tar.gz").write_text("earlier")
    done = verdictd("state", "backup", earlier, "--state", tmp_path / "nowhere")
    assert (done.returncode, "holds no database" in done.stderr, earlier.read_text()) == (1, True, "earlier")
