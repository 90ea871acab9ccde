"""Inputs of the kinds that have broken other filters."""

import pytest

from verdictd.base.errors import UserError


def verdicts(asked, *urls, **asker):
    return {asked.verdict(url, **asker) for url in urls}


def test_every_spelling_of_a_host(policy_of):
    asked = policy_of("blacklist: [lure.example, bücher.example, faß.example]\nwhitelist: [bank.example]")
    assert verdicts(
        asked,
        *(
            "https://lure.example./a",
            "HTTP://Lure.EXAMPLE",
            "lure.example:443",
            "http://lure.example:8080?a=1",
        ),
        *("http://10.0.img.lure.example/", "http://xn--bcher-kva.example/"),
        *("https://bank.example:x@lure.example/", "http://lure.example\\@bank.example/"),
    ) == {"BLOCK"}
    assert verdicts(asked, "http://fass.example/", "http://allure.example/") == {"ALLOW"}


def test_every_spelling_of_an_address(policy_of):
    asked = policy_of("blacklist: [192.0.2.9]")
    assert verdicts(asked, "http://3221225993/", "http://0xC0000209/", "http://0300.0.2.011/") == {"BLOCK"}
    assert asked.verdict("http://192.0.2.90/") == "ALLOW"


def test_every_spelling_of_a_path(policy_of):
    asked = policy_of({"blacklist": ["files.example/bad/", "video.example/watch?v=Ab1"]})
    paths = ("//bad/x", "/%62ad/x", "/ok/../bad/x")
    assert verdicts(asked, *(f"http://files.example{path}" for path in paths)) == {"BLOCK"}
    assert verdicts(asked, "http://files.example/badge", "http://files.example/s?q=/bad/") == {"ALLOW"}
    assert asked.verdict("http://video.example/watch?t=5&v=Ab1") == "BLOCK"
    assert asked.verdict("http://video.example/watch?v=Ab12") == "ALLOW"


def test_a_narrow_entry_beats_a_broad_one(policy_of):
    asked = policy_of(
        "whitelist: [pages.example, wiki.example/help/]\nblacklist: [lure.pages.example, wiki.example]"
    )
    assert verdicts(asked, "http://lure.pages.example/", "http://wiki.example/b", "wiki.example:443") == {
        "BLOCK"
    }
    allowed = "http://club.pages.example/", "http://wiki.example/help/a", "http://other.example/"
    assert verdicts(asked, *allowed) == {"ALLOW"}


def test_the_operator_outranks_a_feed_and_its_exceptions(policy_of):
    asked = policy_of(
        "whitelist: [shop.example]\nblacklist: [bet.example]\nfeeds: [{source: f, category: gambling}]",
        {"f": "SHOP.example\ndeep.shop.example\n@@||bet.example^\nLURE.example\n"},
    )
    assert asked.verdict("http://deep.shop.example/") == "ALLOW"
    assert verdicts(asked, "http://bet.example/", "http://lure.example/") == {"BLOCK"}


def test_a_hosts_file_with_all_its_habits(policy_of):
    lines = ["\ufeff0.0.0.0 a.example\tb.example c.example", "127.0.0.1 localhost", ""]
    lines += ["d.example #seen near e.example", "_t_.f.example", ""]
    asked = policy_of("blacklist: [{file: hosts}]", {"hosts": "\r\n".join(lines)})
    assert verdicts(asked, *(f"http://{name}.example/" for name in ("a", "c", "d", "_t_.f"))) == {"BLOCK"}
    assert verdicts(asked, "http://e.example/", "http://localhost/") == {"ALLOW"}


def test_an_adblock_list_with_all_its_habits(policy_of):
    lines = ["[Adblock Plus 2.0]", "! Title: sample", "||lure.example^", "news.example##.promo"]
    lines += ["||video.example^$third-party", "://", "amp", "*.bet.example"]
    asked = policy_of("feeds: [{name: f, source: f, category: adult}]", {"f": "\n".join(lines)})
    assert verdicts(asked, "http://x.lure.example/", "http://a.b.bet.example/") == {"BLOCK"}
    spared = ("news", "video", "camp", "alphabet")
    assert verdicts(asked, *(f"http://{name}.example/" for name in spared)) == {"ALLOW"}
    assert asked.policy.feeds[0].counts == (2, 4)


@pytest.mark.parametrize(
    ("client", "verdict"),
    [("fe80::9%eth0", "BLOCK"), ("::ffff:192.0.2.7", "BLOCK"), ("198.51.100.1", "ALLOW")],
)
def test_a_client_in_either_address_family(policy_of, client, verdict):
    group = {"name": "kids", "clients": ["fe80::/64", "192.0.2.0/24"], "blacklist": ["games.example"]}
    assert policy_of({"groups": [group]}).verdict("http://games.example/", client=client) == verdict


@pytest.mark.parametrize(
    ("site", "at", "verdict"),
    [
        ("games", "2027-01-09T01:00:00+01:00", "BLOCK"),
        ("games", "2027-01-08T01:00:00+01:00", "ALLOW"),
        ("video", "2027-10-31T20:00:00Z", "BLOCK"),
    ],
)
def test_schedules_keep_to_the_wall_clock(policy_of, site, at, verdict):
    schedules = [
        {"days": ["fri"], "from": "22:00", "to": "06:00", "blacklist": ["games.example"]},
        {"days": ["sun"], "from": "18:00", "to": "21:30", "blacklist": ["video.example"]},
    ]
    group = {"name": "kids", "clients": ["192.0.2.0/24"], "schedules": schedules}
    asked = policy_of({"timezone": "Europe/Berlin", "groups": [group]})
    assert asked.verdict(f"http://{site}.example/", client="192.0.2.7", at=at) == verdict


@pytest.mark.parametrize(
    "text",
    [
        "blacklist: [a.example]\nblacklist: [b.example]",
        "blaclist: [a.example]",
        "thresholds: {block: .nan}",
        "",
    ],
)
def test_a_policy_that_would_quietly_mean_something_else_is_refused(policy_of, text):
    with pytest.raises(UserError, match=r"policy\.yaml:\d: "):
        policy_of(text)
