"""A watched database says when it doesn't work, once, and says so for as long as that is true."""

import logging
import os
import resource
import shutil
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path

import psycopg
import pytest

from tests.support.needs import eventually, free_port
from verdictd.base.errors import DatabaseUnavailableError, UserError
from verdictd.features.tokens.table import create_token
from verdictd.store import database as transactions
from verdictd.store import engines
from verdictd.store import health as module
from verdictd.store.database import Database
from verdictd.store.documents import agree_on_document, read_document

QUIET = 0.2


@pytest.fixture
def watch(monkeypatch, caplog):
    """`watch(url)` gives a database that is checked as a daemon's is, but more often."""
    for name, seconds in (("_CHECK_SECONDS", 0.05), ("_QUIET_SECONDS", QUIET), ("_SCAN_SECONDS", 0.05)):
        monkeypatch.setattr(module, name, seconds)
    monkeypatch.setattr(module, "_SCAN_REST_FACTOR", 1)
    monkeypatch.setattr(module, "_LONGEST_WAIT_SECONDS", 3)
    caplog.set_level(logging.INFO, module.__name__)
    watched = []

    def start(url):
        watched.append(module.WatchedDatabase(url))
        watched[-1].watch()
        return watched[-1]

    yield start
    for database in watched:
        database.close()


@pytest.fixture
def file(tmp_path):
    return tmp_path / "verdictd.db"


def stored(url, name):
    with closing(Database(url)) as database, database.read() as connection:
        return read_document(connection, name)


def rides_out(database, fault, caplog, cause):
    agree_on_document(database, "before", "kept")
    assert database.up
    with fault:
        eventually(lambda: not database.up)
        assert cause in database.fault
        with pytest.raises(DatabaseUnavailableError):
            agree_on_document(database, "during", "refused")
        time.sleep(4 * QUIET)
        assert not database.up
    eventually(lambda: database.up)
    agree_on_document(database, "after", "kept")
    with database.read() as connection:
        found = [read_document(connection, name) for name in ("before", "during", "after", "trial write")]
    assert found == ["kept", None, "kept", None]
    ours = [record for record in caplog.records if record.name == module.__name__]
    assert [record.levelname for record in ours] == ["ERROR", "INFO"]


def test_a_locked_file(watch, file, caplog):
    @contextmanager
    def locked():
        with closing(sqlite3.connect(file)) as other:
            other.execute("BEGIN EXCLUSIVE")
            yield

    rides_out(watch(f"sqlite:///{file}"), locked(), caplog, "locked")


def overwrite(path, offset, content):
    """In another process, since closing a file here would give up SQLite's locks on it."""
    code = f"f = open({str(path)!r}, 'r+b'); f.seek({offset}); old = f.read({len(content)}); f.seek({offset})"
    code += f"; f.write({content!r}); f.close(); print(old.hex())"
    return bytes.fromhex(subprocess.check_output([sys.executable, "-c", code], text=True))


def test_a_corrupt_page_that_no_query_reads(watch, file, caplog):
    database = watch(f"sqlite:///{file}")

    @contextmanager
    def corrupt():
        with database.outside_transaction() as connection:
            eventually(lambda: not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar())
            page = connection.exec_driver_sql(
                "SELECT rootpage FROM sqlite_master WHERE name = 'ix_labels_at'"
            )
            offset = (page.scalar() - 1) * 4096
        sound = overwrite(file, offset, b"\xff" * 100)
        yield
        overwrite(file, offset, sound)

    rides_out(database, corrupt(), caplog, "is damaged")


def test_a_file_that_is_moved_away_and_back(watch, file, caplog):
    @contextmanager
    def away():
        moved = file.rename(file.with_name("moved"))
        yield
        assert not file.exists()
        moved.rename(file)

    rides_out(watch(f"sqlite:///{file}"), away(), caplog, "deleted or replaced")


def test_small_writes_that_fit_do_not_hide_a_full_disk(watch, file):
    database, unlimited = watch(f"sqlite:///{file}"), resource.RLIM_INFINITY
    with database.outside_transaction() as connection:
        eventually(lambda: not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar())
    logging.disable()  # pytest's own files are held to the limit too
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, unlimited))
    try:
        with pytest.raises(DatabaseUnavailableError):
            agree_on_document(database, "large", "x" * 200_000)
        agree_on_document(database, "small", "x")
        time.sleep(4 * QUIET)
        assert not database.up
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (unlimited, unlimited))
        logging.disable(logging.NOTSET)
    eventually(lambda: database.up)


@pytest.mark.parametrize("suffix", ["", "-wal"])
def test_a_write_during_which_a_file_is_deleted_is_not_acknowledged(file, suffix):
    with closing(Database(f"sqlite:///{file}")) as database:
        database.migrate()
        with pytest.raises(DatabaseUnavailableError, match="deleted or replaced"), database.write():
            Path(f"{file}{suffix}").unlink()


def test_a_file_that_takes_the_place_of_the_open_one_is_used_whole(watch, file, tmp_path):
    with closing(Database(f"sqlite:///{tmp_path}/other.db")) as other:
        other.migrate()
        agree_on_document(other, "whose", "other")
    database = watch(url := f"sqlite:///{file}")
    agree_on_document(database, "whose", "first")
    os.link(file, tmp_path / "first.db")
    shutil.move(tmp_path / "other.db", file)
    eventually(lambda: not database.up)
    eventually(lambda: database.up)
    agree_on_document(database, "after", "kept")
    assert [stored(url, "whose"), stored(url, "after")] == ["other", "kept"]
    assert stored(f"sqlite:///{tmp_path}/first.db", "whose") == "first"


def test_a_locked_table(watch, postgres, caplog):
    url = postgres.new_database()

    @contextmanager
    def locked():
        with psycopg.connect(url) as other:
            other.execute("LOCK TABLE documents IN EXCLUSIVE MODE")
            yield

    rides_out(watch(f"{url}?options=-c%20lock_timeout%3D300ms"), locked(), caplog, "lock timeout")


@pytest.mark.parametrize("pooled", [False, True], ids=["direct", "through PgBouncer"])
def test_a_server_that_hangs(watch, postgres, caplog, pooled):
    direct = postgres.new_database()
    with postgres.behind_pgbouncer(direct) if pooled else nullcontext(direct) as url:
        rides_out(watch(url), postgres.hung(), caplog, "does not answer")


def test_a_slow_query_is_cut_off_only_once_the_server_hangs(watch, postgres, monkeypatch):
    for each in (transactions, engines):
        monkeypatch.setattr(each, "WAIT_SECONDS", 1)
    database = watch(postgres.new_database())
    with database.read() as connection:
        connection.exec_driver_sql("SELECT pg_sleep(1.5)")

    def hang_half_way():
        with database.read() as connection, postgres.hung():
            connection.exec_driver_sql("SELECT 1")

    with pytest.raises(DatabaseUnavailableError, match="does not answer"):
        hang_half_way()


def test_connections_that_the_server_has_closed_are_replaced_unnoticed(postgres):
    with closing(Database(url := postgres.new_database())) as database:
        database.migrate()
        with psycopg.connect(url) as other:
            other.execute(
                "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
                " WHERE datname = current_database() AND pid != pg_backend_pid()"
            )
        assert agree_on_document(database, "key", "kept") == "kept"


def test_through_pgbouncer_no_transaction_relies_on_an_earlier_one(postgres):
    with postgres.behind_pgbouncer(postgres.new_database()) as url, closing(Database(url)) as database:
        database.migrate()
        with ThreadPoolExecutor(3) as threads:
            assert (
                len(set(threads.map(lambda n: create_token(database, f"t{n}", "viewer", "ann"), range(60))))
                == 60
            )
        with pytest.raises(UserError, match="already"):
            create_token(database, "t1", "viewer", "ann")
        with database.read() as connection:
            assert connection.exec_driver_sql("SHOW lock_timeout").scalar() == "3s"


def test_a_url_s_own_options_hold(postgres):
    with psycopg.connect(url := postgres.new_database()) as connection:
        connection.execute("CREATE SCHEMA filter")
    with closing(Database(f"{url}?options=-csearch_path%3Dfilter")) as database:
        database.migrate()
    with psycopg.connect(url) as connection:
        assert connection.execute("SELECT count(*) FROM filter.labels").fetchone() == (0,)


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://verdictd@127.0.0.1:{dead},127.0.0.1:{live}/{name}",
        "postgres://verdictd:a,b%40c@127.0.0.1:{live},[::1]:{dead}/{name}?sslmode=disable",
        "postgresql://127.0.0.1:{dead},127.0.0.1:{live}/{name}?user=verdictd&application_name=a@b",
        "postgresql://verdictd:a,b/c@127.0.0.1:{live}/{name}",
        "postgresql://verdictd@/{name}?host=127.0.0.1,127.0.0.1&port={dead},{live}",
        "postgresql://verdictd@/{name}?host=127.0.0.1:{dead}&host=127.0.0.1:{live}",
    ],
)
def test_a_url_may_name_several_hosts(postgres, form):
    url = form.format(dead=free_port(), live=postgres.port, name="postgres")
    with closing(Database(url)) as database, database.read() as connection:
        assert connection.exec_driver_sql("SELECT current_database()").scalar() == "postgres"


def test_a_user_who_may_not_create_tables_is_told_what_to_grant(watch, postgres):
    url = postgres.new_database()
    user = f"user_{url.rpartition('/')[2]}"
    with psycopg.connect(url, autocommit=True) as owner:
        owner.execute(f"CREATE USER {user}")
        database = watch(url.replace("verdictd@", f"{user}@"))
        assert "GRANT it CREATE on the schema" in database.fault
        with pytest.raises(DatabaseUnavailableError):
            agree_on_document(database, "key", "refused")
        owner.execute(f"GRANT CREATE ON SCHEMA public TO {user}")
    eventually(lambda: database.up)
    assert agree_on_document(database, "key", "kept") == "kept"


def test_sql_ascii_holds_any_text(postgres):
    with closing(
        Database(postgres.new_database("ENCODING SQL_ASCII LOCALE 'C' TEMPLATE template0"))
    ) as database:
        database.migrate()
        agree_on_document(database, "key", "Zoë 学校")
        assert agree_on_document(database, "key", "other") == "Zoë 学校"


def test_no_tables_are_made_where_some_text_would_not_fit(postgres):
    url = postgres.new_database("ENCODING LATIN1 LOCALE 'C' TEMPLATE template0")
    with closing(Database(url)) as database, pytest.raises(UserError, match="ENCODING 'UTF8'"):
        database.migrate()
