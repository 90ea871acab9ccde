"""Decisions over HTTP, with the shipped model and default settings: metrics, audit sample and log are on."""

import subprocess
import sys
from contextlib import contextmanager
from statistics import median

import psutil

from benchmarks.measuring import CORES, SERVER_CORE, Row, daemon_on, on_cores, round_trip_p99, wrk
from tests.support.needs import eventually, free_port, is_listening

_ROUNDS, _SECONDS = 3, 4
_OTHER_ROUTES = {"get": "/v1/decide"} | {kind: f"/v1/auth/{kind}" for kind in ("nginx", "forwarded", "squid")}


@contextmanager
def _peer(name, *arguments):
    port = free_port()
    with on_cores(SERVER_CORE):
        process = subprocess.Popen([sys.executable, "-m", "benchmarks.peers", name, str(port), *arguments])
    try:
        eventually(lambda: is_listening(port), 300)
        yield f"http://127.0.0.1:{port}/v1/decide"
    finally:
        process.terminate()
        process.wait()


def _in_turn(addresses, urls_file, figure, **options):
    """The median of each, measured in alternating rounds on URLs that no earlier round has sent."""
    rounds = [
        [
            getattr(wrk(url, urls_file, seconds=_SECONDS, skip=n * 500_000, **options), figure)
            for url in addresses
        ]
        for n in range(_ROUNDS)
    ]
    return [median(column) for column in zip(*rounds, strict=True)]


def _rate_row(work, ours, peer, name):
    return Row(work, f"{ours:,.0f}/s", f"{name} {peer:,.0f}/s", ours / peer)


def _latency_row(work, ours, peer):
    return Row(work, f"{ours:,.0f} µs", f"empty handler {peer:,.0f} µs", ours / peer)


def http(workload):
    labels = workload.folder / "labels.tsv"
    labels.write_text("".join(f"{url}\t{harmful}\n" for url, harmful in workload.labelled[-30_000:]))
    distinct, browsing = workload.file("distinct"), workload.file("browsing")
    options = workload.folder / "http", "{}", "--pages-listen", f"127.0.0.1:{free_port()}"
    with daemon_on([SERVER_CORE], *options) as daemon, _peer("empty") as empty:
        both = f"{daemon.url}/v1/decide", empty
        ours, ceiling = _in_turn(both, distinct, "rate", connections=32)
        yield _rate_row("`POST /v1/decide`, distinct URLs, 32 connections", ours, ceiling, "empty handler")
        with _peer("recipe", labels) as recipe:
            usual = wrk(recipe, distinct, connections=32, seconds=_SECONDS).rate
        yield _rate_row("The same", ours, usual, "FastAPI with TF-IDF")
        yield _rate_row(
            "The same, browsing-like", *_in_turn(both, browsing, "rate", connections=32), "empty handler"
        )
        rounds = [[round_trip_p99(url, workload.distinct[n::75]) for url in both] for n in range(5)]
        yield _latency_row("One connection, distinct URLs, p99", *map(median, zip(*rounds, strict=True)))
        yield _latency_row("The same, by wrk's count", *_in_turn(both, distinct, "p99", connections=1))
        for kind, path in _OTHER_ROUTES.items():
            [rate] = _in_turn([daemon.url + path], distinct, "rate", connections=32, kind=kind)
            yield _rate_row(f"`{path}` ({kind}), distinct URLs", rate, ceiling, "empty handler")


def workers(workload):
    rates = []
    for count in (1, 2):
        options = workload.folder / "workers", workload.policy_text, "--workers", count
        with daemon_on(CORES, *options) as daemon:
            batches = [f"{daemon.url}/v1/decide/batch"], workload.file("distinct"), "rate"
            rates.append(_in_turn(*batches, connections=32, kind="batch")[0] * 250)
            coordinator = psutil.Process(daemon.process.pid)
            memory = [process.memory_full_info() for process in (coordinator, *coordinator.children())]
        if count == 1:
            whole, own = sum(each.pss for each in memory) / 1e6, memory[1].rss / 1e6
            yield Row(
                "Memory after load, one worker, 5 M entries", f"{whole:.0f} MB in all; worker {own:.0f} MB"
            )
    yield Row("A second worker's own memory", f"{memory[2].uss / 1e6:.0f} MB")
    yield _rate_row("URLs in batches of 250, two workers, 5 M entries", rates[1], rates[0], "one worker")
