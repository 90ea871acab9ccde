"""The latest figures, read from the database on a thread so that a scrape never has to.

Every replica reads the same tables, and so shows the same figures.
"""

from collections.abc import Hashable, Mapping
from datetime import datetime
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from verdictd.engine.deciding import Snapshot
from verdictd.model.scorer import Model
from verdictd.quality.intake import REVISIONS
from verdictd.quality.maths.confusion import TARGETS
from verdictd.quality.maths.drift import Drift
from verdictd.quality.maths.figures import Evidence
from verdictd.quality.maths.labels import SOURCES, WINDOWS, LabelledScores, Source
from verdictd.quality.maths.sampling import HOUR
from verdictd.quality.maths.shadow import ShadowEvidence, compare_labelled
from verdictd.quality.tables.audit import count_waiting, last_audit_label_time
from verdictd.quality.tables.drift import read_drift
from verdictd.quality.tables.evidence import OPEN_END, read_evidence, read_scores
from verdictd.quality.tables.labels import last_label_time
from verdictd.quality.tables.shadow import put_trials, shadow_evidence
from verdictd.store.database import Database
from verdictd.store.documents import read_document

#: With no new label, figures still move as the windows slide, and the audit's as traffic changes its weights.
_STALE_SECONDS: dict[Source, int] = {"feedback": 60, "audit": 5}
_LAST_LABEL = {"feedback": last_label_time, "audit": last_audit_label_time}
_MOST_TRIAL_LABELS = 5000


class Areas(NamedTuple):
    roc_auc: float
    average_precision: float


class Readings:
    """Each attribute is replaced whole, so the event loop may read it while a thread refreshes it."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._stamps: dict[tuple[str, str], Hashable] = {}
        #: By source and window.
        self.evidence: Mapping[tuple[Source, str], Evidence] = {}
        #: By source, window and target.
        self.areas: Mapping[tuple[Source, str, str], Areas] = {}
        self.last_label: Mapping[str, float | None] = {}
        self.waiting: int | None = None
        self.drift: Drift | None = None
        self.shadow: ShadowEvidence | None = None
        #: When the figures were last known to be those of the database.
        self.checked_at = 0.0

    def read_figures(self, now: float) -> None:
        """Quick, however many labels there are."""
        with self._database.read() as connection:
            for source in SOURCES:
                stamp = read_document(connection, REVISIONS[source]), now // _STALE_SECONDS[source]
                if self._stamps.get(("figures", source)) != stamp:
                    fresh = {
                        (source, window): read_evidence(connection, source, now - seconds, OPEN_END)
                        for window, seconds in WINDOWS.items()
                    }
                    self.last_label = {**self.last_label, source: _LAST_LABEL[source](connection)}
                    self.evidence = {**self.evidence, **fresh}
                    self._stamps["figures", source] = stamp
        self.checked_at = now

    def read_traffic(self, active: Model, oldest: float, now: float) -> None:
        with self._database.read() as connection:
            self.waiting = count_waiting(connection, oldest)
            self.drift = read_drift(connection, active.version, int(now // HOUR))

    def read_areas(self, now: float) -> None:
        with self._database.read() as connection:
            for source in SOURCES:
                stamp = read_document(connection, REVISIONS[source]), now // 300
                if self._stamps.get(("areas", source)) != stamp:
                    self.areas = {**self.areas, **_areas(connection, source, now)}
                    self._stamps["areas", source] = stamp

    def read_shadow(self, snapshot: Snapshot, candidate: Model | None, now: float) -> None:
        """Tries both models on the labels again, if either they or the labels have changed."""
        if candidate is None:
            self.shadow = None
            return
        active, profile = snapshot.model, snapshot.policy.top_level
        with self._database.read() as connection:
            revisions = [read_document(connection, name) for name in REVISIONS.values()]
            stamp = *revisions, candidate.version, active.version, snapshot.policy.version, now // HOUR
            stale = self._stamps.get(("trials", "")) != stamp
            labelled = {
                source: _trial_labels(connection, source, candidate, now) for source in SOURCES if stale
            }
        if stale:
            trials = {
                s: compare_labelled(active, candidate, profile, v) for s, v in labelled.items() if v.labels
            }
            with self._database.write() as connection:
                put_trials(self._database, connection, candidate.version, active.version, trials, now)
            self._stamps["trials", ""] = stamp
        with self._database.read() as connection:
            self.shadow = shadow_evidence(connection, candidate.version, active.version)


def _areas(connection: sa.Connection, source: Source, now: float) -> dict[tuple[Source, str, str], Areas]:
    areas = {}
    for window, seconds in WINDOWS.items():
        labelled = read_scores(connection, source, now - seconds, OPEN_END)
        for target in TARGETS:
            curve = labelled.curve(target)
            areas[source, window, target] = Areas(curve.roc_auc, curve.average_precision)
    return areas


def _trial_labels(connection: sa.Connection, source: Source, candidate: Model, now: float) -> LabelledScores:
    """Feedback from before the candidate was trained is left out: it may have learnt those very labels."""
    start = now - max(WINDOWS.values())
    if source == "audit":
        return read_scores(connection, source, start, OPEN_END)
    trained_at = datetime.fromisoformat(candidate.info.trained_at).timestamp()
    labels = read_scores(connection, source, max(start, trained_at), OPEN_END, _MOST_TRIAL_LABELS).labels
    unseen = [label for label in labels if label.at >= trained_at]
    return LabelledScores(unseen, np.ones(len(unseen)))
