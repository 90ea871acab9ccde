"""Every route gives the same answer in kind, and the counts and the log say what was served."""

import asyncio
import socket
from pathlib import Path

import aiohttp
import orjson
import pytest

from tests.support.policies import GivenScores
from verdictd.base.settings import Endpoint, Settings
from verdictd.base.state_folder import StateFolder
from verdictd.engine.deciding import Snapshot
from verdictd.policy.requests import Request
from verdictd.worker.decider import Decider
from verdictd.worker.link import WorkerSettings
from verdictd.worker.routes import WorkerServer
from verdictd.worker.tally import Tally

POLICY = """
groups:
  - {name: watched, clients: 192.0.2.1, mode: monitor}
  - {name: lists, clients: 192.0.2.2, mode: monitor-model}
  - {name: staff, clients: 192.0.2.3, warnings: {tunnel: allow}}
"""
WATCHED, LISTS_ONLY, STAFF, PUPIL = (f"192.0.2.{number}" for number in (1, 2, 3, 4))


class FailingScores(GivenScores):
    def score(self, urls):
        if any(url.host == "fault.example" for url in urls):
            raise ZeroDivisionError
        return super().score(urls)


class Worker:
    """It asks a worker's routes, which run in this process."""

    def __init__(self, session, decider):
        self.session, self.decider = session, decider

    async def send(self, path, **options):
        async with self.session.request(
            "POST" if "headers" not in options else "GET", path, **options
        ) as reply:
            return reply.status, await reply.text()

    def decide(self, request):
        outcome = asyncio.get_running_loop().create_future()
        self.decider.submit(request, lambda result, _: outcome.set_result(result))
        return outcome

    async def squid(self, *lines):
        return (await self.send("/v1/auth/squid", data="\n".join(lines)))[1].splitlines()

    async def proxies(self, host, client):
        """Returns the status and page of nginx's, the forwarded and Envoy's route."""
        headers = {"X-Original-URL": f"http://{host}/", "X-Real-IP": client, "X-Forwarded-For": client}
        headers |= {"X-Forwarded-Host": host, "X-Forwarded-Uri": "/", "Host": host}
        return [
            await self.send(f"/v1/auth/{each}", headers=headers) for each in ("nginx", "forwarded", "envoy")
        ]


@pytest.fixture
async def worker(policy_of, tmp_path):
    settings = Settings(StateFolder(tmp_path), Endpoint("127.0.0.1", 0))
    model = FailingScores({"iffy.example": {"adult": 0.7}})
    decider = Decider(Snapshot(policy_of(POLICY).policy, model), bytes(32), Tally(keeps_log=True))
    front, listener = (
        WorkerServer(decider, WorkerSettings(settings, Path("none"), frozenset())),
        socket.create_server(("127.0.0.1", 0)),
    )
    await front.start(listener)
    async with aiohttp.ClientSession(f"http://127.0.0.1:{listener.getsockname()[1]}") as session:
        yield Worker(session, decider)
    await front.drain()


async def test_a_warning_that_a_tunnel_lets_through_is_not_recorded_as_enforced(worker):
    lines = [f"iffy.example:443 {client}" for client in (STAFF, PUPIL, WATCHED)]
    answers = await worker.squid(*lines, f"http://iffy.example/ {STAFF}")
    assert answers == ["ERR", "OK verdictd=WARN", "ERR", "OK verdictd=WARN"]
    summary = worker.decider.tally.summary()
    assert [orjson.loads(row)[6] for row in summary.log] == [False, True, False, True]
    assert (summary.counts[("unseen_warnings",)], summary.counts["unenforced_decisions", "WARN"]) == (1, 1)
    assert len(summary.warnings) == 2


@pytest.mark.parametrize(
    ("host", "api_status", "proxy_status", "squid_answer", "cause"),
    [
        ("a[b", 400, 403, "OK verdictd=BLOCK", "unreadable_url"),
        ("fault.example", 500, 500, "OK verdictd=unavailable", "engine_fault"),
    ],
)
async def test_a_request_with_no_decision_passes_a_proxy_only_under_monitor(
    worker, host, api_status, proxy_status, squid_answer, cause
):
    for client in (WATCHED, LISTS_ONLY, PUPIL):
        replies = await worker.proxies(host, client)
        assert [status for status, _ in replies] == [200 if client == WATCHED else proxy_status] * 3
        assert ("Check the address" in replies[1][1]) == (client != WATCHED and cause == "unreadable_url")
        assert await worker.squid(f"http://{host}/ {client}") == [
            "ERR" if client == WATCHED else squid_answer
        ]
        asked = {"url": host, "client": client}
        assert (await worker.send("/v1/decide", json=asked))[0] == api_status
        assert (await worker.send("/v1/decide", params=asked, headers={}))[0] == api_status
    assert worker.decider.tally.summary().counts == {("refused_requests", cause): 18}


async def test_a_fault_fails_only_the_request_that_caused_it(worker, caplog):
    hosts = ["a.example", "fault.example", "b.example"]
    decided = await asyncio.gather(*(worker.decide(Request(host)) for host in hosts))
    assert [type(each).__name__ for each in decided] == ["Decision", "Undecided", "Decision"]
    assert await worker.squid(*hosts) == ["ERR", "OK verdictd=unavailable", "ERR"]
    status, text = await worker.send("/v1/decide/batch", json={"requests": [{"url": host} for host in hosts]})
    assert status == 500
    assert [each.get("verdict") for each in orjson.loads(text)["decisions"]] == ["ALLOW", None, "ALLOW"]
    assert caplog.text.count("Traceback") == 1


async def test_a_reply_that_fails_holds_up_no_other(worker):
    outcomes = []

    def reply(outcome, *_):
        outcomes.append(outcome)
        assert outcome.is_our_fault

    worker.decider.submit(Request("a.example"), reply)
    assert (await worker.decide(Request("b.example"))).verdict == "ALLOW"
    assert outcomes[-1].is_our_fault
