"""Times the console's pages over a large state. Run from the checkout: python -m benchmarks.console"""

import random
import tempfile
import time
from pathlib import Path

from tests.support.console import Operator
from tests.support.daemon import RunningDaemon
from verdictd.base.state_folder import StateFolder
from verdictd.base.vocabulary import STANDARD_CATEGORIES
from verdictd.engine.decisions import Served
from verdictd.features.log.table import append_rows
from verdictd.quality.maths.labels import Label
from verdictd.quality.tables.labels import put_labels
from verdictd.store.database import Database

LABELS, LOG_ROWS, BATCH = 1_000_000, 3_000_000, 50_000
SECONDS = 29 * 86_400
PAGES = {
    "Overview": ("", {}),
    "Quality": ("quality", {"source": "feedback"}),
    "A move of the slider": ("what-if", {"source": "feedback", "threshold": 0.5}),
    "Blocks, the latest": ("log", {}),
    "Blocks, one client's": ("log", {"client": "192.0.2.31"}),
    "Blocks, by a rare text": ("log", {"q": "site-77777."}),
    "Look up, with the preview": ("lookup", {"url": "site-5.example"}),
}


def log_row(number: int, start: float) -> tuple[object, ...]:
    url = f"https://site-{number * 7919 % 300_007}.example/some/path/{number % 50}"
    at, client = start + SECONDS * number / LOG_ROWS, f"192.0.2.{number % 250}"
    return at, url, client, None, "default", "BLOCK", True, "adult", "model", None, 0.9, 1


def label(number: int, start: float, dice: random.Random) -> Label:
    at, score = start + SECONDS * number / LABELS, dice.random()
    scores = 0, 0, score, 0
    if score < 0.85:
        served = Served(
            at, "ALLOW", None, "model", None, "m", scores, STANDARD_CATEGORIES, STANDARD_CATEGORIES
        )
    else:
        served = Served(
            at, "BLOCK", "adult", "model", None, "m", scores, STANDARD_CATEGORIES, STANDARD_CATEGORIES
        )
    return Label(
        f"https://site-{number}.example/", "adult" if dice.random() < score else "benign", at, served
    )


def fill(state: StateFolder) -> None:
    start, dice = time.time() - SECONDS, random.Random(1)
    with Database.opened(state) as database:
        for first in range(0, LOG_ROWS, BATCH):
            append_rows(database, [log_row(number, start) for number in range(first, first + BATCH)])
        for first in range(0, LABELS, BATCH):
            batch = {dice.randbytes(16): label(number, start, dice) for number in range(first, first + BATCH)}
            with database.write() as connection:
                put_labels(connection, batch)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        daemon = RunningDaemon(Path(folder), "blacklist: [site-5.example]")
        fill(StateFolder(daemon.state))
        try:
            operator = Operator(daemon.start())
            print("| Page | First time | Again |\n|---|--:|--:|")
            for name, (page, fields) in PAGES.items():
                times = []
                for _ in range(6):
                    began = time.perf_counter()
                    assert operator.get(page, **fields).status == 200
                    times.append(1000 * (time.perf_counter() - began))
                print(f"| {name} | {times[0]:.0f} ms | {sorted(times[1:])[2]:.0f} ms |")
        finally:
            daemon.stop()


if __name__ == "__main__":
    main()
