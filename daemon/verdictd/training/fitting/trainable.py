"""The network's weights in floating point, as fitting needs them, and the way to and from a model's."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from verdictd.model.network import LAST_KEY, ZERO, Floats, Weights
from verdictd.training.fitting.mixing import ADULT

_WIDTH, _SUFFIX_WIDTH = 32, 24
#: The last third of the hidden units read the path.
_PATH_SHARE = 3
_FIRST_SQUARES = 0.5
_STEPS_A_DOUBLING = 8


@dataclass
class Trainable:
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
    def thawed(cls, weights: Weights) -> Self:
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

    def frozen(self) -> Weights:
        """With no site terms, and scores that equal the probabilities."""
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

    def refrozen(self, base: Weights, random: np.random.Generator) -> Weights:
        """`base` with these embeddings. Rounding is by chance, so many small changes still add up."""
        steps = self.table / base.step + random.uniform(-0.499, 0.499, self.table.shape)
        table = (np.rint(steps).clip(-ZERO, ZERO) + ZERO).astype(np.uint8)
        return base._replace(table=table, gradient_sums=self._gradient_sums())

    def _gradient_sums(self) -> NDArray[np.uint8]:
        doublings = np.log2(self.squares / _FIRST_SQUARES)
        return np.asarray(np.rint(doublings * _STEPS_A_DOUBLING).clip(0, 255), np.uint8)


def keep_structure(hidden: Floats, spread: Floats, bias: Floats, output: Floats) -> None:
    """Zero the weights, or the gradients of the weights, that training may not move."""
    hidden[:, 0] = 0  # the table's column 0 is a constant
    hidden[:, :, 0] = spread[:, 0] = bias[0] = 0  # so is unit 0, whose outputs are the categories' biases
    path_units = len(output) // _PATH_SHARE
    hidden[2, :, :-path_units] = 0  # only phishing and malware are judged by the path too
    output[-path_units:, ADULT - 1 :] = 0
