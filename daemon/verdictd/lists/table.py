"""A table is sorted 64-bit keys that are searched in place. It takes 13 bytes a host and at most 16 a path.

A host's key is its hash. Each further step (port, path segment, parameter) is hashed with the key
before it as the seed, so walking down a URL costs no more than its length.

A table keeps no text. A match is named by the part of the URL that matched, and by its line.
"""

from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple
from urllib.parse import unquote_plus

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from verdictd.lists.entries import Entry, parameters_of, range_name, segments_of
from verdictd.urls.canonical import Url, without_parameters

#: A key's value is its entry's position, shifted past these flags.
WWW, EXCEPTION, IMPORTANT = 1, 2, 4
#: A resolver's exception gives way to a longer name. It is written for its own name, those below, or both.
AT, BELOW = 8, 16
#: An adblock rule's path and query are text that a URL must start with. The rule says what may follow:
#: anything, a separator, or no more of the path.
THEN_ANYTHING, THEN_SEPARATOR, THEN_NO_PATH = 32, 64, 96
ENDING = THEN_ANYTHING | THEN_SEPARATOR
FLAG_BITS = 7
MAX_POSITION = 2 ** (32 - FLAG_BITS) - 1
#: Greater is more specific: length of the host, depth of the path, parameters, a port, and lastly
#: whether the entry names the host exactly, as a `www.` entry does its bare host.
Specificity = tuple[int, int, int, bool, bool]

#: Where an entry was found, only those with one of these endings cover the URL. An ordinary entry has 0.
_Endings = Collection[int]

host_key = xxh3_64_intdigest

_LONGEST_NAME = 253
#: The slice is empty at the end of a text, and that counts as a separator too.
_SEPARATORS = "!$&'()*+,/:;=?@[]^|~"
_BITS = (1 << np.arange(256) % 8).astype(np.uint8)


def step(key: int, text: str) -> int:
    return xxh3_64_intdigest(text.encode(errors="surrogateescape"), key)


def keys_of(entry: Entry) -> tuple[int, list[int]]:
    """Returns the entry's own key, and its parents: the keys on the way at which a look-up must go on."""
    key = host_key(entry.host.encode())
    if entry.port is None and not entry.segments and not entry.parameters:
        return key, []
    parents = [key]
    if entry.port is not None:
        key = step(key, f":{entry.port}")
    for segment in entry.segments:
        key = step(key, f"/{segment}")
    for parameter in entry.parameters:
        parents.append(key)
        key = step(key, f"?{parameter}")
    return key, parents


def ordered_parameters(query: str) -> tuple[str, ...]:
    """Returns a query's parameters as an adblock rule sees them: in their order, and in lower case."""
    pairs = query.split("&") if query else ()
    return tuple(unquote_plus(pair, errors="surrogateescape").lower() for pair in pairs)


def prefix_mark(entry: Entry) -> int:
    """Returns the parent which says that the entry's last step may be the start of a longer one."""
    if entry.parameters:
        return step(keys_of(entry._replace(parameters=entry.parameters[:-1]))[0], "*")
    return step(keys_of(entry._replace(segments=entry.segments[:-1]))[0], "*")


def bloom_places(keys: NDArray[np.uint64]) -> tuple[NDArray[np.uint32], NDArray[np.uint8]]:
    """Returns each key's low half, which picks a byte of a table's Bloom filter, and its bit in that byte."""
    return keys.astype(np.uint32), _BITS.take(keys.view(np.uint8)[4::8])


class Lookup:
    """A look-up holds every name that a batch of URLs could be listed under: hosts, domains and ranges."""

    def __init__(self, urls: Sequence[Url], prefix_lengths: Collection[int], top_level_names: bool) -> None:
        self.urls = urls
        names: list[bytes] = []
        owners: list[int] = []
        for number, url in enumerate(urls):
            name = url.host.encode()
            names.append(name)
            owners.append(number)
            if url.address is None:
                name = name[-_LONGEST_NAME - 1 :].partition(b".")[2]
                while 46 in name or (top_level_names and name):  # 46 is "."; a number is found far sooner
                    names.append(name)
                    owners.append(number)
                    name = name.partition(b".")[2]
                continue
            for length in prefix_lengths:
                if length < url.address.max_prefixlen:
                    names.append(range_name(url.address, length).encode())
                    owners.append(number)
        self.names = names
        #: Each name belongs to the URL at this position in the batch.
        self.owners = owners
        self.keys = np.fromiter(map(host_key, names), np.uint64, len(names))
        self.halves, self.bits = bloom_places(self.keys)


class Match(NamedTuple):
    specificity: Specificity
    #: This is the entry, in its canonical spelling.
    rule: str
    position: int
    flags: int


@dataclass(frozen=True, eq=False)
class ListTable:
    keys: NDArray[np.uint64]
    values: NDArray[np.uint32]
    #: These are the low halves of keys with longer entries below them. A chance hit only costs a closer look.
    parents: NDArray[np.uint32]
    #: This Bloom filter of keys and parents spares most misses a search through uncached memory.
    bloom: NDArray[np.uint8]
    #: The longest path has this many segments.
    depth: int
    #: The ranges have these lengths.
    prefix_lengths: tuple[int, ...]
    #: The last step of an adblock rule has at most this many characters.
    longest_prefix: int = 0

    def __reduce__(self) -> tuple[Any, ...]:
        arrays = self.keys, self.values, self.parents, self.bloom
        return ListTable, (*arrays, self.depth, self.prefix_lengths, self.longest_prefix)

    def find(self, lookup: Lookup) -> dict[int, list[Match]]:
        """Returns all the entries that cover each URL, by its position in the batch."""
        found: dict[int, list[Match]] = {}
        if not len(self.keys):
            return found
        likely = (self.bloom.take(lookup.halves % self._bloom_size) & lookup.bits).nonzero()[0]
        if not len(likely):
            return found
        urls, names, owners = lookup.urls, lookup.names, lookup.owners
        for asked, slot in _search(self.keys, lookup.keys, likely):
            number = owners[asked]
            if matches := self._matches(slot, urls[number], names[asked].decode(), None):
                found.setdefault(number, []).extend(matches)
        for asked, _ in _search(self.parents, lookup.halves, likely) if len(self.parents) else ():
            number = owners[asked]
            if matches := self._below(int(lookup.keys[asked]), urls[number], names[asked].decode()):
                found.setdefault(number, []).extend(matches)
        return found

    def _below(self, host_key: int, url: Url, name: str) -> list[Match]:
        """`/page` also covers `/page;jsessionid=1`, unless it is an exception, which must fit as written."""
        matches: list[Match] = []
        for slot, entry, endings in self._descend(host_key, url, name):
            matches += self._matches(slot, url, name, entry, endings)
        if (";" in url.path or "(" in url.path) and (bare := without_parameters(url.path)) != url.path:
            path = "".join(f"/{segment}" for segment in bare.split("/") if segment)
            for slot, entry, endings in self._descend(host_key, url._replace(path=path), name):
                more = self._matches(slot, url, name, entry, endings)
                matches += [match for match in more if match not in matches and not match.flags & EXCEPTION]
        return matches

    @cached_property
    def _bloom_size(self) -> NDArray[np.uint32]:
        return np.array(len(self.bloom), np.uint32)

    @cached_property
    def _views(self) -> tuple[memoryview, memoryview, memoryview]:
        """For reading one number, a memoryview is several times quicker than an array."""
        return self.keys.data, self.values.data, self.parents.data

    def _matches(
        self, slot: int, url: Url, name: str, detail: Entry | None, endings: _Endings = (0,)
    ) -> list[Match]:
        keys, values, _ = self._views
        rule = name if detail is None else str(detail)
        length = len(name) if url.address is None else int(name.partition("/")[2] or 128)
        narrowing = (0, 0, False)
        if detail is not None:
            parameters = len(detail.parameters) + "".join(detail.segments).count(";")
            narrowing = len(detail.segments), parameters, detail.port is not None
        matches, key = [], keys[slot]
        while slot < len(keys) and keys[slot] == key:
            position, flags = divmod(values[slot], 1 << FLAG_BITS)
            slot += 1
            if flags & ENDING not in endings:
                continue
            if not flags & WWW:
                is_exact = flags > IMPORTANT and flags & (AT if url.host == name else BELOW) > 0
                matches.append(Match((length, *narrowing, is_exact), rule, position, flags))
            elif (is_bare := url.host == name) or f".{url.host}".endswith(f".www.{name}"):
                specificity = (length if is_bare else length + len("www."), *narrowing, is_bare)
                matches.append(Match(specificity, f"www.{rule}", position, flags))
        return matches

    def _descend(self, host_key: int, url: Url, name: str) -> Iterator[tuple[int, Entry, _Endings]]:
        """Yields the entries under one name that have a port, a path or parameters, and cover the URL."""
        keys = self._views[0]
        segments, parameters = segments_of(url.path)[: self.depth], parameters_of(url.query)
        for port, key in ((None, host_key), (url.port, step(host_key, f":{url.port}"))):
            if self.longest_prefix:
                yield from self._prefixes(key, url, Entry(name, False, port))
            for depth in range(len(segments) + 1):
                if depth:
                    key = step(key, f"/{segments[depth - 1]}")
                for reached, chosen in self._choices(key, parameters):
                    if reached != host_key and (slot := _slot(keys, reached)) is not None:
                        yield slot, Entry(name, False, port, segments[:depth], chosen), (0,)

    def _prefixes(self, key: int, url: Url, host: Entry) -> Iterator[tuple[int, Entry, _Endings]]:
        """Yields the adblock rules under one name and port that the URL's path and query start with."""
        keys, _, parents = self._views
        segments = segments_of(url.path)
        steps = segments[: self.depth]
        if len(segments) <= self.depth:
            steps += ordered_parameters(url.query)
        for number, text in enumerate(steps):
            sign = "/" if number < len(segments) else "?"
            if sign == "?" and _slot(parents, key & 0xFFFFFFFF) is None:
                return
            is_marked = _slot(parents, step(key, "*") & 0xFFFFFFFF) is not None
            for cut in range(1, min(len(text), self.longest_prefix) + 1) if is_marked else ():
                if (slot := _slot(keys, step(key, sign + text[:cut]))) is not None:
                    endings = [THEN_ANYTHING]
                    if text[cut : cut + 1] in _SEPARATORS:
                        endings.append(THEN_SEPARATOR)
                    if cut == len(text) and number == len(segments) - 1:
                        endings.append(THEN_NO_PATH)
                    taken = (*steps[:number], text[:cut])
                    path, query = taken[: len(segments)], taken[len(segments) :]
                    yield slot, host._replace(segments=path, parameters=query), endings
            key = step(key, sign + text)

    def _choices(self, key: int, parameters: tuple[str, ...]) -> Iterator[tuple[int, tuple[str, ...]]]:
        """Yields the key itself, and each set of the URL's parameters that the parents lead to."""
        pending: list[tuple[int, int, tuple[str, ...]]] = [(key, 0, ())]
        while pending:
            key, start, chosen = pending.pop()
            yield key, chosen
            if start < len(parameters) and _slot(self._views[2], key & 0xFFFFFFFF) is not None:
                pending += (
                    (step(key, f"?{parameter}"), after, (*chosen, parameter))
                    for after, parameter in enumerate(parameters[start:], start + 1)
                )


def _search(held: NDArray[Any], keys: NDArray[Any], chosen: NDArray[np.intp]) -> Iterator[tuple[int, int]]:
    """Yields the number and slot of each chosen key that is held."""
    asked = keys.take(chosen)
    slots = held.searchsorted(asked)
    is_held = held.take(slots, mode="clip") == asked
    return compress(zip(chosen.tolist(), slots.tolist(), strict=True), is_held.tolist())


def _slot(held: memoryview, key: int) -> int | None:
    slot = bisect_left(held, key)
    return slot if slot < len(held) and held[slot] == key else None
