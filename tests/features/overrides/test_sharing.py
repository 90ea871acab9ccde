import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.needs import missing, program
from verdictd.base.errors import UserError
from verdictd.base.state_folder import StateFolder
from verdictd.features.overrides.items import Override, read_overrides, write_overrides
from verdictd.features.overrides.preview import scopes
from verdictd.features.overrides.sharing import SharedOverrides
from verdictd.store.database import Database
from verdictd.store.documents import read_document, write_document
from verdictd.store.history import changes
from verdictd.urls.canonical import parse_url

A, B, C = (Override(f"{name}.example") for name in "abc")


@pytest.fixture
def replica(database, tmp_path):
    return lambda name: SharedOverrides(database, StateFolder(tmp_path / name))


def settled(*replicas, now=0):
    for each in replicas * 2:
        each.share(None, now)
    [agreed] = {frozenset(each.read()) for each in replicas}
    return agreed


def test_changes_on_two_replicas_both_survive(replica, database):
    one, two = replica("one"), replica("two")
    one.add(A, "ann")
    assert settled(one, two) == {A}
    one.remove(A.key, "ann")
    one.add(B, "ann")
    two.add(C, "bob")
    assert settled(two, one) == {B, C}
    with database.read() as connection:
        assert [change.actor for change in changes(connection)] == ["ann", "ann", "bob", "ann"]


def test_none_is_lost_among_many_at_once(replica):
    replicas = [replica(str(number)) for number in range(4)]

    def add_some(number):
        for more in range(5):
            replicas[number].add(Override(f"{number}-{more}.example"), "test")
            replicas[number].share(None, 0)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_some, range(4)))
    assert len(settled(*replicas)) == 20


def test_edits_while_a_replica_was_stopped(replica):
    one, two = replica("one"), replica("two")
    one.add(A, "ann")
    one.add(B, "ann")
    settled(one, two)
    one.remove(A.key, "ann")
    one.share(None, 0)
    two.path.write_text("# Ask before removing\nWhitelist: [a.example, c.example]\n")
    assert settled(replica("two"), one) == {C}
    assert two.path.read_text().startswith("# Ask before removing\n")


def test_a_file_edited_by_hand_keeps_its_form(replica):
    one = replica("one")
    one.path.parent.mkdir()
    one.path.write_text(text := "whitelist:\n  - *.a.example   # for the trip\n")
    assert settled(one, replica("two")) == {Override("*.a.example")}
    assert one.path.read_text() == text


def test_a_faulty_file_is_neither_shared_nor_written_over(replica):
    one, two = replica("one"), replica("two")
    one.add(A, "ann")
    settled(one, two)
    one.path.write_text(text := "whitelist:\n- b.example\n- {entry: c.example, until: soon}\n")
    with pytest.raises(UserError, match=r"overrides\.yaml:3: 'soon' is no date"):
        one.share(None, 0)
    assert (settled(two), one.path.read_text()) == ({A}, text)


def test_what_a_later_release_shared_is_kept(replica, database):
    items = [
        {"entry": "a.example", "ticket": 7},
        {"regex": "games"},
        {"entry": "c.example", "until": "soon"},
        5,
    ]
    with database.write() as connection:
        text = orjson.dumps({"format": 2, "owner": "ann", "overrides": items}).decode()
        write_document(connection, "overrides", text)
    one = replica("one")
    one.add(B, "ann")
    assert settled(one) == {A, B}
    one.remove(B.key, "ann")
    assert settled(one) == {A}
    with database.read() as connection:
        assert read_document(connection, "overrides") == text


def test_expired_items_are_dropped(replica):
    one, brief = replica("one"), Override("b.example", until="1970-01-01T00:10:00Z")
    one.add(A, "ann")
    one.add(brief, "ann")
    assert settled(one, now=599) == {A, brief}
    assert settled(one, now=600) == {A}


def test_a_new_database_takes_nothing_away(replica, tmp_path):
    one = replica("one")
    one.add(A, "ann")
    settled(one)
    with Database.opened(StateFolder(tmp_path / "new")) as new:
        assert settled(SharedOverrides(new, StateFolder(tmp_path / "one"))) == {A}


@given(st.text() | st.sampled_from(["null", "~", "# x", "a\n# b\nc", "*.x", "22:00", "<<"]))
def test_any_note_comes_back_and_stays_a_note(note):
    overrides = [Override("a.example", "no", None, "owner", note.replace("\ue000", ""))]
    text = write_overrides(overrides, write_overrides(overrides, ""))
    assert read_overrides("file", text) == overrides


@pytest.mark.parametrize(
    ("url", "entries"),
    [
        ("https://u:p@a.b.example/x y?q", ["a.b.example/x%20y", "a.b.example", "b.example"]),
        ("tenant.pages.dev", ["tenant.pages.dev"]),
        ("pages.dev/x", ["pages.dev/x"]),
        ("com", []),
        ("192.0.2.0/8", ["192.0.2.0"]),  # as an entry, the page would be a range
        ("[2001:db8::1]", ["[2001:db8::1]"]),
        ("b.example/*", ["b.example"]),  # as an entry, the page would be the whole host
    ],
)
def test_scopes(url, entries):
    assert list(scopes(parse_url(url)).values()) == entries


ON_A_FULL_DISK = """
import subprocess, sys
from contextlib import suppress
from pathlib import Path
from verdictd.base.state_folder import StateFolder
from verdictd.features.overrides.items import Override
from verdictd.features.overrides.sharing import SharedOverrides

folder = Path(sys.argv[1])
subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", folder], check=True)
overrides = SharedOverrides(None, StateFolder(folder))
for number in range(5):
    with suppress(OSError), (folder / "filler").open("ab") as filler:
        filler.write(bytes(2**20))
    overrides.add(Override(f"{number}.example"), "ann")
overrides.remove(Override("0.example").key, "ann")
print(overrides.path.read_text())
"""


def test_blocks_are_lifted_on_a_full_disk(tmp_path):
    apart = [program("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*apart, "true"], capture_output=True).returncode:
        missing("this machine allows no mount namespace")
    text = subprocess.check_output([*apart, sys.executable, "-c", ON_A_FULL_DISK, tmp_path], text=True)
    assert [each.entry for each in read_overrides("", text)] == [f"{n}.example" for n in range(1, 5)]
