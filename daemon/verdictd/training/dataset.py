"""A data set holds labelled URLs in memory, column by column, for fitting and for judging."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import xxhash
from numpy.typing import NDArray

from verdictd.base.errors import UserError
from verdictd.base.vocabulary import STANDARD_CATEGORIES
from verdictd.urls.canonical import Url, parse_url, site_of

#: Rows of this source were written or labelled by a model. They are trained on, and count in no figure.
MODEL_LABELLED = "model-labelled"
STANDARD_CLASSES = ("benign", *STANDARD_CATEGORIES)
_MAX_CLASSES = 100


class TooFewLabelsError(UserError):
    """There is no row to work with."""


def classes_for(labels: Iterable[str]) -> tuple[str, ...]:
    """Returns "benign", the standard categories, and then any further ones of these labels, sorted."""
    classes = (*STANDARD_CLASSES, *sorted(set(labels) - set(STANDARD_CLASSES)))
    if len(classes) > _MAX_CLASSES:
        raise UserError(f"the data has {len(classes):,} different labels, and the limit is {_MAX_CLASSES}")
    return classes


@dataclass(frozen=True, eq=False)
class Dataset:
    urls: list[Url]
    #: "benign" comes first. A class may have no rows.
    classes: tuple[str, ...]
    #: Each row's label is an index into `classes`.
    labels: NDArray[np.int8]
    #: A site is a registrable domain. Rows of one site are not independent, so no split may part them.
    sites: list[str]
    #: A source names the list that a row came from.
    sources: list[str]
    #: A rank is the site's place in a popularity list, or 0.
    ranks: NDArray[np.int32]
    #: The rows were labelled at these Unix times, which are read only when asked for.
    times: NDArray[np.float64] | None = None

    @classmethod
    def of(cls, rows: Iterable[tuple[str, str]], source: str = "") -> Self:
        """Makes a data set of pairs of URL and label."""
        pairs = list(rows)
        urls = [parse_url(text) for text, _ in pairs]
        classes = classes_for(label for _, label in pairs)
        labels = np.array([classes.index(label) for _, label in pairs], np.int8)
        sites = list(map(site_of, urls))
        return cls(urls, classes, labels, sites, [source] * len(urls), np.zeros(len(urls), np.int32))

    @classmethod
    def joined(cls, parts: Sequence["Dataset"]) -> Self:
        classes = classes_for(name for part in parts for name in part.classes)
        times = [part.times for part in parts if part.times is not None]
        return cls(
            [url for part in parts for url in part.urls],
            classes,
            np.concatenate([part._labels_among(classes) for part in parts]),
            [site for part in parts for site in part.sites],
            [source for part in parts for source in part.sources],
            np.concatenate([part.ranks for part in parts]),
            np.concatenate(times) if len(times) == len(parts) else None,
        )

    def __len__(self) -> int:
        return len(self.urls)

    def take(self, indices: Sequence[int] | NDArray[Any]) -> Self:
        """Returns the rows at these positions, or those where a mask is true."""
        chosen = np.asarray(indices)
        chosen = np.flatnonzero(chosen) if chosen.dtype == bool else chosen.astype(np.intp)
        rows = chosen.tolist()
        return type(self)(
            [self.urls[row] for row in rows],
            self.classes,
            self.labels[chosen],
            [self.sites[row] for row in rows],
            [self.sources[row] for row in rows],
            self.ranks[chosen],
            None if self.times is None else self.times[chosen],
        )

    def with_classes(self, classes: Sequence[str]) -> Self:
        """Returns the rows of these classes, with labels that index them."""
        labels = self._labels_among(classes)
        data = replace(self, classes=tuple(classes), labels=labels)
        return data if (labels >= 0).all() else data.take(labels >= 0)

    def _labels_among(self, classes: Sequence[str]) -> NDArray[np.int8]:
        """Returns each row's index into these classes, or -1 where its own is not among them."""
        indices = [classes.index(name) if name in classes else -1 for name in self.classes]
        return np.array(indices, np.int8)[self.labels]

    @property
    def counts(self) -> dict[str, int]:
        """Returns how many rows each class has."""
        counts = np.bincount(self.labels, minlength=len(self.classes))
        return dict(zip(self.classes, counts.tolist(), strict=True))

    @property
    def is_model_labelled(self) -> NDArray[np.bool_]:
        return np.array([source == MODEL_LABELLED for source in self.sources], bool)

    def site_count(self, label: str) -> int:
        return len(np.unique(self.site_numbers[self.labels == self.classes.index(label)]))

    @cached_property
    def keys(self) -> NDArray[np.uint64]:
        """Hashes what a model reads of each row. The registry stores these, so they must never change."""
        texts = ((url.host + url.path).encode(errors="surrogateescape") for url in self.urls)
        return np.fromiter(map(xxhash.xxh3_64_intdigest, texts), np.uint64, len(self))

    @cached_property
    def fingerprint(self) -> str:
        """Tells data sets apart by their keys and labels, whatever their order and file format."""
        classes = classes_for(name for name, rows in self.counts.items() if rows)
        labels = self._labels_among(classes)
        order = np.lexsort((labels, self.keys))
        further = " ".join(classes[len(STANDARD_CLASSES) :])
        content = self.keys[order].astype("<u8").tobytes() + labels[order].tobytes() + further.encode()
        return hashlib.sha256(content).hexdigest()[:16]

    @cached_property
    def site_numbers(self) -> NDArray[np.intp]:
        """Returns each row's site as a small number."""
        numbers: dict[str, int] = {}
        return np.array([numbers.setdefault(site, len(numbers)) for site in self.sites], np.intp)
