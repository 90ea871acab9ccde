from dataclasses import replace

import pytest

from verdictd.base.errors import UserError
from verdictd.engine.deciding import Pass, decide
from verdictd.policy.requests import Client, Request
from verdictd.urls.canonical import parse_url


@pytest.mark.parametrize(
    ("policy", "scores", "verdict", "category"),
    [
        ("{}", {"adult": 0.85}, "BLOCK", "adult"),
        ("{}", {"adult": 0.8499}, "WARN", "adult"),
        ("{}", {"adult": 0.60}, "WARN", "adult"),
        ("{}", {"adult": 0.5999}, "ALLOW", None),
        ("{}", {"phishing": 0.9, "malware": 0.95}, "BLOCK", "malware"),
        ("categories: {gambling: {block: 0.7}}", {"adult": 0.8, "gambling": 0.7}, "BLOCK", "gambling"),
        ("categories: {adult: {enabled: no}}", {"adult": 0.99, "malware": 0.6}, "WARN", "malware"),
        ("thresholds: {block: 0.5}", {"adult": 0.49}, "ALLOW", None),
        ("thresholds: {block: 0.5}", {"adult": 0.5}, "BLOCK", "adult"),
        ("thresholds: {warn: 0.9}", {"adult": 0.86}, "BLOCK", "adult"),
        ("thresholds: {block: 1, warn: 1}", {"adult": 0.9999}, "ALLOW", None),
    ],
)
def test_the_most_severe_enabled_category_speaks(policy_of, policy, scores, verdict, category):
    decision = policy_of(policy, scores={"a.example": scores}).decision("a.example")
    assert (decision.verdict, decision.category, decision.ruling.reason) == (verdict, category, "model")


EVERY_RULE = """
whitelist: [white.example]
blacklist: [{entry: black.example, category: malware}, 10.0.0.1]
feeds: [{name: f, source: f, category: gambling}]
groups:
  - {name: closed, clients: [192.0.2.1], default: block}
  - {name: names, clients: [192.0.2.2], ip_addresses: block, categories: {gambling: {enabled: false}}}
  - {name: trial, clients: [192.0.2.3], mode: monitor-model}
  - {name: watch, clients: [192.0.2.4], mode: monitor}
"""


@pytest.fixture
def every_rule(policy_of):
    hosts = ("white.example", "black.example", "fed.example", "scored.example", "printer.lan")
    feed = "white.example\nblack.example\nfed.example\nnas.lan\n"
    return policy_of(EVERY_RULE, {"f": feed}, {host: {"adult": 0.9} for host in hosts})


@pytest.mark.parametrize(
    ("url", "client", "expected"),
    [
        ("white.example", None, "ALLOW whitelist None"),
        ("black.example", None, "BLOCK blacklist malware"),
        ("fed.example", None, "BLOCK feed gambling"),
        ("nas.lan", None, "BLOCK feed gambling"),
        ("10.0.0.1", None, "BLOCK blacklist None"),
        ("printer.lan", None, "ALLOW local None"),
        ("scored.example", None, "BLOCK model adult"),
        ("white.example", "192.0.2.1", "ALLOW whitelist None"),
        ("fed.example", "192.0.2.1", "BLOCK default None"),
        ("printer.lan", "192.0.2.1", "BLOCK default None"),
        ("fed.example", "192.0.2.2", "BLOCK model adult"),
        ("198.51.100.7", "192.0.2.2", "BLOCK blacklist None"),
        ("10.0.0.2", "192.0.2.2", "ALLOW local None"),
        ("fed.example", "192.0.2.3", "BLOCK feed gambling"),
        ("scored.example", "192.0.2.3", "ALLOW model None"),
        ("black.example", "192.0.2.4", "ALLOW blacklist None"),
    ],
)
def test_the_order_of_rules(every_rule, url, client, expected):
    decision = every_rule.decision(url, client)
    assert f"{decision.verdict} {decision.ruling.reason} {decision.category}" == expected
    assert (decision.scores is None) == parse_url(url).is_local


@pytest.mark.parametrize("url", ["203.0.113.7:443", "http://203.0.113.7/", "https://[2001:db8::7]:8801/?a=b"])
def test_an_address_alone_is_allowed_whatever_the_model_says(policy_of, url):
    scores = {parse_url(url).host: {"malware": 0.99}}
    assert policy_of("thresholds: {block: 0.1}", scores=scores).verdict(url) == "ALLOW"
    assert policy_of("ip_addresses: block", scores=scores).verdict(url) == "BLOCK"
    assert policy_of({"blacklist": ["203.0.113.0/24", "2001:db8::/32"]}).verdict(url) == "BLOCK"


def test_a_monitor_mode_keeps_what_it_would_have_said(every_rule):
    assert every_rule.decision("scored.example", "192.0.2.3").ruling[:2] == ("BLOCK", "adult")


def test_a_batch_is_its_items_in_order(every_rule):
    urls = ["", "fed.example", "no url", "white.example", "scored.example", "http://"]
    requests = [Request(url, Client(client)) for url in urls for client in (None, "192.0.2.1", "192.0.2.2")]
    together = decide(every_rule.snapshot, requests, 0)
    assert [str(each) for each in together] == [str(decide(every_rule.snapshot, [r], 0)[0]) for r in requests]
    assert sum(isinstance(each, UserError) for each in together) == 9
    assert decide(every_rule.snapshot, [], 0) == []


def test_own_pages_are_reachable_on_their_port_alone(every_rule):
    snapshot = replace(every_rule.snapshot, own_pages=frozenset({("10.0.0.1", 8471)}))
    requests = [Request(f"http://10.0.0.1:{port}/", Client("192.0.2.1")) for port in (8471, 8470)]
    assert [decision.verdict for decision in decide(snapshot, requests, 0)] == ["ALLOW", "BLOCK"]


@pytest.mark.parametrize(
    ("url", "client", "now", "verdict"),
    [
        ("www.site.example", "192.0.2.1", 99, "ALLOW"),
        ("www.site.example", "192.0.2.1", 100, "WARN"),
        ("www.site.example", "192.0.2.2", 99, "WARN"),
        ("other.example", "192.0.2.1", 99, "WARN"),
        ("blocked.site.example", "192.0.2.1", 99, "BLOCK"),
        ("both.site.example", "192.0.2.1", 99, "WARN"),
    ],
)
def test_a_pass_lifts_only_a_warning_that_may_be_continued(policy_of, url, client, now, verdict):
    scores = {host: {"gambling": 0.7} for host in ("www.site.example", "other.example")}
    scores |= {
        "blocked.site.example": {"gambling": 0.9},
        "both.site.example": {"gambling": 0.7, "adult": 0.6},
    }
    asked = policy_of("categories: {adult: {continue: false}}", scores=scores)
    passes = {Pass.of(Request("", Client("::ffff:192.0.2.1")), parse_url("site.example")): 100}
    [decision] = decide(replace(asked.snapshot, passes=passes), [Request(url, Client(client))], now)
    assert (decision.verdict, decision.ruling.reason == "continued") == (verdict, verdict == "ALLOW")
