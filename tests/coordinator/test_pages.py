"""The pages' listener of a real daemon, visited directly from several loopback addresses."""

import signal
import sqlite3
import time
from contextlib import ExitStack, closing
from urllib.parse import quote, urlencode

import pytest

from tests.support.daemon import fetch, verdictd
from tests.support.needs import eventually, free_port, is_listening
from tests.support.school import POLICY, School
from tests.support.web import Client, form_on
from verdictd.base.state_folder import StateFolder
from verdictd.engine.tickets import TICKET_SECONDS, Ticket, Visitor, seal, unseal
from verdictd.features.complaints.table import open_complaints
from verdictd.store.database import Database


@pytest.fixture(scope="module")
def school(tmp_path_factory):
    with School(tmp_path_factory.mktemp("school"), options=["--workers", 2, "--log-days", 0]) as running:
        yield running


class Pupil(Client):
    def __init__(self, school, address=None):
        super().__init__(school.pages_port, address or school.new_address())
        self.school = school

    def ticket(self, url):
        headers = {"X-Original-URL": url, "X-Real-IP": self.address}
        return fetch(f"{self.school.daemon.url}/v1/auth/nginx", None, headers).headers["X-Verdictd-Ticket"]

    def page(self, url):
        return self.visit(f"{self.school.pages}page?t={self.ticket(url)}")

    def send(self, action, ticket, headers=None, **fields):
        return self.get(self.school.pages + action, headers, urlencode({"t": ticket, **fields}).encode())

    def verdict(self, url):
        return self.school.daemon.decide(url, client=self.address)["verdict"]


def key_of(school):
    return StateFolder(school.daemon.state).stored_key()


def reports_of(school):
    with Database.opened(StateFolder(school.daemon.state)) as database, database.read() as connection:
        return {row.url: row for row in open_complaints(connection, 100)}


def test_a_pass_holds_on_every_worker_and_after_a_crash(school):
    pupil = Pupil(school)
    assert pupil.submit(pupil.page("https://www.iffy.example/"), "continue").status == 303
    assert {pupil.verdict("https://cdn.iffy.example/a") for _ in range(20)} == {"ALLOW"}
    with closing(sqlite3.connect(StateFolder(school.daemon.state).database)) as database:
        eventually(
            lambda: database.execute("SELECT 1 FROM passes WHERE address = ?", [pupil.address]).fetchall()
        )
    school.daemon.stop(signal.SIGKILL)
    eventually(lambda: not is_listening(school.daemon.port))
    school.daemon.start()
    assert school.daemon.decide("iffy.example", client=pupil.address)["reason"] == "continued"
    assert Pupil(school).verdict("iffy.example") == "WARN"


def test_a_pass_never_lifts_a_block_or_a_warning_that_must_stand(school):
    pupil, junior = Pupil(school), Pupil(school, "127.0.1.2")
    for who, url in (
        (pupil, "http://bad.example/"),
        (pupil, "http://iffy.example/worst"),
        (junior, "iffy.example"),
    ):
        assert not form_on(who.page(url), "continue")
        assert who.send("continue", who.ticket(url)).status == 403
        assert who.verdict("iffy.example") == "WARN"
    early = pupil.ticket("http://iffy.example/")
    for stricter in ("{block: 0, warn: 0}", "{block: 1, warn: 0}\nwarnings: {continue: false}"):
        school.daemon.edit(POLICY.replace("{block: 1, warn: 0}", stricter))
        pupil.send("continue", early)
        assert pupil.verdict("iffy.example") != "ALLOW"
    school.daemon.edit(POLICY)


def test_a_ticket_is_for_one_client_and_a_short_time(school):
    pupil, other = Pupil(school), Pupil(school)
    sealed = pupil.ticket("http://iffy.example/secret")
    ticket, claim = unseal(Ticket, sealed, key_of(school)), {"X-Forwarded-For": pupil.address}
    assert "iffy" not in other.get(f"{school.pages}page?t={sealed}", claim).text
    assert {other.send(action, sealed, claim).status for action in ("continue", "report")} == {403}
    stale = seal(ticket._replace(at=ticket.at - TICKET_SECONDS - 1), key_of(school))
    for wrong in (stale, seal(ticket, b"x" * 32), sealed[:-2], "", "é\0"):
        assert pupil.send("continue", wrong).status == 403
    assert pupil.get(f"{school.pages}continue?t={sealed}").status == 404
    assert {pupil.verdict("iffy.example"), other.verdict("iffy.example")} == {"WARN"}


def test_continue_leads_only_to_what_was_warned_of(school):
    pupil, elsewhere = Pupil(school), dict.fromkeys(["url", "next", "site"], "http://lure.example/")
    reply = pupil.send(
        "continue", pupil.ticket("http://iffy.example/?a=b"), {"Host": "lure.example"}, **elsewhere
    )
    assert reply.headers["Location"] == "http://iffy.example/?a=b"
    assert pupil.verdict("lure.example") == "WARN"


def test_warnings_are_shown_to_their_own_client_alone(school):
    pupil, other, on_the_machine = Pupil(school), Pupil(school), Pupil(school, "127.0.0.1")
    pupil.verdict("unsure.example:443")
    school.daemon.decide("iffy.example:443", client=pupil.address, user="ann")
    own = pupil.visit(school.pages).text
    assert ("unsure.example" in own, "iffy.example" in own) == (True, False)
    old = seal(Visitor(int(time.time()) - 100, pupil.address, ""), key_of(school))
    claims = {"X-Forwarded-For": pupil.address, "X-Real-IP": pupil.address, "X-Verdictd-Visitor": old}
    for stranger in (other, on_the_machine):
        assert "unsure" not in stranger.get(f"{school.pages}?client={pupil.address}", claims).text
    assert "unsure" not in pupil.get(school.pages, {"Host": "rebound.example"}).text


def test_a_report_is_filed_and_changes_nothing(school):
    pupil, other, url = Pupil(school), Pupil(school), "http://ann:secret@bad.example/lesson?token=1"
    quality = school.daemon.get("/v1/quality").json()
    for who, note in ((pupil, "for\0 <b>maths</b>\r\n" + "x" * 999), (pupil, "again"), (other, "me too")):
        assert "Thank you" in who.submit(who.page(url), "report", note=note).text
    row = reports_of(school)["http://bad.example/lesson"]
    assert (row.times, row.verdict, row.category, row.reason) == (2, "BLOCK", "gambling", "blacklist")
    assert row.note.split("\n") == ["for <b>maths</b> ".ljust(300, "x"), "me too"]
    assert pupil.address not in str(row)
    assert pupil.verdict(url) == "BLOCK"
    assert school.daemon.get("/v1/quality").json().get("labels") == quality.get("labels")
    assert school.daemon.metric("verdictd_precision") is None
    assert (
        school.daemon.post("/v1/feedback", {"url": row.url, "id": row.receipt, "label": "benign"}).status
        == 200
    )


def test_a_report_of_a_wrapped_link_names_what_is_inside(school):
    link = "https://www.google.com/url?q=http://bad.example/wrapped"
    headers = {"X-Original-URL": link, "X-Real-IP": "127.0.0.9"}
    sealed = school.daemon.get("/v1/auth/nginx", headers).headers["X-Verdictd-Ticket"]
    ticket = unseal(Ticket, sealed, (school.daemon.state / "signing.key").read_bytes())
    assert ticket.subject == "http://bad.example/wrapped"
    label = {"url": ticket.subject, "id": ticket.receipt, "label": "benign"}
    assert school.daemon.post("/v1/feedback", label).status == 200
    assert school.daemon.get("/v1/auth/nginx", headers | {"X-Real-IP": "user:\xff"}).status == 403


def test_reports_are_rate_limited_for_each_client(school):
    pupil, other = Pupil(school), Pupil(school)
    statuses = [pupil.send("report", pupil.ticket(f"http://bad.example/{n}")).status for n in range(7)]
    assert statuses == [200] * 5 + [429] * 2
    assert other.send("report", other.ticket("http://bad.example/6")).status == 200
    assert other.send("report", other.ticket("http://bad.example/7"), note="x" * 20_000).status == 413


def test_with_the_database_locked_a_pass_works_and_a_report_waits(school):
    pupil = Pupil(school)
    with closing(sqlite3.connect(StateFolder(school.daemon.state).database)) as database:
        database.execute("BEGIN IMMEDIATE")
        assert pupil.send("continue", pupil.ticket("http://iffy.example/")).status == 303
        assert pupil.verdict("iffy.example") == "ALLOW"
        refusal = pupil.send("report", ticket := pupil.ticket("http://bad.example/later"))
        assert (refusal.status, refusal.headers["Retry-After"]) == (503, "5")
    assert pupil.send("report", ticket).status == 200
    assert "http://bad.example/later" in reports_of(school)


def test_hostile_text_stays_text(school):
    pupil, attack = Pupil(school), "\"'><script>alert(1)</script>{{7*7}}"
    url = f"http://x\"'{{{{7*7}}}}.example/{quote(attack)}?{attack}"
    for page in (pupil.page(url), pupil.visit(school.pages)):
        assert "x&#34;&#39;{{7*7}}.example" in page.text
        assert "<script" not in page.text
        assert "default-src 'none'" in page.headers["Content-Security-Policy"]


@pytest.mark.parametrize(
    "path", ["metrics", "healthz", "v1/decide?url=a.example", "v1/auth/nginx", "console/", "../x"]
)
def test_nothing_else_is_served(school, path):
    token = {"Authorization": f"Bearer {school.daemon.token}"}
    assert {Pupil(school).get(school.pages + path, token, body).status for body in (None, b"{}")} == {404}


def test_the_pages_are_always_allowed(serve):
    port = free_port()
    daemon = serve(
        "default: block", "--pages-listen", f"127.0.0.1:{port}", "--pages-url", "filter.example:81"
    )
    allowed = f"127.0.0.1:{port}/page", f"localhost:{port}", "http://filter.example:81/"
    assert {daemon.decide(url)["verdict"] for url in allowed} == {"ALLOW"}
    assert daemon.decide("http://filter.example/")["verdict"] == "BLOCK"


def test_replicas_share_passes_and_warnings(tmp_path, postgres):
    options = ["--database", postgres.new_database()]
    with ExitStack() as stack:
        for name in "ab":
            (tmp_path / name).mkdir()
        first, second = (stack.enter_context(School(tmp_path / name, options=options)) for name in "ab")
        here, there = Pupil(first, "127.0.0.2"), Pupil(second, "127.0.0.2")
        ticket = here.ticket("https://iffy.example/")
        eventually(lambda: "iffy.example" in there.visit(second.pages).text)
        assert there.send("continue", ticket).status == 303
        eventually(lambda: here.verdict("iffy.example") == "ALLOW")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--pages-url", "http://a.example/"], "--pages-url needs --pages-listen"),
        (["--pages-listen", "127.0.0.1:0", "--pages-url", "javascript:x"], "--pages-url must be like"),
    ],
)
def test_wrong_options_are_explained(options, message):
    done = verdictd("serve", "--listen", "127.0.0.1:0", *options)
    assert done.returncode == 1
    assert message in done.stderr
