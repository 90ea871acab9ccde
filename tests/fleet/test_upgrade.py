"""What the last release really wrote opens whole, and its replicas work beside this one's.

Its code comes from the git history, and runs on this environment's libraries.
"""

import json
import shlex
import subprocess
import sys
import threading
from contextlib import ExitStack, closing

import pytest
import sqlalchemy as sa

from tests.support.console import Operator
from tests.support.daemon import RunningDaemon, verdictd
from tests.support.labelled import labelled_rows, write_rows
from tests.support.load import steady_requests
from tests.support.needs import ROOT, eventually, missing
from tests.support.quality import vaping_model
from verdictd.base.state_folder import StateFolder
from verdictd.model.artefact import SHIPPED, load_model, save_model
from verdictd.store.database import Database
from verdictd.store.transfer import all_tables

RELEASE = "406b0f8"
POLICY = """
blacklist: [
  {entry: casino.example, category: gambling}, {entry: arcade.example, category: games}, maths.example
]
"""
WITH_SESSION = "https://casino.example/(S(hunter2))/play;jsessionid=hunter2"


class Release:
    def __init__(self, folder):
        packed = subprocess.run(["git", "-C", ROOT, "archive", RELEASE, "daemon"], capture_output=True)
        if packed.returncode:
            missing(f"the git history lacks {RELEASE}")
        subprocess.run(["tar", "-x", "-C", folder], input=packed.stdout, check=True)
        self.folder, self.program = folder, folder / "released"
        path, python = shlex.quote(str(folder / "daemon")), shlex.quote(sys.executable)
        self.program.write_text(f'#!/bin/sh\nPYTHONPATH={path} exec {python} -P -m verdictd "$@"\n')
        self.program.chmod(0o755)

    def run(self, *arguments):
        done = subprocess.run([self.program, *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return Release(tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="module")
def trained(release):
    rows = write_rows(release.folder / "rows.csv", labelled_rows("upgrade", benign=1500, each=150))
    path = release.folder / "trained.safetensors"
    release.run(
        "train", rows, "--from-scratch", "--no-register", "--out", path, "--state", release.folder / "s"
    )
    return path


def label(daemon, decision, name):
    return daemon.post("/v1/feedback", {"id": decision["id"], "url": decision["url"], "label": name}).status


def label_sample(daemon, name_of, limit=100):
    items = daemon.get(f"/v1/audit?limit={limit}").json()["items"]
    assert (
        daemon.post("/v1/feedback", [{**item, "label": name_of(item["url"])} for item in items]).status == 200
    )
    return len(items)


def counts(daemon, source, category):
    figure = daemon.get("/v1/quality").json()[source]["24h"]["block"]["categories"][category]
    return [figure["labels"][outcome] for outcome in ("tp", "fp", "fn", "tn")]


def figures(daemon):
    """Gives all that the labels say of the standard categories, once the areas are there too."""

    def read():
        found = daemon.get("/v1/quality").json()
        periods = [found[source]["24h"] for source in ("feedback", "audit")]
        if all(period["areas"].get("gambling", {}).get("roc_auc") for period in periods):
            shown = ("phishing", "malware", "adult", "gambling", "any")
            return [
                (p["labels_by_standing"], p["areas"], [p["warn"]["categories"][name] for name in shown])
                for p in periods
            ]
        return None

    return eventually(read)


def stored_text(state, url):
    with closing(Database.of(StateFolder(state), url)) as database, database.read() as connection:
        return repr(
            [
                connection.execute(sa.select(table)).all()
                for table in all_tables(connection)
                if "url" in table.c
            ]
        )


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_a_state_and_its_backup_open_whole(release, trained, serve, tmp_path, request, kind):
    url, new_url = (
        request.getfixturevalue("postgres").new_database() if kind == "postgresql" else None for _ in range(2)
    )
    on, on_new = (("--database", each) if each else () for each in (url, new_url))
    place = "--state", tmp_path / "state", *on
    release.run("models", "promote", trained, "--override", "a trial", *place)
    token = release.run("tokens", "create", "ann", "--role", "viewer", *place).split()[-1]
    old = serve(POLICY, *on, program=release.program)
    Operator(old).lift("quiz.maths.example", audience="all", length="week")
    assert old.decide("quiz.maths.example")["reason"] == "whitelist"
    rows = [
        *labelled_rows("traffic", benign=8, each=4),
        (WITH_SESSION, "gambling"),
        ("arcade.example", "benign"),
    ]
    for page, name in rows:
        assert label(old, old.decide(page), name) == 200
    unlabelled = [old.decide(WITH_SESSION) for _ in range(2)]
    label_sample(old, lambda page: "gambling" if "casino" in page else "benign")
    before, models = figures(old), json.loads(release.run("models", "list", "--json", *place))["models"]
    release.run("state", "backup", tmp_path / "backup.tar.gz", *place)
    assert old.stop() == 0
    assert "hunter2" in stored_text(old.state, url)

    restored = RunningDaemon(tmp_path / "restored", POLICY, on_new)
    done = verdictd("state", "restore", tmp_path / "backup.tar.gz", "--state", restored.state, *on_new)
    assert done.returncode == 0, done.stderr
    assert verdictd("state", "backup", tmp_path / "before-the-start.tar.gz", *place).returncode == 0
    for new, decision in zip((RunningDaemon(tmp_path, POLICY, on), restored), unlabelled, strict=True):
        try:
            new.start()
            again = new.decide(WITH_SESSION)
            assert (again["model"], again["scores"]) == (decision["model"], decision["scores"])
            assert figures(new) == before
            assert new.decide("quiz.maths.example")["reason"] == "whitelist"
            assert new.get("/v1/quality", {"Authorization": f"Bearer {token}"}).status == 200
            hits = counts(new, "feedback", "gambling")[0]
            assert (
                new.post(
                    "/v1/feedback", {"id": decision["id"], "url": WITH_SESSION, "label": "gambling"}
                ).status
                == 200
            )
            assert counts(new, "feedback", "gambling")[0] == hits + 1
            listed = json.loads(
                verdictd("models", "list", "--json", "--state", new.state, *new.options).stdout
            )
            assert [(m["version"], m["status"]) for m in listed["models"]] == [
                (load_model(SHIPPED).version, "candidate"),
                *((m["version"], m["status"]) for m in models),
            ]
            assert "hunter2" not in stored_text(new.state, new.options[1] if url else None)
        finally:
            new.stop()
        assert "Traceback" not in new.log, new.log


def test_a_rolling_upgrade_stops_no_decision_and_loses_no_label(release, serve, postgres, tmp_path):
    shared = "--database", postgres.new_database()
    old = serve(POLICY, *shared, program=release.program)
    statuses, done = [], threading.Event()

    def send_labels():
        while not done.wait(0.05):
            statuses.append(label(old, old.decide(f"casino.example/{len(statuses)}"), "gambling"))

    with ExitStack() as stack:
        outcomes = stack.enter_context(steady_requests(old.port, "maths.example", connections=1))
        (sender := threading.Thread(target=send_labels)).start()
        stack.callback(sender.join)
        stack.callback(done.set)
        eventually(lambda: statuses)
        new = serve(POLICY, *shared)  # which migrates
        eventually(lambda: new.metric("verdictd_database_up"))
        so_far = len(statuses)
        eventually(lambda: len(statuses) > so_far + 3)
    assert set(outcomes) == {"BLOCK"}
    assert set(statuses) <= {200, 503}  # a migration may keep a label waiting, which its sender hears of
    taken = statuses.count(200)
    assert counts(old, "feedback", "gambling") == counts(new, "feedback", "gambling") == [taken, 0, 0, 0]

    # Each takes the other's ids, and the old one passes over what it has no category for.
    assert label(old, new.decide("casino.example/new"), "gambling") == 200
    game = old.decide("arcade.example")
    assert [label(new, game, "games"), label(new, new.decide("arcade.example"), "games")] == [200, 200]
    assert label(old, game, "benign") == 200
    assert counts(new, "feedback", "games")[0] == 1

    save_model(vaping_model(), path := tmp_path / "vaping.safetensors")
    promoted = verdictd("models", "promote", path, "--override", "a trial", "--state", new.state, *shared)
    assert promoted.returncode == 0, promoted.stderr
    shop = "best-online-casino-slots-bonus.com"
    vape = eventually(lambda: (found := new.decide(shop))["category"] == "vaping" and found)
    assert [label(new, vape, "vaping"), label(old, vape, "benign")] == [200, 400]
    assert old.decide(shop)["category"] == "gambling"
    label_sample(new, lambda page: "vaping" if shop in page else "benign", limit=10_000)
    new.decide(f"{shop}/later")
    eventually(lambda: label_sample(old, lambda _: "benign"))
    assert label(old, old.decide("casino.example/last"), "gambling") == 200
    assert Operator(old).get("quality").status == 200
    assert counts(old, "feedback", "gambling")[0] == counts(new, "feedback", "gambling")[0] == taken + 2
    assert counts(new, "feedback", "vaping")[0] == counts(new, "audit", "vaping")[0] == 1
