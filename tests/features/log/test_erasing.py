import csv
import io
from pathlib import Path

import pytest

from verdictd.base.errors import UserError
from verdictd.engine.deciding import Pass
from verdictd.features.log import search as log_search
from verdictd.features.log.erasing import LoggedClient, erase_client, export_client
from verdictd.features.log.search import Search, search_log
from verdictd.features.log.table import append_rows, purge_before
from verdictd.features.passes.table import save_passes, stored_passes
from verdictd.store.history import changes


def row(at, url="https://a.example/", client=None, user=None, verdict="BLOCK"):
    return at, url, client, user, "default", verdict, True, "adult", "model", None, 0.9, 1


def exported(database, client):
    return list(
        csv.DictReader(io.StringIO("".join(export_client(database, LoggedClient.parse(client), "ann"))))
    )


def times(database, **search):
    return [found.at for found in search_log(database, Search(**search), 100, 10).rows]


def test_an_export_has_one_clients_rows_in_any_spelling(database):
    append_rows(database, [row(at, client="192.0.2.1") for at in range(2500)])
    append_rows(database, [row(0, client="192.0.2.10"), row(60, client="2001:db8::1", user="pupil7")])
    assert len(exported(database, "::ffff:192.0.2.1")) == 2500
    [own] = exported(database, r"User:SCHOOL\Pupil7")
    assert [own] == exported(database, "2001:DB8:0::1")
    assert (own["time"], own["client"], own["repeats"]) == ("1970-01-01T00:01:00Z", "2001:db8::1", "1")


@pytest.mark.parametrize(
    ("name", "cell"),
    [("=1+1", "'=1+1"), (" @x", "' @x"), ("a;-1", "a;'-1"), ("a\n=1", r"a\n=1"), ('a,"b', 'a,"b')],
)
def test_an_export_holds_no_formula(database, name, cell):
    append_rows(database, [row(0, client="192.0.2.1", user=name)])
    assert exported(database, "192.0.2.1")[0]["user"] == cell


def test_erasing_leaves_nothing_of_that_client_and_all_of_others(database):
    append_rows(database, [row(1, user="leaver"), row(2, "https://secret.example/", "192.0.2.1", "leaver")])
    append_rows(database, [row(3, client="192.0.2.1", user="stayer")])
    save_passes(database, {Pass("", name, "a.example"): 9.0 for name in ("leaver", "stayer")})
    assert erase_client(database, LoggedClient.parse("user:leaver"), "ann") == 2
    assert times(database) == [3]
    with database.read() as connection:
        assert [each.user for each in stored_passes(connection)] == ["stayer"]
        assert changes(connection)[0][1:] == ("ann", "privacy", "Erased one client's log (2 rows)")
    if database.is_sqlite:
        stored = b"".join(path.read_bytes() for path in Path(database.engine.url.database).parent.iterdir())
        assert b"stayer" in stored
        assert b"leaver" not in stored
        assert b"secret" not in stored


@pytest.mark.parametrize("text", ["", "pupil7", "192.0.2.0/24", "user:", "user:\0", "user:\udcff"])
def test_a_slip_is_no_client(text):
    with pytest.raises(UserError, match="is no client"):
        LoggedClient.parse(text)


def test_searching(database):
    assert times(database) == []
    append_rows(database, [row(1, "https://a.example/Sums"), row(2, "https://b.example/a_%20", "192.0.2.1")])
    append_rows(database, [row(3, verdict="WARN")])
    assert times(database, text="sUMS") == [1]
    assert times(database, text="_") == times(database, text="%") == [2]
    assert times(database, verdict="BLOCK") == times(database, until=3) == [2, 1]
    assert times(database, client=LoggedClient.parse("192.0.2.1"), group="default") == [2]
    assert times(database, until=1) == times(database, text="' OR 1=1 --") == []
    purge_before(database, 3)
    assert times(database) == [3]


@pytest.mark.parametrize(("limit", "seconds"), [(3, 10), (100, -1), (1, -1)])
def test_pages_of_a_search_add_up_to_all_of_it(database, monkeypatch, limit, seconds):
    monkeypatch.setattr(log_search, "_STRETCH_ROWS", 7)
    append_rows(database, [row(at, verdict="WARN" if at % 5 else "BLOCK") for at in range(50)])
    pages = [search_log(database, Search(verdict="BLOCK"), limit, seconds)]
    while pages[-1].resume is not None:
        pages.append(search_log(database, Search(verdict="BLOCK", start=pages[-1].resume), limit, seconds))
    assert len(pages) > 1
    assert [found.at for page in pages for found in page.rows] == list(range(45, -1, -5))
