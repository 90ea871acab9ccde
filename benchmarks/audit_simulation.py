"""Do the audit's intervals cover the truth, and how much do they gain on uniform labels and on reports?

    python -m benchmarks.audit_simulation validation.tsv.gz

Each run sends traffic through two workers' observers into a real database, labels the first items that it
hands out, and reads the figures back as the daemon does.
"""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks.traffic import CLASSES, Population, Visitors
from verdictd.base.state_folder import StateFolder
from verdictd.base.vocabulary import STANDARD_CATEGORIES
from verdictd.quality.maths.confusion import ANY, Confusion
from verdictd.quality.maths.figures import RATIOS
from verdictd.quality.maths.intervals import binomial_interval
from verdictd.quality.maths.labels import LEVELS
from verdictd.quality.maths.observer import Observer
from verdictd.quality.tables.audit import add_to_sample, audit_sample, audit_traffic, label_items, offer_items
from verdictd.quality.tables.evidence import OPEN_END, read_evidence
from verdictd.store.database import Database

DAY = 86_400
TARGETS = *STANDARD_CATEGORIES, ANY
#: For each day: its decisions, its share of harm, and how many items are labelled that evening.
SCENARIOS = {
    "one sitting": [(200_000, 0.01, 500)],
    "uneven days": [(30_000, 0.004, 300), (120_000, 0.008, 0), (10_000, 0.02, 100), (40_000, 0.018, 100)],
}
#: The chance that a user reports a decision: rows good and harmful, columns not blocked and blocked.
REPORTING = np.array([[0.0002, 0.3], [0.002, 0.02]])


def audit(database, population, label_of, days, random):
    """The rows that were visited, and the evidence that the audit gives on them."""
    visitors, visited = Visitors(population, random), []
    observers = [Observer(seed) for seed in random.integers(2**63, size=2)]
    with database.write() as connection:
        for day, (decisions, harm, labels) in enumerate(days, 1):
            now = day * DAY
            visited.append(visitors.draw(decisions, harm))
            for observer, rows in zip(observers, np.array_split(visited[-1], [decisions // 3]), strict=True):
                population.show(observer, now, rows)
                add_to_sample(connection, observer.drain(), now)
            if items := offer_items(connection, 0, now, labels):
                label_items(connection, {item.id: label_of[item.url] for item in items}, now)
        evidence = read_evidence(connection, "audit", 0, OPEN_END).covering(STANDARD_CATEGORIES)
        connection.execute(audit_sample.delete())
        connection.execute(audit_traffic.delete())
    return np.concatenate(visited), evidence


def simulate(database, population, days, runs):
    """For each quantity, an array with a value for each run."""
    label_of = {
        d.url.redacted: CLASSES[a] for d, a in zip(population.decisions, population.actual, strict=True)
    }
    found = defaultdict(list)
    for seed in range(runs):
        random = np.random.default_rng(seed)
        rows, evidence = audit(database, population, label_of, days, random)

        def counts(rows, level="block", target=ANY):
            return Confusion.of(CLASSES, population.actual[rows], population.predicted[level][rows]).counts(
                target
            )

        for level in LEVELS:
            for target in TARGETS:
                truth = counts(rows, level, target)
                for name in RATIOS:
                    ratio, true = getattr(evidence.levels[level].figures[target], name), getattr(truth, name)
                    if not np.isnan(ratio.value):
                        found["covered", level, target, name].append(ratio.low <= true <= ratio.high)
        sides = (population.actual[rows] > 0).astype(int), (population.verdicts[rows] == 2).astype(int)
        truth, reported = counts(rows), counts(rows[random.random(len(rows)) < REPORTING[sides]])
        for name in RATIOS:
            ratio = getattr(evidence.levels["block"].figures[ANY], name)
            found["truth", name].append(getattr(truth, name))
            found["audit", name].append(ratio.value)
            found["reports", name].append(getattr(reported, name))
            found["width", name].append(ratio.high - ratio.low)
        uniform = counts(random.choice(rows, evidence.labels, replace=False))
        interval = binomial_interval(uniform.tp, uniform.tp + uniform.fp)
        found["uniform width"].append(interval.high - interval.low)
    return {key: np.array(values) for key, values in found.items()}


def describe(found):
    print(f"{'any, BLOCK':22}{'truth':>9}{'audit':>9}{'reports':>9}{'width':>9}{'covered':>9}")
    for name in RATIOS:
        means = [np.nanmean(found[kind, name]) for kind in ("truth", "audit", "reports", "width")]
        covered = found["covered", "block", ANY, name].mean()
        print(f"{name:22}{''.join(f'{mean:9.4f}' for mean in means)}{covered:9.1%}")
    least = min((values.mean(), key[1:]) for key, values in found.items() if key[0] == "covered")
    print(
        f"least covered of all {len(LEVELS) * len(TARGETS) * len(RATIOS)} figures: {least[0]:.1%}", least[1]
    )
    uniform = np.nanmean(found["uniform width"])
    share = found["width", "precision"].mean() / uniform
    print(f"precision interval: {share:.2f} of the {uniform:.3f} that uniform labels give")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("rows", type=Path, help="labelled URLs that the model was not trained on")
    parser.add_argument("--runs", type=int, default=200)
    options = parser.parse_args()
    population = Population.from_file(options.rows)
    with tempfile.TemporaryDirectory() as folder, Database.opened(StateFolder(Path(folder))) as database:
        for name, days in SCENARIOS.items():
            print(f"\n{name}, {options.runs} runs")
            describe(simulate(database, population, days, options.runs))


if __name__ == "__main__":
    main()
