"""What a policy comes to for one group at one time, once every layer is laid over the next."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from verdictd.base.vocabulary import CATEGORIES, DEFAULT_BLOCK, DEFAULT_WARN, Mode, Verdict


@dataclass(frozen=True)
class Treatment:
    """How one category is treated."""

    enabled: bool = True
    block: float = DEFAULT_BLOCK
    warn: float = DEFAULT_WARN
    #: Whether a warning offers "continue".
    may_continue: bool = True
    #: Whether a warning refuses an uninspected HTTPS tunnel, where no page can show.
    warn_blocks_tunnel: bool = True


@dataclass(frozen=True, eq=False)
class Profile:
    group: str = "default"
    mode: Mode = "enforce"
    default_block: bool = False
    block_ip_addresses: bool = False
    safe_search: bool = False
    #: Holds the model's categories, and every feed's.
    treatments: Mapping[str, Treatment] = field(
        default_factory=lambda: dict.fromkeys(CATEGORIES, Treatment())
    )
    #: The places whose whitelist and blacklist apply, each with its rank: a higher rank wins a tie.
    places: Mapping[int, int] = field(default_factory=dict)

    @cached_property
    def enabled(self) -> tuple[str, ...]:
        """The model's categories that are switched on."""
        return tuple(name for name in CATEGORIES if self.treatments[name].enabled)

    @cached_property
    def lowest_threshold(self) -> float:
        """Scores that are all below this are allowed."""
        return min((self.treatments[name].warn for name in self.enabled), default=1.0)

    @cached_property
    def _bands(self) -> list[tuple[int, str, float, float]]:
        return [
            (CATEGORIES.index(name), name, self.treatments[name].warn, self.treatments[name].block)
            for name in self.enabled
        ]

    def judge(self, scores: Sequence[float]) -> tuple[Verdict, str | None]:
        """The model's say: the most severe verdict of any enabled category, the highest score on a tie."""
        verdict: Verdict = "ALLOW"
        category, gravest = None, -1.0
        for column, name, warn, block in self._bands:
            score = scores[column]
            if score >= warn and (gravity := score + (score >= block)) > gravest:
                verdict, category, gravest = "BLOCK" if score >= block else "WARN", name, gravity
        return verdict, category

    def warned(self, scores: Sequence[float]) -> list[Treatment]:
        """Each category that warns has its say in what may be done about the warning."""
        return [self.treatments[name] for column, name, warn, _ in self._bands if scores[column] >= warn]
