"""What stored labels cost a running daemon, with none and with many, and what the observer costs a worker.

python -m benchmarks.labels [--labels 1000000]
"""

import argparse
import pickle
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.traffic import CLASSES, Visitors
from tests.support.daemon import RunningDaemon, verdictd
from tests.support.quality import POLICY, made_up_population
from verdictd.quality.maths.observer import Observer

HOSTS = ("casino.example", "lure.example", "news.example")


def seconds(work, *arguments, times=1):
    taken = []
    for _ in range(times):
        started = time.perf_counter()
        work(*arguments)
        taken.append(time.perf_counter() - started)
    return statistics.median(taken)


def send(daemon, count):
    for start in range(0, count, 10_000):
        numbers = range(start, min(count, start + 10_000))
        labels = [{"url": f"https://w{n}.{HOSTS[n % 3]}/page/{n}", "label": CLASSES[n % 5]} for n in numbers]
        assert daemon.post("/v1/feedback", labels).status == 200


def audit(daemon):
    """So that both sources have all of their series."""
    daemon.post("/v1/decide/batch", {"requests": [{"url": f"{HOSTS[n % 3]}/{n}"} for n in range(3000)]})
    time.sleep(1)
    items = daemon.get("/v1/audit").json()["items"]
    daemon.post("/v1/feedback", [{**item, "label": CLASSES[n % 5]} for n, item in enumerate(items)])


def measure(daemon):
    daemon.stop()
    return {
        "start": seconds(daemon.start),
        "scrape": seconds(daemon.get, "/metrics", times=101),
        "one label": seconds(send, daemon, 1, times=21),
        "/v1/quality": seconds(daemon.get, "/v1/quality", times=5),
        "report": seconds(verdictd, "report", "--state", daemon.state, "--out", daemon.folder),
    }


def observer_microseconds(batch=1000, batches=600):
    """A minute at 10,000 decisions a second, from the start of an hour, when most is sampled."""
    population, observer, spent = made_up_population(), Observer(), 0.0
    visitors = Visitors(population, np.random.default_rng(0))
    for number in range(batches):
        rows = visitors.draw(batch)
        seen = population.decisions[rows].tolist(), population.verdicts[rows], population.scores[rows]
        started = time.process_time()
        observer.observe(3600 + number / 10, "model", *seen)
        pickle.dumps(observer.drain())
        spent += time.process_time() - started
    return spent / batch / batches * 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--labels", type=int, default=1_000_000)
    count = parser.parse_args().labels
    print(f"observer: {observer_microseconds():.2f} µs of CPU a decision")
    with tempfile.TemporaryDirectory() as folder:
        daemon = RunningDaemon(Path(folder), POLICY)
        try:
            audit(daemon.start())
            send(daemon, 100)
            few = measure(daemon)
            print(f"import: {count / seconds(send, daemon, count):,.0f} labels a second")
            many = measure(daemon)
        finally:
            daemon.stop()
    print(f"{'ms':14}{'100 labels':>12}{count:>12,}{'ratio':>8}")
    for name in few:
        print(f"{name:14}{few[name] * 1e3:12.0f}{many[name] * 1e3:12.0f}{many[name] / few[name]:8.1f}")


if __name__ == "__main__":
    main()
