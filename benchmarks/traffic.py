"""Labelled rows, decided once, and browsing-like traffic drawn from them, for the quality simulations."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from verdictd.base.vocabulary import STANDARD_CATEGORIES, VERDICTS
from verdictd.engine.deciding import Snapshot, decide_top_level
from verdictd.engine.decisions import Decision
from verdictd.model.artefact import SHIPPED, load_model
from verdictd.policy.loader import load_policy
from verdictd.training.label_files import read_labelled

CLASSES = "benign", *STANDARD_CATEGORIES


@dataclass(frozen=True)
class Population:
    """The arrays have a row for each decision."""

    decisions: np.ndarray
    #: Indexes into `CLASSES`.
    actual: np.ndarray
    #: The class at BLOCK, and at WARN or BLOCK.
    predicted: dict
    verdicts: np.ndarray
    scores: np.ndarray

    @classmethod
    def of(cls, decisions, labels):
        verdicts = np.array([VERDICTS.index(decision.ruling.verdict) for decision in decisions], np.int8)
        classes = np.array([CLASSES.index(decision.ruling.category or "benign") for decision in decisions])
        return cls(
            np.fromiter(decisions, object),
            np.array([CLASSES.index(label) for label in labels]),
            {"block": classes * (verdicts == 2), "warn": classes},
            verdicts,
            np.array([decision.scores or [np.nan] * 4 for decision in decisions]),
        )

    @classmethod
    def from_file(cls, path: Path, model: Path = SHIPPED):
        """Under the built-in policy."""
        rows = list(read_labelled(path, skipped=lambda _: None))
        snapshot, decisions = Snapshot(load_policy(None), load_model(model)), []
        for start in range(0, len(rows), 256):
            decisions += decide_top_level(snapshot, [row.text for row in rows[start : start + 256]], 0)
        assert all(isinstance(decision, Decision) for decision in decisions)
        return cls.of(decisions, [row.label for row in rows])

    def show(self, observer, at, rows):
        observer.observe(at, "model", self.decisions[rows].tolist(), self.verdicts[rows], self.scores[rows])


class Visitors:
    """One deployment's users. Good and harmful rows each get an order of popularity, with Zipf's law."""

    def __init__(self, population, random):
        self._random = random
        self._sides = [random.permutation(np.flatnonzero((population.actual > 0) == side)) for side in (0, 1)]
        self._shares = [np.cumsum(1 / np.arange(1, len(side) + 1)) for side in self._sides]

    def draw(self, count, harm=0.01):
        """Rows of the population."""
        good, harmful = (
            side[shares.searchsorted(self._random.random(size) * shares[-1])]
            for side, shares, size in zip(self._sides, self._shares, self._sizes(count, harm), strict=True)
        )
        return self._random.permutation(np.concatenate([good, harmful]))

    def _sizes(self, count, harm):
        harmful = self._random.binomial(count, harm)
        return count - harmful, harmful
