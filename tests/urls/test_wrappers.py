import sqlite3
from contextlib import closing

import pytest

from tests.support.daemon import RULES_ONLY
from verdictd.base.errors import UserError
from verdictd.engine.receipts import Receipts
from verdictd.urls.canonical import parse_url
from verdictd.urls.wrappers import labelled_url, targets_of

WRAPPED = [
    "https://my--lure-example.translate.goog/a?_x_tr_sl=auto&_x_tr_tl=en",
    "https://lure-example.translate.goog/a?_x_tr_hp=my--",
    "my--lure-example.translate.goog:443",
    "https://translate.google.com/translate?sl=de&u=https%3A%2F%2Fmy-lure.example%2Fa",
    "https://translate.google.co.uk/website?u=ok.example&u=my-lure.example",
    "https://www.translatetheweb.com/?from=de&to=en&a=my-lure.example",
    "https://translated.turbopages.org/proxy_u/de-en.en.1a2b/https/my-lure.example/a",
    "https://www.google.com/amp/s/my-lure.example/a",
    "https://www.google.de/url?q=https://my-lure.example/",
    "https://my--lure-example.cdn.ampproject.org/c/s/my-lure.example/a",
    "https://cdn.ampproject.org/v/my-lure.example/a",
    "https://x.cdn.ampproject.org/ii/w820/s/my-lure.example/a.png",
    "0-my--lure-example-0.cdn.ampproject.org:443",
    "https://my--lure-example.bing-amp.com/c/s/my-lure.example/a",
    "https://webcache.googleusercontent.com/search?q=cache:AbCdEfGh1234:my-lure.example/a+words",
    "https://webcache.googleusercontent.com/search?q=cache:https://my-lure.example/",
    "https://web.archive.org/web/20200101000000id_/https://my-lure.example/a",
    "https://web.archive.org/web/*/my-lure.example",
    "https://web.archive.org/web/my-lure.example",
    "https://web.archive.org/web/2020/https%3A%2F%2Fmy-lure.example%2F",
    "https://archive.ph/newest/https://my-lure.example/a",
    "https://archive.is/2020.01.01-120000/https://my-lure.example/a",
    "https://web.archive.org/web/2020/https://www.google.com/amp/s/my-lure.example/a",
    "https://web.archive.org/web/2020/" * 30 + "https://my-lure.example/",
    "https://translate.google.com/?" + "".join(f"u=a{n}.example&" for n in range(30)) + "u=my-lure.example",
]


@pytest.mark.parametrize("url", WRAPPED)
def test_the_target_is_judged_too(policy_of, url):
    decision = policy_of("blacklist: [my-lure.example]\nwhitelist: [archive.org]").decision(url)
    assert decision.verdict == "BLOCK"
    assert decision.url == parse_url(url)
    assert policy_of("blacklist: [other.example]").verdict(url) == ("ALLOW" if len(url) < 300 else "BLOCK")


def test_a_whitelisted_target_does_not_open_a_blocked_wrapper(policy_of):
    asked = policy_of("whitelist: [my-lure.example]\nblacklist: [translate.goog]")
    assert asked.verdict(WRAPPED[0]) == "BLOCK"


def test_the_target_keeps_its_path_and_query(policy_of):
    asked = policy_of({"blacklist": ["video.example/watch?v=1"]})
    wrapper = "https://web.archive.org/web/2020/https://video.example/watch?v="
    assert [asked.verdict(wrapper + video) for video in "12"] == ["BLOCK", "ALLOW"]


@pytest.mark.parametrize(
    "text",
    [
        "https://www.google.com/search?q=lure.example",
        "https://archive.org/details/lure.example",
        "https://translate.google.com.lure.example/?u=a.example",
        "https://cdn.ampproject.org/v0/amp-form-0.1.js",
        "https://cdn.ampproject.org/rtv/012/v0.js",
        "https://archive.ph/robots.txt",
        "cdn.ampproject.org:443",
    ],
)
def test_other_links_wrap_nothing(text):
    assert targets_of(parse_url(text)) == []


LINK = "https://www.google.com/url"
BAD, GOOD = "https://bad.example/a", "https://good.example/"


@pytest.mark.parametrize(
    ("blacklist", "link", "subject"),
    [
        (["bad.example"], f"{LINK}?q={BAD}&url={GOOD}", BAD),
        (["bad.example"], f"{LINK}?q={GOOD}&url={BAD}", BAD),
        (["bad.example", "google.com"], f"{LINK}?q={BAD}", BAD),
        (["google.com"], f"{LINK}?q={GOOD}", LINK),
        ([], f"{LINK}?q={GOOD}", GOOD),
        ([], f"https://web.archive.org/web/2020/{LINK}?q={GOOD}", GOOD),
    ],
)
def test_a_decision_is_about_what_fares_worst_or_else_the_innermost(policy_of, blacklist, link, subject):
    assert policy_of({"blacklist": blacklist}).decision(link).subject.redacted == subject


@pytest.mark.parametrize(
    ("text", "label", "meant"),
    [
        (f"{LINK}?q={BAD}&url={BAD}", "adult", BAD),
        (f"https://web.archive.org/web/2020/{BAD}", "adult", BAD),
        ("https://archive.ph/AbCd1", "adult", "https://archive.ph/AbCd1"),
        ("https://www.google.com/search", "adult", "https://www.google.com/search"),
        ("https://translate.google.com/", "benign", "https://translate.google.com/"),
    ],
)
def test_harm_is_put_down_to_what_is_wrapped(text, label, meant):
    assert labelled_url(parse_url(text), label).redacted == meant


@pytest.mark.parametrize(
    "text", [LINK, f"https://web.archive.org/web/2020/{LINK}", f"{LINK}?q={BAD}&url={GOOD}", WRAPPED[-1]]
)
def test_a_link_that_does_not_show_what_is_meant_takes_no_harmful_label(text):
    with pytest.raises(UserError, match=r"label th"):
        labelled_url(parse_url(text), "phishing")


def test_every_record_names_the_url_that_was_judged(serve, policy_of):
    daemon, link = serve(f"{RULES_ONLY}blacklist: [bad.example]"), f"{LINK}?q={BAD}&url={GOOD}"

    def label(url, receipt):
        return daemon.post("/v1/feedback", {"url": url, "label": "phishing", "id": receipt})

    first, second, third = (daemon.decide(link)["id"] for _ in range(3))
    receipts = Receipts((daemon.state / "signing.key").read_bytes())
    decision = policy_of(daemon.policy.read_text()).decision(link)
    released = receipts.issue(decision._replace(target=None), "m", 0)  # 0.1.0 signed the link itself
    assert [label(link, receipt).status for receipt in (None, released)] == [200, 200]
    for receipt in (None, first, released):
        assert "send it with the query" in label(LINK, receipt).json()["error"]
    assert label(f"{LINK}?q={GOOD}", first).status == 400
    daemon.edit(f"{RULES_ONLY}blacklist: [good.example]")
    assert [label(link, second).status, label(BAD, third).status] == [200, 200]
    daemon.stop()
    with closing(sqlite3.connect(daemon.state / "verdictd.db")) as connection:
        for table in ("labels", "decision_log", "audit_sample"):
            assert set(connection.execute(f"SELECT url FROM {table}")) == {(BAD,)}
