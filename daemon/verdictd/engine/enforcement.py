"""This module settles what is served, once the policy has had its say or has failed to.

It holds all that lets a request through against its ruling, and what a request with no ruling gets. That is
settled before anything is counted or logged, so an adapter only translates and the log says what happened.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Literal, NamedTuple, Self

from verdictd.base.errors import EngineError, UserError
from verdictd.engine.decisions import Decision
from verdictd.policy.profile import Profile
from verdictd.policy.requests import Request, Ruling
from verdictd.policy.rules import Policy


class Undecided(NamedTuple):
    """A request got no decision. The API answers with the error, while a proxy needs a yes or a no."""

    error: UserError | EngineError
    is_let_through: bool

    @classmethod
    def of(cls, error: UserError | EngineError, request: Request, policy: Policy, now: float) -> Self:
        """Only `monitor` lets it through: under any other mode, a list might have refused it."""
        with suppress(Exception):  # finding the client's group may be the very thing that failed
            return cls(error, policy.profiles([request], now)[0].mode == "monitor")
        return cls(error, policy.top_level.mode == "monitor")

    @property
    def is_our_fault(self) -> bool:
        return isinstance(self.error, EngineError)


Outcome = Decision | Undecided


def why_let_through(
    request: Request, ruling: Ruling, profile: Profile, scores: Sequence[float] | None
) -> Literal["continued", "monitor", "tunnel"] | None:
    """Returns what lets a request through that the policy blocks or warns of, or None if nothing does."""
    if ruling.reason == "continued":
        return "continued"
    if profile.mode == "monitor" or (profile.mode == "monitor-model" and ruling.reason == "model"):
        return "monitor"
    if ruling.verdict == "WARN" and request.is_tunnel:
        return None if any(each.warn_blocks_tunnel for each in profile.warned(scores or ())) else "tunnel"
    return None


def forces_safe_search(profile: Profile) -> bool:
    return profile.safe_search and profile.mode != "monitor"
