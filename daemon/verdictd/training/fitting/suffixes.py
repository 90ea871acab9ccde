"""This module chooses the suffixes that a new model knows, and which of them share a row of weights."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import publicsuffixlist

from verdictd.model.parts import INNER, UNKNOWN_SUFFIX, cut
from verdictd.training.dataset import Dataset
from verdictd.training.fitting.examples import written

_SITES_FOR_A_ROW = 20
_RARE_HOSTING = "rare hosting"


class Suffixes(NamedTuple):
    rows: dict[str, int]
    #: Rows of suffixes under which anyone can get a name, such as `pages.dev`.
    hosting: list[int]
    #: Those that the Public Suffix List lacks. Lists of harmful sites tend to leave their tenants out.
    unlisted: list[int]
    #: Those that are made for ordinary web sites, unlike dynamic DNS or object storage.
    builders: list[int]
    row_count: int


def choose_suffixes(train: Dataset) -> Suffixes:
    registries, _, companies = Path(publicsuffixlist.PSLFILE).read_text("utf-8").partition("BEGIN PRIVATE")
    listed = _rules(registries) + _rules(companies)
    unlisted = sorted(set(written()["hosting"]) - set(listed))
    hosting = {*_rules(companies), *unlisted}
    names = listed + unlisted
    numbered = _with_inner({name: number for number, name in enumerate(names, UNKNOWN_SUFFIX + 1)})
    parts = cut(train.urls, numbered)
    counts = Counter(dict(zip(parts.sites, parts.suffixes, strict=True)).values())
    sites = {name: counts[numbered[name]] for name in names}

    def group(name: str) -> str:
        if sites[name] >= _SITES_FOR_A_ROW:
            return name
        if name in hosting:
            return "unlisted hosting" if name in unlisted else _RARE_HOSTING
        first, dot, _ = name.partition(".")
        return f"{first}." if dot else ""  # a rare `edu.xx` learns from all the others

    groups = {name: group(name) for name in names}
    sizes: Counter[str] = Counter()
    for name in names:
        sizes[groups[name]] += sites[name]
    kept = sorted(name for name, size in sizes.items() if name and size >= _SITES_FOR_A_ROW)
    row_of = {name: row for row, name in enumerate(kept, UNKNOWN_SUFFIX + 1)}
    rows = {
        name: row_of.get(groups[name]) or row_of.get(name.rpartition(".")[2], UNKNOWN_SUFFIX)
        for name in names
    }

    def own_rows(some: Iterable[str]) -> list[int]:
        return sorted({row_of[groups[name]] for name in some if groups.get(name) in row_of})

    builders = own_rows(written()["builders"])
    return Suffixes(_with_inner(rows), own_rows(hosting), own_rows(unlisted), builders, 1 + len(row_of))


def _rules(text: str) -> list[str]:
    lines = (line.strip() for line in text.splitlines()[1:])
    return [line.encode("idna").decode() for line in lines if line and line[0] not in "/!"]


def _with_inner(rows: dict[str, int]) -> dict[str, int]:
    """Marks the way to each long suffix, which `cut` walks a label at a time."""
    marked = dict(rows)
    for name in rows:
        if name.startswith("*.") and name.count(".") == 1:
            marked[name[2:]] = INNER
        while name.count(".") > 1:
            name = name.partition(".")[2]
            marked.setdefault(name, INNER)
    return marked
