"""The readings as the JSON of `GET /v1/quality`. An undefined ratio is NaN here, and null on the wire."""

from collections.abc import Mapping
from typing import Any

from verdictd.base.vocabulary import CLASSES, LABELS
from verdictd.quality.maths.confusion import TARGETS, Counts
from verdictd.quality.maths.figures import RATIOS, SPLITS, Evidence, Figure
from verdictd.quality.maths.labels import LEVELS, SOURCES, STANDINGS, WINDOWS, Source
from verdictd.quality.maths.shadow import ShadowEvidence
from verdictd.quality.readings import Readings

Json = dict[str, Any]


def document(readings: Readings) -> Json:
    return {
        "classes": CLASSES,
        **{source: {window: _period(readings, source, window) for window in WINDOWS} for source in SOURCES},
        "audit_waiting": readings.waiting,
        "drift": readings.drift and readings.drift._asdict(),
        "shadow": readings.shadow and _shadow(readings.shadow),
    }


def _period(readings: Readings, source: Source, window: str) -> Json:
    evidence = readings.evidence[source, window]
    areas = {t: found._asdict() for t in TARGETS if (found := readings.areas.get((source, window, t)))}
    splits = {
        f"by_{part}": {name: _evidence(own) for name, own in evidence.split(part).items()} for part in SPLITS
    }
    return {**_evidence(evidence), "areas": areas, **splits}


def _evidence(evidence: Evidence) -> Json:
    by_label, by_standing = evidence.labels_by("label"), evidence.labels_by("standing")
    return {
        "labels": evidence.labels,
        "labels_by_label": {name: by_label[name] for name in LABELS},
        "labels_by_standing": {name: by_standing[name] for name in STANDINGS},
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
                    level: {target: _sides(*trial.counts(target, level)) for target in TARGETS}
                    for level in LEVELS
                },
            }
            for source, trial in shadow.trials.items()
        },
    }


def _sides(active: Counts, candidate: Counts) -> Mapping[str, Json]:
    sides = {"active": active, "candidate": candidate}
    return {side: {name: getattr(counts, name) for name in RATIOS} for side, counts in sides.items()}
