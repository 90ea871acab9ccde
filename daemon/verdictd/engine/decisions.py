"""What the engine is asked and what it answers. Plain values, made once a URL, so they are kept light."""

from dataclasses import dataclass
from typing import NamedTuple, Self

from verdictd.base.vocabulary import Reason, Verdict
from verdictd.policy.profile import Profile
from verdictd.policy.requests import Request, Ruling
from verdictd.urls.canonical import Url


class Decision(NamedTuple):
    request: Request
    url: Url
    #: What is served: the ruling's verdict, unless `enforcement` lets the request through.
    verdict: Verdict
    ruling: Ruling
    #: In the order of `profile.categories`. None for a local host.
    scores: list[float] | None
    profile: Profile
    #: The URL inside a translation, AMP, cache or archive link, where the ruling and scores are that one's.
    target: Url | None = None

    @property
    def subject(self) -> Url:
        """The URL that was judged. Every record of the decision is about this one."""
        return self.target or self.url

    @property
    def category(self) -> str | None:
        return None if self.verdict == "ALLOW" else self.ruling.category

    @property
    def score(self) -> float | None:
        """The score of the ruling's category, or else the highest of any that is switched on."""
        if self.scores is None:
            return None
        categories, enabled = self.profile.categories, self.profile.enabled
        if self.ruling.category in categories:
            return self.scores[categories.index(self.ruling.category)]
        if len(enabled) == len(categories):
            return max(self.scores)
        return max((self.scores[categories.index(name)] for name in enabled), default=0.0)


@dataclass(frozen=True, slots=True)
class Served:
    """All that a label is held against. It names neither the URL nor the client."""

    at: float
    #: The ruling's verdict: WARN for `continued`, and under a monitor mode what would have been served.
    verdict: Verdict
    #: May be a feed's own category, unknown to the model.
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
