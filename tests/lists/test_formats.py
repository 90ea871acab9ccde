"""Lists in the formats in which they are published. Every name in them is made up."""

import io
import zipfile
from contextlib import closing

import pytest

from tests.lists.test_sources import archive
from tests.support.feed_server import FeedServer
from tests.support.needs import eventually
from verdictd.base.errors import UserError
from verdictd.lists import compiled, compiler, sources, table
from verdictd.lists.cache import TableCache
from verdictd.policy.inputs import signature_of

FEED = "feeds: [{name: f, source: list, category: adult}]"


def check(asked, blocked, allowed="", skipped=()):
    """`skipped` has a word or two of each warning."""
    wanted = dict.fromkeys(blocked.split(), "BLOCK") | dict.fromkeys(allowed.split(), "ALLOW")
    assert {url: asked.verdict(url) for url in wanted} == wanted
    assert len(asked.policy.warnings) == len(skipped), asked.policy.warnings
    for words, warning in zip(skipped, asked.policy.warnings, strict=True):
        assert words in warning


def zipped(files, method=zipfile.ZIP_DEFLATED):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", method) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return packed.getvalue()


ZONE = """\
$TTL 2h
$ORIGIN rpz.test.
@ 300 IN SOA ns.test. admin.test. (
    2027010401 ; serial (a date)
    3600 600
    86400 300 )
  IN NS ns.test.
plain.example CNAME . ; seen (twice)
*.Star.example 60 IN CNAME *.
whole.example.rpz.test. IN 1h cname rpz-drop.
sunk.example A 0.0.0.0
    AAAA ::
ok.plain.example CNAME rpz-passthru.
bad.ok.plain.example CNAME .
star.example CNAME rpz-passthru.
www.sunk.example CNAME rpz-passthru.
search.example CNAME safe.search.example.
32.9.2.0.192.rpz-ip CNAME .
ns.bad.example.rpz-nsdname CNAME .
$INCLUDE other.zone
$ORIGIN deep.example.rpz.test.
one CNAME (
  . )
two CNAME .
"""


def test_a_response_policy_zone(policy_of):
    asked = policy_of(FEED, {"list": ZONE})
    check(
        asked,
        "plain.example x.plain.example x.star.example whole.example sunk.example bad.ok.plain.example "
        "one.deep.example two.deep.example",
        "ok.plain.example star.example www.sunk.example search.example ns.bad.example deep.example ns.test",
        [":17: skipped: the line sends", ":18: skipped: an `rpz-ip`", "`rpz-nsdname`", "$INCLUDE"],
    )
    assert asked.decision("two.deep.example").ruling.origin.endswith("list:24")


@pytest.mark.parametrize(
    ("head", "line"),
    [
        ("", "{} CNAME ."),
        ("$TTL 60\n@ SOA a. b. 1 2 3 4 5\n", "*.{}\t60\tIN\tCNAME\t."),
        ("rpz.test. 60 IN SOA a. b. 1 2 3 4 5\n", "{}.rpz.test. 60 IN CNAME ."),
        ("$ORIGIN .\nrpz.test SOA a. b. 1 2 3 4 5\n$ORIGIN rpz.test.\n", "{} CNAME ."),
        ("server:\n", '  local-zone: "{}." always_nxdomain'),
        ('local-zone: "z.example" static\n', 'local-data: "{}. A 0.0.0.0"'),
    ],
)
def test_a_long_list_is_read_alike_to_its_end(policy_of, monkeypatch, head, line):
    monkeypatch.setattr(sources, "_CHUNK_BYTES", 4096)
    lines = "".join(line.format(f"s{number}.example") + "\n" for number in range(2500))
    asked = policy_of(FEED, {"list": head + lines})
    check(asked, "s0.example s2499.example", "s2500.example")
    assert asked.decision("s2499.example").ruling.origin.endswith(f":{2500 + head.count(chr(10))}")


UNBOUND = """\
server:
  local-zone: "null.example." always_null # seen in May
  local-zone: refused.example refuse
  local-zone: "ok.null.example" always_transparent
  local-zone: "bad.ok.null.example" static
  local-zone: "sunk.example" redirect
  local-data: "sunk.example 60 IN A 127.0.0.1"
  local-zone: "data.example" transparent
  local-data: 'data.example. AAAA ::'
  local-zone: "search.example." redirect
  local-data: "search.example. CNAME safe.example."
  local-zone: "view.example" noview
"""


def test_an_unbound_list(policy_of):
    check(
        policy_of(FEED, {"list": UNBOUND}),
        "x.null.example refused.example bad.ok.null.example x.sunk.example data.example",
        "ok.null.example x.ok.null.example search.example view.example",
        ["CNAME", "noview"],
    )


@pytest.mark.parametrize(
    "text",
    [
        '# Dump, daily #\n# id,added,url,state,link\n"7","2027-01-01","{}","up","http://l.example/7"\n# End',
        'phish_id,url,phish_detail_url,target\r\n7,"{}",http://l.example/7,"A, B"\r\n,,,\r\n',
        "sep=;\nNo;Domain;URL\n7;l.example;{}\n",
        "seen\tURL\tlink\nMay\t{}\thttp://l.example/7\n",
        "id|url\n7|{}\n",
        "URL\n{}\n",
        '# id,url,note\n7,"{}","two\nlines"\n',
        '# "first_seen","ioc_value","reference"\n"2027-01-01 10:00", "{}", "http://l.example/7"\n',
        'note,url\n"two\nlines, http://l.example/7","{}"\n',
        '7,2027-01-01,"{}",up\n',
        'url,reported by\n"{}",l.example\n',
    ],
)
def test_a_table(policy_of, text):
    asked = policy_of(FEED, {"list": text.format("http://a.example/x,y*.exe")})
    check(asked, "a.example/x,y*.exe", "a.example a.example/x l.example/7")
    assert asked.policy.feeds[0].counts == (1, 0)


def test_a_damaged_row_spoils_no_other(policy_of):
    rows = '1,"http://a.example/x,up\n2,http://b.example/x,up\n3,http://c.example/x,y,up\n4,http://d.example/'
    asked = policy_of(FEED, {"list": f"Our list\nid,url,state\n{rows}"})
    check(asked, "b.example/x", "a.example/x c.example/x d.example", [":1:", ":3:", ":5:", "1 more"])


def test_a_comment_is_no_header_of_a_plain_list(policy_of):
    check(
        policy_of(FEED, {"list": "# a host, url, or range\na.example\nb.example/x,y\n"}),
        "a.example b.example/x,y",
    )


def test_whole_urls_mean_what_they_say(policy_of):
    urls = [
        "a.example/p?x;",
        "b.example/x*y/z",
        "c.example/x^y$z",
        'd.example/x"y',
        "e.example/;id=1",
        "f.example/x|y",
    ]
    text = "".join(f"http://{url}\n" for url in [*urls, "g.example/shop/#!/pay"])
    check(
        policy_of(FEED, {"list": text}),
        " ".join([*urls, "g.example/shop"]),
        "b.example/xy/z e.example g.example",
    )


@pytest.mark.parametrize(
    ("rule", "blocked", "allowed"),
    [
        ("/ad_", "/ad_ /AD_1.gif /ad_x/y", "/ /ad /x/ad_1"),
        ("/x/ad*", "/x/ad /x/ads /x;id=1/ads", "/x /xy/ad"),
        ("/ad^$all", "/ad /ad/x /ad?x /ad=1", "/ads /ad.js"),
        ("/ad/", "/ad /ad/ /ad/x", "/ads"),
        ("/ad/^", "/ad/ /ad/?x", "/ad/x"),
        (
            "/get?a=1&id=Xy^",
            "/get?a=1&id=xy /get?a=1&id=XY&b",
            "/get /get?a=1&id=xyz /get?id=Xy&a=1 /get/x?a=1&id=Xy",
        ),
        ("/?ref=", "/?ref= /?ref=1", "/ /x?ref=1 /?a&ref="),
        ("^\n@@||a.example/ok_", "/ /ok", "/ok_1"),
    ],
)
def test_an_adblock_path_is_the_start_of_a_url(policy_of, rule, blocked, allowed):
    urls = (" ".join(f"w.a.example{path}" for path in paths.split()) for paths in (blocked, allowed))
    check(policy_of(FEED, {"list": f"||a.example{rule}\n"}), *urls)


@pytest.mark.parametrize(
    "rule", ["/x?", "/^", "/#x", "/.", "/ *", "/x/%2e%2e", "/x|", "/x^|", "/*.gif", "?x", "^$script"]
)
def test_an_adblock_rule_that_no_entry_fits_is_named(policy_of, rule):
    asked = policy_of(FEED, {"list": f"||a.example{rule}\n||b.example^\n"})
    check(asked, "b.example", "a.example a.example/x", ["list:1: skipped"])


def test_badfilter_cancels_just_its_own_rule(policy_of):
    text = """[Adblock Plus]
||a.example^$badfilter
||a.example^
||b.example^$important
||b.example^$badfilter
||c.example^
@@||c.example^$all,important
@@||c.example^$important,badfilter,all
-banner.gif
"""
    check(policy_of(FEED, {"list": text}), "b.example c.example", "a.example", ["list:9: skipped"])


@pytest.mark.parametrize("packed", [True, False])
def test_a_folder_in_parts_with_expressions(policy_of, packed):
    files = {"x/domains.0": "a.example", "x/domains.1": "b.example", "x/urls.0": "192.0.2.16/28"}
    files |= {"x/domains.db": "c.example", "x/expressions": "# why\nd.example\n"}
    files = {"list": zipped(files)} if packed else {f"list/{name}": text for name, text in files.items()}
    asked = policy_of(FEED, files)
    check(asked, "a.example b.example 192.0.2.16/28", "c.example d.example 192.0.2.17", ["x/expressions:2"])


def test_a_file_named_urls_is_not_taken_for_its_twin(policy_of, tmp_path):
    files = {"urls": "192.0.2.16/28\n", "ranges": "192.0.2.16/28\n"}
    check(policy_of("blacklist: [{file: ranges}]", files), "192.0.2.17")
    check(policy_of("blacklist: [{file: urls}]"), "192.0.2.16/28", "192.0.2.17")
    download, _ = TableCache(tmp_path / "t").get(tmp_path / "ranges", url="http://l.example/x/urls?key=1")
    assert download.table.prefix_lengths == ()


def test_a_zip_file(policy_of):
    files = {"csv.txt": "id,url\n1,http://a.example/x\n", "README": "b.example", "allowlist.txt": "c.example"}
    check(policy_of(FEED, {"list": zipped(files)}), "a.example/x", "b.example c.example", ["allowlist.txt:1"])


def test_a_zip_file_is_bounded(policy_of, monkeypatch):
    monkeypatch.setattr(sources, "MAX_FEED_BYTES", 2**20)
    with pytest.raises(UserError, match="1 GiB once unpacked"):
        policy_of(FEED, {"list": zipped({"a": "#" * 600_000, "b": "#" * 600_000})})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (zipped({"a": "a.example"})[:-9], "damaged or cut off"),
        (zipped({"a": "a.example"}, zipfile.ZIP_BZIP2), "unusual compression"),
        (zipped({"é": "a.example"}).replace("é".encode(), b"\xff\xff"), "damaged or cut off"),
        (zipped({"[Content_Types].xml": ""}), "a spreadsheet"),
        ('[{"url": "http://a.example/"}]', "JSON"),
        ("<list>\n<one/>\n</list>\n", "XML"),
        ("name\nsome words\nmore words\n", "words"),
        ("a.example##.ad\n||a.example^$script\n", "adblock"),
        ("1,http://a.example/,http://b.example/\n", "CSV"),
        ("^ads[0-9]\\.\n", "regular expressions"),
        ("a.example\nb.example\n".encode("utf-16-le"), "not a text file"),
    ],
    ids=range(11),
)
def test_a_list_that_yields_nothing_names_its_format(policy_of, content, cause):
    with pytest.raises(UserError, match=cause):
        policy_of(FEED, {"list": content})


@pytest.mark.parametrize(
    "text",
    [
        "",
        "# none yet\n",
        "127.0.0.1 localhost\n::1 ip6-loopback\nff02::1 ip6-allnodes\n",
        "id,url\n",
        "server:\n",
    ],
)
def test_an_empty_list_is_valid(policy_of, text):
    check(policy_of(FEED, {"list": text}), "", "a.example")


def test_damaged_lines(policy_of):
    asked = policy_of(FEED, {"list": b"a.example\nb.exam\0\0\0\nc\xff.example\nd.example\n"})
    check(asked, "a.example d.example", "b.exam", ["list:2", "list:3"])


def test_included_files(policy_of, tmp_path):
    lines = [
        "a.example",
        ".Include<near> # ours",
        f".Include<{tmp_path}/far>",
        ".Include<gone>",
        "#time: 9 0 17 0 01",
    ]
    lines += [".Include</etc/e2guardian/lists/black/x/urls>", "#.Include<off>"]
    files = {"lists/banned": "\n".join(lines), "lists/near": "b.example\n.Include<banned>\n.Include<../far>"}
    files |= {"far": "c.example", "lists/black/x/urls": "192.0.2.16/28", "lists/off": "d.example"}
    policy = "blacklist: [{file: lists/banned}]"
    asked = policy_of(policy, files)
    check(asked, "a.example b.example c.example 192.0.2.16/28", "d.example 192.0.2.17", ["'gone'", "#time"])
    assert asked.decision("c.example").ruling.origin == f"{tmp_path}/far:1"
    for name in ("far", "lists/gone"):
        before = signature_of(tmp_path / "lists/banned")
        assert policy_of(policy, {name: "new.example"}).verdict("new.example") == "BLOCK"
        assert signature_of(tmp_path / "lists/banned") != before


def test_only_the_policys_own_file_includes_another(policy_of, tmp_path):
    text = f"a.example\n.Include<{tmp_path}/secret>\n"
    check(policy_of(FEED, {"list": text, "secret": "b.example"}), "a.example b.example")
    download, _ = TableCache(tmp_path / "state/tables").get(tmp_path / "list", url="http://l.example/")
    assert (download.entries, download.parts[0].skipped) == (1, 1)
    check(policy_of(FEED, {"list": zipped({"a": text})}), "a.example", "b.example", ["`.Include`"])


def test_a_daemon_watches_included_files_but_a_download_includes_none(serve, tmp_path):
    for name in ("inner", "secret"):
        (tmp_path / name).write_text(f"{name}.example\n")
    (tmp_path / "outer").write_text(".Include<inner>\n")
    with closing(FeedServer(f"fed.example\n.Include<{tmp_path}/secret>\n".encode())) as server:
        daemon = serve(
            f"{{thresholds: {{block: 1, warn: 1}}, blacklist: [{{file: {tmp_path}/outer}}], "
            f"feeds: [{{source: '{server.url}', category: adult}}]}}"
        )

        def verdicts():
            return [daemon.decide(f"{name}.example")["verdict"] for name in ("inner", "new", "fed", "secret")]

        eventually(lambda: verdicts() == ["BLOCK", "ALLOW", "BLOCK", "ALLOW"])
        (tmp_path / "inner").write_text("new.example\n")
        eventually(lambda: verdicts() == ["ALLOW", "BLOCK", "BLOCK", "ALLOW"])


def test_a_table_of_the_first_format_still_opens(tmp_path, monkeypatch):
    (tmp_path / "list").write_text("\n\nwww.a.example\n")
    with monkeypatch.context() as patch:
        patch.setattr(compiler, "FLAG_BITS", 3)
        dumps = compiled.orjson.dumps
        patch.setattr(compiled.orjson, "dumps", lambda facts, **more: dumps(facts[:5], **more))
        compiler.compile_list(tmp_path / "list").save(tmp_path / "old")
    assert compiled.CompiledList.open(tmp_path / "old").table.values.tolist() == [
        2 << table.FLAG_BITS | table.WWW
    ]


def test_a_regex_reads_a_plus_in_the_query_both_ways(policy_of):
    asked = policy_of(r"blacklist: [{regex: 'exam answers'}, {regex: 'c\+\+ cheat'}, {regex: 'a\+b'}]")
    check(
        asked,
        "s.example/?q=exam+answers s.example/?q=c%2B%2B+cheat s.example/?q=a+b",
        "s.example/exam+answers s.example/?q=exam%2Banswers",
    )


@pytest.mark.parametrize(
    "line", ["https://a.example/#!id!key", "https://a.example/#F!id", "http://www.a.example:81#/work"]
)
@pytest.mark.parametrize("form", ["{}\n", 'url,note\n"{}",x\n'])
def test_a_page_that_only_its_fragment_names_is_not_its_host(policy_of, line, form):
    others = ["https://b.example/?p=1#/x", "https://c.example/#/", "https://d.example/#top"]
    files = {"list": form.format(line) + "".join(form.split("\n")[-2].format(url) + "\n" for url in others)}
    listed, unlisted = "b.example/?p=1 c.example/x d.example/x", "www.a.example:81 b.example"
    check(policy_of(FEED, files), listed, unlisted, ["follows `#`"])
    check(policy_of("{default: block, whitelist: [{file: list}]}"), unlisted, listed, ["follows `#`"])


@pytest.mark.parametrize(
    ("block", "exception"),
    [
        ("||a.example^", "@@||b.example^"),
        ("a.example CNAME .", "b.example CNAME rpz-passthru."),
        ("local-zone: a.example refuse", "local-zone: b.example transparent"),
    ],
)
def test_a_whitelist_file_with_blocks_and_exceptions_is_named(policy_of, block, exception):
    policy = "{default: block, whitelist: [{file: list}, {file: list}]}"
    asked = policy_of(policy, {"list": f"{block}\n{exception}\n"})
    check(asked, "c.example", "a.example b.example", ["list: the file holds both"])
    check(policy_of("blacklist: [{file: list}]"), "a.example", "b.example")
    check(policy_of(policy, {"list": block}), "b.example", "a.example")
    check(policy_of(policy, {"list": exception}), "a.example", "b.example")


def test_an_exception_for_www_leaves_the_bare_host_blocked(policy_of):
    text = "||a.example^\n@@||www.a.example^\n||b.example^\n@@||www.b.example/ok\n"
    text += "||www.c.example^\n@@||www.c.example^\n"
    for policy in (FEED, "blacklist: [{file: list}]"):
        check(
            policy_of(policy, {"list": text}),
            "a.example x.a.example b.example/ok",
            "www.a.example x.www.a.example www.b.example/ok www.c.example c.example",
        )


@pytest.mark.parametrize(
    "rule", ["b.example/ad_", "https://b.example/ad_", "b.example/ad_^", "b.example?ad", "ads.js", "ads.js^"]
)
def test_an_adblock_rule_with_no_anchor_is_named_unless_it_is_a_host(policy_of, rule):
    text = f"[Adblock Plus 2.0]\n{rule}\nc.example\nmade-up-ads.co.uk\n203.0.113.9\n||d.lan^\n"
    check(
        policy_of(FEED, {"list": text}),
        "c.example made-up-ads.co.uk 203.0.113.9 d.lan",
        "b.example/ad_ b.example/?ad ads.js",
        ["list:2: skipped: the adblock rule matches anywhere"],
    )


@pytest.mark.parametrize("pack", [zipped, archive])
def test_an_archive_names_the_files_that_it_leaves_unread(policy_of, pack):
    files = dict.fromkeys(["more.txt", "README", "LICENSE.pdf", "a/usage", "global_usage"], "b.example\n" * 9)
    asked = policy_of(FEED, {"list": pack(files | {"a/domains": "a.example", "a/empty": ""})})
    check(asked, "a.example", "b.example", ["list/more.txt:1: skipped: the whole file"])
    assert asked.policy.feeds[0].counts == (1, 1)


def test_a_table_whose_urls_are_escaped_for_html(policy_of):
    rows = "1,http://a.example/p?x=1&amp;copy=2&reg=3,y\n2,http://b.example/?x=1&amp;amp;y=2,y\n"
    check(
        policy_of(FEED, {"list": f"phish_id,url,online\n{rows}"}),
        "a.example/p?x=1&copy=2&reg=3 a.example/p?x=1&amp;copy=2&reg=3 b.example/?x=1&y=2",
        "a.example/p?x=1 b.example/?x=1",
    )


def test_a_blacklisted_folder_of_good_sites_is_named(policy_of):
    files = {"ut1/adult/domains": "a.example", "ut1/liste_blanche/domains": "b.example"}
    check(policy_of("blacklist: [{file: ut1}]", files), "a.example b.example", "", ["`liste_blanche`"])
    check(policy_of("feeds: [{source: ut1, category: adult}]"), "b.example", "", ["`liste_blanche`"])
    check(policy_of("whitelist: [{file: ut1}]"), "", "b.example")
    check(policy_of("feeds: [{source: ut1, categories: {adult: adult}}]"), "a.example", "b.example")
