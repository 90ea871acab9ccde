"""The latest figures are read from the database on a thread, so that a scrape never has to.

Every replica reads the same tables, and so shows the same figures.
"""

from collections.abc import Hashable, Mapping
from datetime import datetime

import numpy as np
import sqlalchemy as sa

from verdictd.engine.deciding import Snapshot
from verdictd.model.scorer import Model
from verdictd.quality.intake import REVISIONS
from verdictd.quality.maths.confusion import ANY
from verdictd.quality.maths.drift import Drift
from verdictd.quality.maths.figures import Evidence, covered_categories
from verdictd.quality.maths.labels import SOURCES, WINDOWS, LabelledScores, Source
from verdictd.quality.maths.sampling import HOUR
from verdictd.quality.maths.shadow import ShadowEvidence, compare_labelled
from verdictd.quality.tables.audit import count_waiting
from verdictd.quality.tables.drift import read_drift
from verdictd.quality.tables.evidence import last_label_time, read_evidence, read_scores
from verdictd.quality.tables.shadow import put_trials, shadow_evidence
from verdictd.store.database import Database
from verdictd.store.documents import read_document

#: With no new label, figures still move as the windows slide, and the audit's as traffic changes its weights.
_STALE_SECONDS: dict[Source, int] = {"feedback": 60, "audit": 5}
_MOST_TRIAL_LABELS = 5000


#: The areas under both curves are kept for each target.
Areas = dict[str, dict[str, float]]


class Readings:
    """Each attribute is replaced whole, so the event loop may read it while a thread refreshes it."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._stamps: dict[tuple[str, str], Hashable] = {}
        #: These two are by source and window. All the evidence covers the same categories.
        self.evidence: Mapping[tuple[Source, str], Evidence] = {}
        self.areas: Mapping[tuple[Source, str], Areas] = {}
        self.last_label: Mapping[str, float | None] = {}
        self.waiting: int | None = None
        self.drift: Drift | None = None
        self.shadow: ShadowEvidence | None = None
        #: The figures were last known to be those of the database at this time.
        self.checked_at = 0.0

    def read_figures(self, snapshot: Snapshot, now: float) -> None:
        """This is quick, however many labels there are."""
        evidence = dict(self.evidence)
        stamps: dict[tuple[str, str], Hashable] = {}
        with self._database.read() as connection:
            for source in SOURCES:
                stamp = read_document(connection, REVISIONS[source]), now // _STALE_SECONDS[source]
                if self._stamps.get(("figures", source)) != stamp:
                    for window, seconds in WINDOWS.items():
                        evidence[source, window] = read_evidence(connection, source, now - seconds)
                    self.last_label = {**self.last_label, source: last_label_time(connection, source)}
                    stamps["figures", source] = stamp
        categories = covered_categories(
            snapshot.model.categories, snapshot.policy.categories, evidence.values()
        )
        self.evidence = {key: each.covering(categories) for key, each in evidence.items()}
        self._stamps.update(stamps)
        self.checked_at = now

    def read_traffic(self, active: Model, oldest: float, now: float) -> None:
        with self._database.read() as connection:
            self.waiting = count_waiting(connection, oldest)
            self.drift = read_drift(connection, active, int(now // HOUR))

    def read_areas(self, active: Model, now: float) -> None:
        with self._database.read() as connection:
            for source in SOURCES:
                stamp = read_document(connection, REVISIONS[source]), active.categories, now // 300
                if self._stamps.get(("areas", source)) != stamp:
                    self.areas = {**self.areas, **_areas(connection, source, active, now)}
                    self._stamps["areas", source] = stamp

    def read_shadow(self, snapshot: Snapshot, candidate: Model | None, now: float) -> None:
        """Tries both models on the labels again, if either they or the labels have changed."""
        if candidate is None:
            self.shadow = None
            return
        active, policy = snapshot.model, snapshot.policy
        with self._database.read() as connection:
            revisions = [read_document(connection, name) for name in REVISIONS.values()]
            stamp = *revisions, candidate.version, active.version, policy.version, now // HOUR
            stale = self._stamps.get(("trials", "")) != stamp
            labelled = {
                source: _trial_labels(connection, source, candidate, now) for source in SOURCES if stale
            }
        if stale:
            trials = {
                s: compare_labelled(active, candidate, policy, v) for s, v in labelled.items() if v.labels
            }
            with self._database.write() as connection:
                put_trials(connection, candidate.version, active.version, trials, now)
            self._stamps["trials", ""] = stamp
        with self._database.read() as connection:
            self.shadow = shadow_evidence(connection, candidate.version, active.version)


def _areas(
    connection: sa.Connection, source: Source, active: Model, now: float
) -> dict[tuple[Source, str], Areas]:
    areas = {}
    for window, seconds in WINDOWS.items():
        labelled = read_scores(connection, source, now - seconds)
        curves = {target: labelled.curve(target) for target in (*active.categories, ANY)}
        areas[source, window] = {
            target: {"roc_auc": curve.roc_auc, "average_precision": curve.average_precision}
            for target, curve in curves.items()
        }
    return areas


def _trial_labels(connection: sa.Connection, source: Source, candidate: Model, now: float) -> LabelledScores:
    """Feedback from before the candidate was trained is left out: it may have learnt those very labels."""
    start = now - max(WINDOWS.values())
    if source == "audit":
        return read_scores(connection, source, start)
    trained_at = datetime.fromisoformat(candidate.info.trained_at).timestamp()
    labels = read_scores(connection, source, max(start, trained_at), most=_MOST_TRIAL_LABELS).labels
    unseen = [label for label in labels if label.at >= trained_at]
    return LabelledScores(unseen, np.ones(len(unseen)))
