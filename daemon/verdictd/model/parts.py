"""This module cuts URLs into the parts that a model reads, and those into hashed n-grams.

A model carries its own table of suffixes, so its scores don't move when the Public Suffix List does.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from verdictd.urls.canonical import Url

#: The row of the suffix weights that every model has.
UNKNOWN_SUFFIX = 0
#: This stands in place of a row for what is no suffix itself, though longer ones end in it.
INNER = -1
#: An IP address is no evidence of harm. It has no site, and is read as an unremarkable name.
NO_SITE, _PLAIN_NAME = "", "example"

# Each part has its own room, so padding one can't push another out.
_NAME, _SUB_HEAD, _SUB_TAIL, _PATH_HEAD, _PATH_TAIL = 63, 32, 16, 36, 12
_PATH = _PATH_HEAD + _PATH_TAIL


class Parts(NamedTuple):
    """Each list has an entry for each URL. `a.shop.example/b` has the name `shop` and site `shop.example`."""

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
    """Returns the sub-domain, name, suffix row and site under the longest suffix that leaves a name."""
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


_BREAK = "A"  # Parts are lower case, so it occurs in none.
_BREAK_CODE = 0x80


def _alphabet() -> bytes:
    """Returns codes with the kind of character in bits 5 and 6, so that a mask can read a shape."""
    codes = bytearray([0x1F] * 256)
    kinds = ("-._/:~@+,=%&?!$ ()[]*;'", "0123456789", "aeiouy", "bcdfghjklmnpqrstvwxz")
    for kind, characters in enumerate(kinds):
        for index, character in enumerate(characters):
            codes[ord(character)] = kind << 5 | index
    codes[ord(_BREAK)] = _BREAK_CODE
    return bytes(codes)


_CODES = _alphabet()
_LATER_BREAKS, _ONE = np.array(0x8080808080808000, np.uint64), np.array(1, np.uint64)
# Words of a path have rows of their own: `/login` says less than `login` in a name.
_PATH_SALT = np.array(0x5851F42D4C957F2D, np.uint64)
_BITS = {"x": 0xFF, "s": 0xE0, "_": 0x80}


class GramKinds(NamedTuple):
    """Each kind of n-gram has a mask that cuts it out, and a multiplier that hashes it."""

    masks: NDArray[np.uint64]
    multipliers: NDArray[np.uint64]

    @classmethod
    def of(cls, patterns: str) -> "GramKinds":
        """In a pattern, `x` reads a character, `s` only its kind, and `_` skips it."""
        masks = [int.from_bytes(bytes(map(_BITS.__getitem__, each)), "little") for each in patterns.split()]
        multipliers = [pow(0x9E3779B97F4A7C15, power + 1, 2**64) for power in range(len(masks))]
        return cls(np.array(masks, np.uint64)[:, None], np.array(multipliers, np.uint64)[:, None])


#: Every saved model reads these.
SERVED = GramKinds.of("x xxx xxxx xxxxx xxxxxx ssssssss")


class Grams(NamedTuple):
    #: Table rows, by kind of n-gram and position.
    rows: NDArray[np.int64]
    #: Each part's first position: all names, then all sub-domains, then all paths.
    starts: NDArray[np.intp]


def grams(parts: Parts, table_rows: int, kinds: GramKinds) -> Grams:
    """Needs at least one URL, and a table whose length is a power of two.

    All parts are joined into one run of bytes, so that a batch takes a fixed number of numpy calls. Each
    position is read as an eight-byte window that stops at its part's end.
    """
    text = _BREAK.join(["", *parts.names, *parts.subs, *parts.paths, _BREAK * 7])
    data = text.encode("ascii", "replace").translate(_CODES)
    size = len(data) - 8
    windows = np.ndarray((size,), "<u8", data, 0, (1,)).copy()
    starts = (np.frombuffer(data, np.uint8, size) == _BREAK_CODE).nonzero()[0]
    breaks = windows & _LATER_BREAKS
    windows &= breaks ^ (breaks - _ONE)
    rows = windows & kinds.masks
    rows[:, starts[2 * len(parts.names)] :] += _PATH_SALT
    rows *= kinds.multipliers
    rows >>= 65 - table_rows.bit_length()
    return Grams(rows.view(np.int64), starts)
