"""Cutting a URL into the parts that the model reads: name, sub-domain, path and suffix.

A model carries its own table of suffixes, so its scores don't move when the Public Suffix List does.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from verdictd.urls.canonical import Url

#: The row of the suffix weights that every model has.
UNKNOWN_SUFFIX = 0
#: In place of a row: no suffix itself, but longer ones end in it.
INNER = -1
#: An IP address is no evidence of harm. It has no site, and is read as an unremarkable name.
NO_SITE, _PLAIN_NAME = "", "example"

# Each part has its own room, so padding one can't push another out.
_NAME, _SUB_HEAD, _SUB_TAIL, _PATH_HEAD, _PATH_TAIL = 63, 32, 16, 36, 12
_PATH = _PATH_HEAD + _PATH_TAIL


class Parts(NamedTuple):
    """One entry a URL in each list. `login.shop.example/a` has the name `shop`, the site `shop.example`."""

    names: list[str]
    subs: list[str]
    paths: list[str]
    suffixes: list[int]
    sites: list[str]


def cut(urls: Sequence[Url], suffixes: Mapping[str, int]) -> Parts:
    """`suffixes` gives the row of each suffix's weights; `*.x` stands for any one label before `x`."""
    parts = names, subs, paths, rows, sites = Parts([], [], [], [], [])
    for _, host, _, path, _, address in urls:
        if address is None:
            rest, _, suffix = host.rpartition(".")
            sub, _, name = rest.rpartition(".")
            site = host[len(sub) + 1 :] if sub else host
            row = suffixes.get(suffix, UNKNOWN_SUFFIX)
            if sub:
                if site in suffixes or row == INNER:
                    sub, name, row, site = _cut_deeper(host, suffixes)
                sub = "" if sub == "www" else sub.removeprefix("www.")
                if len(sub) > _SUB_HEAD + _SUB_TAIL:
                    sub = sub[:_SUB_HEAD] + sub[-_SUB_TAIL:]
        else:
            sub, name, row, site = "", _PLAIN_NAME, UNKNOWN_SUFFIX, NO_SITE
        if len(path) > _PATH:
            path = path[:_PATH_HEAD] + path[-_PATH_TAIL:]
        names.append(name[:_NAME])
        subs.append(sub)
        paths.append(path.lower()[:_PATH])  # lower case may be longer
        rows.append(row if row > 0 else UNKNOWN_SUFFIX)
        sites.append(site)
    return parts


def _cut_deeper(host: str, suffixes: Mapping[str, int]) -> tuple[str, str, int, str]:
    """Sub-domain, name, suffix row and site under the longest suffix that leaves a name."""
    rest, _, tail = host.removeprefix("www.").rpartition(".")
    best = rest, tail, suffixes.get(tail, UNKNOWN_SUFFIX)
    while True:
        rest, dot, label = rest.rpartition(".")
        longer = f"{label}.{tail}"
        row = suffixes.get(longer)
        if row is None:
            row = suffixes.get(f"*.{tail}")
        if row is None or not dot:
            break
        tail = longer
        if row != INNER:
            best = rest, tail, row
    rest, suffix, row = best
    sub, _, name = rest.rpartition(".")
    return sub, name, row, f"{name}.{suffix}"
