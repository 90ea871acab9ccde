from contextlib import closing

import pytest
import sqlalchemy as sa

from tests.support.tables import declared_tables
from verdictd.base.errors import UserError
from verdictd.base.state_folder import StateFolder
from verdictd.store.database import Database
from verdictd.store.documents import documents
from verdictd.store.history import history, record_change
from verdictd.store.transfer import copy_database

VALUES = {
    str: ["tab\t, \\N, \r\n and '\"é€", "\\.", ""],
    bytes: [bytes(range(256)), b"\\x", b""],
    float: [1799053200.1234567, 0.1, 1e-300],
    int: [3, 70, 2**30],
    bool: [True, False, True],
}


def fill(database):
    """Three rows in every table, whatever its columns."""
    with database.write() as connection:
        for table in declared_tables():
            rows = [{c.key: VALUES[c.type.python_type][n] for c in table.c} for n in range(3)]
            rows[1] |= {column.key: None for column in table.c if column.nullable}
            connection.execute(table.insert(), rows)


def content(database):
    with database.read() as connection:
        return {table.name: set(connection.execute(table.select())) for table in declared_tables()}


@pytest.fixture(params=["sqlite", "postgresql"])
def target(request, tmp_path):
    url = request.getfixturevalue("postgres").new_database() if request.param == "postgresql" else None
    with closing(Database.of(StateFolder(tmp_path / "target"), url)) as opened:
        yield opened


def test_every_table_arrives_whole_and_keys_go_on_counting(database, target):
    fill(database)
    counts = copy_database(database, target)
    assert content(target) == content(database)
    with target.write() as connection:
        assert counts == dict.fromkeys({*sa.inspect(connection).get_table_names()} - {"alembic_version"}, 3)
        for table in declared_tables():
            if (key := table.autoincrement_column) is not None:
                row = {c.key: VALUES[c.type.python_type][0] for c in table.c if c is not key}
                assert connection.execute(table.insert().values(row)).inserted_primary_key == (2**30 + 1,)


def test_a_target_that_is_in_use_is_left_alone(database, target):
    fill(database)
    target.migrate()
    with target.write() as connection:
        record_change(connection, "ann", "policy", "Applied")
    before = content(target)
    with pytest.raises(UserError, match=r"not empty .*`history`"):
        copy_database(database, target)
    assert content(target) == before


def test_another_program_s_database_is_left_alone(database, target):
    with target.write() as connection:
        connection.exec_driver_sql("CREATE TABLE labels (colour TEXT)")
    with pytest.raises(UserError, match="not empty"):
        copy_database(database, target)


def test_what_only_sqlite_can_hold(tmp_path, postgres):
    with (
        Database.opened(StateFolder(tmp_path)) as source,
        closing(Database(postgres.new_database())) as target,
    ):
        with source.write() as connection:
            connection.execute(documents.insert().values(name="a", content="b\0c"))
            connection.exec_driver_sql("INSERT INTO history VALUES (1, 'noon', 'ann', 'policy', 'Applied')")
        with pytest.raises(UserError, match="nothing was copied, since the table `history` failed"):
            copy_database(source, target)
        assert not any(content(target).values())
        with source.write() as connection:
            connection.execute(history.delete())
        copy_database(source, target)
        assert content(target)["documents"] == {("a", "b\ufffdc")}
