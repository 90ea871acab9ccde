"""This module makes the 64-bit keys under which entries are filed, and those that a URL looks up.

A host's key is its hash. Each further step (port, path segment, parameter) is hashed with the key
before it as the seed, so walking down a URL costs no more than its length.
"""

from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from verdictd.lists.entries import Entry, range_name
from verdictd.urls.canonical import Url

host_key = xxh3_64_intdigest

_LONGEST_NAME = 253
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
