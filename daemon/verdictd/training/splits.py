"""Splits a data set into train, validation and test, so that no site is in two of them."""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import xxhash
from numpy.typing import NDArray

from verdictd.base.errors import UserError
from verdictd.training.dataset import Dataset, classes_for
from verdictd.urls.canonical import site_of
from verdictd.urls.wrappers import labelled_url

#: Validation and test each get this share.
HELD_OUT = 0.1
_BORDERS = [1 - 2 * HELD_OUT, 1 - HELD_OUT]


@dataclass(frozen=True)
class Splits:
    train: Dataset
    validation: Dataset
    test: Dataset | None

    def __post_init__(self) -> None:
        sites = {name: set(data.sites) for name, data in self.named.items()}
        for name in sites:
            if not sites[name]:
                raise UserError(f"the {name} split has no rows: label more sites")
        for one, other in combinations(sites, 2):
            if shared := sorted(sites[one] & sites[other]):
                raise UserError(
                    f"the {one} and {other} splits share {len(shared):,} of their sites, such as "
                    f"{', '.join(shared[:3])}, so the figures would flatter the model. Keep each site "
                    "in one split, or give all files as training data to have them split"
                )

    @property
    def named(self) -> dict[str, Dataset]:
        parts = {"train": self.train, "validation": self.validation, "test": self.test}
        return {name: data for name, data in parts.items() if data is not None}


def make_splits(
    data: Dataset, validation: Dataset | None = None, test: Dataset | None = None, *, by_time: bool = False
) -> Splits:
    """Holds out of `data` what is not given. With a validation split given, all of `data` is trained on."""
    classes = classes_for(name for part in (data, validation, test) if part for name in part.classes)
    test = test and test.with_classes(classes)
    if validation is not None:
        validation = _rows_to_learn(validation.with_classes(classes), data, test)
    data = _rows_to_learn(data.with_classes(classes), validation, test)
    if validation is not None:
        return Splits(data, validation, test)
    places = _places_in_time(data) if by_time else _places_by_site(data)
    parts = np.digitize(places, _BORDERS)
    parts[data.is_model_labelled] = 0
    if test is not None:
        parts[parts == 2] = 0
    train = data.take(parts == 0)
    validation = _unseen(data.take(parts == 1), train.sites)
    if test is None:
        test = _unseen(data.take(parts == 2), train.sites + validation.sites)
    return Splits(train, validation, test)


def _places_by_site(data: Dataset) -> NDArray[np.float64]:
    """Places each row from 0 to 1 by its site's name alone, so a test site stays one as labels are added."""
    places = np.array([xxhash.xxh3_64_intdigest(site.encode()) / 2**64 for site in data.sites])
    distinct, order = np.unique(places, return_inverse=True)
    if len(np.unique(np.digitize(distinct, _BORDERS))) == 3:
        return places
    if len(distinct) < 3:
        raise UserError(f"train, validation and test need a site each, and the data has {len(distinct)}")
    return np.select([order == len(distinct) - 1, order == len(distinct) - 2], [1, 1 - 1.5 * HELD_OUT], 0.0)


def _places_in_time(data: Dataset) -> NDArray[np.float64]:
    """Places each row by the share of rows that are older. Rows of one moment stay together."""
    if data.times is None:
        raise UserError("a split by time needs a time for every row, and plain lists have none")
    places = np.searchsorted(np.sort(data.times), data.times) / len(data)
    if len(np.unique(np.digitize(places, _BORDERS))) < 3:
        raise UserError("too many rows have the same time to be split by it; split by site")
    return places


def _rows_to_learn(data: Dataset, *other_splits: Dataset | None) -> Dataset:
    """Returns each row as the URL that its label is about, without those where that is unclear or local.

    A link that wraps a site of another split is left out too.
    """
    taken = {site for other in other_splits if other for site in other.sites}
    urls, sites, rows = list(data.urls), list(data.sites), []
    for row, (url, label) in enumerate(zip(data.urls, data.labels.tolist(), strict=True)):
        with suppress(UserError):
            if (meant := labelled_url(url, data.classes[label])) is not url:
                urls[row], sites[row] = meant, site_of(meant)
                if sites[row] in taken:
                    continue
            if not meant.is_local:
                rows.append(row)
    return replace(data, urls=urls, sites=sites).take(rows)


def _unseen(data: Dataset, sites: list[str]) -> Dataset:
    seen = set(sites)
    return data.take([row for row, site in enumerate(data.sites) if site not in seen])
