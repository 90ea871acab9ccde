import pytest

from tests.support.labelled import labelled_rows
from verdictd.base.errors import UserError
from verdictd.training.dataset import Dataset
from verdictd.training.inputs import dataset_of_file, dataset_of_stored


def load(tmp_path, text, notice=print, **options):
    (tmp_path / "in.tsv").write_text(text)
    return dataset_of_file(tmp_path / "in.tsv", notice, **options)


def test_columns_and_what_is_left_out(tmp_path):
    notices = []
    data = load(
        tmp_path,
        "url\tlabel\tsite\tsource\trank\n"
        "me.host.example/a\tphishing\tme.host.example\tfeed\t1,500\n"
        "www.b.example\tbenign\tNorth School\t\t\n"
        "c.example\tunsure\n"
        "no url\tbenign\n",
        notices.append,
    )
    assert data.sites == ["me.host.example", "b.example"]
    assert (data.labels.tolist(), data.sources, data.ranks.tolist()) == (
        [1, 0],
        ["feed", "in.tsv"],
        [1500, 0],
    )
    assert "`unsure`: 1" in notices[0]
    assert "unreadable: 1. The first is" in notices[1]


@pytest.mark.parametrize(
    "text",
    ["2027-01-31", "2027-01-31T01:00+01:00", "20270131", "1801353600", "46418", "31.01.2027", "31/01/2027",
     "1/31/2027 12:00 AM", "31 Jan 2027", "January 31, 2027", "2027/01/31 00:00:00"],
)  # fmt: skip
def test_spellings_of_a_time(tmp_path, text):
    assert load(tmp_path, f"url\tlabel\tdate\na.example\tadult\t{text}\n", timed=True).times == [1801353600]


def test_an_ambiguous_date_matters_only_to_a_split_by_time(tmp_path):
    text = "url\tlabel\tdate\na.example\tadult\t01/02/2027\n"
    assert len(load(tmp_path, text)) == 1
    with pytest.raises(UserError, match=r":2: the time '01/02/2027' could have its day or its month first"):
        load(tmp_path, text, timed=True)


def test_a_list_may_be_in_any_dialect(tmp_path):
    (tmp_path / "list").write_text("# note\n0.0.0.0 a.example\n||b.example^\n@@||c.example^\nd.example/x\n")
    data = dataset_of_file(tmp_path / "list", print, label_of_all="gambling")
    assert [url.host + url.path for url in data.urls] == ["a.example", "b.example", "d.example/x"]
    assert data.counts["gambling"] == 3


def test_the_latest_stored_label_of_a_url_counts():
    data = dataset_of_stored(
        [("http://a.example/", "adult", 2e9), ("http://a.example/", "benign", 3e9)], print
    )
    assert (data.labels.tolist(), data.times.tolist()) == ([0], [3e9])


def test_a_fingerprint_follows_the_rows_and_not_their_order():
    rows = labelled_rows(1, 20, 5)
    respelled = [(f"https://{url.upper()}/?q=1", label) for url, label in reversed(rows)]
    relabelled = [(rows[0][0], "adult" if rows[0][1] == "benign" else "benign"), *rows[1:]]
    assert (
        Dataset.of(rows).fingerprint
        == Dataset.of(respelled).fingerprint
        != Dataset.of(relabelled).fingerprint
    )


def test_stored_keys_and_fingerprints_stay_as_they_are():
    data = Dataset.of([("a.example/x", "adult")])
    assert (data.keys.tolist(), data.fingerprint) == ([12594170161737455452], "f0515937c3ce4f4f")
