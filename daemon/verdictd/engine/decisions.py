"""A decision is a ruling with what is served. This module also holds the part of it that labels need."""

from dataclasses import dataclass
from typing import NamedTuple, Self

from verdictd.base.vocabulary import Reason, Verdict
from verdictd.policy.profile import Profile
from verdictd.policy.requests import Request, Ruling
from verdictd.urls.canonical import Url


class Decision(NamedTuple):
    request: Request
    url: Url
    #: This is served. It is the ruling's verdict, unless `enforcement` lets the request through.
    verdict: Verdict
    ruling: Ruling
    #: These are in the order of `profile.categories`. A local host has none.
    scores: list[float] | None
    profile: Profile
    #: The ruling and scores are for this URL, if any, inside a translation, AMP, cache or archive link.
    target: Url | None = None

    @property
    def subject(self) -> Url:
        """Returns the URL that was judged. Every record of the decision is about this one."""
        return self.target or self.url

    @property
    def category(self) -> str | None:
        return None if self.verdict == "ALLOW" else self.ruling.category

    @property
    def score(self) -> float | None:
        """Returns the score of the ruling's category, or else the highest of any that is switched on."""
        scores, category, profile = self.scores, self.ruling.category, self.profile
        if scores is None:
            return None
        if category and category in profile.categories:
            return scores[profile.categories.index(category)]
        if profile.enabled == profile.categories:
            return max(scores)
        return max([scores[profile.categories.index(name)] for name in profile.enabled], default=0.0)


@dataclass(frozen=True, slots=True)
class Served:
    """A label is held against this. It names neither the URL nor the client."""

    at: float
    #: This is the ruling's verdict, even where a pass or a monitor mode let the request through.
    verdict: Verdict
    #: This may be a list's own category, unknown to the model.
    category: str | None
    reason: Reason
    feed: str | None
    model: str
    scores: tuple[float, ...] | None
    #: The model's categories name the columns of `scores`.
    categories: tuple[str, ...]
    #: These were switched on for the client, the lists' own included.
    enabled: tuple[str, ...]

    @classmethod
    def of(cls, decision: Decision, model: str, at: float) -> Self:
        ruling = decision.ruling
        scores = None if decision.scores is None else tuple(decision.scores)
        categories, enabled = decision.profile.categories, decision.profile.all_enabled
        return cls(
            at,
            ruling.verdict,
            ruling.category,
            ruling.reason,
            ruling.feed,
            model,
            scores,
            categories,
            enabled,
        )
