import pytest

from verdictd.model.parts import INNER, NO_SITE, UNKNOWN_SUFFIX, cut
from verdictd.urls.canonical import parse_url

SUFFIXES = {"uk": 2, "co.uk": 3, "dev": 4, "pages.dev": 5, "ck": INNER, "*.ck": 6}
SUFFIXES |= {"cloud.dev": INNER, "run.cloud.dev": INNER, "*.run.cloud.dev": 7}


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("shop.uk", ("shop", "", "", 2, "shop.uk")),
        ("www.shop.co.uk/A/b", ("shop", "", "/a/b", 3, "shop.co.uk")),
        ("www.a.b.shop.co.uk", ("shop", "a.b", "", 3, "shop.co.uk")),
        ("tenant.pages.dev", ("tenant", "", "", 5, "tenant.pages.dev")),
        ("pages.dev", ("pages", "", "", 4, "pages.dev")),
        ("www.pages.dev", ("pages", "", "", 4, "pages.dev")),
        ("a.shop.any.ck", ("shop", "a", "", 6, "shop.any.ck")),
        ("docs.cloud.dev", ("cloud", "docs", "", 4, "cloud.dev")),
        ("app.eu.run.cloud.dev", ("app", "", "", 7, "app.eu.run.cloud.dev")),
        ("wiki.school.example", ("school", "wiki", "", UNKNOWN_SUFFIX, "school.example")),
        ("192.0.2.1/x", ("example", "", "/x", UNKNOWN_SUFFIX, NO_SITE)),
        ("printer", ("", "", "", UNKNOWN_SUFFIX, "printer")),
    ],
)
def test_parts(url, expected):
    assert tuple(part for (part,) in cut([parse_url(url)], SUFFIXES)) == expected


def test_padding_is_cut_and_spares_the_name():
    parts = cut([parse_url(f"{'pad.' * 400}shop.co.uk/{'x' * 60_000}/setup.exe")], SUFFIXES)
    assert (parts.names, parts.sites) == (["shop"], ["shop.co.uk"])
    assert len(parts.subs[0]) == len(parts.paths[0]) == 48
    assert parts.paths[0].endswith("/setup.exe")
