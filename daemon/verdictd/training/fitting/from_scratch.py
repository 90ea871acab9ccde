"""This module fits the network with no model to start from.

A second pass over a large corpus only learns its names by heart. So several large networks, each reading
other n-grams, make one pass each, and the network that is served then learns their mean opinion.
"""

from collections.abc import Callable, Iterator

import numpy as np

from verdictd.model.network import Floats, Weights, log_odds
from verdictd.model.parts import GramKinds, Parts, cut
from verdictd.training.dataset import Dataset
from verdictd.training.fitting import mixing
from verdictd.training.fitting.descent import BATCH, Descent, Trainable, label_loss, teacher_loss
from verdictd.training.fitting.examples import made_up_sites
from verdictd.training.fitting.mixing import Rows
from verdictd.training.fitting.suffixes import Suffixes

Progress = Callable[[str, float], None]

_TEACHERS = (
    "x xxx xxxx xxxxx xxxxxx ssssssss",
    "xx xxx xxxx xxxxxx xxxxxxxx sssss",
    "x xx xxxx xxxxx xx_xx ssssss",
    "xx xxx xxxx xxxxx xxxxxxx sssssss",
    "x xxx xxxx xxxxx xxxxxxx ssssss",
    "x xx xxx xxxx xxxxx xxxxxx sssssss",
)
_ROWS_FOR_TEACHERS = 100_000
_STUDENT_PASSES = 4
_UNITS, _TEACHER_UNITS = 192, 384
_LEAST_STEPS, _MOST_PASSES = 200, 30
_PUSH = 0.12
# What matters is the rare good site among harmful names. A category with few rows counts for more, too.
_BENIGN_COST, _LARGEST_COST = 5, 3


class Trainer:
    """A trainer draws passes over a training set, each mixed anew, and fits networks to them."""

    def __init__(self, train: Dataset, parts: Parts, suffixes: Suffixes, random: np.random.Generator) -> None:
        self._rows, self._chances = Rows.of(parts, train.labels), mixing.chances(train, parts)
        self._chances *= mixing.emphasis(train, parts, suffixes)
        self._word_pairs = mixing.word_pairs(self._rows)
        self._suffixes, self._random = suffixes, random
        rows = np.bincount(train.labels, minlength=len(train.classes))[1:] + 1
        self._costs = np.append(_BENIGN_COST, (rows.max() / rows).clip(max=_LARGEST_COST)).astype(np.float32)
        self._table_rows = 2 ** min(19, max(12, len(train).bit_length() + 3))

    def fit(self, progress: Progress) -> Weights:
        if len(self._chances) < _ROWS_FOR_TEACHERS:
            weights = self._learn_labels(progress)
        else:
            weights = self._learn_from(list(self._teachers(progress)), progress)
        weights.output[0] += np.log(self._costs[0] / self._costs[1:])  # undoes the costs
        return weights

    def _learn_labels(self, progress: Progress) -> Weights:
        network = self._fresh(self._table_rows, _UNITS)
        descent = Descent(network, push=_PUSH)
        passes = int(np.clip(_LEAST_STEPS * BATCH / self._chances.sum(), 1, _MOST_PASSES))
        for number in range(passes):
            rows = self._draw_pass()
            for done in descent.run(rows, label_loss(rows.labels, self._costs), number, passes):
                progress("Fitting", done)
        return network.to_weights()

    def _teachers(self, progress: Progress) -> Iterator[tuple[Weights, GramKinds]]:
        for number, kinds in enumerate(map(GramKinds.of, _TEACHERS)):
            network, rows = self._fresh(4 * self._table_rows, _TEACHER_UNITS), self._draw_pass()
            for done in Descent(network, kinds, push=_PUSH).run(
                rows, label_loss(rows.labels, self._costs), 0, 1
            ):
                progress("Fitting teachers", (number + done) / len(_TEACHERS))
            yield network.to_weights(), kinds

    def _learn_from(self, teachers: list[tuple[Weights, GramKinds]], progress: Progress) -> Weights:
        network = self._fresh(self._table_rows, _UNITS)
        descent = Descent(network)
        for number in range(_STUDENT_PASSES):
            rows = self._draw_pass()
            parts = rows.parts()
            taught: Floats = np.mean([log_odds(weights, parts, kinds) for weights, kinds in teachers], 0)
            for done in descent.run(rows, teacher_loss(taught), number, _STUDENT_PASSES):
                progress("Distilling", done)
        return network.to_weights()

    def _fresh(self, table_rows: int, units: int) -> Trainable:
        return Trainable.fresh(
            table_rows, units, self._suffixes.row_count, len(self._costs) - 1, self._random
        )

    def _draw_pass(self) -> Rows:
        random = self._random
        rows = self._rows.take(mixing.drawn(self._chances, random))
        made_up = made_up_sites(len(self._chances), random)
        examples = Rows.of(cut(made_up.urls, self._suffixes.rows), made_up.labels)
        rows = rows.plus(examples, mixing.renamed(rows, self._word_pairs, random))
        return mixing.mixed(rows, self._suffixes, random)
