"""Large policies and long URLs, at a usual size and at ten times that. The ratio is of the two times."""

import time

from benchmarks.measuring import Row, timed
from verdictd.engine.deciding import Snapshot, decide
from verdictd.lists.cache import TableCache
from verdictd.model.artefact import SHIPPED, load_model
from verdictd.policy.inputs import Inputs
from verdictd.policy.loader import load_policy
from verdictd.policy.requests import Client, Request


def _groups(count):
    schedule = "{days: weekdays, from: 8:00, to: 15:00, blacklist: [video.example]}"
    return "groups:\n" + "".join(
        f"  - {{name: g{n}, clients: [10.{n // 250}.{n % 250}.0/24], schedules: [{schedule}],\n"
        f"     blacklist: [games.example, g{n}.example]}}\n"
        for n in range(count)
    )


def _users(count):
    return "groups: [{clients: [" + ", ".join(f"'user:pupil{n}'" for n in range(count)) + "]}]"


def _entries(count):
    return "blacklist:\n" + "".join(f"  - site{n}.example\n" for n in range(count))


def _regexes(count):
    return "blacklist:\n" + "".join(f"  - regex: 'word{n}[a-z]+\\d'\n" for n in range(count))


def _microseconds(snapshot, requests):
    def run():
        for start in range(0, len(requests), 32):
            decide(snapshot, requests[start : start + 32], time.time())

    return min(timed(run) for _ in range(2)) / len(requests) * 1e6


def sizes(workload):
    model, path = load_model(SHIPPED), workload.folder / "sized.yaml"
    requests = [
        Request(url, Client(f"10.{n % 4}.{n % 250}.{n % 5}", f"SCHOOL\\Pupil{n % 5000}"))
        for n, url in enumerate(workload.distinct[:30_000])
    ]

    def measure(text):
        path.write_text(text)
        started = time.perf_counter()
        snapshot = Snapshot(load_policy(path, None, Inputs(TableCache(workload.folder / "sized"))), model)
        return time.perf_counter() - started, _microseconds(snapshot, requests)

    measure("{}")
    for name, write, usual in (
        ("groups", _groups, 100),
        ("users", _users, 500),
        ("inline entries", _entries, 5000),
        ("regexes", _regexes, 100),
    ):
        small, large = measure(write(usual)), measure(write(usual * 10))
        figures = [f"loads in {load:.2f} s; {each:.1f} µs a URL" for load, each in (large, small)]
        yield Row(f"{usual * 10:,} {name}", figures[0], f"{usual:,}: {figures[1]}", large[1] / small[1])
    path.write_text("blacklist: [a.example/x?y=1, {regex: 'word\\d'}]")
    snapshot = Snapshot(load_policy(path), model)
    long, short = (
        _microseconds(snapshot, [Request(f"https://a.example/{'ab%20/' * size}?{'p=1&' * size}")] * 64)
        for size in (6500, 650)
    )
    yield Row("A 64 KiB URL", f"{long:,.0f} µs", f"6.4 KiB: {short:,.0f} µs", long / short)
