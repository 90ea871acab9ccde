"""A model turns URLs into probabilities, scores and reasons. It reads host and path, and nothing else."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64

from verdictd.model.network import Floats, Weights, embed, log_odds, site_terms, text_log_odds
from verdictd.model.parts import NO_SITE, UNKNOWN_SUFFIX, cut
from verdictd.urls.canonical import Url

#: A score is 1 / (FLOOR + factor * odds ** power), so it stays below 1 even when rounded to four places.
FLOOR = 1.0001
# Keeps every power of the odds finite.
_LEAST, _MOST = np.array(-100.0), np.array(100.0)


@dataclass(frozen=True)
class ModelInfo:
    #: ISO 8601.
    trained_at: str
    #: The size and fingerprint of the training set.
    rows: int
    fingerprint: str
    notes: str


class Influence(NamedTuple):
    #: "name", "sub-domain", "suffix", "path" or "known site".
    part: str
    text: str
    #: How much the part adds to the category's log-odds. Below zero it speaks for the URL.
    effect: float


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    info: ModelInfo
    #: These name the columns of its scores.
    categories: tuple[str, ...]
    suffixes: Mapping[str, int]
    weights: Weights
    #: The 64-bit XXH3 hashes of the most visited good sites, which a threat feed may not close. No score
    #: depends on them.
    everyday_sites: tuple[int, ...] = ()

    @cached_property
    def version(self) -> str:
        """The same weights have the same version, whenever they were trained."""
        digest = xxh3_64(json.dumps(self.suffixes, sort_keys=True).encode())
        for tensor in self.weights:
            digest.update(np.ascontiguousarray(tensor).data)
        return digest.hexdigest()[:12]

    def probabilities(self, urls: Sequence[Url]) -> NDArray[np.float64]:
        """Returns them by URL and category.

        The leading category's column holds the probability that the URL is harmful, of whatever kind, so
        doubt between two kinds of harm lets nothing through. Each other column holds the probability of its
        own category. A row's largest is therefore the probability of harm.
        """
        odds = self._odds(urls)
        return odds / (1 + odds)

    def score(self, urls: Sequence[Url]) -> NDArray[np.float64]:
        """Puts each probability on a rising curve that gives the default thresholds their error rates."""
        scale = self.weights.scale
        scores: NDArray[np.float64] = 1 / (FLOOR + scale[0] * self._odds(urls) ** scale[1])
        return scores

    def explain(self, url: Url, category: str) -> list[Influence]:
        """Returns what leaving out each part of the URL would change, largest first."""
        parts, column = cut([url], self.suffixes), self.categories.index(category)
        embedded = embed(self.weights, parts).repeat(5, 1)
        blank = embed(self.weights, parts._replace(names=[""], subs=[""], paths=[""]))
        embedded[range(3), range(3)] = blank[:, 0]
        suffixes = [*parts.suffixes * 3, UNKNOWN_SUFFIX, *parts.suffixes]
        *without, whole = text_log_odds(self.weights, embedded, suffixes)[:, column].tolist()
        name, site = parts.names[0], parts.sites[0]
        texts = {"name": "" if url.address else name, "sub-domain": parts.subs[0], "path": parts.paths[0]}
        texts["suffix"] = site[site.find(".") :]
        found = [Influence(*part, whole - rest) for part, rest in zip(texts.items(), without, strict=True)]
        found.append(Influence("known site", site, float(site_terms(self.weights, [site])[0, column])))
        moved = [influence for influence in found if influence.text and abs(influence.effect) >= 0.01]
        return sorted(moved, key=lambda influence: -abs(influence.effect))

    def _odds(self, urls: Sequence[Url]) -> NDArray[np.float64]:
        parts = cut(urls, self.suffixes)
        logits = log_odds(self.weights, parts)
        if NO_SITE in parts.sites:  # of an address without a path there is nothing to judge
            logits[[url.address is not None and not url.path for url in urls]] = _LEAST
        return event_odds(logits, self.weights.tilt)


def event_odds(logits: Floats, tilt: NDArray[np.float64]) -> NDArray[np.float64]:
    """Returns the odds of each column's event, from each category's log-odds against benign."""
    wide = logits.astype(np.float64)
    same, different = _category_pairs(len(tilt))
    leads = same.take((wide + tilt).argmax(1), 0)
    odds = np.exp(np.minimum(np.maximum(wide, _LEAST), _MOST))
    others = odds @ different
    result: NDArray[np.float64] = np.where(leads, odds + others, odds / (1 + others))
    return result


@cache
def _category_pairs(count: int) -> tuple[NDArray[np.bool_], NDArray[np.float64]]:
    same = np.eye(count, dtype=bool)
    return same, 1.0 - same
