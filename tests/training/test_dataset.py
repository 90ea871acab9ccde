from verdictd.training.dataset import Dataset
from verdictd.training.splits import make_splits

STANDARD = ("benign", "phishing", "malware", "adult", "gambling")


def rows_of(data):
    return [(url.host, data.classes[label]) for url, label in zip(data.urls, data.labels, strict=True)]


def test_each_row_keeps_its_label_when_data_sets_of_other_classes_are_joined():
    first, second = [("a.example", "vaping"), ("b.example", "adult")], [("c.example", "games")]
    data = Dataset.joined([Dataset.of(first), Dataset.of(second)])
    assert data.classes == (*STANDARD, "games", "vaping")
    assert rows_of(data) == first + second


def test_rows_of_other_classes_are_dropped():
    data = Dataset.of([("a.example", "vaping"), ("b.example", "games"), ("c.example", "benign")])
    assert rows_of(data.with_classes(["benign", "vaping"])) == [
        ("a.example", "vaping"),
        ("c.example", "benign"),
    ]


def test_all_splits_have_the_same_classes():
    parts = [Dataset.of([(f"{label}.example", label)]) for label in ("vaping", "games", "benign")]
    splits = make_splits(*parts).named.values()
    assert {data.classes for data in splits} == {(*STANDARD, "games", "vaping")}
    assert [rows_of(data) for data in splits] == [rows_of(data) for data in parts]


def test_the_fingerprint_depends_on_the_labels_names_and_not_on_their_order():
    data = Dataset.of([("a.example", "vaping"), ("b.example", "adult")])
    assert data.with_classes(["benign", "vaping", "games", "adult"]).fingerprint == data.fingerprint
    assert Dataset.of([("a.example", "games"), ("b.example", "adult")]).fingerprint != data.fingerprint
