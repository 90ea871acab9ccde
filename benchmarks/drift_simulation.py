"""Does drift stay quiet through a steady week, and speak up when traffic shifts?

    python -m benchmarks.drift_simulation validation.tsv.gz

Each run is a school with busy days, quiet nights and weekends, and several requests to a visit. After two
weeks of past it checks each hour of a steady week, and then each hour of one day of each kind of shift.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.traffic import CLASSES, Population, Visitors
from verdictd.quality.maths.drift import WEEK_HOURS, histogram, measure_drift

#: Each shift's share of harm, and the share of visits that go to unfamiliar good sites with high scores.
SHIFTS = {"harm from 1% to 3%": (0.03, 0), "harm down to 0.2%": (0.002, 0), "odd sites take 30%": (0.01, 0.3)}


class School:
    def __init__(self, population, random, visits):
        self._population, self._random, self._visits = population, random, visits
        self._visitors = Visitors(population, random)
        good = np.flatnonzero((population.actual == 0) & ~np.isnan(population.scores[:, 0]))
        self._odd = good[np.argsort(population.scores[good].max(1))[-len(good) // 10 :]]

    def hour(self, hour, harm=0.01, odd=0):
        busy = hour % WEEK_HOURS < 5 * 24 and 8 <= hour % 24 < 16
        rows = self._visitors.draw(self._random.poisson(self._visits * (1 if busy else 0.03)), harm)
        rows = np.where(self._random.random(len(rows)) < odd, self._random.choice(self._odd, len(rows)), rows)
        rows = rows.repeat(self._random.geometric(1 / 5, len(rows)))
        scores = self._population.scores[rows]
        return histogram(self._population.verdicts[rows], scores[~np.isnan(scores[:, 0])])


def simulate(population, runs, visits):
    """The share of runs in which the steady week, and each shift, was detected at any hour."""
    alerts = dict.fromkeys(("steady week", *SHIFTS), 0)
    for seed in range(runs):
        school = School(population, np.random.default_rng(seed), visits)
        hours = {hour: school.hour(hour) for hour in range(3 * WEEK_HOURS)}
        alerts["steady week"] += _detected(hours, range(2 * WEEK_HOURS, 3 * WEEK_HOURS))
        monday = range(3 * WEEK_HOURS, 3 * WEEK_HOURS + 24)
        for name, shift in SHIFTS.items():
            alerts[name] += _detected(hours | {hour: school.hour(hour, *shift) for hour in monday}, monday)
    return {name: count / runs for name, count in alerts.items()}


def _detected(hours, checked):
    return any(any(measure_drift(CLASSES[1:], hours, hours[0], hour).detected.values()) for hour in checked)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("rows", type=Path, help="labelled URLs that the model was not trained on")
    parser.add_argument("--runs", type=int, default=50)
    options = parser.parse_args()
    population = Population.from_file(options.rows)
    for visits in (200, 2000):
        print(f"\n{visits} visits in a busy hour; runs of {options.runs} that alerted")
        for name, share in simulate(population, options.runs, visits).items():
            print(f"{name:24}{share:6.0%}")


if __name__ == "__main__":
    main()
