"""What a daemon's users see of a database that has failed."""

from tests.support.console import Operator, school_policy
from tests.support.daemon import RULES_ONLY
from tests.support.needs import eventually

POLICY = f"{RULES_ONLY}blacklist: [lure.example]\n"
LABEL = {"url": "lure.example", "label": "phishing"}


def test_with_the_file_deleted_no_label_is_acknowledged(serve):
    daemon = serve(POLICY)
    (daemon.state / "verdictd.db").unlink()
    assert daemon.post("/v1/feedback", LABEL).status == 503
    assert daemon.metric("verdictd_database_up") == 0
    assert daemon.decide("lure.example")["verdict"] == "BLOCK"
    assert daemon.stop() == 0
    assert daemon.log.count("deleted or replaced") == 1


def test_with_postgresql_hung_it_lifts_refuses_feedback_stops_and_starts(serve, postgres, tmp_path):
    daemon = serve(school_policy(tmp_path), "--database", postgres.new_database())
    operator = Operator(daemon)
    with postgres.hung():
        assert operator.post("lift", url="maths.example", audience="all", length="hour").status == 303
        assert daemon.decide("maths.example")["verdict"] == "ALLOW"
        assert daemon.post("/v1/feedback", LABEL).status == 503
        assert daemon.metric("verdictd_database_up") == 0
        assert daemon.stop() == 0
        assert daemon.log.count("does not answer") == 1
        assert daemon.start().metric("verdictd_database_up") == 0
    eventually(lambda: daemon.post("/v1/feedback", LABEL).status == 200)
