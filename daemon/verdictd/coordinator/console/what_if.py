"""This module says what another threshold would have done to the decisions that have labels."""

import asyncio
from collections.abc import Mapping
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from verdictd.policy.profile import Profile, Treatment
from verdictd.quality.maths.confusion import ANY, BENIGN, Confusion, Counts
from verdictd.quality.maths.figures import Evidence
from verdictd.quality.maths.labels import Label, LabelledScores, Source, predicted_class
from verdictd.quality.service import QualityService

_MOST_EXAMPLES = 4


class Shift(NamedTuple):
    """These decisions, all of one kind, would change sides."""

    harmful: bool
    #: They are flagged at the new threshold, and not now; or else the other way round.
    flagged: bool
    #: The labels stand for so many decisions.
    weight: float
    labels: int
    examples: list[tuple[Label, float]]


class WhatIf(NamedTuple):
    now: Counts
    then: Counts
    #: This is `then`, unweighted.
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
    """Gives 1, which no score reaches, for a category that is switched off."""
    treatments = {name: profile.treatments[name] for name in profile.categories}
    return {name: getattr(each, level) if each.enabled else 1.0 for name, each in treatments.items()}


def what_if(labelled: LabelledScores, profile: Profile, level: str, target: str, threshold: float) -> WhatIf:
    """Moves one category's threshold, or those of all that are on. What a list decided stays as it was."""
    current = thresholds_of(profile, level)
    moved = current | dict.fromkeys(profile.enabled if target == ANY else [target], threshold)
    now, then = (_predicted(labelled, profile, level, thresholds) for thresholds in (current, moved))
    scores, shifts = labelled.scores(target), []
    for harmful, flagged in product((False, True), (True, False)):
        changed = ((then != BENIGN) == flagged) & ((now != BENIGN) != flagged)
        if len(rows := np.flatnonzero(changed & ((labelled.names != BENIGN) == harmful))):
            heaviest = rows[np.argsort(-labelled.weights[rows], kind="stable")][:200].tolist()
            examples = {labelled.labels[n].url: (labelled.labels[n], float(scores[n])) for n in heaviest}
            weight = float(labelled.weights[rows].sum())
            shifts.append(Shift(harmful, flagged, weight, len(rows), [*examples.values()][:_MOST_EXAMPLES]))
    before, after, raw = (
        Confusion.of_names([BENIGN], labelled.names.tolist(), predicted.tolist(), weights).counts(target)
        for predicted, weights in ((now, labelled.weights), (then, labelled.weights), (then, None))
    )
    return WhatIf(before, after, raw, shifts)


def _predicted(
    labelled: LabelledScores, profile: Profile, level: str, thresholds: Mapping[str, float]
) -> NDArray[np.str_]:
    """Switches every category on, so that the slider can try one that is off for all but some group."""
    treatments = dict.fromkeys(profile.categories, Treatment())
    moved = Profile(categories=profile.categories, treatments=treatments).with_thresholds(thresholds)
    _, columns = moved.judge_rows(np.column_stack([labelled.scores(name) for name in profile.categories]))
    listed = [predicted_class(each.served.verdict, each.served.category, level) for each in labelled.labels]
    return np.where(
        labelled.by_model, np.array([BENIGN, *profile.categories])[columns + 1], np.array(listed, str)
    )
