"""How one model did on one data set, in brief. It holds no URL, so it may travel with the model's file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import orjson

from verdictd.base.files import replacing
from verdictd.base.vocabulary import CATEGORIES, CLASSES
from verdictd.quality.maths.confusion import ANY, Confusion

_FORMAT = 1


@dataclass(frozen=True)
class Scorecard:
    model: str
    at: float
    data_name: str
    fingerprint: str
    #: At BLOCK: rows actual, columns predicted, in the order of `CLASSES`.
    confusion: list[list[int]]
    #: CPU time to score one URL in a batch of 256.
    microseconds: float

    @property
    def matrix(self) -> Confusion:
        return Confusion(CLASSES, np.array(self.confusion, np.float64))

    @property
    def rows(self) -> int:
        return int(self.matrix.cells.sum())

    @property
    def accuracy(self) -> float:
        return self.matrix.accuracy

    @property
    def macro_f1(self) -> float:
        return self.matrix.macro_f1

    @property
    def false_positive_rate(self) -> float:
        return self.matrix.counts(ANY).false_positive_rate

    @property
    def precision(self) -> dict[str, float]:
        return {name: self.matrix.counts(name).precision for name in CATEGORIES}

    @property
    def recall(self) -> dict[str, float]:
        return {name: self.matrix.counts(name).recall for name in CATEGORIES}

    def to_json(self) -> str:
        return orjson.dumps({"format": _FORMAT, **vars(self)}).decode()

    @classmethod
    def from_json(cls, text: str) -> Self:
        item = orjson.loads(text)
        confusion = np.array(item["confusion"], int).reshape(len(CLASSES), len(CLASSES)).tolist()
        names = str(item["data_name"]), str(item["fingerprint"])
        return cls(str(item["model"]), float(item["at"]), *names, confusion, float(item["microseconds"]))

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
