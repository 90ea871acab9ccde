"""Prints the CPU time that scoring takes for each URL, by batch size.

python -m benchmarks.model_speed validation.tsv.gz [--model FILE]
"""

import argparse
import random
import time
from pathlib import Path

from verdictd.model.artefact import SHIPPED, load_model
from verdictd.training.inputs import dataset_of_file
from verdictd.urls.canonical import parse_url


def microseconds(model, urls, size):
    started = time.thread_time()
    for start in range(0, len(urls), size):
        model.score(urls[start : start + size])
    return (time.thread_time() - started) / len(urls) * 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path)
    parser.add_argument("--model", type=Path, default=SHIPPED)
    arguments = parser.parse_args()
    listed = dataset_of_file(arguments.labels, print).urls
    # Parsed anew, so that they lie in memory in the order of use, as a request's do.
    urls = [parse_url(url.redacted) for url in random.Random(0).sample(listed, min(len(listed), 40_000))]
    started = time.perf_counter()
    model = load_model(arguments.model)
    print(f"Loading: {(time.perf_counter() - started) * 1000:.0f} ms")
    for name, some in (("All URLs", urls), ("URLs with a path", [url for url in urls if url.path])):
        for size in (1, 16, 256, 2000):
            best = min(microseconds(model, some, size) for _ in range(3))
            print(f"{name}, batches of {size}: {best:.1f} µs")
    longest = parse_url(f"{'a.' * 1000}example/{'b/' * 31_000}")
    print(f"A 64 KB URL: {microseconds(model, [longest] * 1000, 1):.1f} µs")


if __name__ == "__main__":
    main()
