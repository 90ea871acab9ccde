"""An evaluation holds all that `verdictd evaluate` finds. Its fields are the keys of the JSON."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

import numpy as np
import orjson

from verdictd.base.vocabulary import VERDICTS
from verdictd.engine.deciding import decide_top_level
from verdictd.model.scorer import ModelInfo
from verdictd.quality.maths.confusion import ANY, members
from verdictd.quality.maths.curves import Curve
from verdictd.quality.maths.intervals import Estimate
from verdictd.training.dataset import Dataset
from verdictd.training.figures import Calibration, Figures, Mask, share
from verdictd.training.judging import BATCH, LEVELS, Judged, Level, sample_batches, scoring_time, text_of

_WORST_SHOWN = 15
_POPULAR_RANK = 20_000
_MAX_SOURCES = 100
_MAX_URL_SHOWN = 200


@dataclass(frozen=True)
class DataSummary:
    name: str
    fingerprint: str
    rows: int
    sites: int
    counts: dict[str, int]


@dataclass(frozen=True)
class CurvePoints:
    roc_auc: float
    average_precision: float
    thresholds: list[float]
    recall: list[float]
    false_positive_rate: list[float]
    precision: list[float]

    @classmethod
    def of(cls, curve: Curve) -> Self:
        few = curve.thinned()
        points = few.thresholds, few.recall, few.false_positive_rate, few.precision
        return cls(curve.roc_auc, curve.average_precision, *(each.tolist() for each in points))


@dataclass(frozen=True)
class Latency:
    """These are microseconds a URL. The engine's figures include parsing, and no HTTP."""

    model_batched: float
    engine_batched: float
    engine_single_median: float
    engine_single_p99: float

    @classmethod
    def of(cls, judged: Judged) -> Self:
        def timed(texts: list[str]) -> float:
            start = time.thread_time()
            decide_top_level(judged.snapshot, texts, 0)
            return (time.thread_time() - start) * 1e6 / len(texts)

        batches = [list(map(text_of, batch)) for batch in sample_batches(judged.data)]
        batched = np.min([list(map(timed, batches)) for _ in range(3)], axis=0).mean()
        singles = np.percentile([timed([text]) for batch in batches[:4] for text in batch], [50, 99]).tolist()
        return cls(scoring_time([judged.snapshot.model], judged.data)[0], float(batched), *singles)


@dataclass(frozen=True)
class Slice:
    name: str
    benign: int
    harmful: int
    false_positive_rate: dict[Level, Estimate]
    caught: dict[Level, Estimate]

    @classmethod
    def of(cls, name: str, rows: Mask, judged: Judged) -> Self:
        good, bad = rows & (judged.data.labels == 0), rows & (judged.data.labels > 0)
        refused, sites = {level: judged.predicted(level) > 0 for level in LEVELS}, judged.data.site_numbers
        wrong, caught = (
            {level: share(refused[level], side, sites) for level in LEVELS} for side in (good, bad)
        )
        return cls(name, int(good.sum()), int(bad.sum()), wrong, caught)


@dataclass(frozen=True)
class Mistake:
    url: str
    label: str
    verdict: str
    #: This category has the highest score.
    category: str
    score: float
    source: str


@dataclass(frozen=True)
class Evaluation:
    format: int
    at: str
    model: str
    model_info: ModelInfo
    data: DataSummary
    #: Only the categories that are switched on are here.
    thresholds: dict[str, dict[Level, float]]
    harm_share: float
    levels: dict[Level, Figures]
    #: A category's score is set against all other labels; `any` sets the highest score against benign.
    curves: dict[str, CurvePoints]
    calibration: Calibration
    latency: Latency
    slices: list[Slice]
    sources: list[Slice]
    wrongly_refused: list[Mistake]
    missed: list[Mistake]

    def to_json(self) -> bytes:
        options = orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE
        return orjson.dumps(self, default=Estimate._asdict, option=options)


def evaluate(judged: Judged, data_name: str, harm_share: float) -> Evaluation:
    data, model, treatments = judged.data, judged.snapshot.model, judged.profile.treatments
    sites, harmful, allowed = data.site_numbers, data.labels > 0, judged.verdicts == 0
    scores = {name: judged.scores_of(name) for name in judged.enabled}
    batches = (data.urls[start : start + BATCH] for start in range(0, len(data), BATCH))
    probabilities = np.concatenate([model.probabilities(batch).max(1) for batch in batches])
    local = np.array([url.is_local for url in data.urls])
    probabilities[local] = 0  # the engine doesn't ask the model about them
    return Evaluation(
        format=1,
        at=datetime.now(UTC).isoformat(timespec="seconds"),
        model=model.version,
        model_info=model.info,
        data=DataSummary(data_name, data.fingerprint, len(data), int(sites.max()) + 1, data.counts),
        thresholds={
            name: {"block": treatments[name].block, "warn": treatments[name].warn} for name in scores
        },
        harm_share=harm_share,
        levels={level: judged.figures(level, harm_share) for level in LEVELS},
        curves={
            name: CurvePoints.of(Curve.of(members(data.classes, name)[data.labels], values))
            for name, values in (scores | {ANY: judged.top_scores}).items()
        },
        calibration=Calibration.of(harmful, probabilities, judged.top_scores, sites),
        latency=Latency.of(judged),
        slices=[Slice.of(name, rows, judged) for name, rows in _kinds(data) if rows.any()],
        sources=[Slice.of(name, rows, judged) for name, rows in _sources(data)],
        wrongly_refused=_worst(judged, ~harmful & ~allowed, sign=-1),
        missed=_worst(judged, harmful & allowed & ~local, sign=1),
    )


def _kinds(data: Dataset) -> Iterator[tuple[str, Mask]]:
    has_path = np.array([bool(url.path) for url in data.urls])
    yield "bare hosts", ~has_path
    yield "with a path", has_path
    yield "IP addresses", np.array([url.address is not None for url in data.urls])
    yield f"sites ranked up to {_POPULAR_RANK:,}", (data.ranks > 0) & (data.ranks <= _POPULAR_RANK)


def _sources(data: Dataset) -> Iterator[tuple[str, Mask]]:
    """Yields the largest first."""
    sources = np.array(data.sources, object)
    return ((name, sources == name) for name, _ in Counter(data.sources).most_common(_MAX_SOURCES))


def _worst(judged: Judged, wrong: Mask, sign: int) -> list[Mistake]:
    """Returns the most confident mistakes, one to a site."""
    data, rows = judged.data, np.flatnonzero(wrong)
    rows = rows[np.argsort(sign * judged.top_scores[rows], kind="stable")]
    firsts = np.sort(np.unique(data.site_numbers[rows], return_index=True)[1])
    return [
        Mistake(
            url=data.urls[row].redacted.partition("://")[2].removesuffix("/")[:_MAX_URL_SHOWN],
            label=data.classes[data.labels[row]],
            verdict=VERDICTS[judged.verdicts[row]],
            category=max(judged.enabled, key=lambda name: judged.scores_of(name)[row]),
            score=float(judged.top_scores[row]),
            source=data.sources[row],
        )
        for row in rows[firsts[:_WORST_SHOWN]].tolist()
    ]
