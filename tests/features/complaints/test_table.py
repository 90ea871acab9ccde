from verdictd.features.complaints import table as reports
from verdictd.features.complaints.table import (
    Complaint,
    close_report,
    count_open,
    expire_reports,
    file_report,
    open_reports,
)


def complaint(host, at=10.0, note=""):
    return Complaint(at, f"http://{host}/", "pupils", "BLOCK", "adult", "model", note, "ab")


def test_reports_of_one_url_share_a_bounded_row(database):
    file_report(database, complaint("a.example"))
    for number in range(10):
        file_report(database, complaint("b.example", note=f"{number}" * 300))
    with database.read() as connection:
        rows = open_reports(connection, 10)
    assert [(row.url, row.times, len(row.note)) for row in rows] == [
        ("http://b.example/", 10, 1500),
        ("http://a.example/", 1, 0),
    ]


def test_closing_and_expiry_make_room(database, monkeypatch):
    monkeypatch.setattr(reports, "MAX_OPEN_REPORTS", 2)
    assert [file_report(database, complaint(f"{n}.example", n)) for n in range(3)] == [True, True, False]
    with database.write() as connection:
        last = open_reports(connection, 2)[-1].id
        assert close_report(connection, last)
    assert file_report(database, complaint("3.example", 3))
    with database.write() as connection:
        assert not close_report(connection, last)
        expire_reports(connection, 2)
        assert count_open(connection) == 1
