"""This module sets probabilities and scores on validation rows, which the weights have not seen."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax, logit

from verdictd.base.vocabulary import DEFAULT_BLOCK, DEFAULT_WARN
from verdictd.model.network import Floats, Weights, keys_of, log_odds
from verdictd.model.parts import Parts
from verdictd.model.scorer import FLOOR, event_odds
from verdictd.training.fitting.mixing import BENIGN

#: The shares of good validation sites that the default thresholds refuse. Other sites will differ by chance,
#: so both lie below what is promised: 0.1% and 0.5%.
_BLOCKED, _WARNED = 0.00075, 0.0043
# Where too few good sites, or wrong labels, would put the thresholds' log-odds somewhere absurd.
_BLOCK_RANGE, _LEAST_GAP = (3.0, 9.0), 1.0
_LARGEST_HEAD_START = 2.6


def with_benign(logits: Floats) -> NDArray[np.float64]:
    """Returns the log-probabilities of all classes."""
    return np.asarray(log_softmax(np.pad(logits.astype(np.float64), ((0, 0), (1, 0))), 1))


def best_line(logits: Floats, labels: NDArray[np.int8], *, slope: bool = True) -> tuple[float, Floats]:
    """Returns the slope and each category's shift that fit best. Few labels move them little."""
    categories = logits.shape[1]
    truth = np.eye(1 + categories)[labels]

    def loss(change: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        guess = with_benign(logits * (1 + change[0]) + change[1:])
        errors = (np.exp(guess) - truth)[:, 1:]
        gradient = np.append((errors * logits).sum(), errors.sum(0))
        stiffness = np.array([20, *[1] * categories])
        return stiffness @ change**2 / 2 - (guess * truth).sum(), gradient + stiffness * change

    bounds = [(-0.7, 1) if slope else (0, 0), *[(-10, 10)] * categories]
    change = minimize(loss, np.zeros(1 + categories), jac=True, bounds=bounds).x
    return 1 + float(change[0]), change[1:].astype(np.float32)


def calibrated(weights: Weights, parts: Parts, labels: NDArray[np.int8]) -> Weights:
    slope, shifts = best_line(log_odds(weights, parts), labels)
    output = weights.output * np.float32(slope)
    output[0] += shifts  # unit 0 is always 1
    return weights._replace(output=output)


def scaled(weights: Weights, parts: Parts, labels: NDArray[np.int8], counts: NDArray[np.intp]) -> Weights:
    """Sets the scores so that the default thresholds refuse their share of good sites.

    Every category's recall matters alike, so one that has few rows in `counts` needs less certainty.
    """
    head_start = np.log((counts.max() + 1) / (counts + 1)).clip(0, _LARGEST_HEAD_START) * (counts > 0)
    tilt = head_start / 2
    good = labels == BENIGN
    risks = (np.log(event_odds(log_odds(weights, parts), tilt)) + head_start).max(1)[good]
    sites, site = np.unique(keys_of(parts.sites)[good], return_inverse=True)
    worst = np.full(max(1, len(sites)), -100.0)
    np.maximum.at(worst, site, risks)

    def threshold(share: float) -> float:
        return float(np.quantile(worst, 1 - share * np.linspace(0.75, 1.25, 11)).mean())

    block = float(np.clip(threshold(_BLOCKED), *_BLOCK_RANGE))
    warn = float(np.clip(threshold(_WARNED), block / 2, block - _LEAST_GAP))
    at_block, at_warn = (1 / score - FLOOR for score in (DEFAULT_BLOCK, DEFAULT_WARN))
    power = np.log(at_block / at_warn) / (block - warn)
    # No category warns while the URL is more likely good than not.
    factor = at_warn * np.exp(-power * np.maximum(warn - head_start, logit(0.55)))
    return weights._replace(tilt=tilt, scale=np.array([factor, np.full(len(factor), power)]))
