"""The database and the clock fail; decisions go on, and all recovers by itself."""

import resource
import sqlite3
import time
from contextlib import closing, contextmanager
from pathlib import Path

import psutil
import pytest

from tests.support.daemon import RULES_ONLY
from tests.support.load import steady_requests
from tests.support.needs import eventually, program
from tests.support.postgres import Postgres

POLICY = f"{RULES_ONLY}blacklist: [{{entry: lure.example, category: phishing}}]\n"


def label(daemon, url):
    return daemon.post("/v1/feedback", {"url": url, "label": "phishing"})


def labels(daemon):
    return daemon.metric("verdictd_labels", source="feedback", window="30d")


def rides_out(daemon, outage):
    assert label(daemon, "before.example").status == 200
    with steady_requests(daemon.port, "lure.example") as outcomes:
        with outage:
            refusal = label(daemon, "during.example")
            assert (refusal.status, "Retry-After" in refusal.headers) == (503, True)
            assert labels(daemon) == 1
            assert daemon.get("/readyz").status == 200
            daemon.edit(POLICY + "whitelist: [edited.example]")
            assert daemon.decide("edited.example")["reason"] == "whitelist"
        eventually(lambda: label(daemon, "after.example").status == 200)
    assert set(outcomes) == {"BLOCK"}
    eventually(lambda: labels(daemon) == 2)
    return outcomes["BLOCK"]


def logged(daemon):
    with closing(sqlite3.connect(daemon.state / "verdictd.db")) as connection:
        return connection.execute("SELECT sum(repeats) FROM decision_log").fetchone()[0]


def test_the_database_is_locked(serve):
    daemon = serve(POLICY)

    @contextmanager
    def locked():
        with closing(sqlite3.connect(daemon.state / "verdictd.db")) as other:
            other.execute("BEGIN EXCLUSIVE")
            yield

    blocks = rides_out(daemon, locked())
    eventually(lambda: logged(daemon) == blocks)


def test_the_disk_is_full(serve):
    daemon = serve(POLICY)

    @contextmanager
    def full():
        process, unlimited = psutil.Process(daemon.process.pid), resource.RLIM_INFINITY
        process.rlimit(resource.RLIMIT_FSIZE, (0, unlimited))
        yield
        process.rlimit(resource.RLIMIT_FSIZE, (unlimited, unlimited))

    blocks = rides_out(daemon, full())
    eventually(lambda: logged(daemon) == blocks)


@pytest.fixture
def own_postgres():
    server = Postgres()
    yield server
    server.remove()


def test_postgresql_is_down_while_serving_and_at_a_start(own_postgres, serve):
    daemon = serve(POLICY, "--database", own_postgres.new_database())

    @contextmanager
    def down():
        own_postgres.stop()
        try:
            eventually(lambda: daemon.metric("verdictd_database_up") == 0)
            yield
        finally:
            own_postgres.start()

    rides_out(daemon, down())
    with down():
        daemon.stop()
        decision = daemon.start().decide("lure.example")
        assert decision["verdict"] == "BLOCK"
    sent = {"url": "lure.example", "label": "phishing", "id": decision["id"]}
    eventually(lambda: daemon.post("/v1/feedback", sent).status == 200)
    eventually(lambda: labels(daemon) == 3 and daemon.metric("verdictd_database_up") == 1)


def test_the_clock_jumps(serve, tmp_path):
    program("faketime")
    [library] = Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")
    offset = tmp_path / "offset"
    offset.write_text("+0")
    variables = {
        "FAKETIME_TIMESTAMP_FILE": str(offset),
        "FAKETIME_CACHE_DURATION": "1",
        "LD_PRELOAD": str(library),
    }
    variables |= {
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        "NO_FAKE_STAT": "1",
        "FAKETIME_FORCE_MONOTONIC_FIX": "0",
    }
    tomorrow = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 86400))
    policy = f"{POLICY}whitelist: [{{entry: www.lure.example, until: {tomorrow}}}]"
    daemon = serve(policy, env=variables)
    assert label(daemon, "before.example").status == 200
    for jump, verdict in (("+400d", "BLOCK"), ("-400d", "ALLOW"), ("+2d", "BLOCK"), ("+0", "ALLOW")):
        (tmp_path / "next").write_text(jump)
        (tmp_path / "next").replace(offset)
        eventually(lambda verdict=verdict: daemon.decide("www.lure.example")["verdict"] == verdict)
        daemon.edit(f"{policy}\n# {jump}")
    assert label(daemon, "after.example").status == 200
    eventually(lambda: labels(daemon) == 2)
