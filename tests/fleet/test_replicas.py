"""Three real daemons on one PostgreSQL, behind nginx as docs/fleet.md configures it."""

import re
import threading
from contextlib import ExitStack, closing
from urllib.parse import urlencode

import pytest
import sqlalchemy as sa

from tests.support.daemon import RunningDaemon, fetch, verdictd
from tests.support.labelled import small_model
from tests.support.load import steady_requests
from tests.support.needs import ROOT, eventually, free_port
from tests.support.proxies import Nginx
from verdictd.quality.tables.labels import labels
from verdictd.store.database import Database

TOKEN = "f" * 32
BEARER = {"Authorization": f"Bearer {TOKEN}"}
#: Whatever is not listed gets a warning.
POLICY = """
thresholds: {block: 1, warn: 0}
blacklist: [{entry: casino.example, category: gambling}, wrongly.example]
"""


class Fleet:
    def __init__(self, folder, database, stack):
        self.database, self.folder = database, folder
        self.pages = [f"127.0.0.1:{free_port()}" for _ in range(3)]
        self.replicas = [
            RunningDaemon(
                folder / str(n),
                POLICY,
                ["--database", database, "--pages-listen", pages],
                {"VERDICTD_TOKEN": TOKEN},
            )
            for n, pages in enumerate(self.pages)
        ]
        for replica in self.replicas:  # all at once, so that they race to migrate and to choose the key
            replica.launch()
            stack.callback(replica.stop)
        for replica in self.replicas:
            eventually(lambda r=replica: "Listening on" in r.log or r.process.poll() is not None, 120)
            assert replica.process.poll() is None, replica.log
        self.nginx = stack.enter_context(Nginx())
        config = re.search(r"```nginx\n(.*?)```", (ROOT / "docs/fleet.md").read_text(), re.S)[1]
        for number, replica in enumerate(self.replicas, 11):
            config = config.replace(f"10.0.0.{number}:8470", f"127.0.0.1:{replica.port}")
        config = config.replace("listen 8470", f"listen 127.0.0.1:{self.nginx.port}")
        self.nginx.start(config.replace("10.0.0.0/24", "127.0.0.1"))

    def all_come_to(self, expected, ask):
        for replica in self.replicas:
            eventually(lambda replica=replica: ask(replica) == expected)

    def stored_labels(self, site):
        with closing(Database(self.database)) as database, database.read() as connection:
            return connection.scalar(sa.select(sa.func.count()).where(labels.c.url.contains(site)))


@pytest.fixture(scope="module")
def fleet(postgres, tmp_path_factory):
    with ExitStack() as stack:
        started = Fleet(tmp_path_factory.mktemp("fleet"), postgres.new_database(), stack)
        yield started
    assert not [replica.log for replica in started.replicas if "Traceback" in replica.log]


def precision(replica, source):
    return replica.metric(
        "verdictd_precision", source=source, category="gambling", level="block", window="1h"
    )


def test_an_id_from_one_replica_is_labelled_on_another_and_counted_on_all(fleet):
    first, second, third = fleet.replicas
    served = [first.decide(f"casino.example/{number}") for number in range(4)]
    said = [{"id": each["id"], "url": each["url"], "label": "gambling"} for each in served]
    assert second.post("/v1/feedback", said).json() == {"accepted": 4}
    assert third.post("/v1/feedback", {**said[0], "label": "benign"}).status == 200
    fleet.all_come_to(0.75, lambda replica: precision(replica, "feedback"))


def test_the_audit_sample_is_drawn_from_all_and_labelled_on_any(fleet):
    urls = {
        replica.decide(f"http://casino.example/audit/{replica.port}")["url"] for replica in fleet.replicas
    }

    def sampled():
        items = [each for each in fleet.replicas[0].get("/v1/audit").json()["items"] if each["url"] in urls]
        return len(items) == 3 and items

    said = [{**item, "label": "gambling"} for item in eventually(sampled)]
    assert fleet.replicas[1].post("/v1/feedback", said).json() == {"accepted": 3}
    fleet.all_come_to(1, lambda replica: precision(replica, "audit"))


def signed_in(replica):
    """The session's header, and the key for its forms."""
    reply = fetch(f"{replica.url}/console/sign-in", f"token={TOKEN}".encode())
    cookie = {"Cookie": reply.headers["Set-Cookie"].partition(";")[0]}
    return cookie, re.search(r'name="form_key" value="(\w+)"', replica.get("/console/log", cookie).text)[1]


def test_one_console_session_reads_every_replica_s_log_on_any(fleet):
    hosts = [f"at-{replica.port}.casino.example" for replica in fleet.replicas]
    for replica, host in zip(fleet.replicas, hosts, strict=True):
        replica.decide(host, client="192.0.2.7")
    cookie, _ = signed_in(fleet.replicas[0])
    fleet.all_come_to(
        [True] * 3, lambda r: [host in r.get("/console/log?q=at-", cookie).text for host in hosts]
    )


def test_an_override_is_made_on_one_replica_and_undone_on_another(fleet):
    first, second, _ = fleet.replicas
    cookie, key = signed_in(first)
    form = urlencode({"form_key": key, "url": "quiz.wrongly.example", "audience": "all", "length": "hour"})
    assert first.post("/console/lift", form.encode(), cookie).status == 303
    fleet.all_come_to("ALLOW", lambda replica: replica.decide("quiz.wrongly.example")["verdict"])
    override = re.search(r'name="key" value="([^"]+)"', second.get("/console/overrides", cookie).text)[1]
    assert (
        second.post("/console/undo", urlencode({"form_key": key, "key": override}).encode(), cookie).status
        == 303
    )
    fleet.all_come_to("BLOCK", lambda replica: replica.decide("quiz.wrongly.example")["verdict"])


def test_a_warning_from_one_replica_is_continued_on_another_and_holds_on_all(fleet):
    asked = {"X-Original-URL": "http://doubtful.example/", "X-Real-IP": "127.0.0.1"}
    ticket = fleet.replicas[0].get("/v1/auth/nginx", asked).headers["X-Verdictd-Ticket"]
    assert fetch(f"http://{fleet.pages[1]}/continue", f"t={ticket}".encode()).status == 303
    fleet.all_come_to("continued", lambda r: r.decide("doubtful.example", client="127.0.0.1")["reason"])
    assert fleet.replicas[2].decide("doubtful.example", client="192.0.2.8")["verdict"] == "WARN"


def test_a_promotion_and_its_rollback_reach_all(fleet):
    shipped, (path, version) = fleet.replicas[0].decide("a.example")["model"], small_model(fleet.folder)
    place = ("--database", fleet.database, "--state", fleet.folder / "desk")
    done = verdictd("models", "promote", path, "--override", "a trial", *place)
    assert done.returncode == 0, done.stderr
    path.unlink()
    fleet.all_come_to(version, lambda replica: replica.decide("a.example")["model"])
    assert verdictd("models", "rollback", *place).returncode == 0
    fleet.all_come_to(shipped, lambda replica: replica.decide("a.example")["model"])


def test_a_rolling_restart_under_load_fails_no_request(fleet):
    statuses, done = [], threading.Event()

    def send_labels():
        while not done.wait(0.02):
            served = fetch(f"{fleet.nginx.url}/v1/decide?url=rolling.example/{len(statuses)}").json()
            label = {"id": served["id"], "url": served["url"], "label": "benign"}
            statuses.append(fetch(f"{fleet.nginx.url}/v1/feedback", label, BEARER).status)

    (sender := threading.Thread(target=send_labels)).start()
    try:
        with steady_requests(fleet.nginx.port, "casino.example", connections=8) as outcomes:
            for replica in fleet.replicas:
                assert replica.stop() == 0, replica.log
                replica.start()
                eventually(lambda replica=replica: replica.metric("verdictd_decisions_total"))
    finally:
        done.set()
        sender.join()
    print(f"{outcomes.total()} decisions and {len(statuses)} labels")
    assert (set(outcomes), set(statuses)) == ({"BLOCK"}, {200})
    assert fleet.stored_labels("rolling.example") == len(statuses)
