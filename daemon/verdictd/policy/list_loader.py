"""This module gathers the whitelists and blacklists of every place, and warns of likely slips in them."""

import math
import re
from collections.abc import Iterator
from datetime import tzinfo
from itertools import chain, islice, product
from pathlib import Path

import re2

from verdictd.base.errors import UserError
from verdictd.lists.compiled import CompiledList
from verdictd.lists.compiler import MAX_EXAMPLES, TableBuilder
from verdictd.lists.entries import Entry, parse_entry
from verdictd.lists.set_aside import set_aside_notes
from verdictd.lists.table import EXCEPTION, FLAG_BITS, WWW, ListTable
from verdictd.policy import schema
from verdictd.policy.inputs import Inputs
from verdictd.policy.own_lists import ListFile, Listing, Listings, OwnLists, regex_options, regex_set
from verdictd.policy.times import parse_moment


class ListLoader:
    def __init__(self, inputs: Inputs, folder: Path, zone: tzinfo | None) -> None:
        self._inputs, self._folder, self._zone = inputs, folder, zone
        self._inline: dict[Entry, Listings] = {}
        self._regexes: dict[str, Listings] = {}
        self._files: dict[tuple[Path, bool], ListFile] = {}
        self.warnings: list[str] = []
        #: The blacklists block under these categories.
        self.categories: set[str] = set()

    def add(self, item: str | schema.ListItem, place: int, origin: str, *, allows: bool) -> None:
        category, until = None, math.inf
        if isinstance(item, str):
            text, listings = item, self._entry(item, origin)
        else:
            text, listings = self._listings(item, origin, allows)
            category = item.category
            if item.until is not None:
                until = parse_moment(item.until, self._zone, end_of_day=True)
        if category and not allows:
            self.categories.add(category)
        listings.setdefault(place, []).append(Listing(allows, category, until, text, origin))

    def build(self) -> OwnLists:
        builder = TableBuilder()
        for position, entry in enumerate(self._inline):
            builder.add(entry, position)
        try:
            regex_set(list(self._regexes))
        except re2.error:
            raise UserError("the regex entries together are past the limit of 64 MiB once compiled") from None
        inline, regexes = list(self._inline.items()), list(self._regexes.items())
        return OwnLists(builder.build(), inline, regexes, list(self._files.values()))

    def _listings(self, item: schema.ListItem, origin: str, allows: bool) -> tuple[str, Listings]:
        if item.regex:
            _check_regex(item.regex)
            return item.regex, self._regexes.setdefault(item.regex, {})
        if item.file:
            path = self._folder / item.file
            if (use := (path, item.suffixes)) not in self._files:
                compiled, _ = self._inputs.compiled(path)
                self._files[use] = ListFile(str(path), compiled, item.suffixes)
                self.warnings += skipped_lines(str(path), compiled)
                self.warnings += set_aside_notes(str(path), self._files[use].set_aside)
            file = self._files[use]
            notes = (_mixed_rules if allows else good_folders)(file.name, file.compiled)
            self.warnings += [note for note in notes if note not in self.warnings]
            return item.file, file.listings
        return str(item.entry), self._entry(str(item.entry), origin)

    def _entry(self, text: str, origin: str) -> Listings:
        entry = parse_entry(text)
        if entry.is_one_label and text.strip().lower() == entry.host != "localhost":
            cause = f"`{entry}` covers only that host and names that end in `.{entry}`, not `{entry}.com`"
            self.warnings.append(f"{origin}: {cause}; if that is meant, write `.{entry}`")
        return self._inline.setdefault(entry, {})


def skipped_lines(name: str, compiled: CompiledList) -> list[str]:
    """Each file of the source gets its first note before any gets a second."""
    examples = [
        (turn, f"{part.within(name)}:{line}: skipped: {cause}")
        for part in compiled.parts
        for turn, (line, cause) in enumerate(part.examples)
    ]
    notes = [note for _, note in sorted(examples, key=lambda each: each[0])[: 2 * MAX_EXAMPLES]]
    if (others := sum(part.skipped for part in compiled.parts) - len(notes)) > 0:
        notes.append(f"{name}: {others:,} more lines skipped")
    return notes


def _mixed_rules(name: str, compiled: CompiledList) -> list[str]:
    exceptions = compiled.table.values & EXCEPTION
    if exceptions.all() or not exceptions.any():
        return []
    return [
        f"{name}: the file holds both blocks and exceptions, and as a whitelist it opens the sites of both"
    ]


def good_folders(name: str, compiled: CompiledList) -> list[str]:
    """Warns of the folders of good sites in a source that blocks as a whole."""
    return [
        f"{name}: the folder `{folder}` seems to list good sites, but is blocked with the rest; "
        "choose the folders with a feed's `categories`"
        for folder in sorted({part.folders[0] for part in compiled.parts if part.entries})
        if re.search(r"(?:^|/)(?:liste_blanche|(?:white|allow)_?lists?)$", folder)
    ]


def _check_regex(expression: str) -> None:
    try:
        re2.compile(expression, regex_options())
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        raise UserError(f"the regex is refused: {cause}; RE2 has no look-around or back-references") from None


_MAX_TIES = 20


def tie_warnings(lists: OwnLists) -> list[str]:
    return [
        f"{white}: whitelists the same entry that {black} blacklists; the verdict is BLOCK"
        for white, black in islice(_ties(lists), _MAX_TIES)
    ]


def _ties(lists: OwnLists) -> Iterator[tuple[str, str]]:
    for _, listings in (*lists.inline, *lists.regexes):
        for items in listings.values():
            if len(items) > 1:
                yield from _opposed(items, items)
    sides: dict[tuple[int, bool], list[ListFile]] = {}
    for file in lists.files:
        for place, items in file.listings.items():
            for allows in {item.allows for item in items}:
                sides.setdefault((place, allows), []).append(file)
        for inline, position in _shared(lists.table, file.compiled.table):
            for place, items in lists.inline[inline][1].items():
                others = [
                    each._replace(origin=file.origin(position)) for each in file.listings.get(place, ())
                ]
                yield from chain(_opposed(items, others), _opposed(others, items))
    for (place, allows), whites in sides.items():
        for white, black in product(whites if allows else (), sides.get((place, False), ())):
            for first, second in _shared(white.compiled.table, black.compiled.table):
                yield white.origin(first), black.origin(second)


def _opposed(allowing: list[Listing], blocking: list[Listing]) -> Iterator[tuple[str, str]]:
    return ((a.origin, b.origin) for a, b in product(allowing, blocking) if a.allows and not b.allows)


def _shared(first: ListTable, second: ListTable) -> Iterator[tuple[int, int]]:
    """Returns the positions, in each table, of the entries that both hold."""
    if not len(second.keys):
        return
    slots = second.keys.searchsorted(first.keys)
    for own in (second.keys.take(slots, mode="clip") == first.keys).nonzero()[0]:
        mine, slot = int(first.values[own]), slots[own]
        while slot < len(second.keys) and second.keys[slot] == first.keys[own]:
            theirs = int(second.values[slot])
            if not (mine ^ theirs) & WWW and not theirs & EXCEPTION:
                yield mine >> FLAG_BITS, theirs >> FLAG_BITS
            slot += 1
