"""Putting a data set through the engine, and timing a model."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from verdictd.base.errors import UserError
from verdictd.base.vocabulary import CATEGORIES, CLASSES, MAX_URL_BYTES, VERDICTS
from verdictd.engine.deciding import Snapshot, decide_as
from verdictd.model.scorer import Model
from verdictd.policy.profile import Profile
from verdictd.policy.requests import Request
from verdictd.policy.rules import Policy
from verdictd.quality.maths.confusion import Confusion
from verdictd.training.dataset import MODEL_LABELLED, Dataset, TooFewLabelsError
from verdictd.training.inputs import Notice
from verdictd.training.scorecard import Scorecard
from verdictd.urls.canonical import Url

#: `block` counts BLOCK; `warn` counts WARN or BLOCK.
Level = Literal["block", "warn"]
LEVELS: tuple[Level, ...] = ("block", "warn")

BATCH = 256
_TIMED_BATCHES = 8
_TIMED_ROUNDS = 7


@dataclass(frozen=True, eq=False)
class Judged:
    """What the engine said of each row."""

    snapshot: Snapshot
    profile: Profile
    data: Dataset
    #: Indices into `VERDICTS`.
    verdicts: NDArray[np.int8]
    #: Indices into `CLASSES`: the decision's category, or benign.
    categories: NDArray[np.int8]
    #: A column for each of `CATEGORIES`.
    scores: NDArray[np.float64]

    def predicted(self, level: Level) -> NDArray[np.int8]:
        return np.where(self.verdicts >= VERDICTS.index(level.upper()), self.categories, np.int8(0))

    def matrix(self, level: Level) -> Confusion:
        return Confusion.of(CLASSES, self.data.labels, self.predicted(level))

    @property
    def enabled(self) -> tuple[str, ...]:
        return self.profile.enabled

    @cached_property
    def top_scores(self) -> NDArray[np.float64]:
        """The highest of the categories that are switched on."""
        top: NDArray[np.float64] = self.scores[:, np.isin(CATEGORIES, self.enabled)].max(1)
        return top

    def scorecard(self, data_name: str, microseconds: float) -> Scorecard:
        version, confusion = self.snapshot.model.version, self.matrix("block").cells.astype(int).tolist()
        return Scorecard(version, time.time(), data_name, self.data.fingerprint, confusion, microseconds)


def fit_to_judge(data: Dataset, enabled: Sequence[str], notice: Notice) -> Dataset:
    """Without the rows that can count in no figure."""
    if not enabled:
        raise UserError("the policy switches every category off, so there is nothing to judge")
    off = ~np.isin(data.labels, [CLASSES.index(name) for name in ("benign", *enabled)])
    written = np.array([source == MODEL_LABELLED for source in data.sources], bool)
    for rows, why in ((off, "the policy switches their category off"), (written, "they are model-labelled")):
        if rows.any():
            notice(f"Rows left out since {why}: {rows.sum():,}")
    if (off | written).all():
        raise TooFewLabelsError("too few labels: no row is left to judge by")
    return data.take(~(off | written)) if (off | written).any() else data


def judge(snapshot: Snapshot, data: Dataset, profile: Profile | None = None) -> Judged:
    """Under the top level, unless a profile is given. The snapshot's policy must be `without_rules`."""
    profile = profile or snapshot.policy.top_level
    verdicts, categories = np.zeros(len(data), np.int8), np.zeros(len(data), np.int8)
    scores = np.zeros((len(data), len(CATEGORIES)))
    for start in range(0, len(data), BATCH):
        requests = [Request(text_of(url)) for url in data.urls[start : start + BATCH]]
        for row, decision in enumerate(decide_as(snapshot, requests, [profile] * len(requests), 0), start):
            if isinstance(decision, UserError):
                raise decision
            verdicts[row] = VERDICTS.index(decision.verdict)
            categories[row] = CLASSES.index(decision.category or "benign")
            scores[row] = decision.scores or 0
    return Judged(snapshot, profile, data, verdicts, categories, scores)


def threshold_sets(policy: Policy) -> list[Profile]:
    """The top level's, and those of each group that differs, outside its schedules. Nothing else is kept."""
    distinct: dict[object, Profile] = {}
    for profile in policy.groups.profiles_with(policy.groups.top.place):
        bands = tuple((n, profile.treatments[n].block, profile.treatments[n].warn) for n in profile.enabled)
        if bands:
            distinct.setdefault(
                bands, Profile(profile.group, categories=profile.categories, treatments=profile.treatments)
            )
    return list(distinct.values())


def text_of(url: Url) -> str:
    """With its query, in which the engine looks for a wrapped URL."""
    return (f"{url.redacted}?{url.query}" if url.query else url.redacted)[:MAX_URL_BYTES]


def sample_batches(data: Dataset) -> list[list[Url]]:
    """Full batches, drawn evenly from the whole data set."""
    rows = np.linspace(0, len(data) - 1, _TIMED_BATCHES * BATCH, dtype=int).reshape(BATCH, -1).T
    return [[data.urls[row] for row in batch] for batch in rows.tolist()]


def scoring_microseconds(models: Sequence[Model], data: Dataset) -> list[float]:
    """For one URL. CPU time, the models in turns and each batch at its best, so load matters little."""
    batches = sample_batches(data)
    seconds = np.zeros((_TIMED_ROUNDS, len(batches), len(models)))
    for turn, batch, model in np.ndindex(seconds.shape):
        start = time.thread_time()
        models[model].score(batches[batch])
        seconds[turn, batch, model] = time.thread_time() - start
    return [float(best) for best in seconds.min(0).mean(0) * 1e6 / BATCH]
