"""Long runs, selected by `make soak`. A few rounds of the first also run with every other test."""

import http.client
import random
import signal
import sqlite3
import subprocess
import threading
import time
from contextlib import closing, suppress
from itertools import count
from statistics import median

import psutil
import pytest

from tests.support.daemon import RULES_ONLY, VERDICTD, verdictd
from tests.support.feed_server import FeedServer
from tests.support.load import steady_requests
from tests.support.needs import eventually
from tests.support.quality import another_model
from verdictd.model.artefact import save_model
from verdictd.store.database import Database

LIST = "".join(f"site{number}.example\n" for number in range(100_000)).encode()
LABELS_A_REQUEST = 200


@pytest.fixture
def feed():
    server = FeedServer(LIST)
    yield server
    server.close()


def policy_with(feed):
    return f'{RULES_ONLY}feeds: [{{source: "{feed.url}", category: adult, refresh: 1s}}]\n'


def send_labels(daemon, number):
    labels = [{"url": f"https://n{number}.example/{n}", "label": "benign"} for n in range(LABELS_A_REQUEST)]
    return daemon.post("/v1/feedback", labels).status


def stored_requests(daemon):
    """The number of each request whose labels are stored. Each is there whole, and once."""
    with closing(sqlite3.connect(daemon.state / "verdictd.db")) as connection:
        assert connection.execute("PRAGMA quick_check").fetchone() == ("ok",)
        sizes = "SELECT substr(url, 10, instr(url, '.') - 10), count(*) FROM labels GROUP BY 1"
        rows = connection.execute(sizes).fetchall()
    assert {size for _, size in rows} <= {LABELS_A_REQUEST}
    return {int(number) for number, _ in rows}


def kill_during_migration(daemon, chance):
    """On a state of its own, at the first schema, once the migration holds the write lock."""
    state, daemon.state = daemon.state, daemon.folder / f"old-{time.monotonic_ns()}"
    daemon.state.mkdir()
    with closing(Database(f"sqlite:///{daemon.state}/verdictd.db")) as old:
        old.migrate("0001")
    daemon.launch()
    with closing(sqlite3.connect(daemon.state / "verdictd.db", timeout=0)) as probe:
        with suppress(sqlite3.OperationalError):
            while "Listening" not in daemon.log:
                probe.executescript("BEGIN IMMEDIATE; ROLLBACK")
                time.sleep(0.002)
        time.sleep(chance.uniform(0, 0.03))
        daemon.stop(signal.SIGKILL)
    assert send_labels(daemon.start(), 0) == 200
    daemon.stop()
    daemon.state = state


@pytest.mark.parametrize("rounds", [2, pytest.param(100, marks=pytest.mark.soak)])
def test_kill_9_loses_and_doubles_no_label(serve, feed, tmp_path, rounds):
    chance, numbers, acknowledged = random.Random(1), count(), set()
    daemon, candidate = serve(policy_with(feed)), another_model()
    save_model(candidate, tmp_path / "candidate.safetensors")
    versions = [daemon.decide("a.example")["model"], candidate.version]
    assert (
        verdictd("models", "add", tmp_path / "candidate.safetensors", "--state", daemon.state).returncode == 0
    )
    eventually(lambda: daemon.decide("site7.example")["reason"] == "feed")

    def label_until_killed():
        with suppress(OSError, http.client.HTTPException):
            for number in numbers:
                if send_labels(daemon, number) == 200:
                    acknowledged.add(number)

    for number in range(rounds):
        feed.body = LIST + f"round{number}.example\n".encode()
        other = versions[daemon.decide("a.example")["model"] == versions[0]]
        (tmp_path / "few.csv").write_text("url,label\na.example,benign\nb.example,adult\n")
        promote = [VERDICTD, "models", "promote", other, tmp_path / "few.csv", "--override", "soak"]
        labelling = threading.Thread(target=label_until_killed)
        labelling.start()
        with subprocess.Popen([*promote, "--state", daemon.state], stdout=subprocess.DEVNULL) as promotion:
            time.sleep(chance.uniform(0.1, 1.6))
            promotion.kill()
        daemon.stop(signal.SIGKILL)
        labelling.join()
        if number % 2:
            kill_during_migration(daemon, chance)

        decision = daemon.start().decide("site99999.example")
        assert (decision["reason"], decision["model"] in versions) == ("feed", True)
        assert acknowledged <= (stored := stored_requests(daemon))
        assert (
            daemon.metric("verdictd_labels", source="feedback", window="24h")
            == len(stored) * LABELS_A_REQUEST
        )
    print(f"{len(acknowledged) * LABELS_A_REQUEST:,} labels were acknowledged in {rounds} rounds")


@pytest.mark.soak
def test_ten_minutes_of_load_edits_and_feedback(serve, feed):
    daemon = serve(policy_with(feed), "--workers", 2)
    eventually(lambda: daemon.decide("site7.example")["reason"] == "feed")
    coordinator = psutil.Process(daemon.process.pid)
    workers = [child for child in coordinator.children() if "verdictd.worker.main" in child.cmdline()]
    memory, end = [], time.monotonic() + 600
    with steady_requests(daemon.port, "site7.example", connections=4) as outcomes:
        while time.monotonic() < end:
            number = len(memory)
            feed.body = LIST + f"round{number // 5}.example\n".encode()
            daemon.edit(f"{policy_with(feed)}blacklist: [edit{number}.example]")
            assert daemon.decide(f"edit{number}.example")["reason"] == "blacklist"
            items = [
                {"url": f"site{n}.example/{number}", "client": f"10.0.{n % 250}.{number % 250}"}
                for n in range(2000)
            ]
            assert daemon.post("/v1/decide/batch", {"requests": items}).status == 200
            assert send_labels(daemon, number) == 200
            memory.append(sum(each.memory_full_info().uss for each in (coordinator, *workers)) / 1e6)
    fifth = len(memory) // 5
    early, late = median(memory[fifth : 2 * fifth]), median(memory[-fifth:])
    print(
        f"{outcomes.total():,} single decisions, {len(memory)} edits; memory {early:.0f}, then {late:.0f} MB"
    )
    assert set(outcomes) == {"BLOCK"}
    assert stored_requests(daemon) == set(range(len(memory)))
    assert daemon.metric("verdictd_worker_restarts_total") == 0
    assert "ERROR" not in daemon.log
    assert late < early * 1.1
