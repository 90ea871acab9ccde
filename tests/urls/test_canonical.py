from contextlib import suppress
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from verdictd.base.errors import LimitError, UserError
from verdictd.urls.canonical import parse_url


@pytest.mark.parametrize(
    ("text", "host", "port", "path"),
    [
        ("site.example", "site.example", 80, ""),
        ("site.example:443", "site.example", 443, ""),
        ("localhost:8080/a", "localhost", 8080, "/a"),
        (" HTTPS://Site.Example.:443/A/ ", "site.example", 443, "/A"),
        ("//site.example/a", "site.example", 80, "/a"),
        ("https:site.example", "site.example", 443, ""),
        ("http:\\\\site.example\\a", "site.example", 80, "/a"),
        ("ht\ttp://si\nte.example", "site.example", 80, ""),
        ("gopher://SITE.example:70/a", "site.example", 70, "/a"),
        ("site.example/go?to=https://other.example/", "site.example", 80, "/go"),
        ("good.example:x@site.example/", "site.example", 80, ""),
        ("http://site\u3002example/", "site.example", 80, ""),
        ("http://straße.example/", "xn--strae-oqa.example", 80, ""),
        ("[2001:DB8:0::1]:443", "[2001:db8::1]", 443, ""),
        ("http://[::ffff:192.0.2.9]/", "192.0.2.9", 80, ""),
        ("site.example/a/%2e%2e%2Fb//./c%2520", "site.example", 80, "/b/c%20"),
        ("site.example/..%2f..%2fa", "site.example", 80, "/a"),
    ],
)
def test_canonical_form(text, host, port, path):
    assert parse_url(text)[1:4] == (host, port, path)


@pytest.mark.parametrize(
    "text",
    [
        *("", " ", ".", "two words", "http://", "https://:443", "/path", "site.example:99999", "http://[::1"),
        *(
            "mailto:a@site.example",
            "javascript:alert(1)",
            "file:///etc/passwd",
            "about:blank",
            "a\ud800.example",
        ),
    ],
)
def test_what_is_no_url(text):
    with pytest.raises(UserError, match="not a URL"):
        parse_url(text)


def test_limits_are_named():
    start = "http://site.example/"
    assert parse_url(start.ljust(65536, "a")).host == "site.example"
    for text in (start.ljust(65537, "a"), start + "é" * 40000):
        with pytest.raises(LimitError, match="64 KiB"):
            parse_url(text)
    with pytest.raises(LimitError, match="host is longer"):
        parse_url("".join(map(chr, range(0x4E00, 0x8E00))) + ".example")


@pytest.mark.parametrize(
    ("local", "hosts"),
    [
        (
            True,
            "printer a.local a.lan a.internal a.home.arpa 10.1.2.3 172.31.0.1 127.1 169.254.0.9 [fd00::1]",
        ),
        (True, "[::1] [fe80::1] [::ffff:192.168.0.1] 2130706433 intranet."),
        (True, "100.64.0.1 100.127.255.254 224.0.0.251 239.255.255.250 255.255.255.255 [ff02::fb]"),
        (False, "100.63.255.255 100.128.0.0 223.255.255.255"),
        (False, "a.example local.example a.milan 172.32.0.1 192.0.2.1 [2001:db8::1] 10.0.0.1.example"),
    ],
)
def test_local_hosts(local, hosts):
    assert {parse_url(host).is_local for host in hosts.split()} == {local}


PIECES = [
    *"/\\@:.?#%[] \tAé0",
    "http://",
    "https://",
    "site.example",
    "%2e",
    "%2f",
    "%ff",
    "..",
    "443",
    "0x7f",
]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join) | st.text())
def test_the_redacted_form_is_the_same_place(text):
    with suppress(UserError):
        url = parse_url(text)
        text = None
    if text is None:
        again = parse_url(url.redacted)
        assert (again.host, again.port, again.path, again.query) == (url.host, url.port, url.kept_path, "")


def test_the_redacted_form_holds_no_secret():
    assert parse_url("https://me:pw@site.example/a b?key=1#x").redacted == "https://site.example/a%20b"
    for inner in ("https://me:pw@site.example/a", "https%3A%2F%2Fsite.example%2Fa%3Fkey%3D1"):
        assert parse_url(f"https://a.example/{inner}").redacted == "https://a.example/https:/site.example/a"


@pytest.mark.parametrize(
    ("path", "kept"),
    [
        ("/cart;jsessionid=S3CRET?item=1", "/cart"),
        ("/a;JSESSIONID=S3CRET;v=1/b.jsp;sid=S3CRET", "/a/b.jsp"),
        ("/;jsessionid=S3CRET", "/"),
        ("/cart%3Bjsessionid%3DS3CRET", "/cart"),
        ("/(S(s3cret))/a/(X(1)F(S3-CRET))/b", "/a/b"),
        ("/web/https://me:S3CRET@site.example/a;sid=S3CRET", "/web/https:/site.example/a"),
        ("/wiki/Steins;Gate_(TV)/a=b", "/wiki/Steins;Gate_(TV)/a=b"),
    ],
)
def test_path_parameters_are_judged_but_not_kept(path, kept):
    url = parse_url(f"https://a.example{path}")
    assert url.redacted == f"https://a.example{kept}"
    assert ("s3cret" in url.path.lower()) == (path != kept)


def test_a_kept_url_escapes_exactly_what_a_path_cannot_hold():
    url = parse_url("a.example")
    for character in map(chr, range(0x200)):
        escaped = quote(f"/a{character}b", safe="/:@!$&'()*+,;=")
        assert url._replace(path=f"/a{character}b").redacted == f"http://a.example{escaped}"
