"""Replays labelled URLs through a running daemon, and prints the figures that it then exports.

    python -m benchmarks.replay validation.tsv.gz [--model FILE]

Each row is decided over HTTP and then labelled under its decision's id, with the built-in thresholds.
"""

import argparse
import tempfile
from itertools import islice
from pathlib import Path

from tests.support.daemon import RunningDaemon
from verdictd.quality.maths.figures import RATIOS
from verdictd.quality.maths.labels import LEVELS
from verdictd.training.label_files import read_labelled


def replay(daemon, rows):
    while batch := list(islice(rows, 5000)):
        reply = daemon.post("/v1/decide/batch", {"requests": [{"url": row.text} for row in batch]})
        decided = zip(batch, reply.json()["decisions"], strict=True)
        reply = daemon.post(
            "/v1/feedback", [{"url": r.text, "label": r.label, "id": d["id"]} for r, d in decided]
        )
        assert reply.status == 200, reply.text


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("rows", type=Path)
    parser.add_argument("--model", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        daemon = RunningDaemon(Path(folder), options=("--model", options.model) if options.model else ())
        try:
            replay(daemon.start(), read_labelled(options.rows, skipped=print))
            period = {"source": "feedback", "window": "24h"}
            model = daemon.decide("example.org")["model"]
            print(f"{daemon.metric('verdictd_labels', **period):,.0f} labels, model {model}")
            for level in LEVELS:
                print(f"\n{level:10}", *(f"{name:>20}" for name in RATIOS))
                for target in (*daemon.get("/v1/quality").json()["classes"][1:], "any"):
                    found = (
                        daemon.metric(f"verdictd_{n}", category=target, level=level, **period) for n in RATIOS
                    )
                    print(f"{target:10}", *(f"{'-' if v is None else format(v, '.5f'):>20}" for v in found))
        finally:
            daemon.stop()


if __name__ == "__main__":
    main()
