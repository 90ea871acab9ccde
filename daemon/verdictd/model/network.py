"""This module holds the weights, and the arithmetic from a URL's parts to log-odds.

Each part's n-gram embeddings are summed. The three sums and the suffix go through one hidden layer, which
gives each category's log-odds against benign. A site that training knew adds a term of its own.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from verdictd.model.parts import SERVED, GramKinds, Parts, grams

Floats = NDArray[np.float32]

#: An embedding is stored as ZERO plus a whole number of steps, at most ZERO either way. The sum over
#: the longest part then fits 16 bits.
ZERO = 63
#: No key is above this one, so a search always lands on an entry.
LAST_KEY = np.uint64(2**64 - 1)
# With more URLs in a step, the embeddings in hand no longer fit the processor's cache.
_STRIDE = 256


class Weights(NamedTuple):
    #: An embedding for each hashed n-gram. Column 0 is always ZERO, and so sums to what must be taken off.
    table: NDArray[np.uint8]
    #: Each row's summed squared gradients, on a log scale. Further training moves a well-trained row less.
    gradient_sums: NDArray[np.uint8]
    #: The size of each column's step, which `hidden` has in it already. Further training needs it.
    step: Floats
    #: For name, sub-domain and path: embedding by hidden unit.
    hidden: Floats
    #: Suffix row by hidden unit.
    suffix: Floats
    #: Hidden unit by category. Units that read the path feed only phishing and malware.
    output: Floats
    #: Sorted hashes of the sites that have a term. At 64 bits an unseen site doesn't meet one by chance.
    site_keys: NDArray[np.uint64]
    #: Site by category.
    site_terms: Floats
    #: Added to the log-odds only to choose the leading category.
    tilt: NDArray[np.float64]
    #: Factor and power, by category, of the map from a probability to a score.
    scale: NDArray[np.float64]


def keys_of(sites: Sequence[str]) -> NDArray[np.uint64]:
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, sites)), np.uint64, len(sites))


def embed(weights: Weights, parts: Parts, kinds: GramKinds = SERVED) -> Floats:
    """Returns the summed embeddings, by part, URL and column."""
    table = weights.table
    rows, starts = grams(parts, len(table), kinds)
    by_position = np.add.reduce(table.take(rows, 0), 0, np.uint16)
    # Four 16-bit sums ride in each 64-bit one, and none can carry into the next.
    sums = np.add.reduceat(by_position.view(np.uint64), starts).view(np.uint16)
    signed = (sums - sums[:, :1]).view(np.int16)
    return signed.astype(np.float32).reshape(3, -1, table.shape[1])


def text_log_odds(weights: Weights, embedded: Floats, suffixes: Sequence[int]) -> Floats:
    """Leaves out the terms of known sites."""
    hidden = np.add.reduce(embedded @ weights.hidden)
    hidden += weights.suffix.take(suffixes, 0)
    odds: Floats = np.maximum(hidden, 0, out=hidden) @ weights.output
    return odds


def site_terms(weights: Weights, sites: Sequence[str]) -> Floats:
    keys = keys_of(sites)
    places = weights.site_keys.searchsorted(keys)
    terms: Floats = weights.site_terms.take(places, 0) * (weights.site_keys[places] == keys)[:, None]
    return terms


def log_odds(weights: Weights, parts: Parts, kinds: GramKinds = SERVED) -> Floats:
    """Returns each category's log-odds against benign, by URL."""
    count = len(parts.names)
    if count > _STRIDE:
        steps = (Parts._make(part[at : at + _STRIDE] for part in parts) for at in range(0, count, _STRIDE))
        return np.concatenate([log_odds(weights, step, kinds) for step in steps])
    if not count:
        return np.empty((0, weights.output.shape[1]), np.float32)
    return text_log_odds(weights, embed(weights, parts, kinds), parts.suffixes) + site_terms(
        weights, parts.sites
    )
