import pytest

from verdictd.base.errors import UserError
from verdictd.engine.decisions import Served
from verdictd.engine.receipts import Receipts
from verdictd.urls.canonical import parse_url

KEY = bytes(32)


@pytest.fixture
def asked(policy_of):
    policy = "categories: {adult: {enabled: false}}\nfeeds: [{name: fün, source: f, category: games}]"
    return policy_of(
        policy, {"f": "fed.example"}, {"a.example": {"gambling": 0.75}, "b.example": {"adult": 0.99999}}
    )


@pytest.mark.parametrize("url", ["a.example/x", "fed.example", "printer"])
def test_a_receipt_gives_back_what_was_served(asked, url):
    decision = asked.decision(url)
    receipt = Receipts(KEY).issue(decision, "m1", 1000)
    assert Receipts(KEY).read(receipt, decision.url) == Served.of(decision, "m1", 1000)


def test_a_rounded_score_stays_below_one(asked):
    decision = asked.decision("b.example")
    assert 0.999 < Receipts(KEY).read(Receipts(KEY).issue(decision, "m", 0), decision.url).scores[2] < 1


def test_receipts_are_unique(asked):
    first, second, decision = Receipts(KEY), Receipts(KEY), asked.decision("a.example")
    assert len({issuer.issue(decision, "m", 0) for issuer in (first, first, second)}) == 3


def test_no_other_text_key_or_url_is_taken(asked):
    receipts, decision = Receipts(KEY), asked.decision("a.example/x")
    good = receipts.issue(decision, "m", 0)
    flipped = [good[:n] + ("0" if good[n] != "0" else "1") + good[n + 1 :] for n in range(len(good))]
    attempts = [
        (receipts, text, decision.url) for text in (*flipped, "", "zz", good[:-2], good.upper(), f"{good} ")
    ]
    attempts += [(Receipts(b"other"), good, decision.url), (receipts, good, parse_url("a.example/y"))]
    for reader, text, url in attempts:
        with pytest.raises(UserError, match="not one that this daemon gave"):
            reader.read(text, url)


def test_an_id_fits_its_url_as_the_log_keeps_it(asked):
    decision = asked.decision("a.example/x;jsessionid=1")
    receipt = Receipts(KEY).issue(decision, "m", 1000)
    for url in (decision.url, parse_url(decision.url.redacted)):
        assert Receipts(KEY).read(receipt, url).at == 1000


def test_a_released_id_that_signs_path_parameters_is_taken():
    receipt = "01e8030000de2f5ce64b32505600bc00bc00bc00bc02010000006d1979aa337064f6a4808f6f24"
    assert Receipts(KEY).read(receipt, parse_url("a.example/x;jsessionid=1")).at == 1000
    with pytest.raises(UserError):
        Receipts(KEY).read(receipt, parse_url("a.example/x;jsessionid=2"))
