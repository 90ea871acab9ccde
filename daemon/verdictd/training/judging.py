"""Puts a data set through the engine, and times a model."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from shlex import quote
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from verdictd.base.errors import UserError
from verdictd.base.vocabulary import MAX_URL_BYTES, VERDICTS
from verdictd.engine.deciding import Snapshot, decide_as
from verdictd.model.scorer import Model
from verdictd.policy.profile import Profile
from verdictd.policy.requests import Request
from verdictd.quality.maths.confusion import Confusion
from verdictd.training.dataset import Dataset, TooFewLabelsError
from verdictd.training.figures import Figures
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
    """This holds what the engine said of each row."""

    snapshot: Snapshot
    profile: Profile
    data: Dataset
    #: These index `VERDICTS`.
    verdicts: NDArray[np.int8]
    #: These index the data's classes, and give the decision's category or benign.
    categories: NDArray[np.int8]
    #: Each of the model's categories has a column.
    scores: NDArray[np.float64]

    def predicted(self, level: Level) -> NDArray[np.int8]:
        return np.where(self.verdicts >= VERDICTS.index(level.upper()), self.categories, np.int8(0))

    def matrix(self, level: Level) -> Confusion:
        return Confusion.of(self.data.classes, self.data.labels, self.predicted(level))

    def figures(self, level: Level, harm_share: float) -> Figures:
        data = self.data
        return Figures.of(data.classes, data.labels, self.predicted(level), data.site_numbers, harm_share)

    @property
    def enabled(self) -> tuple[str, ...]:
        return self.profile.enabled

    def scores_of(self, category: str) -> NDArray[np.float64]:
        return self.scores[:, self.profile.categories.index(category)]

    @cached_property
    def top_scores(self) -> NDArray[np.float64]:
        """Returns each row's highest score among the categories that are switched on."""
        top: NDArray[np.float64] = np.max(list(map(self.scores_of, self.enabled)), axis=0)
        return top

    def scorecard(self, data_name: str, microseconds: float | None = None) -> Scorecard:
        """Times the model, unless that has been done."""
        model, data, cells = self.snapshot.model, self.data, self.matrix("block").cells.astype(int).tolist()
        taken = microseconds or scoring_time([model], data)[0]
        return Scorecard(model.version, time.time(), data_name, data.fingerprint, data.classes, cells, taken)


def rows_to_judge(data: Dataset, profiles: Sequence[Profile], notice: Notice) -> Dataset:
    """Returns the rows that can count in a figure. Their classes are those of the profiles' models."""
    classes = tuple(dict.fromkeys(["benign", *(name for each in profiles for name in each.categories)]))
    enabled = {name for each in profiles for name in each.enabled}
    if not enabled:
        raise UserError("the policy switches every category off, so there is nothing to judge")
    kept = ~data.is_model_labelled
    if not kept.all():
        notice(f"Rows left out since they are model-labelled: {(~kept).sum():,}")
    for index, (name, rows) in enumerate(data.counts.items()):
        if index and rows and name not in enabled:
            why = "the policy switches it off" if name in classes else "no model here has that category"
            notice(f"Rows labelled `{name}` left out, since {why}: {rows:,}")
            if name not in classes:
                notice(f"If they belong to a category, say so, as in: --map-label {quote(f'{name}=malware')}")
            kept &= data.labels != index
    if not kept.any():
        raise TooFewLabelsError("too few labels: no row is left to judge by")
    return (data if kept.all() else data.take(kept)).with_classes(classes)


def judge(snapshot: Snapshot, data: Dataset, profile: Profile | None = None) -> Judged:
    """Uses the top level, unless a profile is given. The snapshot's policy must be `without_rules`."""
    profile = profile or snapshot.policy.top_level
    verdicts, categories = np.zeros(len(data), np.int8), np.zeros(len(data), np.int8)
    scores = np.zeros((len(data), len(profile.categories)))
    for start in range(0, len(data), BATCH):
        requests = [Request(text_of(url)) for url in data.urls[start : start + BATCH]]
        for row, decision in enumerate(decide_as(snapshot, requests, [profile] * len(requests), 0), start):
            if isinstance(decision, UserError):
                raise decision
            verdicts[row] = VERDICTS.index(decision.verdict)
            categories[row] = data.classes.index(decision.category or "benign")
            scores[row] = decision.scores or 0
    return Judged(snapshot, profile, data, verdicts, categories, scores)


def text_of(url: Url) -> str:
    """Keeps the query, in which the engine looks for a wrapped URL."""
    return (f"{url.redacted}?{url.query}" if url.query else url.redacted)[:MAX_URL_BYTES]


def sample_batches(data: Dataset) -> list[list[Url]]:
    """Returns full batches, drawn evenly from the whole data set."""
    rows = np.linspace(0, len(data) - 1, _TIMED_BATCHES * BATCH, dtype=int).reshape(BATCH, -1).T
    return [[data.urls[row] for row in batch] for batch in rows.tolist()]


def scoring_time(models: Sequence[Model], data: Dataset) -> list[float]:
    """Returns µs of CPU a URL. The models take turns and a batch's best counts, so load matters little."""
    batches = sample_batches(data)
    seconds = np.zeros((_TIMED_ROUNDS, len(batches), len(models)))
    for turn, batch, model in np.ndindex(seconds.shape):
        start = time.thread_time()
        models[model].score(batches[batch])
        seconds[turn, batch, model] = time.thread_time() - start
    return [float(best) for best in seconds.min(0).mean(0) * 1e6 / BATCH]
