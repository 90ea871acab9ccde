"""How a candidate model differs from the active one: on live traffic, and on labelled decisions."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from verdictd.base.errors import UserError
from verdictd.base.vocabulary import CLASSES
from verdictd.model.scorer import Model
from verdictd.policy.profile import Profile
from verdictd.quality.maths.confusion import Confusion, Counts, ratio
from verdictd.quality.maths.labels import LEVELS, LabelledScores, Source
from verdictd.quality.maths.observer import Glimpse
from verdictd.urls.canonical import parse_url

_BATCH = 256


class VerdictPair(NamedTuple):
    """The two models' verdicts on one decision."""

    active: str
    candidate: str


class LabelComparison(NamedTuple):
    """Both models alone, under the top-level thresholds, on the same labelled URLs."""

    labels: int
    #: A confusion matrix for each level.
    active: Mapping[str, Confusion]
    candidate: Mapping[str, Confusion]

    def counts(self, target: str, level: str = "block") -> tuple[Counts, Counts]:
        """The active model's, and the candidate's."""
        return self.active[level].counts(target), self.candidate[level].counts(target)


@dataclass(frozen=True)
class ShadowEvidence:
    version: str
    #: The model that it was compared with.
    active: str
    #: How many live decisions the candidate scored.
    compared: int
    #: The traffic that those stand for, among the decisions that no list made.
    traffic: Mapping[VerdictPair, float]
    #: Only the sources that have labels.
    trials: Mapping[Source, LabelComparison]

    @property
    def disagreement(self) -> float:
        """The share of that traffic whose verdict would change."""
        return self._share(pair for pair in self.traffic if pair.active != pair.candidate)

    @property
    def newly_blocked(self) -> float:
        return self._share(pair for pair in self.traffic if pair.active != "BLOCK" == pair.candidate)

    @property
    def no_longer_blocked(self) -> float:
        return self._share(pair for pair in self.traffic if pair.active == "BLOCK" != pair.candidate)

    def _share(self, pairs: Iterable[VerdictPair]) -> float:
        return ratio(sum(self.traffic[pair] for pair in pairs), sum(self.traffic.values()))


def compare_traffic(candidate: Model, glimpses: Sequence[Glimpse]) -> dict[VerdictPair, list[float]]:
    """The weights of the decisions that came to each pair of verdicts, under their clients' thresholds."""
    pairs = defaultdict(list)
    for glimpse, scores in zip(glimpses, candidate.score([g.url for g in glimpses]).tolist(), strict=True):
        pairs[VerdictPair(glimpse.verdict, glimpse.profile.judge(scores)[0])].append(glimpse.weight)
    return pairs


def compare_labelled(
    active: Model, candidate: Model, profile: Profile, labelled: LabelledScores
) -> LabelComparison:
    urls, readable = [], []
    for number, label in enumerate(labelled.labels):
        with suppress(UserError):  # escaped, a URL that was near a limit can be past it
            urls.append(parse_url(label.url))
            readable.append(number)

    def matrices(model: Model) -> dict[str, Confusion]:
        batches = (model.score(urls[start : start + _BATCH]) for start in range(0, len(urls), _BATCH))
        judged = [profile.judge(scores) for batch in batches for scores in batch.tolist()]
        return {
            level: Confusion.of(
                CLASSES,
                labelled.actual[readable],
                [
                    CLASSES.index(category) if category and verdict in flagging else 0
                    for verdict, category in judged
                ],
                labelled.weights[readable],
            )
            for level, flagging in LEVELS.items()
        }

    return LabelComparison(len(urls), matrices(active), matrices(candidate))
