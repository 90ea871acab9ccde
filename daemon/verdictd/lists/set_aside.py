"""This module finds the entries that are too wide to take on trust: public suffixes and everyday services.

The compiler only notes them, so one table serves every use of a list. Each use chooses which to set aside.
"""

import re
import tomllib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import re2
import xxhash
from numpy.typing import NDArray
from publicsuffixlist import PSLFILE

from verdictd.lists.entries import Entry, names_top_level
from verdictd.lists.table import host_key
from verdictd.model.artefact import SHIPPED, load_model
from verdictd.model.parts import INNER
from verdictd.model.scorer import Model
from verdictd.urls.canonical import parse_url, site_of

Width = Literal["suffix", "everyday"]


class WideEntry(NamedTuple):
    line: int
    #: This is the entry as a match names it.
    rule: str
    width: Width

    @property
    def is_top_level(self) -> bool:
        return names_top_level(self.rule)


class SetAside(NamedTuple):
    """This is an entry that one use of a list ignores."""

    file: str
    entry: WideEntry

    def __str__(self) -> str:
        line, rule, width = self.entry
        cause = "is a public suffix; if the list is meant to name those, add `suffixes: true`"
        if width == "everyday":
            cause = "would close an everyday service; if that is meant, put it in your blacklist"
        return f"{self.file}:{line}: set aside: `{rule}` {cause}"


def set_aside_notes(name: str, entries: list[SetAside], most: int = 20) -> list[str]:
    others = len(entries) - most
    return [*map(str, entries[:most]), *[f"{name}: {others:,} more entries set aside"] * (others > 0)]


_SERVICES = Path(__file__).with_name("services.toml")
_WORDS: dict[str, list[str]] = {
    name: text.split() for name, text in tomllib.loads(_SERVICES.read_text("utf-8")).items()
}


def _any_of(name: str) -> str:
    return f"(?:{'|'.join(map(re.escape, _WORDS[name]))})"


_OWN_LABEL = f"(?:{'|'.join(_WORDS['own_labels'])})"
_OWN_LABELS = re.compile(rf"(?:{_OWN_LABEL}\.)*")
_NAMING_HOSTS = {path.partition("/")[0] for path in _WORDS["named_paths"]}
_GENERAL_STEP = rf"{_any_of('steps')}|{_any_of('languages')}(?:[-_][a-z]{{0,2}})?|v[0-9]+\.0"
_GENERAL_PATH = re.compile(rf"(?:/(?:{_GENERAL_STEP}))*(?:/{_any_of('last_steps')})?")
_GENERAL_PARAMETER = re.compile(
    rf"{_any_of('settings')}=.*|{_any_of('parameters')}=|[^=]*=https?:?/*(?:www\.)?", re.I
)

#: These top-level domains are reserved, so the Public Suffix List lacks them.
_RESERVED = ("example", "invalid", "test")
_FILTER_SIZE = 2**22


class _Knowledge:
    """This holds the public suffixes and the everyday sites, in the forms that make a search quick."""

    def __init__(self) -> None:
        text = Path(PSLFILE).read_text("utf-8").partition("===END ICANN DOMAINS===")[0]
        rules = re.findall(r"^(\*\.|!|)([^\s/]+)$", text, re.M)
        #: Every name directly under one of these is a suffix, unless it is an exception.
        self.wildcards = {name for sign, name in rules if sign == "*."}
        self.exceptions = {name for sign, name in rules if sign == "!"}
        names = {name if name.isascii() else parse_url(name).host for sign, name in rules if sign != "!"}
        self.suffixes = {*_RESERVED, *names, *(name.rpartition(".")[2] for name in names)}
        self.hosts = {
            host.split(".", n)[n]
            for host in (*_WORDS["hosts"], *_NAMING_HOSTS)
            for n in range(host.count("."))
        }
        known = [*_everyday_sites(), *(host_key(name.encode()) for name in self.suffixes | self.hosts)]
        self.filter = np.zeros(_FILTER_SIZE, bool)
        self.filter[np.array(known, np.uint64) % _FILTER_SIZE] = True
        wildcards = "|".join(map(re.escape, self.wildcards))
        closed = _any_of("without_tenants")
        self.sub_domains: Any = re2.compile(
            rf"(?m)^(?:{_OWN_LABEL}\..+\..+|[^.\n]+\.(?:{wildcards})|.+\.{closed})$".encode()
        )

    def is_suffix(self, host: str) -> bool:
        return host in self.suffixes or (
            host.partition(".")[2] in self.wildcards and host not in self.exceptions
        )


_knowledge = cache(_Knowledge)


@cache
def _shipped_model() -> Model:
    """Its sites and suffixes count whichever model serves, so a change of model opens and closes nothing."""
    return load_model(SHIPPED)


@cache
def _everyday_sites() -> frozenset[int]:
    further = (host_key(site.encode()) for site in _WORDS["sites"])
    return frozenset((*_shipped_model().everyday_sites, *further))


@cache
def _sites_with_tenants() -> frozenset[str]:
    suffixes = (name for name, row in _shipped_model().suffixes.items() if row != INNER)
    return frozenset((*suffixes, *_WORDS["with_tenants"]))


@cache
def rules_digest() -> str:
    """Returns a digest of all that decides which entries are noted, for the name of a compiled table."""
    rules = [
        _WORDS,
        _GENERAL_PATH.pattern,
        _GENERAL_PARAMETER.pattern,
        _RESERVED,
        sorted(_sites_with_tenants()),
    ]
    return xxhash.xxh32_hexdigest(
        ascii([rules, sorted(_everyday_sites())]).encode() + Path(PSLFILE).read_bytes()
    )


def is_top_level(name: str) -> bool:
    return names_top_level(name) and name in _knowledge().suffixes


def is_everyday(host: str) -> bool:
    """Tells whether this is a main, sign-in or document host of a much visited site, or a parent of one."""
    site, everyday = host, _everyday_sites()
    while "." in site and host_key(site.encode()) not in everyday:
        site = site.partition(".")[2]
    labels = host.removesuffix(site)
    if site in _sites_with_tenants():
        is_own = labels in ("", "www.")
    else:
        is_own = site in _WORDS["without_tenants"] or bool(_OWN_LABELS.fullmatch(labels))
    return ("." in site and is_own and site_of(parse_url(host)) == site) or host in _knowledge().hosts


def width_of(entry: Entry, *, is_prefix: bool = False) -> Width | None:
    """Returns None for an ordinary entry. A prefix also covers whatever continues its last step."""
    host = entry.host
    if _knowledge().is_suffix(host) and entry == Entry(host):
        return "suffix"
    is_too_wide = (
        (is_everyday(host) or (entry.www and is_everyday(f"www.{host}")))
        and entry.port in (None, 80, 443)
        and any(map(_is_general, [entry, *(_continued(entry) if is_prefix else ())]))
    )
    return "everyday" if is_too_wide else None


def _is_general(entry: Entry) -> bool:
    path = "".join(f"/{segment}" for segment in entry.segments)
    if entry.host in _NAMING_HOSTS:
        is_general = any(f"{known}/".startswith(f"{entry.host}{path}/") for known in _WORDS["named_paths"])
    else:
        is_general = bool(_GENERAL_PATH.fullmatch(path))
    return is_general and all(map(_GENERAL_PARAMETER.fullmatch, entry.parameters))


def _continued(entry: Entry) -> list[Entry]:
    """Returns the entry with each known word that its last step is the start of."""
    if entry.parameters:
        *before, last = entry.parameters
        words = [f"{name}=" for name in (*_WORDS["settings"], *_WORDS["parameters"])]
        words += [f"{last.partition('=')[0]}={scheme}://www." for scheme in ("http", "https") if "=" in last]
        return [entry._replace(parameters=(*before, word)) for word in words if word.startswith(last)]
    *before, last = entry.segments
    return [entry._replace(segments=(*before, word)) for word in _known_steps() if word.startswith(last)]


@cache
def _known_steps() -> set[str]:
    kinds = "steps", "last_steps", "languages", "named_paths"
    return {step for kind in kinds for path in _WORDS[kind] for step in path.split("/")}


def wide_among(
    names: list[bytes | None], www: list[bytes | None], keys: NDArray[np.uint64], first_line: int
) -> Iterator[WideEntry]:
    """Searches host names on consecutive lines. None is a gap, which has no key.

    Two quick passes leave only a few names to be looked at one by one.
    """
    knowledge = _knowledge()
    text = b"\n".join(filter(None, names))
    ends = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n"))
    likely = knowledge.filter[keys % _FILTER_SIZE]
    likely[ends.searchsorted([found.start() for found in knowledge.sub_domains.finditer(text)])] = True
    lines = np.arange(len(names)) if len(keys) == len(names) else np.fromiter(names, bool).nonzero()[0]
    for number in lines[likely].tolist():
        entry = Entry((names[number] or b"").decode(), bool(www[number]))
        if width := width_of(entry):
            yield WideEntry(first_line + number, str(entry), width)
