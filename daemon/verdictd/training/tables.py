"""Turns an evaluation into tables of text, so that the terminal and the report say the same."""

from collections.abc import Sequence
from typing import NamedTuple

from verdictd.base.terminal import print_table
from verdictd.base.text import printable
from verdictd.quality.formats import decimal, interval, percent
from verdictd.quality.maths.confusion import ANY
from verdictd.quality.maths.intervals import Estimate
from verdictd.training.evaluation import Evaluation, Mistake, Slice
from verdictd.training.figures import Figures
from verdictd.training.judging import LEVELS, Level

LEVEL_NAMES: dict[Level, str] = {"block": "BLOCK", "warn": "WARN or BLOCK"}


class TextTable(NamedTuple):
    title: str
    headings: Sequence[str]
    #: A cell's second line, if it has one, is its 95% interval.
    rows: list[list[str]]
    #: This has a `<` for each of the first columns that hold text.
    align: str = "<"


def _ranged(estimate: Estimate, as_percent: bool = False) -> str:
    value = percent(estimate.value) if as_percent else decimal(estimate.value)
    return f"{value}\n{interval(estimate, as_percent)}".strip()


def summary(evaluation: Evaluation) -> TextTable:
    def column(figures: Figures) -> dict[str, str]:
        return {
            "Good URLs refused": _ranged(figures.classes[ANY].false_positive_rate, as_percent=True),
            "Good sites with any URL refused": _ranged(figures.good_sites_refused, as_percent=True),
            "Mean recall, caught under any category": decimal(figures.mean_recall),
            "Mean recall, strict": decimal(figures.mean_strict_recall),
            "Precision on this data": _ranged(figures.classes[ANY].precision),
            f"Precision if {evaluation.harm_share * 100:g}% of traffic is harmful": _ranged(
                figures.precision_at_harm_share
            ),
            "Accuracy": decimal(figures.accuracy),
            "Accuracy of always saying benign": decimal(figures.always_benign_accuracy),
            "Macro F1": decimal(figures.macro_f1),
            "Weighted F1": decimal(figures.weighted_f1),
        }

    block, warn = (column(evaluation.levels[level]) for level in LEVELS)
    rows = [[name, block[name], warn[name]] for name in block]
    return TextTable("Summary", ["", *LEVEL_NAMES.values()], rows)


def thresholds(evaluation: Evaluation) -> TextTable:
    rows = [[name, *(f"{at[level]:g}" for level in LEVELS)] for name, at in evaluation.thresholds.items()]
    return TextTable("Thresholds", ["category", *LEVELS], rows)


def classes(evaluation: Evaluation, level: Level) -> TextTable:
    rows = [
        [
            *(name, f"{each.support:,}", _ranged(each.precision), _ranged(each.recall), _ranged(each.f1)),
            _ranged(each.false_positive_rate, as_percent=True),
            "" if name == "benign" else _ranged(each.caught),
        ]
        for name, each in evaluation.levels[level].classes.items()
    ]
    headings = ["class", "rows", "precision", "recall", "F1", "false positive rate", "caught under any"]
    return TextTable(f"By class, at {LEVEL_NAMES[level]}", headings, rows)


def confusion(evaluation: Evaluation, level: Level) -> TextTable:
    names, matrix = evaluation.data.counts, evaluation.levels[level].confusion
    rows = [[name, *(f"{cell:,}" for cell in row)] for name, row in zip(names, matrix, strict=True)]
    return TextTable(f"Confusion at {LEVEL_NAMES[level]}: rows actual, columns predicted", ["", *names], rows)


def areas(evaluation: Evaluation) -> TextTable:
    rows = [
        [name, decimal(c.roc_auc, 4), decimal(c.average_precision, 4)]
        for name, c in evaluation.curves.items()
    ]
    return TextTable("Areas under the curves", ["class", "ROC AUC", "average precision"], rows)


def calibration(evaluation: Evaluation) -> TextTable:
    found = evaluation.calibration
    rows = [
        [name, *map(decimal, (fit.rmse, fit.mae, fit.r2)), gap]
        for name, fit, gap in (
            ("probability", found.probability, decimal(found.expected_error)),
            ("score", found.score, ""),
        )
    ]
    return TextTable("Calibration: harmful or not", ["", "RMSE", "MAE", "R²", "calibration error"], rows)


def latency(evaluation: Evaluation) -> TextTable:
    found = evaluation.latency
    times = {
        "Model, batches of 256": found.model_batched,
        "Engine, batches of 256": found.engine_batched,
        "Engine, one at a time: median": found.engine_single_median,
        "Engine, one at a time: 99th percentile": found.engine_single_p99,
    }
    rows = [[name, decimal(microseconds, 1)] for name, microseconds in times.items()]
    return TextTable("Latency", ["", "µs of CPU a URL"], rows)


def slices(title: str, parts: list[Slice]) -> TextTable:
    rows = [
        [
            *(part.name, f"{part.benign:,}"),
            *(percent(part.false_positive_rate[level].value) for level in LEVELS),
            f"{part.harmful:,}",
            *(percent(part.caught[level].value) for level in LEVELS),
        ]
        for part in parts
    ]
    refused = ["blocked", "warned or blocked"]
    return TextTable(title, ["", "good rows", *refused, "harmful rows", *refused], rows)


def mistakes(title: str, found: list[Mistake]) -> TextTable:
    """Dots are bracketed, so that no terminal or mail program makes a link of a hostile address."""
    rows = [
        [m.url.replace(".", "[.]"), m.source, m.label, m.verdict, m.category, decimal(m.score)] for m in found
    ]
    return TextTable(title, ["URL", "source", "label", "verdict", "top category", "score"], rows, "<<<<<")


def tables_of(evaluation: Evaluation) -> dict[str, TextTable]:
    return {
        "thresholds": thresholds(evaluation),
        "summary": summary(evaluation),
        **{f"classes_{level}": classes(evaluation, level) for level in LEVELS},
        **{f"confusion_{level}": confusion(evaluation, level) for level in LEVELS},
        "areas": areas(evaluation),
        "calibration": calibration(evaluation),
        "latency": latency(evaluation),
        "slices": slices("By kind of URL", evaluation.slices),
        "sources": slices("By source", evaluation.sources),
        "wrongly_refused": mistakes("Good URLs refused with the highest scores", evaluation.wrongly_refused),
        "missed": mistakes("Harmful URLs allowed with the lowest scores", evaluation.missed),
    }


def print_evaluation(evaluation: Evaluation) -> None:
    data = evaluation.data
    print(f"Model {evaluation.model} on {printable(data.name)}: {data.rows:,} rows of {data.sites:,} sites.")
    print("Under a figure stands its 95% interval.\n")
    for table in tables_of(evaluation).values():
        if table.rows:
            print_table(*table)
