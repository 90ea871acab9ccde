import hashlib
import struct
from dataclasses import replace

import pytest

from verdictd.base.errors import UserError
from verdictd.base.vocabulary import STANDARD_CATEGORIES
from verdictd.engine.decisions import Served
from verdictd.engine.receipts import Receipts
from verdictd.urls.canonical import parse_url

KEY = bytes(32)
POLICY = """
categories: {adult: {enabled: false}, social: {enabled: false}}
feeds: [{name: fün, source: f, category: games}, {source: f, category: social}]
"""
SCORES = {"a.example": {"gambling": 0.75, "vaping": 0.875}, "b.example": {"adult": 0.99999}}
FIVE = (*STANDARD_CATEGORIES, "vaping")
SIXTEEN = ("vaping", "adult", *(f"kind-{number}" for number in range(14)))


@pytest.fixture
def asked_of(policy_of):
    return lambda categories, text=POLICY: policy_of(text, {"f": "fed.example"}, SCORES, categories)


@pytest.fixture
def asked(asked_of):
    return asked_of(STANDARD_CATEGORIES)


def issued(decision):
    return Receipts(KEY).issue(decision, "0123456789ab", 1000)


def read(receipt, url, asked):
    return Receipts(KEY).read(receipt, parse_url(url), asked.policy)


def as_served(decision):
    return Served.of(decision, "0123456789ab", 1000)


@pytest.mark.parametrize("categories", [STANDARD_CATEGORIES, STANDARD_CATEGORIES[::-1], FIVE, SIXTEEN])
@pytest.mark.parametrize("url", ["a.example/x", "fed.example", "printer"])
def test_a_receipt_gives_back_what_was_served_whichever_model_serves_now(asked_of, categories, url):
    decision = asked_of(categories).decision(url)
    for now in (STANDARD_CATEGORIES, FIVE):
        assert read(issued(decision), url, asked_of(now)) == as_served(decision)


@pytest.mark.parametrize("count", [16, 17, 80])
def test_a_receipt_stays_short_however_many_categories_the_feeds_have(asked_of, count):
    names = [f"category-{number}" for number in range(count)]
    feeds = [{"source": "f", "category": name} for name in names]
    switches = {name: {"enabled": False} for name in names[::3]}
    asked = asked_of(STANDARD_CATEGORIES, {"feeds": feeds, "categories": switches})
    decision = asked.decision("a.example")
    assert read(issued(decision), "a.example", asked) == as_served(decision)
    assert len(issued(decision)) < 200


def test_once_the_lists_have_other_categories_only_one_that_ruled_counts_as_on(asked, asked_of):
    later = asked_of(
        STANDARD_CATEGORIES, "feeds: [{source: f, category: chat}, {source: f, category: games}]"
    )
    for url, own in (("fed.example", ("games",)), ("a.example", ())):
        enabled = read(issued(asked.decision(url)), url, later).enabled
        assert enabled == ("phishing", "malware", "gambling", *own)


def test_a_rounded_score_stays_below_one(asked):
    assert 0.999 < read(issued(asked.decision("b.example")), "b.example", asked).scores[2] < 1


def test_receipts_are_unique(asked):
    first, second, decision = Receipts(KEY), Receipts(KEY), asked.decision("a.example")
    assert len({issuer.issue(decision, "m", 0) for issuer in (first, first, second)}) == 3


@pytest.mark.parametrize("categories", [STANDARD_CATEGORIES, FIVE])
def test_no_other_text_key_or_url_is_taken(asked_of, categories):
    receipts, asked = Receipts(KEY), asked_of(categories)
    decision = asked.decision("a.example/x")
    good = issued(decision)
    flipped = [good[:n] + ("0" if good[n] != "0" else "1") + good[n + 1 :] for n in range(len(good))]
    attempts = [
        (receipts, text, decision.url) for text in (*flipped, "", "zz", good[:-2], good.upper(), f"{good} ")
    ]
    attempts += [(Receipts(b"other"), good, decision.url), (receipts, good, parse_url("a.example/y"))]
    for reader, text, url in attempts:
        with pytest.raises(UserError, match="not one that this daemon gave"):
            reader.read(text, url, asked.policy)


def test_an_id_fits_its_url_as_the_log_keeps_it(asked):
    decision = asked.decision("a.example/x;jsessionid=1")
    for url in (decision.request.url, decision.url.redacted):
        assert read(issued(decision), url, asked).at == 1000


def test_an_id_of_format_1_that_signs_path_parameters_is_taken(asked):
    receipt = "01e8030000de2f5ce64b32505600bc00bc00bc00bc02010000006d1979aa337064f6a4808f6f24"
    assert read(receipt, "a.example/x;jsessionid=1", asked).at == 1000
    with pytest.raises(UserError):
        read(receipt, "a.example/x;jsessionid=2", asked)


def test_ids_that_commit_406b0f8_issued_are_converted(asked_of):
    asked, on = asked_of(FIVE), ("phishing", "malware", "gambling")
    local = "01e80300006a52c5e9f66b1c0400bc00bc00bc00bc00040b0000653534643463633533323536"
    expected = Served(1000, "ALLOW", None, "local", None, "e54d4cc53256", None, STANDARD_CATEGORIES, on)
    assert read(f"{local}601ccdfccd26737af11f58a5", "printer", asked) == expected
    fed = "01e80300006952c5e9f66b1c04801c7c20ac24551402030b67616d65730066c3bc6e00653534643463633533323536"
    assert read(f"{fed}2a1423c90299a822eaeb8d65", "fed.example", asked) == replace(
        expected,
        verdict="BLOCK",
        category="games",
        reason="feed",
        feed="fün",
        scores=(0.00439453125, 0.008758544921875, 0.01824951171875, 0.0010576248168945312),
        enabled=(*on, "games"),
    )


def read_as_406b0f8_does(receipt, host):
    raw = bytes.fromhex(receipt)
    body, text = raw[:-12], f"{len(raw) - 12} {host}".encode()
    if hashlib.blake2b(text + body, key=KEY, digest_size=12, person=b"receipt").digest() != raw[-12:]:
        return None
    _, at, _, *scores = struct.unpack_from("<BIQ4e", body)
    return at, scores, tuple(body[21:24]), body[24:].decode().split("\0")


def test_an_old_replica_reads_a_standard_model_s_id_rightly_and_refuses_any_other(asked_of):
    standard, *others = (
        read_as_406b0f8_does(issued(asked_of(categories).decision("a.example")), "a.example")
        for categories in (STANDARD_CATEGORIES, STANDARD_CATEGORIES[::-1], FIVE)
    )
    assert standard == (1000, [0, 0, 0, 0.75], (1, 5, 0b1011), ["gambling", "", "0123456789ab"])
    assert others == [None, None]
