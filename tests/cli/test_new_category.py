"""An operator teaches the shipped model a category, and takes it through every command."""

import json
import random
import re
import shutil

import pytest

from tests.support.daemon import verdictd
from tests.support.labelled import labelled_rows, write_rows
from tests.support.needs import eventually

VAPE_SHOP = "vapestore-online.example"
ANY_LATENCY = "--max-latency-rise=1000"


def vape_shops(seed, count):
    chance, words = random.Random(seed), ["vape", "vapestore", "ecig", "eliquid"]
    return [
        f"{chance.choice(words)}-{''.join(chance.choices('abcdefghiklmnoprstu', k=8))}.example"
        for _ in range(count)
    ]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Gives the folder that the operator worked in, and what `train` said."""
    folder = tmp_path_factory.mktemp("vaping")
    (folder / "vapes.txt").write_text("\n".join(vape_shops(1, 800)))
    write_rows(
        folder / "good.csv", [*labelled_rows(1, 3000, 0), ("a.example", "games"), ("b.example", "vapng")]
    )
    write_rows(folder / "held.csv", labelled_rows(2) + [(url, "vaping") for url in vape_shops(2, 100)])
    done = verdictd("train", "good.csv", "--list=Vaping=vapes.txt", "--state=state", cwd=folder)
    assert done.returncode == 0, done.stderr
    return folder, done


@pytest.fixture
def version(trained):
    return re.search(r"Trained model (\w+)", trained[1].stdout)[1]


@pytest.fixture
def run(trained, tmp_path):
    """Runs a command in a copy of that folder, whose state is the one that `serve` uses."""
    shutil.copytree(trained[0], tmp_path, dirs_exist_ok=True)
    return lambda *arguments: verdictd(*arguments, "--state", tmp_path / "state", cwd=tmp_path)


def test_train_says_what_it_learned_and_what_it_left_out(trained):
    _, done = trained
    assert re.findall(r"Learned the new category `(\w+)`", done.stdout) == ["vaping"]
    assert re.findall(r"Left out the label `(\w+)`: a new category needs 100", done.stderr) == [
        "games",
        "vapng",
    ]


def test_the_model_passes_the_gate_knows_the_other_four_and_is_tuned(run, version, tmp_path):
    shipped = run("evaluate", "held.csv", "--json=-")
    assert "`vaping` left out, since no model here has that category: 100" in shipped.stderr
    promoted = run("models", "promote", version, "held.csv", ANY_LATENCY)
    assert promoted.returncode == 0, promoted.stderr

    before = json.loads(shipped.stdout)["levels"]["block"]["classes"]
    after = json.loads(run("evaluate", "held.csv", "--json=-", "--html=a.html").stdout)["levels"]["block"][
        "classes"
    ]
    assert after["vaping"]["recall"]["value"] > 0.9
    for name in ("phishing", "malware", "adult", "gambling"):
        assert after[name]["recall"]["value"] >= before[name]["recall"]["value"] - 0.02
    assert json.loads(run("models", "show", "--json").stdout)["scorecard"]["recall"]["vaping"] > 0.9

    (tmp_path / "tuned.yaml").write_text(tuned := run("tune", "held.csv", "--min-recall=0.8").stdout)
    assert "  vaping: {block: " in tuned
    found = json.loads(run("evaluate", "held.csv", "--policy=tuned.yaml", "--json=-").stdout)
    assert 0.8 <= found["levels"]["block"]["classes"]["vaping"]["recall"]["value"] < 0.95

    refused = run("models", "promote", json.loads(shipped.stdout)["model"], "held.csv", ANY_LATENCY)
    assert "it lacks categories that the active model has: vaping" in refused.stderr
    assert "vaping recall at BLOCK goes from" in refused.stderr
    write_rows(tmp_path / "slip.csv", [("a.example", "vapng")])
    assert "slip.csv:2: 'vapng' is no label; did you mean 'vaping'?" in run("evaluate", "slip.csv").stderr


def test_a_policy_that_sets_the_category_outlives_a_rollback(run, version, tmp_path):
    policy = tmp_path / "own.yaml"
    policy.write_text(
        "categories: {vaping: {block: 0.7}}\n"
        + f"tests: [{{url: {VAPE_SHOP}, verdict: BLOCK, category: vaping}}]\n"
    )
    run("models", "promote", version, "--override=test")
    assert run("check", VAPE_SHOP, "--policy", policy).stdout == f"BLOCK\tvaping\t{VAPE_SHOP}\n"
    run("models", "rollback")
    for command in (("check", VAPE_SHOP, "--policy", policy), ("policy", "check", policy)):
        done = run(*command)
        assert (done.returncode, "`vaping` does nothing" in done.stderr) == (0, True), done.stderr

    policy.write_text("categories: {vapng: {block: 0.7}}\n")
    for command in (("check", VAPE_SHOP), ("evaluate", "held.csv")):
        done = run(*command, "--policy", policy)
        assert (done.returncode, "unknown key `vapng`" in done.stderr) == (1, True), done.stderr


def test_a_daemon_takes_labels_of_the_models_and_the_feeds_categories(run, version, tmp_path, serve):
    (tmp_path / "games.txt").write_text("arcade.example\n")
    daemon = serve(f"feeds: [{{name: games, source: {tmp_path}/games.txt, category: games}}]\n")
    write_rows(tmp_path / "new.csv", [("arcade.example", "games"), (VAPE_SHOP, "vaping")])
    send = "feedback", "new.csv", "--daemon", daemon.url
    assert "new.csv:3: 'vaping' is no label; this daemon takes" in run(*send).stderr
    run("models", "promote", version, "--override=test")
    eventually(lambda: daemon.decide(VAPE_SHOP)["category"] == "vaping")
    assert run(*send).stdout == "The daemon accepted 2 labels.\n"
    found = json.loads(run("evaluate", "--feedback", "--json=-").stdout)
    assert (found["data"]["rows"], found["data"]["counts"]["vaping"]) == (1, 1)
