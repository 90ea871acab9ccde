import sqlite3
from contextlib import closing
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
import yaml

from tests.support.console import JUNIOR, SENIOR, Operator, named_token, school_policy, words
from tests.support.needs import eventually
from verdictd.coordinator.console.question import next_midnight


@pytest.fixture
def daemon(serve, tmp_path):
    return serve(school_policy(tmp_path))


def verdict(daemon, url, client=JUNIOR):
    return daemon.decide(url, client=client)["verdict"]


def test_a_lift_is_for_one_group_until_midnight(daemon):
    operator = Operator(daemon, named_token(daemon, "helpdesk", "front-desk"))
    page = words(operator.lift("https://maths.example/sums?key=secret", client=JUNIOR, note="a: [b]\n- c"))
    assert "Decided again, the URL is allowed" in page
    assert [verdict(daemon, "maths.example:443", client) for client in (JUNIOR, SENIOR)] == ["ALLOW", "BLOCK"]
    [item] = yaml.safe_load((daemon.state / "overrides.yaml").read_text())["whitelist"]
    end = datetime.fromisoformat(item.pop("until")).astimezone(ZoneInfo("Pacific/Auckland"))
    assert (end.hour, end.minute) == (0, 0)
    assert 0 < end.timestamp() - datetime.now().astimezone().timestamp() <= 25 * 3600
    assert item == {"entry": "maths.example", "group": "juniors", "by": "front-desk", "note": r"a: [b]\n- c"}

    operator.post("undo", key=operator.override_keys()[0])
    assert verdict(daemon, "maths.example") == "BLOCK"
    history = words(operator.get("history", kind="override"))
    assert "front-desk override Lifted the block on maths.example for the group juniors until" in history
    assert "front-desk override Removed the override of maths.example" in history
    assert JUNIOR not in history


def test_the_preview_lists_what_opens_and_changes_nothing(daemon):
    for url in ("maths.example/sums", "bet.maths.example", "maths.example/cheats", "casino.example"):
        verdict(daemon, url, SENIOR)
    operator = Operator(daemon)
    operator.get("log")
    preview = words(operator.post("preview", url="maths.example/sums", client=JUNIOR))
    assert "2 URLs would be allowed" in preview
    assert "bet.maths.example gambling feed" in preview
    assert "cheats" not in preview
    assert "1 URL would" in words(operator.post("preview", url="maths.example/sums", scope="page"))
    assert daemon.metric("verdictd_decisions_total") == 4
    assert not (daemon.state / "overrides.yaml").exists()


def test_a_rule_that_still_blocks_is_named(daemon):
    operator, rule = Operator(daemon), f"the blacklist entry maths.example/cheats at {daemon.policy}:5"
    asked = {"url": "maths.example/cheats/1", "client": JUNIOR}
    assert f"would still be refused, by {rule}" in words(operator.get("lookup", **asked))
    assert f"is still refused, by {rule}" in words(operator.lift(**asked))


def test_scopes_and_audiences(daemon):
    operator = Operator(daemon)
    operator.lift("a.maths.example/x", scope="page")
    assert [verdict(daemon, f"a.maths.example/{path}", None) for path in "xy"] == ["ALLOW", "BLOCK"]
    assert verdict(daemon, "a.maths.example/x") == "BLOCK"
    operator.lift("a.maths.example/x", group="seniors", scope="site", audience="all", length="always")
    assert verdict(daemon, "b.maths.example") == "ALLOW"
    assert "is allowed" in words(operator.lift("lure.example/" + "a" * 1000, client=JUNIOR))
    assert "is allowed" in words(operator.post("lift", url="lure.example/" + "a" * 60_000, client=SENIOR))


def test_a_lift_says_where_it_does_not_reach(serve):
    daemon = serve("""
        blacklist: [{regex: maths}]
        groups:
          - {name: juniors, clients: [192.0.2.0/25], default: block}
          - name: seniors
            clients: [192.0.2.128/25]
            schedules:
              - {name: Old exam, dates: 2001-05-12, default: block}
              - {name: <Oral> exam, dates: 2001-01-01..2999-01-01, default: block, inherit: false}
    """)
    operator, url = Operator(daemon), "http://maths.example/"
    assert verdict(daemon, url, None) == "BLOCK"
    assert "for the group seniors during <Oral> exam" in words(operator.get("lookup", url=url, client=SENIOR))
    asked = {"X-Forwarded-Host": "maths.example", "X-Forwarded-Uri": "/", "X-Forwarded-For": SENIOR}
    assert "Rules in force now: <Oral> exam" in words(daemon.get("/v1/auth/forwarded", asked))

    operator.get("log")
    never = "An override for everyone never opens a place that has default: block"
    preview = words(operator.post("preview", url=url, client=JUNIOR, audience="all"))
    assert "It does not apply to juniors; seniors during <Oral> exam." in preview
    assert "1 URL would be allowed where it applies" in preview
    assert never in preview
    assert never in words(operator.lift(url, client=JUNIOR, audience="all"))
    assert [verdict(daemon, url, client) for client in (None, JUNIOR, SENIOR)] == ["ALLOW", "BLOCK", "BLOCK"]

    assert "the URL is allowed" in words(operator.lift(url, client=JUNIOR))
    for page in (operator.post("preview", url=url, client=SENIOR), operator.lift(url, client=SENIOR)):
        assert "inherit: false keeps this override out" in words(page)
    assert [verdict(daemon, url, client) for client in (JUNIOR, SENIOR)] == ["ALLOW", "BLOCK"]


def test_what_would_break_the_policy_or_open_a_suffix_is_refused(daemon):
    operator = Operator(daemon)
    for url, cause in (("casino.example", "own tests forbid"), ("co.uk", "every site under it")):
        reply = operator.post("lift", url=url, client=JUNIOR)
        assert reply.status == 400
        assert cause in words(reply)
    assert daemon.metric("verdictd_policy_valid") == 1


def test_faults_on_disk_are_loud_and_lose_nothing(daemon):
    operator, path = Operator(daemon), daemon.state / "overrides.yaml"
    daemon.edit("blacklst: []")
    assert "The policy on disk is refused" in words(operator.get("quality"))
    assert "is allowed" in words(operator.lift("maths.example", client=JUNIOR))
    path.write_text(broken := path.read_text() + "- {entry: x.example, untl: 2030-01-01}\n")
    assert f"{path}:8: unknown key `untl`" in words(operator.post("lift", url="lure.example"))
    assert path.read_text() == broken
    assert operator.get("").status == 200


def test_a_block_can_be_lifted_while_the_database_is_locked(daemon):
    operator = Operator(daemon)
    with closing(sqlite3.connect(daemon.state / "verdictd.db", timeout=30)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        assert operator.post("lift", url="maths.example", client=JUNIOR).status == 303
        assert verdict(daemon, "maths.example") == "ALLOW"
    eventually(lambda: "owner override Lifted the block" in words(operator.get("history")))


def test_replicas_share_sessions_and_overrides(serve, postgres, tmp_path):
    options = school_policy(tmp_path), "--database", postgres.new_database()
    first, second = serve(*options), serve(*options)
    operator = Operator(first)
    operator.url = second.url
    assert operator.get("history").status == 303  # each has an owner's token of its own
    for replica in (first, second):
        replica.stop()
        replica.env = {"VERDICTD_TOKEN": "shared by all replicas"}
        replica.start()

    operator = Operator(first)
    lifted = operator.post("lift", url="maths.example", client=JUNIOR)
    operator.url = second.url
    assert "is allowed" in words(operator.follow(lifted))
    operator.lift("lure.example", client=JUNIOR)
    eventually(lambda: verdict(first, "lure.example") == "ALLOW")
    assert verdict(serve(*options), "maths.example") == "ALLOW"
    for key in operator.override_keys():
        operator.post("undo", key=key)
    eventually(lambda: verdict(first, "maths.example") == verdict(first, "lure.example") == "BLOCK")

    operator.post("sign-out")
    assert operator.get("history").status == 303
    operator.url = first.url
    eventually(lambda: operator.get("history").status == 303)


@pytest.mark.parametrize(
    ("zone", "now", "midnight"),
    [
        ("Europe/Berlin", "2027-03-28T00:30+01:00", "2027-03-29T00:00+02:00"),
        ("Europe/Berlin", "2027-10-31T00:00+02:00", "2027-11-01T00:00+01:00"),
        ("America/Havana", "2027-03-13T12:00-05:00", "2027-03-14T01:00-04:00"),  # a day with no 00:00
    ],
)
def test_midnight_across_a_change_of_the_clocks(zone, now, midnight):
    at, expected = (datetime.fromisoformat(text).timestamp() for text in (now, midnight))
    assert next_midnight(at, ZoneInfo(zone)) == expected
