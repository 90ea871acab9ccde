"""This module compares a candidate model with the active one, on live traffic and on labelled decisions."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from verdictd.base.errors import UserError
from verdictd.model.scorer import Model
from verdictd.policy.rules import Policy
from verdictd.quality.maths.confusion import BENIGN, Confusion, Counts, ratio
from verdictd.quality.maths.labels import LEVELS, LabelledScores, Source, predicted_class
from verdictd.quality.maths.observer import ShadowCase
from verdictd.urls.canonical import parse_url

_BATCH = 256


class VerdictPair(NamedTuple):
    active: str
    candidate: str


class LabelComparison(NamedTuple):
    """Both models judged the same labelled URLs, without lists and under the top-level thresholds."""

    labels: int
    #: The keys are the levels. All the matrices have the same classes.
    active: Mapping[str, Confusion]
    candidate: Mapping[str, Confusion]

    @property
    def targets(self) -> tuple[str, ...]:
        return self.active["block"].targets

    def counts(self, target: str, level: str = "block") -> tuple[Counts, Counts]:
        """Returns the active model's, and the candidate's."""
        return self.active[level].counts(target), self.candidate[level].counts(target)


@dataclass(frozen=True)
class ShadowEvidence:
    version: str
    #: It was compared with this model.
    active: str
    #: The candidate scored so many live decisions.
    compared: int
    #: They stand for this traffic, among the decisions that no list made.
    traffic: Mapping[VerdictPair, float]
    #: A source without labels is left out.
    trials: Mapping[Source, LabelComparison]

    @property
    def disagreement(self) -> float:
        """Returns the share of that traffic whose verdict would change."""
        return self._share(pair for pair in self.traffic if pair.active != pair.candidate)

    @property
    def newly_blocked(self) -> float:
        return self._share(pair for pair in self.traffic if pair.active != "BLOCK" == pair.candidate)

    @property
    def no_longer_blocked(self) -> float:
        return self._share(pair for pair in self.traffic if pair.active == "BLOCK" != pair.candidate)

    def _share(self, pairs: Iterable[VerdictPair]) -> float:
        return ratio(sum(self.traffic[pair] for pair in pairs), sum(self.traffic.values()))


def compare_traffic(
    candidate: Model, policy: Policy, cases: Sequence[ShadowCase]
) -> dict[VerdictPair, list[float]]:
    """Returns the weights of the decisions by both models' verdicts, under their clients' thresholds."""
    pairs = defaultdict(list)
    groups = policy.for_model(candidate.categories).groups
    named = {group.name: group for group in groups.named}
    for case, scores in zip(cases, candidate.score([c.url for c in cases]).tolist(), strict=True):
        profile = groups.profile(named.get(case.group, groups.rest), case.at)
        pairs[VerdictPair(case.verdict, profile.judge(scores)[0])].append(case.weight)
    return pairs


def compare_labelled(
    active: Model, candidate: Model, policy: Policy, labelled: LabelledScores
) -> LabelComparison:
    urls, readable = [], []
    for number, label in enumerate(labelled.labels):
        with suppress(UserError):  # escaped, a URL that was near a limit can be past it
            urls.append(parse_url(label.url))
            readable.append(number)
    classes = BENIGN, *active.categories, *candidate.categories
    actual, weights = labelled.names[readable].tolist(), labelled.weights[readable]

    def matrices(model: Model) -> dict[str, Confusion]:
        profile = policy.for_model(model.categories).top_level
        batches = (model.score(urls[start : start + _BATCH]) for start in range(0, len(urls), _BATCH))
        judged = [profile.judge(scores) for batch in batches for scores in batch.tolist()]
        return {
            level: Confusion.of_names(classes, actual, [predicted_class(*j, level) for j in judged], weights)
            for level in LEVELS
        }

    return LabelComparison(len(urls), matrices(active), matrices(candidate))
