from pathlib import Path

import pytest
from publicsuffixlist import PSLFILE, PublicSuffixList

from tests.support.daemon import verdictd
from verdictd.base.errors import PolicyError
from verdictd.lists import set_aside
from verdictd.lists.cache import TableCache
from verdictd.lists.entries import Entry
from verdictd.urls.canonical import parse_url

SUFFIXES = ["org.uk", "com.br", "kent.sch.uk", "net", "xn--p1ai", "xn--55qx5d.cn", "za"]
EVERYDAY = """
    github.com www.dropbox.com login.microsoftonline.com docs.google.com en.m.wikipedia.org outlook.office.com
    drive.usercontent.google.com raw.githubusercontent.com githubusercontent.com storage.googleapis.com
    www.gov.uk sharepoint.com weebly.com bit.ly www.tumblr.com aka.ms lnkd.in res.cdn.office.net kahoot.it
    eur01.safelinks.protection.outlook.com nam12.safelinks.protection.outlook.com padlet.com scratch.mit.edu
    takeout.google.com swcdn.apple.com pan.baidu.com app.slack.com app.box.com www.notion.so
""".split()  # noqa: SIM905
ENDPOINTS = """
    www.google.co.uk/url google.de/url?q=https
    google.com/amp/s l.facebook.com/l.php www.youtube.com/redirect bing.com/ck/a
    drive.google.com/uc?export=download drive.google.com/open?id= drive.google.com/u/0/uc github.com:443
    docs.google.com/forms/d/e sites.google.com/view onedrive.live.com/download github.com/login
    login.microsoftonline.com/common/oauth2/v2.0/authorize firebasestorage.googleapis.com/v0/b
    go.microsoft.com/fwlink/ www.microsoft.com/en-us/ support.apple.com/de-de zoom.us/j/ us02web.zoom.us/j/
    zoom.us/join discord.com/invite/ discord.com/channels/ discord.com/app www.google.com/recaptcha/api.js
    en.wikipedia.org/w/index.php github.com/user-attachments/files/ github.com/user-attachments/assets/
    www.dropbox.com/home wetransfer.com/downloads/ www.canva.com/design/ t.me/joinchat/ goo.gl/maps
    x.com/intent/tweet archive.org/details/ www.paypal.com/cgi-bin/webscr yandex.ru/clck/jsredir
    www.google.com.au/url facebook.com/v18.0/dialog/oauth s3.eu-west-2.amazonaws.com zoom.us/rec/share/
""".split()  # noqa: SIM905
NARROW = """
    pages.dev ddns.net login.duckdns.org lure.co.uk city.kobe.jp a.kent.sch.uk google.com.lure.example
    lure.sharepoint.com login2.weebly.com login.lure.wordpress.com lure.s3.amazonaws.com lure.github.io
    lure.blob.core.windows.net github.com/lure github.com:8443 bit.ly/3xYz storage.googleapis.com/lure
    docs.google.com/forms/d/e/1Ab sites.google.com/view/login drive.google.com/uc?export=download&id=1Ab
    raw.githubusercontent.com/lure/x/main/a.exe login.lure.example lure.example/url
    signin.weebly.com secure.weebly.com login.wordpress.com mail.tumblr.com login.sharepoint.com login.wix.com
    bit.ly/login tinyurl.com/download aka.ms/signin t.me/support www.mediafire.com/?abc123 lure.zoom.us
    go.microsoft.com/fwlink/?linkid=7 zoom.us/j/123 discord.com/invite/login www.canva.com/design/DAx1
    github.com/user-attachments/files/12/a.zip s3.amazonaws.com/downloads padlet.com/lure
    lure.s3.eu-west-2.amazonaws.com
""".split()  # noqa: SIM905


@pytest.fixture
def feed_of(policy_of):
    def load(lines, category="phishing", **keys):
        feed = {"name": "f", "source": "list.txt", "category": category, **keys}
        return policy_of({"feeds": [feed]}, {"list.txt": "\n".join(lines)})

    return load


def blocked(asked, urls):
    return [url for url in urls if asked.verdict(url) == "BLOCK"]


@pytest.mark.parametrize(
    "form", ["{}", "*.{}", "||{}^", "0.0.0.0 a.example {}", "address=/{}/", "http://{}/"]
)
def test_a_public_suffix_holds_only_where_that_is_asked_for(feed_of, form):
    lines, hosts = [*map(form.format, SUFFIXES), "a.example"], [f"school.{name}" for name in SUFFIXES]
    asked = feed_of(lines, "adult")
    assert blocked(asked, [*hosts, "a.example"]) == ["a.example"]
    assert [each.entry[:2] for each in asked.policy.feeds[0].set_aside] == [*enumerate(SUFFIXES, 1)]
    asked = feed_of(lines, "adult", suffixes=True)
    assert blocked(asked, [*hosts, "b.example"]) == hosts
    assert asked.policy.feeds[0].set_aside == []


@pytest.mark.parametrize("category", ["phishing", "malware"])
@pytest.mark.parametrize("form", ["{}", "https://{}", "||{}^$all"])
def test_a_threat_feed_closes_a_tenant_or_document_but_no_service(feed_of, category, form):
    asked = feed_of(map(form.format, ["a.example", *EVERYDAY, *ENDPOINTS, *NARROW]), category)
    assert blocked(asked, [*EVERYDAY, *ENDPOINTS, *NARROW]) == NARROW
    [feed] = asked.policy.feeds
    assert (len(feed.set_aside), feed.counts) == (len(EVERYDAY + ENDPOINTS), (len(NARROW) + 1, 0))


@pytest.mark.parametrize(
    "text",
    [
        "$TTL 60\n@ SOA a. b. (1 1 1 1 1)\norg.uk CNAME .\n*.google.com CNAME .\na.example CNAME .",
        'server:\nlocal-zone: "uk." refuse\nlocal-zone: "google.com" refuse\nlocal-zone: "a.example" refuse',
        "id,url\n1,http://org.uk/\n2,https://www.google.com/url\n3,http://a.example/",
        "||org.uk^\n||google.com/url?q=\n||a.example^",
        "||org.uk^\n||google.com/url\n||a.example^",
    ],
)
def test_slips_are_found_in_every_format(feed_of, text):
    asked = feed_of([text])
    urls = ["school.org.uk", "www.google.com/url?q=https://b.example/", "a.example"]
    assert (blocked(asked, urls), len(asked.policy.feeds[0].set_aside)) == (["a.example"], 2)


@pytest.mark.parametrize(
    ("rule", "url", "holds"),
    [
        ("google.com/ur", "www.google.com/url?q=https://b.example/", False),
        ("google.com/url?q", "www.google.com/url?q=https://b.example/", False),
        ("google.com/url?q=ht", "www.google.com/url?q=https://b.example/", False),
        ("youtube.com/wa*", "www.youtube.com/watch?v=Ab1", False),
        ("youtube.com/w", "www.youtube.com/watch?v=Ab1", False),
        ("docs.google.com/f", "docs.google.com/forms/d/e/1Ab/viewform", False),
        ("www.microsoft.com/en-", "www.microsoft.com/en-gb/", False),
        ("t.me/join", "t.me/joinchat/Ab1", False),
        ("google.com/ur^", "google.com/ur", True),
        ("docs.google.com/forms/d/e/1A", "docs.google.com/forms/d/e/1Ab/viewform", True),
        ("github.com/lure", "github.com/lure2", True),
        ("bit.ly/log", "bit.ly/login", True),
        ("mediafire.com/?abc123", "www.mediafire.com/?abc123", True),
    ],
)
def test_a_prefix_closes_no_general_endpoint(feed_of, rule, url, holds):
    asked = feed_of([f"||{rule}", "||a.example^"])
    assert (asked.verdict(url) == "BLOCK", not asked.policy.feeds[0].set_aside) == (holds, holds)


def test_every_icann_rule_is_read_as_the_library_reads_it():
    icann = PublicSuffixList(only_icann=True)
    rules = [line.strip("*.!") for line in Path(PSLFILE).read_text().splitlines() if line[:1] not in "/"]
    for host in (parse_url(name).host for rule in rules for name in (rule, f"school.{rule}")):
        assert (set_aside.width_of(Entry(host)) == "suffix") == icann.is_public(host), host


def test_other_feeds_and_the_blacklist_may_close_a_service(feed_of, policy_of):
    assert blocked(feed_of(EVERYDAY, "social"), EVERYDAY) == EVERYDAY
    own = policy_of({"blacklist": [{"file": "list.txt", "category": "malware"}]})
    assert blocked(own, EVERYDAY) == EVERYDAY


def test_each_folder_is_judged_by_its_own_category(policy_of):
    feed = {"source": "lists", "categories": {"bad": "malware", "chat": "social"}}
    files = {"lists/bad/domains": "github.com\nreddit.com\n", "lists/chat/domains": "reddit.com\n"}
    asked = policy_of({"feeds": [feed]}, files)
    assert (asked.verdict("github.com"), asked.decision("reddit.com").category) == ("ALLOW", "social")


def test_a_threat_feed_of_suffixes_spares_the_services_under_them(feed_of):
    asked = feed_of(["ly", "github.com"], suffixes=True)
    assert blocked(asked, ["bit.ly", "lure.ly", "github.com"]) == ["lure.ly"]


def test_an_exception_is_never_set_aside(feed_of):
    asked = feed_of(["||github.com^", "@@||github.com^", "||github.com/lure^", "||a.example^"])
    assert blocked(asked, ["github.com/lure", "a.example"]) == ["a.example"]


def test_one_file_may_be_used_with_suffixes_and_without(policy_of):
    group = {"clients": ["192.0.2.1"], "blacklist": [{"file": "list.txt", "suffixes": True}]}
    policy = {"blacklist": [{"file": "list.txt"}], "groups": [group]}
    asked = policy_of(policy, {"list.txt": ".zip\ncom.br\n"})
    assert blocked(asked, ["a.zip", "a.com.br"]) == ["a.com.br"]
    assert asked.verdict("a.zip", client="192.0.2.1") == "BLOCK"
    assert "list.txt:1: set aside: `zip`" in asked.policy.warnings[0]
    with pytest.raises(PolicyError, match="only with `file`"):
        policy_of({"blacklist": [{"entry": "zip", "suffixes": True}]})


def test_policy_check_names_and_counts_what_is_set_aside(feed_of, tmp_path):
    feed_of(["a.example", "org.uk", "google.com/url"])
    done = verdictd("policy", "check", tmp_path / "policy.yaml")
    assert "list.txt:2: set aside: `org.uk` is a public suffix" in done.stderr
    assert "list.txt:3: set aside: `google.com/url` would close an everyday service" in done.stderr
    assert "(entries: 1, groups: 0, feeds: 1, set aside: 2," in done.stdout


def test_a_list_is_compiled_again_when_the_everyday_sites_change(tmp_path, monkeypatch):
    (tmp_path / "list").write_text("github.com\n")
    cache = TableCache(tmp_path / "tables")
    assert cache.get(tmp_path / "list")[0].parts[0].wide
    monkeypatch.setattr(set_aside, "_everyday_sites", frozenset)
    set_aside.rules_digest.cache_clear()
    try:
        assert not cache.get(tmp_path / "list")[0].parts[0].wide
    finally:
        set_aside.rules_digest.cache_clear()
