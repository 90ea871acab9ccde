"""Scorecards as tables, a model to a row."""

from collections.abc import Sequence
from typing import Any

from verdictd.base.terminal import print_table
from verdictd.base.vocabulary import CATEGORIES
from verdictd.quality.formats import decimal, percent
from verdictd.training.scorecard import Scorecard


def print_scorecards(title: str, cards: Sequence[Scorecard]) -> None:
    overall = (
        [
            *(card.model, card.fingerprint[:8], decimal(card.accuracy), decimal(card.macro_f1)),
            *(percent(card.false_positive_rate), decimal(card.microseconds, 1)),
        ]
        for card in cards
    )
    print_table(
        title, ["model", "data", "accuracy", "macro F1", "false positives", "µs a URL"], overall, "<<"
    )
    by_class = (
        [
            card.model,
            *(f"{decimal(card.precision[name])}/{decimal(card.recall[name])}" for name in CATEGORIES),
        ]
        for card in cards
    )
    print_table("Precision/recall by class", ["model", *CATEGORIES], by_class)


def scorecard_figures(card: Scorecard) -> dict[str, Any]:
    """For JSON: what is stored, and all that follows from it."""
    derived = ("rows", "accuracy", "macro_f1", "precision", "recall", "false_positive_rate")
    return vars(card) | {name: getattr(card, name) for name in derived}
