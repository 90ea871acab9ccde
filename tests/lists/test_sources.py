import gzip
import io
import tarfile

import pytest

from verdictd.base.errors import UserError
from verdictd.lists import compiler, sources
from verdictd.lists.cache import TableCache
from verdictd.lists.compiler import compile_list
from verdictd.lists.table import FLAG_BITS

LIST = "# made up\na.example\n\nbücher.example\nb.example/x\n"


def archive(files, links=None):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        for name, target in (links or {}).items():
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, target
            tar.addfile(link)
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        *(LIST.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16")),
        *(LIST.replace("\n", ending).encode() for ending in ("\r\n", "\r", " \n", ";\n")),
        LIST.upper().rstrip().encode(),
        LIST.replace("made up", "caf\0").encode().replace(b"\0", b"\xe9"),
        gzip.compress(LIST.encode()),
    ],
    ids=range(10),
)
def test_a_list_however_it_was_saved(policy_of, monkeypatch, content):
    monkeypatch.setattr(sources, "_CHUNK_BYTES", 7)
    asked = policy_of("blacklist: [{file: list}]", {"list": content})
    origins = [asked.decision(url).ruling.origin for url in ("a.example", "bücher.example", "b.example/x")]
    assert [origin.rpartition("/")[2] for origin in origins] == ["list:2", "list:4", "list:5"]
    assert asked.policy.warnings == ()


UT1 = {
    "blacklists/adult/domains": "vice.example\nboth.example\n198.51.100.7\n",
    "blacklists/adult/urls": "mixed.example/vice\n",
    "blacklists/adult/usage": "usage.example\n",
    "blacklists/games/domains": "play.example\nboth.example\n",
    "blacklists/press/domains": "news.example\n",
}


@pytest.mark.parametrize("packed", [True, False])
def test_ut1_as_published(policy_of, tmp_path, packed):
    files = (
        {"ut1": archive(UT1, {"blacklists/porn": "adult"})}
        if packed
        else {f"ut1/{n}": t for n, t in UT1.items()}
    )
    if not packed:
        (tmp_path / "ut1/blacklists").mkdir(parents=True)
        (tmp_path / "ut1/blacklists/porn").symlink_to("adult")
    feed = {
        "name": "ut1",
        "source": "ut1",
        "categories": {"porn": "adult", "games": "games", "gone": "games"},
    }
    staff = {"name": "staff", "clients": ["user:t"], "categories": {"adult": {"enabled": False}}}
    asked = policy_of({"feeds": [feed], "groups": [staff]}, files)
    urls = (
        "vice.example 198.51.100.7 mixed.example/vice/1 mixed.example play.example news.example usage.example"
    )
    assert [asked.decision(url).category for url in urls.split()] == [
        *["adult"] * 3,
        None,
        "games",
        None,
        None,
    ]
    assert [asked.decision(url, user="t").category for url in ("vice.example", "both.example")] == [
        None,
        "games",
    ]
    assert asked.decision("mixed.example/vice").ruling.origin.endswith("blacklists/adult/urls:1")
    assert asked.policy.feeds[0].counts == (6, 0)
    assert [warning.partition(": ")[2] for warning in asked.policy.warnings] == [
        "the feed `ut1` has no folder `gone`"
    ]


def test_archive_paths_are_only_names(tmp_path):
    (tmp_path / "secret").write_text("secret.example\n")
    files = {"../out/domains": "a.example\n", f"{tmp_path}/abs/domains": "b.example\n"}
    (tmp_path / "in").mkdir()
    (tmp_path / "in/t").write_bytes(archive(files, {"x/domains": str(tmp_path / "secret")}))
    assert compile_list(tmp_path / "in/t").entries == 2
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["in", "secret", "t"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\n<!DOCTYPE html>\n<p>\na.example\n", "an HTML page"),
        (gzip.compress(LIST.encode())[:-9], "damaged or cut off"),
        (archive(UT1)[:-4], "damaged or cut off"),
        (archive({"README": "a.example"}), "no file named `domains`"),
        (archive({"hosts.txt": "a.example"}), "no file named `domains`"),
        (b"\xfd7zXZ\0\0", "not a text file"),
    ],
    ids=range(6),
)
def test_what_is_no_list(policy_of, content, cause):
    with pytest.raises(UserError, match=rf"policy.yaml:1: .*/list: .*{cause}"):
        policy_of("blacklist: [{file: list}]", {"list": content})


def test_the_limits_are_named(policy_of, monkeypatch):
    monkeypatch.setattr(compiler, "MAX_LIST_ENTRIES", 4)
    with pytest.raises(UserError, match="million list entries"):
        policy_of("blacklist: [{file: a}, {file: b}]", {"a": LIST, "b": LIST})
    monkeypatch.setattr(sources, "MAX_FEED_BYTES", 2**20)
    for bomb in (gzip.compress(b"#" * 2**21), archive({"x/other": "#" * 2**21})):
        with pytest.raises(UserError, match="1 GiB once unpacked"):
            policy_of("blacklist: [{file: a}]", {"a": bomb})


def test_a_large_list_is_compiled_once_and_again_if_damaged(tmp_path):
    source, cache = tmp_path / "list", TableCache(tmp_path / "tables")
    source.write_text("".join(f"site{number}.example/{number}\n" for number in range(20000)))
    first, _ = cache.get(source)
    good, inode = first.path.read_bytes(), first.path.stat().st_ino
    assert len(good) < 16 * 20000 + 300
    assert cache.get(source)[0].path.stat().st_ino == inode
    for damaged in (b"", good[:-1], good[:999] + bytes([good[999] ^ 1]) + good[1000:]):
        first.path.unlink()
        first.path.write_bytes(damaged)
        assert cache.get(source)[0].path.read_bytes() == good


def test_names_that_are_not_utf_8(policy_of):
    packed = archive({"b/caf\udce9/domains": "a.example"}, {"b/th\udce9": "caf\udce9", "b/tea": "caf\udce9"})
    assert (
        policy_of("feeds: [{source: f, categories: {tea: x}}]", {"f": packed}).verdict("a.example") == "BLOCK"
    )


def test_repeats_are_held_once_for_each_part_and_kind(tmp_path):
    lines = "b.example\n" + "a.example\nwww.a.example\n" * 1000
    (tmp_path / "t").write_bytes(archive({"x/domains": lines, "y/domains": lines}))
    compiled = compile_list(tmp_path / "t")
    places = sorted(compiled.locate(value >> FLAG_BITS) for value in compiled.table.values.tolist())
    assert places == [(part, line) for part in (0, 1) for line in (1, 2, 3)]
