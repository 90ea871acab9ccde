"""This module trains the network by gradient descent: Adagrad for the embeddings, Adam for the layers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from verdictd.model.network import LAST_KEY, ZERO, Floats, Weights
from verdictd.model.parts import SERVED, GramKinds, grams
from verdictd.training.fitting.mixing import ADULT, Rows

_WIDTH, _SUFFIX_WIDTH = 32, 24
#: The last third of the hidden units read the path.
_PATH_SHARE = 3
_FIRST_SQUARES = 0.5
_STEPS_A_DOUBLING = 8


@dataclass
class Trainable:
    """These are the network's weights in floating point, as training needs them."""

    table: Floats
    #: Each table row's summed squared gradients.
    squares: Floats
    hidden: Floats
    #: A suffix has a few numbers of its own, which `spread` takes to the hidden units.
    suffix: Floats
    spread: Floats
    bias: Floats
    output: Floats

    @classmethod
    def fresh(
        cls, table_rows: int, units: int, suffix_rows: int, categories: int, random: np.random.Generator
    ) -> Self:
        def normal(deviation: float, *shape: int) -> Floats:
            return random.standard_normal(shape, np.float32) * np.float32(deviation)

        table, hidden = normal(0.003, table_rows, _WIDTH), normal(0.1, 3, _WIDTH, units)
        spread, output = normal(0.2, _SUFFIX_WIDTH, units), normal(units**-0.5, units, categories)
        suffix, bias = np.zeros((suffix_rows, _SUFFIX_WIDTH), np.float32), np.zeros(units, np.float32)
        keep_structure(hidden, spread, bias, output)
        table[:, 0], bias[0] = 0, 1
        return cls(
            table, np.full(table_rows, _FIRST_SQUARES, np.float32), hidden, suffix, spread, bias, output
        )

    @classmethod
    def from_weights(cls, weights: Weights) -> Self:
        units = len(weights.output)
        return cls(
            table=(weights.table.astype(np.float32) - ZERO) * weights.step,
            squares=(_FIRST_SQUARES * np.exp2(weights.gradient_sums / _STEPS_A_DOUBLING)).astype(np.float32),
            hidden=weights.hidden / weights.step[:, None],
            suffix=weights.suffix,
            spread=np.eye(units, dtype=np.float32),
            bias=np.zeros(units, np.float32),
            output=weights.output,
        )

    def to_weights(self) -> Weights:
        """The weights have no site terms yet, and their scores equal their probabilities."""
        # The largest embeddings are the most telling words, so none is clipped.
        step = np.abs(self.table).max(0).clip(1e-6) / ZERO
        categories = self.output.shape[1]
        return Weights(
            table=(np.rint(self.table / step) + ZERO).astype(np.uint8),
            gradient_sums=self._gradient_sums(),
            step=step,
            hidden=self.hidden * step[:, None],
            suffix=self.suffix @ self.spread + self.bias,
            output=self.output.copy(),
            site_keys=np.array([LAST_KEY]),
            site_terms=np.zeros((1, categories), np.float32),
            tilt=np.zeros(categories),
            scale=np.array([[1.0] * categories, [-1.0] * categories]),
        )

    def into_weights(self, base: Weights, random: np.random.Generator) -> Weights:
        """Returns `base` with these embeddings. Rounding is by chance, so many small changes still add up."""
        steps = self.table / base.step + random.uniform(-0.499, 0.499, self.table.shape)
        table = (np.rint(steps).clip(-ZERO, ZERO) + ZERO).astype(np.uint8)
        return base._replace(table=table, gradient_sums=self._gradient_sums())

    def _gradient_sums(self) -> NDArray[np.uint8]:
        doublings = np.log2(self.squares / _FIRST_SQUARES)
        return np.asarray(np.rint(doublings * _STEPS_A_DOUBLING).clip(0, 255), np.uint8)


def keep_structure(hidden: Floats, spread: Floats, bias: Floats, output: Floats) -> None:
    """Zeroes the weights, or the gradients of the weights, that training may not move."""
    hidden[:, 0] = 0  # the table's column 0 is a constant
    hidden[:, :, 0] = spread[:, 0] = bias[0] = 0  # so is unit 0, whose outputs are the categories' biases
    path_units = len(output) // _PATH_SHARE
    hidden[2, :, :-path_units] = 0  # only phishing and malware are judged by the path too
    output[-path_units:, ADULT - 1 :] = 0


#: A loss takes a batch's place among the rows and its log-odds, and returns its gradient there.
Loss = Callable[[slice, Floats], Floats]

BATCH = 256
_TEMPERATURE = 2
_TABLE_RATE, _TABLE_ONLY_RATE = 0.15, 0.06
_LAYER_RATE, _SUFFIX_RATE = 0.006, 0.024


def label_loss(labels: NDArray[np.int8], costs: Floats, shifts: Floats | float = 0) -> Loss:
    """Returns cross-entropy, with a cost for each class, of log-odds that are moved by `shifts`."""
    truth = np.eye(len(costs), dtype=np.float32)[:, 1:]
    return lambda at, logits: (_softmax(logits + shifts) - truth[labels[at]]) * costs[labels[at], None]


def teacher_loss(taught: Floats) -> Loss:
    """Pulls towards other log-odds. Both are softened, since blocking is decided far out in the tail."""
    targets = _softmax(taught / _TEMPERATURE)
    return lambda at, logits: (_softmax(logits / _TEMPERATURE) - targets[at]) * _TEMPERATURE


def _softmax(logits: NDArray[np.floating]) -> Floats:
    """Returns each category's probability; benign has the rest."""
    odds = np.exp(logits.clip(-30, 30))
    probabilities: Floats = odds / (1 + odds.sum(1, keepdims=True))
    return probabilities


class Descent:
    def __init__(
        self, network: Trainable, kinds: GramKinds = SERVED, *, push: float = 0, table_only: bool = False
    ) -> None:
        """`push` moves each row's embeddings that far the worst way first, which curbs learning by heart."""
        self._network, self._kinds, self._push, self._table_only = network, kinds, push, table_only
        self._layers = [network.hidden, network.spread, network.bias, network.output, network.suffix]
        self._moments = [(np.zeros_like(layer), np.zeros_like(layer)) for layer in self._layers]
        self._slots = np.zeros(len(network.table), np.int32)
        self._steps = 0

    def run(self, rows: Rows, loss: Loss, number: int, passes: int) -> Iterator[float]:
        """Makes one of `passes` over the rows, with steps that shrink. Yields the share done."""
        count = len(rows.labels)
        for start in range(0, count, BATCH):
            done, place = (number + start / count) / passes, slice(start, start + BATCH)
            self._step(rows.take(place), place, loss, 1 - done)
            yield done

    def _step(self, batch: Rows, place: slice, loss: Loss, left: float) -> None:
        network = self._network
        used, counts = self._counts(batch)
        embeddings, own = network.table.take(used, 0), network.suffix[batch.suffixes]
        embedded = (counts @ embeddings).reshape(3, len(own), -1)
        rest = own @ network.spread + network.bias

        def back() -> tuple[Floats, Floats, Floats, Floats]:
            units = np.maximum((embedded @ network.hidden).sum(0) + rest, 0)
            errors = loss(place, units @ network.output)
            errors[np.abs(errors) < 1e-9] = 0  # subnormal numbers are slow
            by_unit = (errors @ network.output.T) * (units > 0)
            return units, errors, by_unit, by_unit @ network.hidden.transpose(0, 2, 1)

        if self._push:
            uphill = back()[3]
            embedded += uphill * (self._push / np.sqrt(np.square(uphill).sum((0, 2), keepdims=True) + 1e-20))
        units, errors, by_unit, by_part = back()
        by_part = np.concatenate(by_part)

        network.squares[used] += counts.T @ np.square(by_part).sum(1)
        change = counts.T @ by_part
        rate = (_TABLE_ONLY_RATE if self._table_only else _TABLE_RATE) * min(1, 2 * left)
        change *= (rate / np.sqrt(network.squares[used]))[:, None]
        embeddings -= change
        network.table[used] = embeddings
        if self._table_only:
            return
        gradients = [embedded.transpose(0, 2, 1) @ by_unit, own.T @ by_unit, by_unit.sum(0), units.T @ errors]
        keep_structure(*gradients)
        by_suffix = np.zeros_like(network.suffix)
        np.add.at(by_suffix, batch.suffixes, by_unit @ network.spread.T)
        self._adam([*gradients, by_suffix], max(left, 0.02))

    def _counts(self, batch: Rows) -> tuple[NDArray[np.int64], Any]:
        """Returns the table rows in use, and a sparse matrix of which part has which of them."""
        by_kind, starts = grams(batch.parts(), len(self._slots), self._kinds)
        rows = by_kind.T.ravel()
        order = np.arange(len(rows), dtype=np.int32)
        self._slots[rows] = order  # finds the distinct rows without sorting
        used = rows[self._slots[rows] == order]
        self._slots[used] = order[: len(used)]
        bounds = np.append(starts * len(by_kind), len(rows)).astype(np.int32)
        return used, csr_array((np.ones(len(rows), np.float32), self._slots[rows], bounds))

    def _adam(self, gradients: list[Floats], share: float) -> None:
        self._steps += 1
        for layer, (mean, square), gradient in zip(self._layers, self._moments, gradients, strict=True):
            mean += 0.1 * (gradient - mean)
            mean[np.abs(mean) < 1e-20] = 0
            square += max(0.002, 1 / self._steps) * (gradient * gradient - square + 1e-12)
            rate = _SUFFIX_RATE if layer is self._network.suffix else _LAYER_RATE
            layer -= rate * share * mean / (np.sqrt(square) + 1e-3)
