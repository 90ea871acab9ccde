"""A label beside the verdict that it is held against, and whether the pair counts in the ratios."""

from typing import Literal, NamedTuple, Self

from verdictd.base.vocabulary import CATEGORIES, CLASSES, VERDICTS
from verdictd.engine.decisions import Served

Source = Literal["feedback", "audit"]
SOURCES: tuple[Source, ...] = ("feedback", "audit")

#: Each level, with the verdicts that it counts as a positive.
LEVELS = {"block": VERDICTS[2:], "warn": VERDICTS[1:]}
#: Each window's length in seconds, shortest first.
WINDOWS = {"1h": 3600, "24h": 86_400, "7d": 7 * 86_400, "30d": 30 * 86_400}

COUNTED = "counted"
#: Only the first enters a ratio. The last two are verdicts that the policy asked for, and so no errors.
STANDINGS = (COUNTED, "unsure", "category_off", "refused_by_policy")


class Outcome(NamedTuple):
    """What is absent is the empty text, so that outcomes can be grouped and used as keys in any database."""

    label: str
    standing: str
    verdict: str
    category: str
    reason: str
    feed: str
    model: str

    @classmethod
    def of(cls, label: str, served: Served) -> Self:
        if label == "unsure":
            standing = "unsure"
        elif label != "benign" and label not in served.enabled:
            standing = "category_off"
        elif served.verdict != "ALLOW" and served.category not in CATEGORIES:
            standing = "refused_by_policy"
        else:
            standing = COUNTED
        category, feed = served.category or "", served.feed or ""
        return cls(label, standing, served.verdict, category, served.reason, feed, served.model)

    def cell(self, level: str) -> tuple[int, int]:
        """Its row and column in the confusion matrix. Only for an outcome that is counted."""
        predicted = self.category if self.verdict in LEVELS[level] else "benign"
        return CLASSES.index(self.label), CLASSES.index(predicted)
