"""This module fits a model to labelled URLs, from nothing or from another model."""

from datetime import UTC, datetime

import numpy as np

from verdictd.base.errors import UserError
from verdictd.base.vocabulary import MAX_MODEL_CATEGORIES, STANDARD_CATEGORIES
from verdictd.model.network import Weights, log_odds
from verdictd.model.parts import cut
from verdictd.model.scorer import Model, ModelInfo
from verdictd.training.dataset import Dataset
from verdictd.training.fitting.descent import Descent, Trainable, label_loss
from verdictd.training.fitting.examples import real_sites
from verdictd.training.fitting.from_scratch import Progress, Trainer
from verdictd.training.fitting.known_sites import everyday_sites, with_known_sites
from verdictd.training.fitting.mixing import BENIGN, Rows, chances, drawn
from verdictd.training.fitting.new_categories import with_new_categories
from verdictd.training.fitting.scaling import best_line, calibrated, scaled
from verdictd.training.fitting.suffixes import choose_suffixes

#: A further label becomes a category once this many training sites have it.
MIN_SITES_FOR_A_CATEGORY = 100

_IMPROVING_BENIGN_COST = 2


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
    known = base.categories if base else STANDARD_CATEGORIES
    further = (name for name in train.classes[1:] if name not in known)
    categories = (*known, *(name for name in further if train.site_count(name) >= MIN_SITES_FOR_A_CATEGORY))
    if len(categories) > MAX_MODEL_CATEGORIES:
        raise UserError(f"that makes {len(categories)} categories; a model's limit is {MAX_MODEL_CATEGORIES}")
    train, validation = (data.with_classes(("benign", *categories)) for data in (train, validation))
    if not len(train):
        raise UserError("there are no labelled rows to train on; those on IP addresses don't count")
    if base is None:
        suffixes, weights = _new(train, validation, random, progress)
    else:
        suffixes, weights = dict(base.suffixes), _improved(base, train, random, progress)
    progress("Learning known sites", 1)
    info = ModelInfo(datetime.now(UTC).isoformat(timespec="seconds"), len(train), train.fingerprint, notes)
    return Model(info, categories, suffixes, weights, base.everyday_sites if base else everyday_sites(train))


def _new(
    train: Dataset, validation: Dataset, random: np.random.Generator, progress: Progress
) -> tuple[dict[str, int], Weights]:
    counts = np.bincount(train.labels, minlength=len(train.classes))
    if counts[BENIGN] in (0, len(train)):
        raise UserError("training from scratch needs both benign and harmful labels")
    suffixes = choose_suffixes(train)
    weights = Trainer(train, cut(train.urls, suffixes.rows), suffixes, random).fit(progress)
    progress("Calibrating", 0)
    held_out = cut(validation.urls, suffixes.rows)
    weights = calibrated(weights, held_out, validation.labels)
    weights = scaled(weights, held_out, validation.labels, counts[1:])
    progress("Learning known sites", 0)
    known = Dataset.joined([train, real_sites(len(train))])
    return suffixes.rows, with_known_sites(weights, known, cut(known.urls, suffixes.rows), operators=False)


def _improved(base: Model, train: Dataset, random: np.random.Generator, progress: Progress) -> Weights:
    parts, known = cut(train.urls, base.suffixes), len(base.categories)
    rows = Rows.of(parts, train.labels).take(random.permutation(drawn(chances(train, parts), random)))
    weights = _nudged(base.weights, rows.take(np.flatnonzero(rows.labels <= known)), random, progress)
    if further := range(known + 1, len(train.classes)):
        progress("Learning new categories", 0)
        weights = with_new_categories(weights, rows.names.tolist(), rows.labels[:, None] == further, random)
    progress("Learning known sites", 0)
    return with_known_sites(weights, train, parts, operators=True)


def _nudged(base: Weights, rows: Rows, random: np.random.Generator, progress: Progress) -> Weights:
    """Makes one more pass of training, in which only embeddings move, and the well-trained ones least."""
    costs = np.array([_IMPROVING_BENIGN_COST, *[1] * len(base.tilt)], np.float32)
    # How common each class is among these labels says nothing about a URL, so it is taken out of the errors.
    _, shifts = best_line(log_odds(base, rows.parts()), rows.labels, slope=False)
    loss = label_loss(rows.labels, costs, shifts - np.log(costs[0]))
    network = Trainable.from_weights(base)
    for done in Descent(network, table_only=True).run(rows, loss, 0, 1):
        progress("Fitting", done)
    return network.into_weights(base, random)
