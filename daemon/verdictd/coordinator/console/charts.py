"""This module turns curves into coordinates for the templates' inline SVG. Both axes run from 0 to 1."""

from typing import NamedTuple

import numpy as np

from verdictd.quality.maths.curves import Curve, Floats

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
    """Returns none unless there are both harmful and benign labels."""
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
