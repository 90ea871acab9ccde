"""This module gives the readings as Prometheus gauges. An undefined ratio is left out.

All replicas of one database export the same values, so a query takes their `max`, never their `sum`.
"""

import math
from collections.abc import Iterator
from itertools import product

from prometheus_client.core import GaugeMetricFamily, Metric

from verdictd.quality.maths.confusion import Counts
from verdictd.quality.maths.drift import Drift
from verdictd.quality.maths.figures import RATIOS, Evidence
from verdictd.quality.maths.labels import LEVELS, STATUSES
from verdictd.quality.maths.shadow import ShadowEvidence
from verdictd.quality.readings import Readings

#: A larger confusion matrix is mostly zeros, which are left out.
_MOST_CATEGORIES_WITH_ZEROS = 8

#: A sample is a name from `HELP`, its labels, and the value.
_Sample = tuple[str, dict[str, str], float]

#: The names go without `verdictd_`.
HELP = {
    "precision": "Share of flagged decisions that were right.",
    "recall": "Share of harmful decisions that were flagged.",
    "false_positive_rate": "Share of the other decisions that were flagged.",
    **{
        f"{name}_{end}": f"The {end} end of its 95% interval."
        for name in RATIOS
        for end in ("lower", "upper")
    },
    "f1": "Harmonic mean of precision and recall.",
    "outcomes": "The tp, fp, fn and tn behind each ratio. The audit's are weighted to stand for all traffic.",
    "outcome_labels": "The labels behind each of verdictd_outcomes.",
    "confusion": "Decisions by actual and predicted class. The audit's are weighted.",
    "accuracy": "Share of decisions whose predicted class is the actual one.",
    "macro_f1": "Mean F1 of the classes.",
    "weighted_f1": "Mean F1 of the classes, weighted by their sizes.",
    "labels": "Labels in the window. Only those whose standing is counted enter a ratio.",
    "last_label_timestamp_seconds": "When the latest label arrived; 0 if none ever did.",
    "roc_auc": "Area under the ROC curve of the scores that were served.",
    "average_precision": "Area under the precision-recall curve of the scores that were served.",
    "audit_waiting": "Sampled decisions that wait for a label.",
    "quality_checked_timestamp_seconds": "When these figures were last checked against the database.",
    "drift_reference_ready": "1 once the model has enough of a past here for drift to be detected.",
    "drift_psi": "Population stability index of the last 24 hours against the reference.",
    "drift_detected": "1 while the signal has shifted by a lot, and by more than chance.",
    "drift_verdict_share": "Each verdict's share of the last 24 hours, and of the reference.",
    "shadow_info": "The candidate that runs in the shadow, and the model that it is compared with.",
    "shadow_compared_decisions": "Live decisions that the candidate has scored.",
    "shadow_disagreement": "Share of the model's decisions whose verdict the candidate would change.",
    "shadow_verdicts": "The model's decisions, estimated, by its verdict and the candidate's.",
    "shadow_labels": "Labels that both models were tried on.",
    **{f"shadow_{name}": "Of each model alone, on the same labelled URLs." for name in RATIOS},
}


def families(readings: Readings) -> list[Metric]:
    found: dict[str, Metric] = {}
    for name, labels, value in _samples(readings):
        if not math.isnan(value):
            if name not in found:
                found[name] = GaugeMetricFamily(f"verdictd_{name}", HELP[name])
            found[name].add_sample(f"verdictd_{name}", labels, value)
    return list(found.values())


def _samples(readings: Readings) -> Iterator[_Sample]:
    yield "quality_checked_timestamp_seconds", {}, readings.checked_at
    for (source, window), evidence in readings.evidence.items():
        yield from _of_evidence(evidence, {"source": source, "window": window})
    for (source, window), by_target in readings.areas.items():
        for target, areas in by_target.items():
            labels = {"category": target, "source": source, "window": window}
            yield from ((name, labels, area) for name, area in areas.items())
    for name, at in readings.last_label.items():
        yield "last_label_timestamp_seconds", {"source": name}, at or 0
    if readings.waiting is not None:
        yield "audit_waiting", {}, readings.waiting
    if readings.drift:
        yield from _of_drift(readings.drift)
    if readings.shadow:
        yield from _of_shadow(readings.shadow)


def _of_evidence(evidence: Evidence, period: dict[str, str]) -> Iterator[_Sample]:
    statuses = evidence.labels_by("shown_status")
    for status in STATUSES:
        yield "labels", {**period, "standing": status}, statuses[status]
    for name, level in evidence.levels.items() if statuses else ():
        where = {**period, "level": name}
        for summary, value in level.summaries.items():
            yield summary, where, value
        classes = level.confusion.classes
        for (actual, predicted), value in zip(
            product(classes, classes), level.confusion.cells.flat, strict=True
        ):
            if value or len(evidence.categories) <= _MOST_CATEGORIES_WITH_ZEROS:
                yield "confusion", {**where, "actual": actual, "predicted": predicted}, float(value)
        for target, figure in level.figures.items():
            labels = {**where, "category": target}
            yield "f1", labels, figure.f1
            for ratio in RATIOS:
                for end, value in zip(("", "_lower", "_upper"), getattr(figure, ratio)[:3], strict=True):
                    yield ratio + end, labels, value
            for outcome, weighted, raw in zip(Counts._fields, figure.counts, figure.labels, strict=True):
                yield "outcomes", {**labels, "outcome": outcome}, weighted
                yield "outcome_labels", {**labels, "outcome": outcome}, raw


def _of_drift(drift: Drift) -> Iterator[_Sample]:
    yield "drift_reference_ready", {}, drift.ready
    for signal, psi in drift.psi.items():
        yield "drift_psi", {"signal": signal}, psi
        yield "drift_detected", {"signal": signal}, drift.detected[signal]
    for period, shares in (("current", drift.current), ("reference", drift.reference)):
        for verdict, share in shares.items():
            yield "drift_verdict_share", {"period": period, "verdict": verdict}, share


def _of_shadow(shadow: ShadowEvidence) -> Iterator[_Sample]:
    yield "shadow_info", {"version": shadow.version, "active": shadow.active}, 1
    yield "shadow_compared_decisions", {}, shadow.compared
    yield "shadow_disagreement", {}, shadow.disagreement
    for pair, decisions in shadow.traffic.items():
        yield "shadow_verdicts", pair._asdict(), decisions
    for source, trial in shadow.trials.items():
        yield "shadow_labels", {"source": source}, trial.labels
        for level in LEVELS:
            for target in trial.targets:
                for model, counts in zip(("active", "candidate"), trial.counts(target, level), strict=True):
                    labels = {"category": target, "level": level, "model": model, "source": source}
                    yield from ((f"shadow_{name}", labels, getattr(counts, name)) for name in RATIOS)
