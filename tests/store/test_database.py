import re
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from tests.support.daemon import verdictd
from tests.support.tables import declared_tables
from verdictd import store
from verdictd.base.errors import DatabaseUnavailableError, UserError
from verdictd.store.database import Database, metadata
from verdictd.store.documents import agree_on_document, read_document
from verdictd.store.history import changes, record_change
from verdictd.store.wiping import owed_wipe


def test_migrations_build_the_declared_tables(database):
    assert declared_tables()
    with database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_the_first_schema_migrates_with_its_rows(tmp_path):
    database = Database(f"sqlite:///{tmp_path}/old.db")
    database.migrate("0001")
    agree_on_document(database, "key", "first")
    database.migrate()
    with database.read() as connection:
        assert read_document(connection, "key") == "first"
    database.close()


def test_migrating_strips_stored_sessions_and_owes_a_wipe(tmp_path):
    urls = {
        "https://a.example/(S(secret))/b;jsessionid=secret/c": "https://a.example/b/c",
        "https://a.example/(film);x": "https://a.example/(film);x",
    }
    with closing(Database(f"sqlite:///{tmp_path}/old.db")) as database:
        database.migrate("0004")
        with database.write() as connection:
            insert = "INSERT INTO reports VALUES (NULL, 0, ?, '', 'BLOCK', '', 'feed', '', 'its id', 1)"
            connection.exec_driver_sql(insert, [(url,) for url in urls])
        database.migrate()
        with database.read() as connection:
            rows = connection.exec_driver_sql("SELECT url, receipt FROM reports ORDER BY id").all()
        assert rows == [*zip(urls.values(), (None, "its id"), strict=True)]
        assert owed_wipe(database)


def test_a_newer_schema_is_refused(database):
    with database.write() as connection:
        connection.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(UserError, match="newer verdictd"):
        database.migrate()


def test_a_failed_write_leaves_nothing(database):
    def write_then_fail():
        with database.write() as connection:
            record_change(connection, "admin", "policy", "edited")
            raise KeyError

    with pytest.raises(KeyError):
        write_then_fail()
    with database.read() as connection:
        assert changes(connection) == []


def test_no_query_uses_returning_which_sqlite_3_34_lacks():
    sources = Path(store.__file__).parents[1].rglob("*.py")
    assert [path for path in sources if re.search(r"\.returning\(|\bRETURNING \w", path.read_text())] == []


def test_the_first_proposal_wins(database):
    assert [agree_on_document(database, "key", text) for text in ("a", "b")] == ["a", "a"]


def test_a_file_that_is_no_database_is_unavailable(tmp_path):
    (tmp_path / "x.db").write_text("not a database" * 100)
    with pytest.raises(DatabaseUnavailableError, match="not a database"):
        Database(f"sqlite:///{tmp_path}/x.db").migrate()


@pytest.mark.parametrize("url", ["mysql://x/y", "nonsense", "sqlite://"])
def test_other_urls_are_refused(url):
    with pytest.raises(UserError, match="--database must be"):
        Database(url)


def test_a_moved_database_is_refused_until_a_daemon_serves_from_it_again(tmp_path, postgres, serve):
    daemon = serve()
    daemon.stop()
    url = postgres.new_database()
    assert verdictd("state", "move", "--state", daemon.state, "--database", url).returncode == 0
    backup = "state", "backup", tmp_path / "state.tar.gz", "--state", daemon.state
    for command in (backup, ("log", "erase", "--client", "192.0.2.1", "--state", daemon.state)):
        refused = verdictd(*command)
        assert refused.returncode
        assert "was moved to PostgreSQL; name it with --database" in refused.stderr
    assert verdictd(*backup, "--database", url).returncode == 0
    daemon.start()
    assert verdictd(*backup).returncode == 0
