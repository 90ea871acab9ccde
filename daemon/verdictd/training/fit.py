"""Fitting a model to labelled URLs, from nothing or from another model. The steps are in `fitting`."""

from datetime import UTC, datetime

import numpy as np

from verdictd.base.errors import UserError
from verdictd.base.vocabulary import CLASSES
from verdictd.model.network import Weights, log_odds
from verdictd.model.parts import cut
from verdictd.model.scorer import Model, ModelInfo
from verdictd.training.dataset import Dataset
from verdictd.training.fitting.descent import Descent, label_loss
from verdictd.training.fitting.examples import real_sites
from verdictd.training.fitting.from_scratch import Course, Progress
from verdictd.training.fitting.known_sites import with_known_sites
from verdictd.training.fitting.mixing import BENIGN, Rows, chances
from verdictd.training.fitting.scaling import best_line, calibrated, scaled
from verdictd.training.fitting.suffixes import choose_suffixes
from verdictd.training.fitting.trainable import Trainable

_IMPROVING_COSTS = np.array([2, 1, 1, 1, 1], np.float32)


def fit(
    train: Dataset,
    validation: Dataset,
    *,
    base: Model | None = None,
    seed: int = 0,
    notes: str = "",
    progress: Progress = lambda stage, done: None,
) -> Model:
    """The same data and seed give the same weights on one machine.

    `validation` sets a new model's probabilities and scores. A model made from `base` keeps that one's, since
    an operator's labels are mostly of its errors and would set them wrongly.
    """
    random = np.random.default_rng(seed)
    progress("Preparing", 0)
    train, validation = (
        data.take([url.address is None for url in data.urls]) for data in (train, validation)
    )
    if not len(train):
        raise UserError("there are no labelled rows to train on; those on IP addresses don't count")
    if base is None:
        suffixes, weights = _new(train, validation, random, progress)
    else:
        suffixes, weights = dict(base.suffixes), _improved(base, train, random, progress)
    progress("Learning known sites", 1)
    info = ModelInfo(datetime.now(UTC).isoformat(timespec="seconds"), len(train), train.fingerprint, notes)
    return Model(info, CLASSES[1:], suffixes, weights)


def _new(
    train: Dataset, validation: Dataset, random: np.random.Generator, progress: Progress
) -> tuple[dict[str, int], Weights]:
    counts = np.bincount(train.labels, minlength=len(CLASSES))
    if counts[BENIGN] in (0, len(train)):
        raise UserError("training from scratch needs both benign and harmful labels")
    suffixes = choose_suffixes(train)
    weights = Course(train, cut(train.urls, suffixes.rows), suffixes, random).fit(progress)
    progress("Calibrating", 0)
    held_out = cut(validation.urls, suffixes.rows)
    weights = calibrated(weights, held_out, validation.labels)
    weights = scaled(weights, held_out, validation.labels, counts[1:])
    progress("Learning known sites", 0)
    known = Dataset.joined([train, real_sites(len(train))])
    return suffixes.rows, with_known_sites(weights, known, cut(known.urls, suffixes.rows), operators=False)


def _improved(base: Model, train: Dataset, random: np.random.Generator, progress: Progress) -> Weights:
    """One more pass of the base's training, in which only embeddings move, and the firm ones least."""
    parts = cut(train.urls, base.suffixes)
    dealt = np.flatnonzero(random.random(len(train)) < chances(train, parts))
    rows = Rows.of(parts, train.labels).take(random.permutation(dealt))
    # How common each class is among these labels says nothing about a URL, so it is taken out of the errors.
    _, shifts = best_line(log_odds(base.weights, rows.parts()), rows.labels, slope=False)
    shifts -= np.log(_IMPROVING_COSTS[0] / _IMPROVING_COSTS[1:])
    network = Trainable.thawed(base.weights)
    loss = label_loss(rows.labels, _IMPROVING_COSTS, shifts)
    for done in Descent(network, table_only=True).run(rows, loss, 0, 1):
        progress("Fitting", done)
    progress("Learning known sites", 0)
    return with_known_sites(network.refrozen(base.weights, random), train, parts, operators=True)
