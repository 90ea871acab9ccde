"""This module holds the operator's whitelists and blacklists, and finds the entry that wins."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import unquote

import re2

from verdictd.lists.compiled import CompiledList
from verdictd.lists.entries import Entry, names_top_level
from verdictd.lists.set_aside import SetAside
from verdictd.lists.table import AT, BELOW, EXCEPTION, IMPORTANT, WWW, ListTable, Lookup, Match, Specificity
from verdictd.policy.profile import Profile
from verdictd.policy.requests import Ruling
from verdictd.urls.canonical import Url

#: Any entry that names a host is more specific than a regex.
_REGEX_SPECIFICITY = (0, 0, 0, False, False)


class Listing(NamedTuple):
    """A listing is one item of a whitelist or blacklist."""

    allows: bool
    category: str | None
    until: float
    text: str
    origin: str

    def ruling(self, rule: str, origin: str) -> Ruling:
        if self.allows:
            return Ruling("ALLOW", None, "whitelist", rule, origin)
        return Ruling("BLOCK", self.category, "blacklist", rule, origin)


#: These are the items that name one entry, regex or file, by the place in which each stands.
Listings = dict[int, list[Listing]]
#: The greatest wins, by specificity, then the rank of its place, then whether it blocks.
_Candidate = tuple[tuple[Specificity, int, bool], Ruling]


@dataclass(frozen=True, eq=False)
class ListFile:
    name: str
    compiled: CompiledList
    #: The file may name top-level domains.
    suffixes: bool = False
    listings: Listings = field(default_factory=dict)

    @cached_property
    def set_aside(self) -> list[SetAside]:
        parts = [] if self.suffixes else self.compiled.parts
        return [SetAside(part.within(self.name), e) for part in parts for e in part.wide if e.is_top_level]

    def origin(self, position: int) -> str:
        part, line = self.compiled.locate(position)
        return f"{self.compiled.parts[part].within(self.name)}:{line}"


def blocking_matches(matches: list[Match]) -> list[Match]:
    """Returns what one list still blocks after its own exception rules, which only `$important` outranks."""
    if len(matches) == 1:
        return [] if matches[0].flags & EXCEPTION else matches
    if any(not match.flags & (WWW | EXCEPTION) for match in matches):
        # On the bare host, an exception for `www.` undoes only a rule that was written with `www.` too.
        both = WWW | EXCEPTION
        matches = [match for match in matches if not (match.flags & both == both and match.specificity[-1])]
    if passes := [match.specificity for match in matches if match.flags & (AT | BELOW)]:
        nearest = max(passes)  # a resolver's exception wins a tie only where it names the host exactly
        matches = [
            match
            for match in matches
            if not match.flags & (AT | BELOW) and (match.specificity, not nearest[-1]) > (nearest, False)
        ]
    strongest = max((match.flags & (IMPORTANT | EXCEPTION) for match in matches), default=EXCEPTION)
    if strongest & EXCEPTION:
        return []
    return [match for match in matches if match.flags & (IMPORTANT | EXCEPTION) == strongest]


def regex_options() -> Any:
    options = re2.Options()
    options.case_sensitive, options.log_errors, options.never_capture = False, False, True
    options.max_mem = 64 * 2**20
    return options


def regex_set(expressions: Sequence[str]) -> Any:
    """Raises `re2.error` if they are too large to search for together."""
    together = re2.Set.SearchSet(regex_options())
    for expression in expressions:
        together.Add(expression)
    together.Compile()
    return together


@dataclass(frozen=True, eq=False)
class OwnLists:
    #: This holds each distinct inline entry once. A position in it is an index into `inline`.
    table: ListTable
    inline: list[tuple[Entry, Listings]]
    regexes: list[tuple[str, Listings]]
    files: list[ListFile]

    def __reduce__(self) -> tuple[Any, ...]:
        """What was built on first use stays behind, since a compiled regex can't be pickled."""
        return OwnLists, (self.table, self.inline, self.regexes, self.files)

    def __bool__(self) -> bool:
        return bool(self.inline or self.regexes or self.files)

    @cached_property
    def _files_by_place(self) -> dict[int, list[ListFile]]:
        by_place: dict[int, list[ListFile]] = {}
        for file in self.files:
            for place in file.listings:
                by_place.setdefault(place, []).append(file)
        return by_place

    @cached_property
    def _regex_set(self) -> Any:
        return regex_set([expression for expression, _ in self.regexes])

    def rulings(self, lookup: Lookup, profiles: Sequence[Profile], now: float) -> dict[int, Ruling]:
        """Rules by position in the batch. The most specific entry wins, then the inner place, then BLOCK."""
        best: dict[int, _Candidate] = {}
        for number, listings, matches, file in self._hits(lookup, profiles):
            for place, rank in profiles[number].places.items():
                for listing in listings.get(place, ()):
                    if listing.allows and place in profiles[number].not_inherited:
                        continue
                    if listing.until <= now or not (
                        kept := matches if listing.allows else blocking_matches(matches)
                    ):
                        continue
                    match = max(kept)
                    order = match.specificity, rank, not listing.allows
                    if number not in best or order > best[number][0]:
                        said = (
                            (match.rule, file.origin(match.position))
                            if file
                            else (listing.text, listing.origin)
                        )
                        best[number] = order, listing.ruling(*said)
        return {number: ruling for number, (_, ruling) in best.items()}

    def _hits(
        self, lookup: Lookup, profiles: Sequence[Profile]
    ) -> Iterator[tuple[int, Listings, list[Match], ListFile | None]]:
        for number, matches in self.table.find(lookup).items():
            for match in matches:
                yield number, self.inline[match.position][1], [match], None
        if self.files:
            places = sorted({place for profile in set(profiles) for place in profile.places})
            for file in dict.fromkeys(f for place in places for f in self._files_by_place.get(place, ())):
                for number, matches in file.compiled.table.find(lookup).items():
                    if kept := [
                        match for match in matches if file.suffixes or not names_top_level(match.rule)
                    ]:
                        yield number, file.listings, kept, file
        if self.regexes:
            for number, url in enumerate(lookup.urls):
                for found in self._search(url):
                    yield number, self.regexes[found][1], [Match(_REGEX_SPECIFICITY, "", found, 0)], None

    def _search(self, url: Url) -> list[int]:
        """Searches with and without the scheme, so that `^https://ads` and `^ads` both mean what they say.

        A form sends a space as `+`, so a query that has one is searched both ways.
        """
        query = f"?{unquote(url.query)}" if url.query else ""
        text = f"{url.host}{url.path or '/'}{query}".encode(errors="replace")
        scheme, match = url.likely_scheme.encode(), self._regex_set.Match
        found = {*(match(text) or ()), *(match(b"%s://%s" % (scheme, text)) or ())}
        if "+" in url.query:
            found.update(self._search(url._replace(query=url.query.replace("+", "%20"))))
        return sorted(found)
