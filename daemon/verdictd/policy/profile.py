"""A profile is a group's settings at one time. This module alone turns scores into a verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from verdictd.base.vocabulary import DEFAULT_BLOCK, DEFAULT_WARN, STANDARD_CATEGORIES, Mode, Verdict


@dataclass(frozen=True)
class Treatment:
    """These are the settings of one category."""

    enabled: bool = True
    block: float = DEFAULT_BLOCK
    warn: float = DEFAULT_WARN
    #: A warning offers "continue".
    may_continue: bool = True
    #: A warning refuses an uninspected HTTPS tunnel, where no page can show.
    warn_blocks_tunnel: bool = True


@dataclass(frozen=True, eq=False)
class Profile:
    group: str = "default"
    mode: Mode = "enforce"
    default_block: bool = False
    block_ip_addresses: bool = False
    safe_search: bool = False
    #: The model's categories name the columns of the scores.
    categories: tuple[str, ...] = STANDARD_CATEGORIES
    #: Each of the model's categories has one, and each of the lists' own.
    treatments: Mapping[str, Treatment] = field(
        default_factory=lambda: dict.fromkeys(STANDARD_CATEGORIES, Treatment())
    )
    #: The whitelists and blacklists of these places apply. The place with the higher rank wins a tie.
    places: Mapping[int, int] = field(default_factory=dict)
    #: Of these places only the blacklists apply, since a place below them has `inherit: false`.
    not_inherited: frozenset[int] = frozenset()
    #: These are the names of the active schedules that have one.
    schedules: tuple[str, ...] = ()

    def uses_whitelist_of(self, place: int) -> bool:
        return place in self.places and place not in self.not_inherited

    @cached_property
    def columns(self) -> list[tuple[str, int]]:
        return [(name, column) for column, name in enumerate(self.categories)]

    @cached_property
    def enabled(self) -> tuple[str, ...]:
        """Returns the model's categories that are switched on."""
        return tuple(name for name in self.categories if self.treatments[name].enabled)

    @cached_property
    def all_enabled(self) -> tuple[str, ...]:
        """Returns the categories that are switched on, the lists' own included."""
        return tuple(name for name, treatment in self.treatments.items() if treatment.enabled)

    @cached_property
    def lowest_threshold(self) -> float:
        """Scores that are all below this are allowed."""
        return min((self.treatments[name].warn for name in self.enabled), default=1.0)

    @cached_property
    def _bands(self) -> list[tuple[int, str, float, float]]:
        settings = ((column, name, self.treatments[name]) for name, column in self.columns)
        return [(column, name, each.warn, each.block) for column, name, each in settings if each.enabled]

    def with_thresholds(self, thresholds: Mapping[str, float]) -> Self:
        """Returns a profile in which each of these categories blocks from its threshold, and never warns."""
        moved = {name: replace(self.treatments[name], warn=at, block=at) for name, at in thresholds.items()}
        return replace(self, treatments={**self.treatments, **moved})

    def judge(self, scores: Sequence[float]) -> tuple[Verdict, str | None]:
        """Returns the strictest verdict of any enabled category. Of several, the highest score wins."""
        verdict: Verdict = "ALLOW"
        category, highest = None, -1.0
        for column, name, warn, block in self._bands:
            score = scores[column]
            if score >= warn and (rank := score + (score >= block)) > highest:
                verdict, category, highest = "BLOCK" if score >= block else "WARN", name, rank
        return verdict, category

    def judge_rows(self, scores: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Does what `judge` does for each row. Returns indices into `VERDICTS`, and columns (-1 for none)."""
        verdicts, columns = np.zeros(len(scores), np.intp), np.full(len(scores), -1)
        highest = np.full(len(scores), -1.0)
        for column, _, warn, block in self._bands:
            score = scores[:, column].astype(np.float64)
            blocks = score >= block
            wins = (score >= warn) & (score + blocks > highest)
            verdicts[wins], columns[wins], highest[wins] = 1 + blocks[wins], column, (score + blocks)[wins]
        return verdicts, columns

    def warned(self, scores: Sequence[float]) -> list[Treatment]:
        """Returns the settings of every category that warns, since each has a say in what may follow."""
        return [self.treatments[name] for column, name, warn, _ in self._bands if scores[column] >= warn]
