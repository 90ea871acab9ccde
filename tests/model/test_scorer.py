import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from verdictd.model.artefact import SHIPPED, load_model
from verdictd.model.network import ZERO, embed
from verdictd.model.parts import SERVED, cut, grams
from verdictd.model.scorer import event_odds
from verdictd.urls.canonical import parse_url

MODEL = load_model(SHIPPED)
seeded = settings(derandomize=True, max_examples=60, deadline=None)
labels = st.text("abcdeilnopsxy019-_", min_size=1, max_size=90).filter(lambda text: text[:4] != "xn--")
suffixes = st.sampled_from(["com", "co.uk", "pages.dev", "example", "ck"])
hosts = st.builds(lambda some, suffix: ".".join([*some, suffix]), st.lists(labels, max_size=4), suffixes)
hosts |= st.sampled_from(["192.0.2.7", "[2001:db8::1]", "www.com", "a..com"])
paths = st.text(max_size=80) | st.sampled_from(["A/AA", "%ff%00", "İİİ" * 30])
urls = st.builds(lambda host, path: parse_url(f"http://{host}/{path}"), hosts, paths)


@seeded
@given(st.lists(urls, min_size=1, max_size=8), st.sampled_from([1, 90]))
def test_scores_are_in_range_and_the_same_in_any_batch(batch, copies):
    scores = MODEL.score(batch * copies)
    assert ((scores >= 0) & (scores < 1)).all()
    alone = np.concatenate([MODEL.score([url]) for url in batch] * copies)
    np.testing.assert_allclose(scores, alone, atol=1e-4)


def test_no_urls():
    assert MODEL.score([]).shape == MODEL.probabilities([]).shape == (0, 4)


@seeded
@given(st.lists(urls, min_size=2, max_size=30))
def test_scores_rise_with_probabilities(batch):
    order = MODEL.probabilities(batch).argsort(0)
    assert (np.diff(np.take_along_axis(MODEL.score(batch), order, 0), axis=0) >= -1e-6).all()


@seeded
@given(st.lists(urls, min_size=1, max_size=5), st.sampled_from([None, 0, 2 * ZERO]))
def test_packed_sums_equal_plain_ones(batch, extreme):
    table = MODEL.weights.table[:256].copy()
    if extreme is not None:
        table[:, 1:] = extreme
    parts = cut(batch, MODEL.suffixes)
    rows, starts = grams(parts, len(table), SERVED)
    plain = [(table[each].astype(int) - ZERO).sum((0, 1)) for each in np.split(rows, starts[1:], 1)]
    assert (np.concatenate(embed(MODEL.weights._replace(table=table), parts)) == plain).all()


def test_only_host_and_path_count():
    forms = ["shop.example:443", "https://shop.example/", "http://WWW.shop.example:81/?q=casino#porn"]
    first, *others = (MODEL.score([parse_url(form)]).tolist() for form in forms)
    assert others == [first, first]


def test_of_an_address_only_the_path_is_judged():
    forms = ["{}", "{}:8801", "{}/paypal/signin/verify.php"]
    one, other = (
        MODEL.score([parse_url(f.format(host)) for f in forms]) for host in ("192.0.2.7", "[2001:db8::1]")
    )
    assert (one == other).all()
    assert one[:2].max() < 1e-6 < 0.1 < one[2].max()


def test_the_leading_column_holds_all_harm():
    odds = event_odds(np.log(np.array([[50, 45, 3, 1]], np.float32)), np.zeros(4))
    np.testing.assert_allclose(odds / (1 + odds), [[0.99, 0.45, 0.03, 0.01]], rtol=1e-5)


@pytest.mark.parametrize(
    ("url", "category", "part", "text"),
    [
        ("m.best-online-casino.example/about", "gambling", "name", "best-online-casino"),
        ("free-porn-videos.oakfield.example", "adult", "sub-domain", "free-porn-videos"),
        ("oakfield.example/paypal/signin/verify.php", "phishing", "path", "/paypal/signin/verify.php"),
        ("en.wikipedia.org/wiki/Casino", "gambling", "known site", "wikipedia.org"),
    ],
)
def test_explanations_lead_with_what_mattered(url, category, part, text):
    first, *others = MODEL.explain(parse_url(url), category)
    assert (first.part, first.text, first.effect > 0) == (part, text, part != "known site")
    assert all(abs(other.effect) <= abs(first.effect) for other in others)
