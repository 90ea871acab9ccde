import json
import os
import pty
import subprocess

import pytest

from tests.support.daemon import RULES_ONLY, VERDICTD, verdictd


@pytest.fixture
def policy(tmp_path):
    (tmp_path / "blocked.txt").write_text("# ours\nlure.example\n")
    (tmp_path / "policy.yaml").write_text(
        f"{RULES_ONLY}timezone: Europe/Berlin\nblacklist: [{{file: blocked.txt, category: gambling}}]\n"
        "groups: [{name: kids, clients: 192.0.2.0/24, schedules: {from: 22:00, to: 06:00, default: block}}]"
    )
    return tmp_path / "policy.yaml"


def test_a_pipe_gets_a_line_for_each_url_in_order(policy):
    lines = "\ufeffa.example\r\n\r\n lure.example:443 \r\nno url\x1b\r\na.example"
    done = verdictd("check", "--policy", policy, "x.lure.example/\ta", "-", stdin=lines)
    assert done.stdout.splitlines() == [
        "BLOCK\tgambling\tx.lure.example/\\ta",
        "ALLOW\t-\ta.example",
        "BLOCK\tgambling\tlure.example:443",
        "ERROR\t-\tno url\\x1b",
        "ALLOW\t-\ta.example",
    ]
    assert (done.returncode, done.stderr.count("not a URL")) == (1, 1)


def test_many_repeats_keep_their_order(policy):
    urls = [f"n{number * number % 5003}.{'lure' if number % 2 else 'ok'}.example" for number in range(30000)]
    done = verdictd("check", "--policy", policy, "-", stdin="\n".join(urls))
    expected = [f"BLOCK\tgambling\t{url}" if "lure" in url else f"ALLOW\t-\t{url}" for url in urls]
    assert (done.returncode, done.stdout.splitlines()) == (0, expected)


def test_json_has_a_decision_or_an_error_on_each_line(policy):
    done = verdictd("check", "--policy", policy, "--json", "-", stdin="lure.example\n://\nprinter\n")
    first, second, third = map(json.loads, done.stdout.splitlines())
    assert (first["verdict"], list(second), third["reason"], third["scores"]) == (
        "BLOCK",
        ["error"],
        "local",
        None,
    )


@pytest.mark.parametrize(
    ("at", "verdict"), [("2027-01-08 22:00", "BLOCK"), ("2027-01-08T20:59:59Z", "ALLOW")]
)
def test_client_and_time(policy, at, verdict):
    assert (
        verdictd("check", "--policy", policy, "--client", "192.0.2.1", "--at", at, "a.example").stdout[:5]
        == verdict
    )


def test_explain_names_the_line_or_the_parts(policy):
    out = verdictd("check", "--policy", policy, "--explain", "a.lure.example", "casino-slots.example").stdout
    assert f"blacklist: the entry lure.example at {policy.parent}/blocked.txt:2" in out
    assert "model: gambling scores" in out
    assert "casino" in out.partition("model: ")[2]


def test_a_terminal_gets_a_table_in_which_text_stays_text(policy):
    ours, theirs = pty.openpty()
    subprocess.run([VERDICTD, "check", "--policy", policy, "lure.example/[red]"], stdout=theirs, check=True)
    shown = os.read(ours, 4096).decode()
    os.close(ours)
    os.close(theirs)
    assert all(word in shown for word in ("Verdict", "BLOCK", "blacklist", "lure.example/[red]"))


def test_each_line_is_answered_as_it_arrives(policy):
    command = [VERDICTD, "check", "--policy", policy, "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        print("lure.example", file=process.stdin, flush=True)
        assert process.stdout.readline().startswith("BLOCK")


@pytest.mark.parametrize(
    "options", [("--client", "192.0.2"), ("--at", "noon"), ("--policy", "."), ("--model", "x")]
)
def test_a_mistake_gets_one_message(options):
    done = verdictd("check", *options, "a.example")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)


def test_a_feed_with_no_copy_is_named_by_every_command(tmp_path):
    path = tmp_path / "policy.yaml"
    path.write_text("feeds: [{name: vice, source: 'http://127.0.0.1:1/list', category: adult}]")
    for command in (("check", "-", "--policy"), ("policy", "check"), ("policy", "diff", path)):
        done = verdictd(*command, path, stdin="a.example")
        assert (done.returncode, done.stderr.count("the feed `vice` counts as empty")) == (0, 1)


def test_state_means_the_policy_that_its_daemon_accepted(serve, tmp_path):
    daemon = serve("thresholds: {block: 0, warn: 0}\nblacklist: [{entry: lure.example, category: games}]")
    daemon.stop()
    done = verdictd("check", "--state", daemon.state, "lure.example")
    assert (done.stdout, done.stderr) == ("BLOCK\tgames\tlure.example\n", "")

    daemon.policy.write_text("blacklist: [")
    done = verdictd("check", "--state", daemon.state, "lure.example")
    assert done.stdout.startswith("BLOCK\tgames")
    assert "has changed since the daemon accepted it" in done.stderr

    labels = "url,label\nwikipedia.org,benign\nbad.example,adult\n"
    done = verdictd("evaluate", "--state", daemon.state, "-", stdin=labels)
    assert "Using the thresholds that the daemon last loaded" in done.stderr
    assert "the built-in one is used" in verdictd("check", "--state", tmp_path / "typo", "a.example").stderr
