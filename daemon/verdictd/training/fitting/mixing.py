"""This module chooses the rows that a pass of training sees, and swaps some of their parts.

Public lists differ in ways that say nothing about harm: adult sites come without paths, good sites without
odd ones, free hosting almost without good tenants. Swapping parts between rows takes those short cuts away.
"""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from verdictd.base.vocabulary import STANDARD_CATEGORIES
from verdictd.model.network import keys_of
from verdictd.model.parts import UNKNOWN_SUFFIX, Parts
from verdictd.training.dataset import Dataset
from verdictd.training.fitting.examples import expand
from verdictd.training.fitting.suffixes import Suffixes

#: Classes from `ADULT` on, any further ones included, are kinds of content. Those before it are threats.
BENIGN, ADULT = 0, 1 + STANDARD_CATEGORIES.index("adult")
Mask = NDArray[np.bool_]

# Sources that call a site good because it is visited. Many of those sites aren't.
_POPULARITY_LISTS = ("tranco", "umbrella", "majestic", "v2fly", "ut1-categories")
_GOOD_ROWS_A_SITE, _HARMFUL_ROWS_A_SITE = 4, 1.5
_WORD = re.compile(r"(?<![a-z0-9])[a-z]{3,13}(?=[-_ .]([a-z]{3,13})(?![a-z0-9]))")


class Rows(NamedTuple):
    """These are `Parts` as arrays, without the sites, and with labels."""

    names: NDArray[np.object_]
    subs: NDArray[np.object_]
    paths: NDArray[np.object_]
    suffixes: NDArray[np.intp]
    labels: NDArray[np.int8]

    @classmethod
    def of(cls, parts: Parts, labels: NDArray[np.int8]) -> "Rows":
        names, subs, paths = (np.array(texts, object) for texts in parts[:3])
        return cls(names, subs, paths, np.array(parts.suffixes, np.intp), labels)

    def take(self, places: NDArray[np.intp] | slice) -> "Rows":
        return Rows._make(column[places] for column in self)

    def plus(self, *others: "Rows") -> "Rows":
        return Rows._make(map(np.concatenate, zip(self, *others, strict=True)))

    def parts(self) -> Parts:
        sites = [""] * len(self.names)
        return Parts(
            self.names.tolist(), self.subs.tolist(), self.paths.tolist(), self.suffixes.tolist(), sites
        )


def merely_popular(data: Dataset) -> Mask:
    """Marks the rows that are labelled benign only for being on a popularity list."""
    doubted = {source for source in set(data.sources) if any(name in source for name in _POPULARITY_LISTS)}
    mask: Mask = np.array([source in doubted for source in data.sources], bool) & (data.labels == BENIGN)
    return mask


def chances(data: Dataset, parts: Parts) -> NDArray[np.float64]:
    """Returns each row's chance of being in a pass. Large and famous sites say little of unseen ones."""
    _, site, sizes = np.unique(keys_of(parts.sites), return_inverse=True, return_counts=True)
    good = data.labels == BENIGN
    chance: NDArray[np.float64] = np.minimum(
        1, np.where(good, _GOOD_ROWS_A_SITE, _HARMFUL_ROWS_A_SITE) / sizes[site]
    )
    chance[good & (data.ranks > 0)] *= 0.6
    chance[merely_popular(data)] *= 0.15
    return chance


def emphasis(data: Dataset, parts: Parts, suffixes: Suffixes) -> NDArray[np.intp]:
    """Returns a factor for each row's chance. Users meet two kinds of site far more often than lists do."""
    good = data.labels == BENIGN
    good_tenant = good & np.isin(parts.suffixes, suffixes.builders)
    return np.select([good_tenant, ~good & (data.ranks > 0)], [2, 2], 1)


def drawn(chances: NDArray[np.float64], random: np.random.Generator) -> NDArray[np.intp]:
    """Returns the rows of one pass. One whose chance is above 1 comes more than once."""
    return np.arange(len(chances)).repeat((chances + random.random(len(chances))).astype(int))


def word_pairs(rows: Rows) -> list[str]:
    """Joins neighbouring words of good paths. Good names are made of such everyday language."""
    paths = rows.paths[rows.labels == BENIGN]
    return sorted({found[0] + found[1] for path in paths for found in _WORD.finditer(path)})


def renamed(rows: Rows, names: list[str], random: np.random.Generator) -> Rows:
    """Makes up more good sites under these names."""
    bare = np.flatnonzero((rows.labels == BENIGN) & (rows.subs == "") & (rows.paths == ""))
    count = min(len(names), len(bare) // 4)
    chosen = random.choice(np.array(names, object), count, replace=False)
    return rows.take(random.choice(bare, count))._replace(names=chosen)


def mixed(rows: Rows, suffixes: Suffixes, random: np.random.Generator) -> Rows:
    """Swaps parts between some rows, adds tenants for free hosting, and shuffles."""
    rows = rows.plus(*_tenants(rows, suffixes, random))
    good, vice = rows.labels == BENIGN, rows.labels >= ADULT
    threat = ~good & ~vice
    bare, top = rows.paths == "", rows.subs == ""
    good_paths, good_subs = rows.paths[good & ~bare], rows.subs[good & ~top]
    count = min(len(good), 20_000)
    ordinary_paths, ordinary_subs = (
        np.array(expand(name, count, random), object) for name in ("path", "sub")
    )
    swaps = (
        (rows.paths, vice & bare, 0.1, good_paths),
        (rows.paths, threat & bare, 0.01, good_paths),
        (rows.paths, good & ~bare, 0.1, [""]),  # all that a proxy sees of HTTPS
        (rows.paths, bare & ~threat, 0.03, ordinary_paths),
        (rows.paths, bare & threat, 0.015, ordinary_paths),
        (rows.subs, vice & top, 0.02, good_subs),
        (rows.subs, top, 0.02, ordinary_subs),
        (rows.suffixes, ~np.isin(rows.suffixes, suffixes.hosting), 0.02, [UNKNOWN_SUFFIX]),
    )
    for column, among, share, choices in swaps:
        chosen = among & (random.random(len(among)) < share)
        if len(choices):
            column[chosen] = np.asarray(choices, column.dtype)[
                random.integers(len(choices), size=chosen.sum())
            ]
    return rows.take(random.permutation(len(good)))


def _tenants(rows: Rows, suffixes: Suffixes, random: np.random.Generator) -> list[Rows]:
    """Puts good names on hosts whose known tenants are harmful, and harmful ones where all are good."""
    good, hosted = rows.labels == BENIGN, np.isin(rows.suffixes, suffixes.hosting)
    abused = rows.suffixes[np.isin(rows.suffixes, suffixes.builders) & ~good]
    spotless = rows.suffixes[np.isin(rows.suffixes, suffixes.unlisted) & good]
    moves = (
        (good & hosted, abused, 0.015),
        (good & ~hosted & (rows.subs == ""), abused, 0.015),
        (~good & hosted, spotless, 0.5),
        (rows.labels >= ADULT, spotless, 0.25),
        (rows.labels >= ADULT, abused, 0.006),
    )
    moved = []
    for among, homes, share in moves:
        if among.any() and (count := int(len(homes) * share)):
            tenants = rows.take(random.choice(np.flatnonzero(among), count))
            moved.append(tenants._replace(suffixes=random.choice(homes, count)))
    return moved
