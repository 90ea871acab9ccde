"""This module builds the JSON of `GET /v1/quality`. An undefined ratio is NaN here, and null on the wire."""

from collections.abc import Mapping, Sequence
from typing import Any

from verdictd.quality.maths.confusion import BENIGN, Counts
from verdictd.quality.maths.figures import RATIOS, SPLITS, Evidence, Figure
from verdictd.quality.maths.labels import LEVELS, SOURCES, STATUSES, WINDOWS, labels_for
from verdictd.quality.maths.shadow import ShadowEvidence
from verdictd.quality.readings import Areas, Readings

Json = dict[str, Any]


def document(readings: Readings, labels: Sequence[str]) -> Json:
    """`labels` are those that the daemon takes now."""
    evidence, areas = readings.evidence, readings.areas
    return {
        "labels": labels,
        "classes": (BENIGN, *next(iter(evidence.values())).categories),
        **{s: {w: _period(evidence[s, w], areas.get((s, w), {})) for w in WINDOWS} for s in SOURCES},
        "audit_waiting": readings.waiting,
        "drift": readings.drift and readings.drift._asdict(),
        "shadow": readings.shadow and _shadow(readings.shadow),
    }


def _period(evidence: Evidence, areas: Areas) -> Json:
    splits = {
        f"by_{part}": {name: _evidence(own) for name, own in evidence.split(part).items()} for part in SPLITS
    }
    return {**_evidence(evidence), "areas": areas, **splits}


def _evidence(evidence: Evidence) -> Json:
    return {
        "labels": evidence.labels,
        "labels_by_label": dict.fromkeys(labels_for(evidence.categories), 0) | evidence.labels_by("label"),
        "labels_by_standing": dict.fromkeys(STATUSES, 0) | evidence.labels_by("shown_status"),
        **{
            name: {
                "categories": {target: _figure(figure) for target, figure in level.figures.items()},
                "confusion": level.confusion.cells.tolist(),
                **level.summaries,
            }
            for name, level in evidence.levels.items()
        },
    }


def _figure(figure: Figure) -> Json:
    ratios = {name: getattr(figure, name)._asdict() for name in RATIOS}
    return {**ratios, "f1": figure.f1, "counts": figure.counts._asdict(), "labels": figure.labels._asdict()}


def _shadow(shadow: ShadowEvidence) -> Json:
    return {
        "version": shadow.version,
        "active": shadow.active,
        "compared": shadow.compared,
        "disagreement": shadow.disagreement,
        "newly_blocked": shadow.newly_blocked,
        "no_longer_blocked": shadow.no_longer_blocked,
        **{
            source: {
                "labels": trial.labels,
                **{
                    level: {target: _sides(*trial.counts(target, level)) for target in trial.targets}
                    for level in LEVELS
                },
            }
            for source, trial in shadow.trials.items()
        },
    }


def _sides(active: Counts, candidate: Counts) -> Mapping[str, Json]:
    sides = {"active": active, "candidate": candidate}
    return {side: {name: getattr(counts, name) for name in RATIOS} for side, counts in sides.items()}
