from dataclasses import replace

import numpy as np
import pytest

from tests.support.labelled import labelled_rows
from verdictd.base.errors import UserError
from verdictd.base.vocabulary import DEFAULT_BLOCK, DEFAULT_WARN
from verdictd.model.artefact import SHIPPED, load_model, save_model
from verdictd.model.network import log_odds
from verdictd.model.parts import cut
from verdictd.training.dataset import Dataset
from verdictd.training.fit import MIN_SITES_FOR_A_CATEGORY, fit
from verdictd.training.fitting import from_scratch
from verdictd.training.fitting.scaling import best_line
from verdictd.urls.canonical import parse_url

TRAIN, VALIDATION, TEST = (Dataset.of(labelled_rows(seed, 600, 100)) for seed in range(3))
NOTHING = Dataset.of([])
BASE = load_model(SHIPPED)


def top(model, *urls):
    return model.score([parse_url(url) for url in urls]).max(1)


def accuracy(model):
    scores = model.score(TEST.urls)
    return (np.where(scores.max(1) >= DEFAULT_BLOCK, scores.argmax(1) + 1, 0) == TEST.labels).mean()


@pytest.mark.parametrize("teachers", [False, True])
def test_learns_from_scratch(teachers, monkeypatch):
    if teachers:
        monkeypatch.setattr(from_scratch, "_ROWS_FOR_TEACHERS", 0)
    train, stages = Dataset.of(labelled_rows(9, 4000, 1000)) if teachers else TRAIN, []
    model = fit(train, VALIDATION, notes="mine", progress=lambda *step: stages.append(step))
    assert accuracy(model) > 0.97
    assert (model.info.rows, model.info.fingerprint, model.info.notes) == (
        len(train),
        train.fingerprint,
        "mine",
    )
    assert all(0 <= done <= 1 for _, done in stages)
    assert ("Distilling" in dict(stages)) == teachers

    bare, deep = log_odds(model.weights, cut([parse_url("a.example"), parse_url("a.example/b")], {}))
    assert bare[2:] == pytest.approx(deep[2:], abs=1e-5)
    assert bare[:2] != pytest.approx(deep[:2], abs=1e-5)


def test_a_seed_decides_the_weights():
    first, again, other = (fit(TRAIN, VALIDATION, seed=seed).version for seed in (1, 1, 2))
    assert first == again != other


def test_the_least_data_still_gives_a_model():
    model = fit(Dataset.of([("school.example", "benign"), ("casino.example", "gambling")]), NOTHING)
    school, casino = model.probabilities([parse_url("school.example"), parse_url("casino.example")])[:, 3]
    assert school < casino


@pytest.mark.parametrize("label", [0, 4])
def test_one_class_is_too_little_to_start_from(label):
    with pytest.raises(UserError, match="both benign and harmful"):
        fit(TRAIN.take(TRAIN.labels == label), VALIDATION)


def test_a_rank_vouches_for_a_site_but_not_for_its_tenants():
    famous = Dataset.of(
        [("casino-news.example", "benign"), ("pages.dev", "benign"), ("garden.example", "adult")]
    )
    model = fit(Dataset.joined([TRAIN, replace(famous, ranks=np.full(3, 50, np.int32))]), VALIDATION)
    assert top(model, "secure-signin.casino-news.example/verify-account") < DEFAULT_WARN
    assert top(model, "m.garden.example/library", "jackpot-slots-now.pages.dev").min() >= DEFAULT_BLOCK


def test_calibration_finds_a_known_distortion():
    random = np.random.default_rng(0)
    logits = random.normal(0, 2, (20_000, 4)).astype(np.float32)
    true = np.pad(logits * 0.6 + [1, 0, -1, -2], ((0, 0), (1, 0)))
    slope, shifts = best_line(logits, (true + random.gumbel(size=true.shape)).argmax(1))
    assert [slope, *shifts] == pytest.approx([0.6, 1, 0, -1, -2], abs=0.1)


def test_a_few_labels_mend_their_sites_and_leave_the_rest():
    wrongly_blocked, missed = "casino-royale-film-club.example", "quiet-meadow.example"
    assert top(BASE, wrongly_blocked) >= DEFAULT_BLOCK > DEFAULT_WARN > top(BASE, missed)
    labels = [(wrongly_blocked, "benign"), (missed, "adult"), ("docs.google.com/forms/d/1x", "phishing")]
    model = fit(Dataset.of(labels), NOTHING, base=BASE)
    assert top(model, f"www.{wrongly_blocked}/films", "docs.google.com/document").max() < DEFAULT_WARN
    assert top(model, f"m.{missed}/a") >= DEFAULT_BLOCK
    assert np.abs(model.score(TEST.urls).max(1) - BASE.score(TEST.urls).max(1)).mean() < 0.01


def vaping(seed, count):
    return [
        (url.replace(url.split("-")[0], "vapeshop"), "vaping") for url, _ in labelled_rows(seed, count, 0)
    ]


@pytest.mark.parametrize("base", [BASE, None], ids=["from a base", "from none"])
def test_a_further_label_becomes_a_category_if_it_has_enough_sites(base):
    few = [(url, "cheating") for url, _ in labelled_rows(8, MIN_SITES_FOR_A_CATEGORY - 1, 0)]
    train = Dataset.of(labelled_rows(6, 2000, 0 if base else 200) + vaping(5, 400) + few)
    model = fit(train, Dataset.of(labelled_rows(1, 600, 100) + vaping(4, 100)), base=base)
    assert model.categories == (*BASE.categories, "vaping")
    assert (model.score(Dataset.of(vaping(7, 100)).urls)[:, 4] >= DEFAULT_BLOCK).mean() > 0.95
    assert model.score(TEST.urls)[:, 4].max() < DEFAULT_WARN
    assert model.score([parse_url("jackpot-slots-casino.example")])[0, 3] >= DEFAULT_BLOCK


def test_new_categories_leave_the_old_ones_as_they_were_and_can_be_added_to(tmp_path):
    first = fit(Dataset.of(vaping(5, 200)), NOTHING, base=BASE)
    parts = cut(TEST.urls, BASE.suffixes)
    assert log_odds(first.weights, parts)[:, :4] == pytest.approx(log_odds(BASE.weights, parts), abs=1e-3)
    essays = [(url.replace("vapeshop", "essaymill"), "cheating") for url, _ in vaping(6, 200)]
    save_model(fit(Dataset.of(essays + labelled_rows(3, 500, 0)), NOTHING, base=first), tmp_path / "model")
    second = load_model(tmp_path / "model")
    scores = second.score([parse_url(f"{name}-river.example") for name in ("vapeshop", "essaymill")])
    assert [second.categories[column] for column in scores.argmax(1)] == ["vaping", "cheating"]
    assert scores.max(1).min() >= DEFAULT_BLOCK > DEFAULT_WARN > top(second, "vapeshop.wikipedia.org")


def test_a_new_word_is_learnt_and_missing_classes_are_not_forgotten():
    new = [(url.replace(url.split("-")[0], "zorblat"), "gambling") for url, _ in labelled_rows(5, 300, 0)]
    model = fit(Dataset.of(new + labelled_rows(6, 1000, 0)), NOTHING, base=BASE)
    assert top(BASE, "zorblat-river.example") < DEFAULT_WARN < top(model, "zorblat-river.example")
    assert top(model, "free-porn-videos.example", "paypal-login-verify.example/signin").min() >= DEFAULT_BLOCK
    assert top(model, "riverside-dental.example", "login.live.com").max() < DEFAULT_WARN
