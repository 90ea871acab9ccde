"""A fault in the background is seen and outlived, and a feed that has never loaded is shown."""

import socket
import sqlite3
from contextlib import closing

import pytest

from tests.support.console import Operator, words
from tests.support.daemon import RULES_ONLY, RunningDaemon
from tests.support.feed_server import FeedServer
from tests.support.needs import eventually

POLICY = f"{RULES_ONLY}blacklist: [always.example]\n"
#: Python runs this at the start of each of the daemon's processes.
FAULTS = """
from pathlib import Path

def break_while_asked(owner, name):
    sound = getattr(owner, name)
    def call(*arguments, **options):
        if Path(__file__).with_name(name).exists():
            raise ZeroDivisionError(name)
        return sound(*arguments, **options)
    setattr(owner, name, call)

from verdictd.policy import list_loader, own_lists
from verdictd.features.models.service import ModelService
from verdictd.features.passes.service import Passes

def poisoned(name, *fields):
    if any(text == name for text, _ in fields[2]):
        raise ZeroDivisionError(name)
    return own_lists.OwnLists(*fields)

def reduce(lists):
    fields = lists.table, lists.inline, lists.regexes, lists.files
    poisoned("sending", *fields)
    return poisoned, ("opening", *fields)

def build(loader, sound=list_loader.ListLoader.build):
    return poisoned("loading", *vars(sound(loader)).values())

own_lists.OwnLists.__reduce__, list_loader.ListLoader.build = reduce, build
break_while_asked(ModelService, "poll")
break_while_asked(Passes, "_exchange")
"""


@pytest.fixture
def faulty(tmp_path):
    """A daemon into which faults of our own can be put. A regex names the step at which its policy fails."""
    (tmp_path / "sitecustomize.py").write_text(FAULTS)
    daemon = RunningDaemon(tmp_path, POLICY, env={"PYTHONPATH": str(tmp_path)})
    yield daemon.start()
    daemon.stop()


def test_an_unforeseen_error_is_a_refused_edit_even_at_a_restart(faulty):
    for step in ("loading", "sending", "opening"):
        faulty.edit(f"blacklist: [{{regex: {step}}}]")
        assert f"ZeroDivisionError('{step}')" in faulty.log
        assert faulty.metric("verdictd_policy_valid") == faulty.metric("verdictd_worker_restarts_total") == 0
        assert faulty.decide("always.example")["reason"] == "blacklist"
    faulty.stop()
    assert faulty.start().decide("always.example")["reason"] == "blacklist"
    assert faulty.metric("verdictd_policy_valid") == 0
    faulty.edit("blacklist: [mended.example]")
    assert faulty.decide("mended.example")["reason"] == "blacklist"
    assert faulty.metric("verdictd_policy_valid") == 1


def test_a_failing_job_is_logged_counted_and_restarted(faulty, tmp_path):
    jobs = {"models": "poll", "passes": "_exchange"}
    for fault in jobs.values():
        (tmp_path / fault).touch()
    for job in jobs:
        eventually(lambda job=job: faulty.metric("verdictd_job_failures_total", task=job) >= 2)
        assert faulty.log.count(f"The job `{job}` failed") == 1
    assert faulty.decide("always.example")["reason"] == "blacklist"


def test_an_override_is_withdrawn_whatever_else_the_shared_list_holds(serve):
    daemon = serve(POLICY)

    def share(text):
        with closing(sqlite3.connect(daemon.state / "verdictd.db")) as connection, connection:
            connection.execute("INSERT OR REPLACE INTO documents VALUES ('overrides', ?)", [text])

    share('{"format": 1, "overrides": [{"entry": "www.always.example", "ticket": 7}]}')
    eventually(lambda: daemon.decide("www.always.example")["reason"] == "whitelist")
    share("damaged")
    eventually(lambda: daemon.metric("verdictd_job_failures_total", task="overrides"))
    assert "the shared list of overrides is damaged" in daemon.log
    share('{"format": 1, "overrides": [{"entry": "other.example", "ticket": 8}]}')
    eventually(lambda: daemon.decide("www.always.example")["reason"] == "blacklist")


def test_readiness_waits_for_a_first_download_and_a_missing_feed_shows(serve, tmp_path):
    feed = FeedServer(b"listed.example\n")
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager,
    ):
        manager.bind(str(tmp_path / "notify"))
        manager.settimeout(30)
        sources = f"{{name: slow, source: 'http://127.0.0.1:{silent.getsockname()[1]}/'}}"
        policy = f"feeds: [{sources}, {{name: quick, source: '{feed.url}'}}]"
        daemon = serve(policy, env={"NOTIFY_SOCKET": str(tmp_path / "notify")})
        told = []
        while "READY=1" not in told:
            told += manager.recv(4096).decode().split("\n")
        assert any(state.endswith("feeds not loaded yet: slow, quick") for state in told)
        eventually(lambda: daemon.metric("verdictd_feed_loaded", feed="quick"))
        assert (daemon.get("/readyz").status, daemon.get("/healthz").status) == (503, 200)
    feed.close()
    eventually(lambda: daemon.get("/readyz").status == 200)
    assert daemon.metric("verdictd_feed_loaded", feed="slow") == 0
    page = words(Operator(daemon).get(""))
    assert "The feed slow has never loaded, so it blocks nothing. The last download failed" in page
    assert "quick" not in page
