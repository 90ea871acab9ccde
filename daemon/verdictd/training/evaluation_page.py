"""Writes an evaluation as one HTML page with plots, which loads nothing and links to nothing."""

import base64
import io
import math
from typing import Any

import matplotlib
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from verdictd.quality.formats import decimal, interval, percent
from verdictd.quality.maths.confusion import ANY
from verdictd.training.evaluation import Evaluation
from verdictd.training.figures import restated_precision
from verdictd.training.tables import tables_of

#: Most colour-blind readers can tell these apart (Okabe and Ito).
_COLOURS = ("#0072B2", "#D55E00", "#CC79A7", "#009E73", "#E69F00", "#56B4E9")
_INK = "#1c2430"
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "font.family": "sans-serif",
    "text.parse_math": False,
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#8a94a3",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e9ee",
    "legend.edgecolor": "none",
    "legend.fontsize": 8.5,
}


def render_page(evaluation: Evaluation) -> str:
    environment = Environment(
        loader=PackageLoader("verdictd.training"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "decimal": decimal,
        "percent": percent,
        "interval": interval,
        "count": "{:,}".format,
    }
    template = environment.get_template("evaluation.html")
    return template.render(evaluation=evaluation, tables=tables_of(evaluation), plots=_plots(evaluation))


def _plots(evaluation: Evaluation) -> dict[str, str]:
    """Returns each plot as an SVG in a data URI."""
    drawings = {"roc": _roc, "precision_recall": _precision_recall, "reliability": _reliability}
    plots = {}
    with matplotlib.rc_context(_STYLE):
        for name, draw in drawings.items():
            figure, svg = Figure(figsize=(5.4, 4.1), layout="constrained"), io.BytesIO()
            draw(figure.subplots(), evaluation)
            figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Type", "Format")))
            plots[name] = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
    return plots


def _roc(axes: Axes, evaluation: Evaluation) -> None:
    """Uses a log scale: all that matters to a filter happens below one false positive in a hundred."""
    lowest = min(0.01, 1 / evaluation.data.rows)
    for number, (name, curve) in enumerate(evaluation.curves.items()):
        if not math.isnan(curve.roc_auc):
            rates = [max(rate, lowest) for rate in curve.false_positive_rate]
            axes.plot(rates, curve.recall, **_line(number, name, curve.roc_auc))
    for level, figures in evaluation.levels.items():
        found = figures.classes[ANY]
        _mark(axes, level, max(found.false_positive_rate.value, lowest), found.recall.value)
    axes.set(xscale="log", xlim=(lowest, 1), ylim=(0, 1.02), xlabel="False-positive rate", ylabel="Recall")
    axes.xaxis.set_major_formatter(FuncFormatter(lambda rate, _: f"{rate * 100:g}%"))
    axes.legend(loc="lower right")


def _precision_recall(axes: Axes, evaluation: Evaluation) -> None:
    for number, (name, curve) in enumerate(evaluation.curves.items()):
        if not math.isnan(area := curve.average_precision):
            points = [0, *curve.recall], [curve.precision[0], *curve.precision]
            axes.plot(*points, **_line(number, name, area), drawstyle="steps-pre")
    whole, harm = evaluation.curves[ANY], evaluation.harm_share
    restated = [
        restated_precision(recall, rate, harm)
        for recall, rate in zip(whole.recall, whole.false_positive_rate, strict=True)
    ]
    axes.plot(whole.recall, restated, "--", color=_INK, label=f"any, at {harm * 100:g}% harm")
    for level, figures in evaluation.levels.items():
        _mark(axes, level, figures.classes[ANY].recall.value, figures.precision_at_harm_share.value)
    axes.set(xlim=(0, 1), ylim=(0, 1.02), xlabel="Recall", ylabel="Precision")
    axes.legend(loc="lower left")


def _line(number: int, name: str, area: float) -> dict[str, Any]:
    """Styles a curve. Once the colours are used up, they come again in another line style."""
    turn, colour = divmod(number, len(_COLOURS))
    style = (_INK, "-") if name == ANY else (_COLOURS[colour], ("-", ":", "-.")[turn])
    return {"color": style[0], "linestyle": style[1], "label": f"{name} ({area:.3f})"}


def _mark(axes: Axes, level: str, x: float, y: float) -> None:
    """Marks where the policy's thresholds stand on a curve."""
    marker = "o" if level == "block" else "s"
    axes.plot(x, y, marker, color=_INK, markerfacecolor="white", label=f"at {level.upper()}", zorder=3)


def _reliability(axes: Axes, evaluation: Evaluation) -> None:
    bins = evaluation.calibration.bins
    predicted = [each.predicted for each in bins]
    observed, lows, highs = zip(*(each.observed for each in bins), strict=True)
    axes.plot([0, 1], [0, 1], ":", color="#8a94a3", label="perfect")
    axes.vlines(predicted, lows, highs, color=_COLOURS[0], linewidth=1)
    axes.plot(predicted, observed, "o-", color=_COLOURS[0], markersize=4, label="this model")
    axes.set(xlim=(0, 1.01), ylim=(0, 1.02), xlabel="Probability of harm", ylabel="Share that is harmful")
    axes.legend(loc="lower right")
