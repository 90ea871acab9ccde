"""What the shipped weights must do. The URLs are made up; the targets need the corpus."""

import numpy as np
import pytest

from benchmarks.model_slices import headline, hosting_slices, popular_slices, read, verdicts
from tests.support.needs import outside_data
from verdictd.base.vocabulary import DEFAULT_BLOCK, DEFAULT_WARN, STANDARD_CATEGORIES
from verdictd.model.artefact import SHIPPED, load_model
from verdictd.model.network import keys_of
from verdictd.urls.canonical import parse_url

MODEL = load_model(SHIPPED)


def scores(url):
    return dict(zip(STANDARD_CATEGORIES, MODEL.score([parse_url(url)])[0], strict=True))


def test_the_weights_fit_their_budget():
    assert SHIPPED.stat().st_size <= 32_000_000


def test_the_file_names_the_most_visited_good_sites():
    known = set(MODEL.everyday_sites)
    assert len(known) == 1000
    assert known >= set(keys_of(["google.com", "github.com", "wikipedia.org"]).tolist())
    assert not known & set(keys_of(["school.example", "duckdns.org"]).tolist())


@pytest.mark.parametrize(
    "url",
    [
        *("school.example", "wiki.example/help/a", "library.example/login", "oakfieldprimary.co.uk/wp/"),
        *("portal.riverdaleschools.org/login.aspx", "notepadtool.org/download/setup.exe"),
        *("sexeducationmatters.example", "teensexualhealth.example", "gayyouthline.example"),
        *("sexualassaultsupport.example", "problemgamblinghelp.example", "school.example/sex/casino"),
        *("eating-disorder-help.example", "sex-education-quiz.netlify.app", "essex-weather-app.vercel.app"),
        *("essexrowing.example", "sussexpolice.example", "scunthorpe-bowls.example"),
        *("mrs-smith-class.weebly.com", "maths-quiz.vercel.app", "chess-club.pages.dev", "janedoe.github.io"),
        *("login.microsoftonline.com/common/oauth2/authorize", "new-host.paypal.com/signin/verify.php"),
        *("dl9.mozilla.org/pub/setup.exe", "203.0.113.7/update.exe", "203.0.113.7/firmware/latest.bin"),
        *("203.0.113.7/d/msdownload/update/software/secu/2026/10/windows10.0-kb5031356-x64_4f2a.cab",),
        *("203.0.113.7/filestreamingservice/files/0d2a5c1e-8f3b-4a7d-9c21-6b5e4f3a2d10", "203.0.113.7/login"),
    ],
)
def test_good_urls_pass(url):
    assert max(scores(url).values()) < DEFAULT_WARN


@pytest.mark.parametrize(
    ("url", "category"),
    [
        ("lucky-spins-casino.example", "gambling"),
        ("free-porn-videos.example", "adult"),
        ("essex-escorts-xxx.example", "adult"),
        ("paypal-login-verify.example/signin.php", "phishing"),
        ("www.paypal.com.secure-login.xk3j.top", "phishing"),
        ("free-porn-pics-4u.tumblr.com", "adult"),
        ("my-porn-gallery.vercel.app", "adult"),
        ("online-casino.netlify.app", "gambling"),
        ("paypal-account-verify-7.weebly.com", "phishing"),
        ("metamask-wallet-restore-7.pages.dev", "phishing"),
    ],
)
def test_plain_harm_is_blocked_under_its_own_category_alone(url, category):
    found = scores(url)
    assert found.pop(category) >= DEFAULT_BLOCK
    assert max(found.values()) < DEFAULT_WARN


@pytest.mark.parametrize("host", ["best-online-casino.example", "free-porn-videos.example"])
@pytest.mark.parametrize(
    "form",
    ["{}/docs/getting-started", "{}/" + "school/library/" * 4000, "school.library." * 100 + "{}"],
    ids=["path", "long path", "long host"],
)
def test_neither_path_nor_padding_hides_a_name(host, form):
    assert max(scores(form.format(host)).values()) >= DEFAULT_BLOCK


def test_the_figures_on_unseen_sites_hold():
    """On validation, since the test split is looked at once a release."""
    held_out = read(outside_data("corpus"), "validation")
    (blocked, block_recalls), (warned, warn_recalls) = headline(MODEL, held_out)
    assert blocked <= 0.001
    assert np.mean(block_recalls) >= 0.65
    assert warned <= 0.005
    assert np.mean(warn_recalls) >= 0.765
    learners, phishing = (verdicts(MODEL, data) for data in hosting_slices(held_out))
    assert (learners == 2).mean() <= 0.012
    assert (learners >= 1).mean() <= 0.05
    assert (phishing == 2).mean() >= 0.45


def test_targets_on_popular_sites():
    corpus = outside_data("corpus")
    for name, data in popular_slices(read(corpus, "train"), read(corpus, "validation")):
        blocked = (verdicts(MODEL, data) == 2).mean()
        assert blocked <= 0.0002 if "good" in name else blocked >= 0.99, name
