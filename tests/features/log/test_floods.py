"""One client's flood takes little room, is counted in full, and costs nobody else a row."""

import asyncio
import csv
import io
import random
import re
from collections import Counter

import orjson
import pytest

from tests.support.console import Operator, words
from tests.support.daemon import RULES_ONLY
from tests.support.needs import eventually
from verdictd.base.settings import Endpoint, Settings
from verdictd.base.state_folder import StateFolder
from verdictd.engine.deciding import decide
from verdictd.features.log.events import LogEvent
from verdictd.features.log.limits import LogLimits
from verdictd.features.log.table import append_rows, decision_log, trim
from verdictd.features.log.writer import LogWriter
from verdictd.features.passes import recent_warnings
from verdictd.policy.requests import Client, Request
from verdictd.worker import tally

POLICY = f"{RULES_ONLY}blacklist: [flood.example, lure.example, {{entry: vice.example, category: adult}}]"
FLOODER, OTHER = "192.0.2.66", "192.0.2.7"


def row(number=0, client=FLOODER, user=None, category="malware", rule="flood.example", at=60):
    url = f"https://{number}.{rule}/"
    return LogEvent(at, url, client, user, "default", "BLOCK", True, category, "feed", rule, 0.5)


def listed(limits, rows, now=0):
    return sum(bool(limits.apply(each, 150, now).url) for each in rows)


def ask(daemon, requests):
    assert daemon.post("/v1/decide/batch", {"requests": requests}).status == 200


def logged(database):
    with database.read() as connection:
        return connection.execute(decision_log.select().order_by("id")).all()


def test_a_flood_of_long_urls_through_two_workers(serve):
    daemon, dice = serve(POLICY, "--workers", 2), random.Random(1)
    operator = Operator(daemon)

    def size():
        return sum(path.stat().st_size for path in daemon.state.rglob("*") if path.is_file())

    def exported(client):
        return list(csv.DictReader(io.StringIO(operator.post("log/export", client=client).text)))

    before = size()
    for number in range(30):
        daemon.decide(f"https://lure.example/{number}", client=OTHER)
        urls = (f"https://{dice.randbytes(8).hex()}.flood.example/{'x' * 2100}" for _ in range(2000))
        ask(daemon, [{"url": url, "client": FLOODER} for url in urls])
        if number == 15:
            daemon.decide("https://vice.example/", client=FLOODER)
            daemon.decide("https://lure.example/own", client=FLOODER)
    assert sum(int(each["repeats"]) for each in exported(FLOODER)) == 60_002
    assert all(each["repeats"] == "1" or "counted only" in each["url"] for each in exported(FLOODER))
    assert len(exported(OTHER)) == 30
    assert len(daemon.get("/v1/audit?limit=100").body) > 10_000
    assert size() - before < 2_000_000
    assert daemon.metric("verdictd_dropped_log_rows_total") == 0
    assert daemon.metric("verdictd_counted_log_requests_total") > 59_900

    page = words(operator.get("log"))
    assert all(f"lure.example/{name} " in page for name in (*range(30), "own"))
    assert "vice.example" in page
    [more] = re.findall(r"([\d,]+) more requests from one client", page)
    assert int(more.replace(",", "")) + page.count(".flood.example") == 60_000
    assert words(operator.get("log", all="yes")).count(".flood.example") > 10


def test_a_flood_uses_up_only_its_own_allowance():
    limits = LogLimits()
    assert listed(limits, map(row, range(5000))) == 250
    assert listed(limits, (row(rule=f"{n}.example") for n in range(5000))) == 250 + 250
    others = [row(category="adult"), row(client=OTHER), row(user="ann"), row(client=None)]
    assert listed(limits, [*others, row()._replace(verdict="WARN")]) == 5
    assert listed(limits, map(row, range(5000)), now=100) == 10


def test_floods_of_two_entries_leave_a_third_its_first_row():
    limits = LogLimits()
    assert listed(limits, (row(n, category=None, rule=f"{n % 2}.example") for n in range(5000))) == 500
    assert listed(limits, (row(n, category=None, rule="third.example") for n in range(5))) == 1


def test_a_device_that_keeps_changing_its_ipv6_address_is_bounded_and_hides_no_neighbour():
    limits = LogLimits()
    events = [limits.apply(row(n, client=f"2001:db8::{n + 1:x}"), 150, 0) for n in range(20_000)]
    assert sum(bool(each.url) for each in events) == 2000 + 250
    assert {each.client for each in events if not each.url} == {"2001:db8::"}
    for other in (row(client="2001:db8::1:0:1", rule="lure.example"), row(client="2001:db8:0:1::1")):
        assert limits.apply(other, 150, 0) == other


def test_requests_that_name_no_client_are_bounded_too():
    limits = LogLimits()
    assert listed(limits, (row(n, client=None) for n in range(5000))) == 250
    assert listed(limits, [row(client=None, rule="lure.example")]) == 1


def test_an_address_may_have_many_users_but_not_endless_ones():
    limits = LogLimits()
    assert listed(limits, (row(n, user=f"pupil{n % 1500}") for n in range(6000))) == 6000
    rows = [limits.apply(row(user=f"made-up{n}"), 150, 0) for n in range(5000)]
    assert len(set(rows)) == 501
    assert listed(limits, [row(user="pupil7")]) == 1


def test_a_worker_that_is_not_heard_keeps_room_for_others(policy_of, monkeypatch):
    monkeypatch.setattr(tally, "_CROWDED_ROWS", 200)
    monkeypatch.setattr(tally, "MAX_WAITING_EVENTS", 1000)
    snapshot = policy_of(
        "{}", scores={"flood.example": {"adult": 0.99}, "warns.example": {"adult": 0.6}}
    ).snapshot
    worker = tally.Tally(keeps_log=True)
    for host, client, times in (("flood", FLOODER, 2000), ("warns", FLOODER, 2000), ("warns", OTHER, 1)):
        requests = [Request(f"{host}.example/{n}", Client(client)) for n in range(times)]
        worker.add(decide(snapshot, requests, 0), "m", 7200, 0)
    summary = worker.summary()
    assert sum(summary.log.values()) == 4001
    assert orjson.loads([*summary.log][-1])[1:3] == ["http://warns.example/0", OTHER]
    assert summary.warnings[-1][1:3] == ("http://warns.example/0", OTHER)


def test_a_worker_only_counts_what_the_log_would_not_take(policy_of):
    snapshot, worker = policy_of(POLICY).snapshot, tally.Tally(keeps_log=True)
    urls = ["flood.example/again"] * 300 + [f"flood.example/{n}" for n in range(1000)] + ["lure.example"]
    worker.add(decide(snapshot, [Request(url) for url in urls], 0), "m", 7200, 0)
    repeats = {LogEvent.from_json(text).url: n for text, n in worker.summary().log.items()}
    assert (len(repeats), repeats["http://flood.example/again"], repeats[""]) == (252, 300, 751)
    assert repeats["http://lure.example/"] == 1


def test_counts_add_up_in_one_row_a_minute(database, tmp_path):
    log_writer = LogWriter(database, Settings(StateFolder(tmp_path), Endpoint("", 0)), Counter())
    for at in (60, 119, 120):
        log_writer.add({row(n, at=at).to_json(): 2 for n in range(1000)})
        asyncio.run(log_writer.flush())
    rows = logged(database)
    assert [(each.at, each.url, each.repeats) for each in rows[250:]] == [(60, "", 3500), (120, "", 2000)]
    assert sum(each.repeats for each in rows) == 6000


def test_a_flood_of_warnings_pushes_out_only_its_own_category():
    hosts, warned = {}, recent_warnings._Warned
    recent_warnings._add(hosts, warned(0, "https://wanted.example/", "default", "gambling"))
    for number in range(100):
        recent_warnings._add(hosts, warned(1, f"https://{number}.example/", "default", "malware"))
    assert list(hosts) == ["wanted.example", *(f"{number}.example" for number in range(81, 100))]


@pytest.mark.parametrize(("surplus", "flooded", "first"), [(250, 50, 0), (400, 1, 101)])
def test_a_full_log_loses_the_busiest_clients_rows_and_then_the_oldest(database, surplus, flooded, first):
    append_rows(database, [(*row(at=n, user=f"pupil{n}"), 1) for n in range(200)])
    append_rows(database, [(*row(at=1000 + n), 1) for n in range(300)])
    assert trim(database, surplus) == surplus
    assert [each.at for each in logged(database)] == [*range(first, 200), *range(1300 - flooded, 1300)]


def test_an_operator_sees_that_the_log_is_full(serve):
    daemon = serve(POLICY, "--log-rows", 100)
    operator = Operator(daemon)
    assert "reached its limit" not in words(operator.get("log"))
    ask(daemon, [{"url": "lure.example", "client": f"192.0.2.{n}"} for n in range(150)])
    eventually(lambda: daemon.metric("verdictd_trimmed_log_rows_total") == 52)
    assert "reached its limit of 100 rows" in words(operator.get("log"))
    assert "The log is full" in daemon.log
