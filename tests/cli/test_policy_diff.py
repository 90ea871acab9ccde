import gzip
import json
import random
from collections import Counter

import pytest

from tests.support.daemon import RULES_ONLY, verdictd
from verdictd.engine.access_log import LogReader, moment_of, user_of
from verdictd.engine.deciding import decide
from verdictd.engine.policy_diff import Replay
from verdictd.features.offline.snapshot import offline_snapshot
from verdictd.policy.requests import Client, Request

OLD = RULES_ONLY + "blacklist: [freed.example, kept.example]\n"
NEW = f"""{RULES_ONLY}timezone: Europe/Berlin
blacklist: [kept.example, lure.example, {{entry: quiz.example, until: "2027-01-04T09:00:30Z"}}]
groups:
  - name: pupils
    clients: [10.0.1.0/24, "user:ann lee"]
    schedules:
      - {{days: [mon], from: "10:00", to: "11:00", blacklist: [games.example]}}
"""
#: Monday, 10:00 in Berlin.
LESSON = 1799053200
#: One request as Squid and others write it.
LINES = [
    rf"{LESSON}.123     45 10.9.9.9 TCP_TUNNEL/200 4096 CONNECT games.example:443 SCHOOL\\Ann%20Lee"
    " HIER_DIRECT/192.0.2.1 -",
    f"{LESSON}.123 123456 10.9.9.9 TCP_MISS/200 1 GET http://games.example/ ann lee HIER_NONE/- text/html",
    '10.9.9.9 - ann%20lee [04/Jan/2027:10:00:00 +0100] "GET http://games.example/ HTTP/1.1" 200 1'
    " TCP_MISS:HIER_NONE",
    '10.0.1.7 - - [04/Jan/2027:04:00:00 -0500] "CONNECT games.example:443 HTTP/1.1" 200 1'
    ' "http://a.example/" "Mozilla/5.0 (X11)"',
    f"Jan  4 10:00:00 proxy (squid-1): {LESSON}.000 5 10.0.1.7 TCP_MISS/200 1 GET http://games.example/ -"
    " HIER_NONE/- -",
]


@pytest.fixture
def diff(tmp_path):
    (tmp_path / "old.yaml").write_text(OLD)
    (tmp_path / "new.yaml").write_text(NEW)
    return lambda *more, **options: verdictd(
        "policy", "diff", "old.yaml", "new.yaml", *more, cwd=tmp_path, **options
    )


def test_a_list_of_urls(diff):
    done = diff(
        stdin="# today\r\nlure.example\r\n\r\nlure.example\nhttp://freed.example/\x1b[2J\nkept.example"
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.splitlines() == [
        "3 of 4 requests would get another verdict (75.00%).",
        "         2  ALLOW -> BLOCK",
        "         1  BLOCK -> ALLOW",
        "",
        "ALLOW -> BLOCK: 2 requests in group default",
        "  now blacklist; was no rule, and no score high enough",
        "         2  lure.example  (lure.example at new.yaml:3)",
        "",
        "BLOCK -> ALLOW: 1 request in group default",
        "  now no rule, and no score high enough; was blacklist",
        r"         1  http://freed.example/\x1b[2J  (was freed.example at old.yaml:2)",
    ]


def test_logs_bring_their_clients_users_and_times(diff, tmp_path):
    later = LINES[0].replace(str(LESSON), str(LESSON + 3600))
    stranger = LINES[3].replace("10.0.1.7", "10.0.2.7")
    (tmp_path / "access.log").write_text(f"{later}\n{stranger}\nhalf a line\n")
    (tmp_path / "access.log.2.gz").write_bytes(gzip.compress("\n".join(LINES).encode()))
    done = diff("access.log", "access.log.2.gz", "--json", "--exit-code")
    result = json.loads(done.stdout)
    assert (result["requests"], result["changed"], result["skipped"], done.returncode) == (7, 5, 1, 1)
    [change] = result["changes"]
    assert (change["old"]["group"], change["new"]["group"]) == ("default", "pupils")
    assert change["urls"][0] == {
        "url": "http://games.example/",
        "host": "games.example",
        "why": "games.example at new.yaml:8",
        "requests": 3,
    }
    assert "access.log:3" in done.stderr


def test_a_list_borrows_a_client_and_a_time(diff):
    asked = ("-", "--client", "10.0.1.7", "--exit-code", "--at")
    assert diff(*asked, "2027-01-04T10:30", stdin="games.example").returncode == 1
    assert (
        diff(*asked, "2027-01-04T11:00", stdin="games.example").stdout
        == "No verdict would change in 1 request.\n"
    )


def test_one_busy_site_does_not_hide_another(diff):
    printed = diff("--top", "2", stdin="a.lure.example/1\na.lure.example/2\n" * 9 + "b.lure.example").stdout
    assert "b.lure.example" in printed


def test_leaving_a_monitor_mode_is_a_change(diff, tmp_path):
    (tmp_path / "old.yaml").write_text(f"{NEW}mode: monitor\n")
    printed = diff("--top", "1", stdin="a.lure.example\nb.lure.example").stdout
    assert "now blacklist; was blacklist, not enforced under monitor" in printed
    assert "1  for other URLs" in printed


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"some other log\n", "no line is a URL"),
        (gzip.compress(b"a.example\n" * 99, mtime=0)[:-9], "damaged or cut off"),
    ],
)
def test_what_is_no_log(diff, tmp_path, content, message):
    (tmp_path / "log").write_bytes(content)
    done = diff("log")
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr


@pytest.mark.usefixtures("diff")
def test_remembered_verdicts_are_those_of_the_engine(tmp_path):
    old, new = (offline_snapshot(tmp_path / name, None, None, None) for name in ("old.yaml", "new.yaml"))
    draw, log = random.Random(1), tmp_path / "log"
    with log.open("w") as file:
        for _ in range(3000):
            at = LESSON + draw.choice([-86400, -1, 0, 29, 30, 59, 3599, 3600])
            client, user = draw.choice(["10.0.1.7", "10.0.2.7"]), draw.choice(["-", "ann%20lee"])
            site = draw.choice(["games", "quiz", "freed", "other"])
            print(
                f"{at}.5 1 {client} TCP_MISS/200 1 GET http://{site}.example/ {user} HIER_NONE/- -", file=file
            )
    with log.open("rb") as file:
        [visits] = LogReader().batches(file, "log")
    replay, expected, got = Replay(old, new, None, 0), Counter(), Counter()
    for start in range(0, len(visits), 500):
        replay.add(visits[start : start + 500])
    for time, client, url, user in visits:
        before, after = (
            decide(each, [Request(url, Client(client, user_of(user)))], moment_of(time))[0]
            for each in (old, new)
        )
        expected[url] += before.verdict != after.verdict
    for change in replay.changes:
        got.update({example.url: count for example, count in change.examples.items()})
    assert got == expected
    assert len(got) == 3
