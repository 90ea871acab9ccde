"""What another threshold would have done to the decisions that have labels."""

import asyncio
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from verdictd.base.vocabulary import CATEGORIES, CLASSES
from verdictd.policy.profile import Profile
from verdictd.quality.maths.confusion import ANY, Confusion, Counts
from verdictd.quality.maths.figures import Evidence
from verdictd.quality.maths.labels import LEVELS, Label, LabelledScores, Source
from verdictd.quality.service import QualityService

_MOST_EXAMPLES = 4


class Shift(NamedTuple):
    """Decisions of one kind that would change sides."""

    harmful: bool
    #: Flagged at the new threshold, and not now; or else the other way round.
    flagged: bool
    #: How many decisions the labels stand for.
    weight: float
    labels: int
    examples: list[tuple[Label, float]]


class WhatIf(NamedTuple):
    now: Counts
    then: Counts
    #: `then`, unweighted.
    labels: Counts
    shifts: list[Shift]


class ScoreCache:
    """The slider asks many times a second, and scores are slow to read where there are many labels."""

    def __init__(self, quality: QualityService) -> None:
        self._quality, self._turn = quality, asyncio.Lock()
        self._kept: tuple[Evidence, LabelledScores] | None = None

    async def get(self, source: Source, window: str) -> tuple[Evidence, LabelledScores]:
        async with self._turn:
            evidence = await self._quality.evidence(source, window)
            if self._kept is None or self._kept[0] is not evidence:
                self._kept = evidence, await self._quality.labelled_scores(source, window)
            return self._kept


def thresholds_of(profile: Profile, level: str) -> dict[str, float]:
    """1, which no score reaches, for a category that is switched off."""
    treatments = {name: profile.treatments[name] for name in CATEGORIES}
    return {name: getattr(each, level) if each.enabled else 1.0 for name, each in treatments.items()}


def what_if(labelled: LabelledScores, profile: Profile, level: str, target: str, threshold: float) -> WhatIf:
    """Moves one category's threshold, or those of all that are on. What a list decided stays as it was."""
    current = thresholds_of(profile, level)
    moved = current | dict.fromkeys(profile.enabled if target == ANY else [target], threshold)
    listed = _listed(labelled, level)
    now, then = (np.where(labelled.by_model, _predicted(labelled, each), listed) for each in (current, moved))
    highest = labelled.scores.max(1) if target == ANY else labelled.scores[:, CATEGORIES.index(target)]
    shifts = []
    for harmful in (False, True):
        for flagged in (True, False):
            changed = ((then > 0) == flagged) & ((now > 0) != flagged) & ((labelled.actual > 0) == harmful)
            if len(rows := np.flatnonzero(changed)):
                heaviest = rows[np.argsort(-labelled.weights[rows], kind="stable")][:200].tolist()
                examples = {labelled.labels[n].url: (labelled.labels[n], float(highest[n])) for n in heaviest}
                weight = float(labelled.weights[rows].sum())
                shifts.append(
                    Shift(harmful, flagged, weight, len(rows), [*examples.values()][:_MOST_EXAMPLES])
                )
    sides = (now, labelled.weights), (then, labelled.weights), (then, None)
    before, after, raw = (Confusion.of(CLASSES, labelled.actual, *side).counts(target) for side in sides)
    return WhatIf(before, after, raw, shifts)


def _predicted(labelled: LabelledScores, thresholds: Mapping[str, float]) -> NDArray[np.intp]:
    """Indexes into `CLASSES`. A score of 0 is that of a category that was off for the client."""
    reached = (labelled.scores >= np.array([thresholds[name] for name in CATEGORIES])) * labelled.scores
    return np.where(reached.any(1), reached.argmax(1) + 1, 0)


def _listed(labelled: LabelledScores, level: str) -> NDArray[np.intp]:
    served = (label.served for label in labelled.labels)
    classes = (each.category if each.verdict in LEVELS[level] else "benign" for each in served)
    return np.fromiter(map(CLASSES.index, classes), np.intp, len(labelled.labels))
