from verdictd.features.complaints import table
from verdictd.features.complaints.table import (
    Complaint,
    close_complaint,
    count_open,
    expire_complaints,
    file_complaint,
    open_complaints,
)


def complaint(host, at=10.0, note=""):
    return Complaint(at, f"http://{host}/", "pupils", "BLOCK", "adult", "model", note, "ab")


def test_complaints_of_one_url_share_a_bounded_row(database):
    file_complaint(database, complaint("a.example"))
    for number in range(10):
        file_complaint(database, complaint("b.example", note=f"{number}" * 300))
    with database.read() as connection:
        rows = open_complaints(connection, 10)
    assert [(row.url, row.times, len(row.note)) for row in rows] == [
        ("http://b.example/", 10, 1500),
        ("http://a.example/", 1, 0),
    ]


def test_closing_and_expiry_make_room(database, monkeypatch):
    monkeypatch.setattr(table, "MAX_OPEN_COMPLAINTS", 2)
    assert [file_complaint(database, complaint(f"{n}.example", n)) for n in range(3)] == [True, True, False]
    with database.write() as connection:
        last = open_complaints(connection, 2)[-1].id
        assert close_complaint(connection, last)
    assert file_complaint(database, complaint("3.example", 3))
    with database.write() as connection:
        assert not close_complaint(connection, last)
        expire_complaints(connection, 2)
        assert count_open(connection) == 1
