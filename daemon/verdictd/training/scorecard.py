"""A scorecard says in brief how one model did on one data set. It holds no URL, so it may travel."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import orjson

from verdictd.base.files import replacing
from verdictd.base.terminal import print_table
from verdictd.quality.formats import decimal, percent
from verdictd.quality.maths.confusion import ANY, Confusion
from verdictd.training.dataset import STANDARD_CLASSES

#: Format 1 named no classes, and always had the standard ones.
_FORMAT = 2


@dataclass(frozen=True)
class Scorecard:
    model: str
    at: float
    data_name: str
    fingerprint: str
    classes: tuple[str, ...]
    #: This counts BLOCK. Rows are actual and columns predicted, in the order of `classes`.
    confusion: list[list[int]]
    #: The model took this much CPU time to score one URL in a batch of 256.
    microseconds: float

    @property
    def matrix(self) -> Confusion:
        return Confusion(self.classes, np.array(self.confusion, np.float64))

    @property
    def rows(self) -> int:
        return sum(map(sum, self.confusion))

    @property
    def macro_f1(self) -> float:
        return self.matrix.macro_f1

    @property
    def false_positive_rate(self) -> float:
        return self.matrix.counts(ANY).false_positive_rate

    def figures(self) -> dict[str, Any]:
        """Returns what is stored and all that follows from it, for JSON."""
        counts = {name: self.matrix.counts(name) for name in self.classes[1:]}
        return vars(self) | {
            "rows": self.rows,
            "accuracy": self.matrix.accuracy,
            "macro_f1": self.macro_f1,
            "precision": {name: each.precision for name, each in counts.items()},
            "recall": {name: each.recall for name, each in counts.items()},
            "false_positive_rate": self.false_positive_rate,
        }

    def to_json(self) -> str:
        return orjson.dumps({"format": _FORMAT, **vars(self)}).decode()

    @classmethod
    def from_json(cls, text: str) -> Self:
        item = orjson.loads(text)
        classes = tuple(map(str, item.get("classes", STANDARD_CLASSES)))
        confusion = np.array(item["confusion"], int).reshape(len(classes), len(classes)).tolist()
        names = str(item["data_name"]), str(item["fingerprint"])
        return cls(
            str(item["model"]), float(item["at"]), *names, classes, confusion, float(item["microseconds"])
        )

    def save_beside(self, model_file: Path) -> None:
        with replacing(_beside(model_file)) as file:
            file.write(f"{self.to_json()}\n".encode())

    @classmethod
    def found_beside(cls, model_file: Path, version: str) -> Self | None:
        """A model is whole without its scorecard, so one that is unreadable or another's is passed over."""
        try:
            card = cls.from_json(_beside(model_file).read_text("utf-8"))
        except (OSError, ValueError, KeyError, TypeError):
            return None
        return card if card.model == version else None


def _beside(model_file: Path) -> Path:
    return model_file.with_suffix(".scorecard.json")


def print_scorecards(title: str, cards: Sequence[Scorecard]) -> None:
    """Prints a row for each card."""
    categories = list(dict.fromkeys(name for card in cards for name in card.classes[1:]))
    overall, by_class = [], []
    for card in cards:
        ratios = decimal(card.matrix.accuracy), decimal(card.macro_f1), percent(card.false_positive_rate)
        overall.append([card.model, card.fingerprint[:8], *ratios, decimal(card.microseconds, 1)])
        counts = map(card.matrix.counts, categories)
        by_class.append([card.model, *(f"{decimal(c.precision)}/{decimal(c.recall)}" for c in counts)])
    headings = ["model", "data", "accuracy", "macro F1", "false positives", "µs a URL"]
    print_table(title, headings, overall, "<<")
    print_table("Precision/recall by class", ["model", *categories], by_class)
