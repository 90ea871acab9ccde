"""This module says what another threshold would have done to labelled decisions, in a table and on curves."""

from collections.abc import Mapping
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from verdictd.policy.profile import Profile, Treatment
from verdictd.quality.maths.confusion import ANY, BENIGN, Confusion, Counts
from verdictd.quality.maths.curves import Curve, Floats
from verdictd.quality.maths.labels import Label, LabelledScores, predicted_class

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


#: False-positive rates that matter are tiny, so their axis is logarithmic, over this many powers of ten.
_DECADES = 4
_EVEN_TICKS = [(step / 4, f"{step * 25}%") for step in range(5)]
_LOG_TICKS = [(step / _DECADES, f"{10.0 ** (step - _DECADES + 2):g}%") for step in range(_DECADES + 1)]

Point = tuple[float, float]


class Chart(NamedTuple):
    title: str
    #: The area under the curve has a name and a size.
    area: tuple[str, float]
    x_title: str
    y_title: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    points: list[Point]
    #: The policy's threshold and the slider's lie here. One that flags nothing is None.
    marks: list[Point | None]


def charts(curve: Curve, thresholds: tuple[float, float]) -> list[Chart]:
    """Gives coordinates from 0 to 1 for inline SVG, if there are both harmful and benign labels."""
    if not (curve.positives and curve.negatives):
        return []
    places = np.searchsorted(-curve.thresholds, -np.array(thresholds), side="right") - 1
    kept = np.flatnonzero(np.isin(curve.thresholds, curve.thinned().thresholds))
    kept = np.union1d(kept, places[places >= 0])

    def drawn(xs: Floats, ys: Floats) -> tuple[list[Point], list[Point | None]]:
        points = list(zip(xs[kept].tolist(), ys[kept].tolist(), strict=True))
        return points, [(float(xs[place]), float(ys[place])) if place >= 0 else None for place in places]

    rates = 1 + np.log10(curve.false_positive_rate.clip(10.0**-_DECADES)) / _DECADES
    roc = "ROC curve", ("AUC", curve.roc_auc), "False-positive rate (log scale)", "Recall"
    tradeoff = "Precision and recall", ("Average precision", curve.average_precision), "Recall", "Precision"
    return [
        Chart(*roc, _LOG_TICKS, _EVEN_TICKS, *drawn(rates, curve.recall)),
        Chart(*tradeoff, _EVEN_TICKS, _EVEN_TICKS, *drawn(curve.recall, curve.precision)),
    ]
