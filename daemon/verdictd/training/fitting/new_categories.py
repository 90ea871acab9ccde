"""This module gives a model categories that it did not have, and leaves its others exactly as they were.

Some hundreds of names are too few for a network, so each new category is a logistic regression on the
n-grams of a site's name. It gets a column of the table and a hidden unit of its own.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression

from verdictd.base.vocabulary import DEFAULT_BLOCK
from verdictd.model.network import ZERO, Weights
from verdictd.model.parts import SERVED, Parts, grams
from verdictd.model.scorer import FLOOR
from verdictd.training.fitting.examples import ordinary_names

#: The default threshold blocks a name at these log-odds of the regression.
_BLOCKED_AT = 1.0
#: A regression is more cautious than the network, so its log-odds are stretched.
_SLOPE = 1.5
_ORDINARY_NAMES = 20_000
#: A hidden unit can't go below zero, so it holds the log-odds plus this much.
_LIFT = 30


def with_new_categories(
    base: Weights, names: Sequence[str], members: NDArray[np.bool_], random: np.random.Generator
) -> Weights:
    """`members` has a row for each of the names, and a column for each new category."""
    counts, used = _counts([*names, *ordinary_names(_ORDINARY_NAMES, random)], len(base.table))
    members = np.pad(members, ((0, _ORDINARY_NAMES), (0, 0)))
    width, units, known = len(base.step), *base.output.shape
    weights = _widened(base, members.shape[1])
    factor, power = weights.scale[:, -1]
    threshold = np.log((1 / DEFAULT_BLOCK - FLOOR) / factor) / power
    for number, column in enumerate(members.T):
        fitted = LogisticRegression(solver="liblinear", random_state=0).fit(counts, column)
        effects, bias = fitted.coef_[0], fitted.intercept_[0]
        step = np.abs(effects).max().clip(1e-6) / ZERO
        weights.table[used, width + number] = np.rint(effects / step) + ZERO
        weights.step[width + number] = step
        weights.hidden[0, width + number, units + number] = step * _SLOPE
        weights.suffix[:, units + number] = (bias - _BLOCKED_AT) * _SLOPE + threshold + _LIFT
        weights.output[[0, units + number], known + number] = -_LIFT, 1  # unit 0 is always 1
    return weights


def _counts(names: list[str], table_rows: int) -> tuple[csr_array, NDArray[np.int64]]:
    """Returns how often each name has each table row, and the rows that those columns stand for."""
    blank = [""] * len(names)
    by_kind, starts = grams(Parts(names, blank, blank, [], []), table_rows, SERVED)
    used, columns = np.unique(by_kind[:, : starts[len(names)]].T.ravel(), return_inverse=True)
    bounds = starts[: len(names) + 1] * len(by_kind)
    counts = csr_array((np.ones(len(columns)), columns.astype(np.int32), bounds.astype(np.int32)))
    counts.sum_duplicates()
    return counts, used


def _widened(base: Weights, count: int) -> Weights:
    """Returns a copy with room for that many categories. They are scored like the most demanding one."""
    columns, more = (0, -(-count // 4) * 4), (0, count)  # scoring sums four columns at a time
    # A site that is known to be good is believed to be in no new category either.
    trust = base.site_terms.max(1, keepdims=True).clip(max=0)
    demanding = base.scale[:, [base.scale[0].argmax()]]
    return base._replace(
        table=np.pad(base.table, ((0, 0), columns), constant_values=ZERO),
        step=np.pad(base.step, columns, constant_values=1e-6),
        hidden=np.pad(base.hidden, ((0, 0), columns, more)),
        suffix=np.pad(base.suffix, ((0, 0), more)),
        output=np.pad(base.output, (more, more)),
        site_terms=np.hstack([base.site_terms, trust.repeat(count, 1)]),
        tilt=np.pad(base.tilt, more),
        scale=np.hstack([base.scale, demanding.repeat(count, 1)]),
    )
