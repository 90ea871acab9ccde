from dataclasses import replace

import numpy as np
import pytest

from tests.support.labelled import labelled_rows
from verdictd.base.errors import UserError
from verdictd.training.dataset import MODEL_LABELLED, Dataset
from verdictd.training.splits import make_splits

ROWS = labelled_rows(0, 600, 100)


def test_a_site_stays_whole_and_keeps_its_split_as_labels_are_added():
    splits = make_splits(Dataset.of([*ROWS, *((f"www.{url}/page", label) for url, label in ROWS)]))
    assert [len(data) for data in splits.named.values()] == pytest.approx([1600, 200, 200], abs=60)
    assert all(len(data) == 2 * len(set(data.sites)) for data in splits.named.values())
    assert set(make_splits(Dataset.of(ROWS[:500])).test.sites) <= set(splits.test.sites)


def test_by_time_the_newest_rows_test_and_old_sites_are_dropped_from_them():
    data = replace(Dataset.of([*ROWS[:-1], ROWS[0]]), times=np.arange(1000.0))
    splits = make_splits(data, by_time=True)
    assert [(part.times.min(), part.times.max()) for part in splits.named.values()] == [
        (0, 799),
        (800, 899),
        (900, 998),
    ]


def test_rows_of_one_moment_cannot_be_split_by_time():
    with pytest.raises(UserError, match="same time"):
        make_splits(replace(Dataset.of(ROWS), times=np.zeros(1000)), by_time=True)


@pytest.mark.parametrize("given", ["validation", "test"])
def test_given_splits_that_share_a_site_are_refused(given):
    other = Dataset.of([(f"mail.{url}/inbox", label) for url, label in ROWS[:2]])
    with pytest.raises(UserError, match=f"and {given} splits share"):
        make_splits(Dataset.of(ROWS), **{given: other})


def test_three_sites_are_the_fewest():
    assert [len(part) for part in make_splits(Dataset.of(ROWS[:3])).named.values()] == [1, 1, 1]
    with pytest.raises(UserError, match="the data has 2"):
        make_splits(Dataset.of([*ROWS[:2], ("printer.local", "benign")]))


def test_model_labelled_rows_are_never_held_out():
    splits = make_splits(Dataset.joined([Dataset.of(ROWS[:500]), Dataset.of(ROWS[500:], MODEL_LABELLED)]))
    assert splits.train.sources.count(MODEL_LABELLED) == 500


def test_harm_is_never_learnt_of_a_wrapper():
    link = "https://www.google.com/url"
    texts = [link, f"{link}?q=bad.example&url=good.example", f"{link}?q=https://lure.example/a"]
    train = make_splits(Dataset.of([(text, "phishing") for text in texts]), Dataset.of(ROWS)).train
    assert ([url.redacted for url in train.urls], train.sites) == (
        ["https://lure.example/a"],
        ["lure.example"],
    )


def test_a_link_to_a_site_of_another_split_is_left_out():
    link = "https://www.google.com/url?q=https://{}/"
    train = Dataset.of([("a.example", "phishing"), (link.format("b.example"), "phishing")])
    validation = Dataset.of([("b.example", "phishing"), ("web.archive.org/web/1/a.example", "phishing")])
    splits = make_splits(train, validation)
    assert (splits.train.sites, splits.validation.sites) == (["a.example"], ["b.example"])
