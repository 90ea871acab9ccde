"""Gathering the whitelist and blacklist items of every place into one `OwnLists`."""

import math
from datetime import tzinfo
from pathlib import Path

import re2

from verdictd.base.errors import UserError
from verdictd.lists.builder import TableBuilder
from verdictd.lists.compiled import CompiledList
from verdictd.lists.entries import Entry, parse_entry
from verdictd.policy import schema
from verdictd.policy.inputs import Inputs
from verdictd.policy.own_lists import (
    ListFile,
    Listing,
    Listings,
    OwnLists,
    regex_options,
    regex_set,
)
from verdictd.policy.times import parse_moment


class ListLoader:
    def __init__(self, inputs: Inputs, folder: Path, zone: tzinfo | None) -> None:
        self._inputs, self._folder, self._zone = inputs, folder, zone
        self._inline: dict[Entry, Listings] = {}
        self._regexes: dict[str, Listings] = {}
        self._files: dict[Path, ListFile] = {}
        self.warnings: list[str] = []
        #: The blacklists block under these categories.
        self.categories: set[str] = set()

    def add(self, item: str | schema.ListItem, place: int, origin: str, *, allows: bool) -> None:
        category, until = None, math.inf
        if isinstance(item, str):
            text, listings = item, self._entry(item, origin)
        else:
            text, listings = self._listings(item, origin)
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

    def _listings(self, item: schema.ListItem, origin: str) -> tuple[str, Listings]:
        if item.regex:
            _check_regex(item.regex)
            return item.regex, self._regexes.setdefault(item.regex, {})
        if item.file:
            path = self._folder / item.file
            if path not in self._files:
                compiled, _ = self._inputs.compiled(path)
                self._files[path] = ListFile(str(path), compiled)
                self.warnings += skipped_lines(str(path), compiled)
            return item.file, self._files[path].listings
        return str(item.entry), self._entry(str(item.entry), origin)

    def _entry(self, text: str, origin: str) -> Listings:
        entry = parse_entry(text)
        if entry.is_one_label and text.strip().lower() == entry.host != "localhost":
            cause = f"`{entry}` covers only that host and names that end in `.{entry}`, not `{entry}.com`"
            self.warnings.append(f"{origin}: {cause}; if that is meant, write `.{entry}`")
        return self._inline.setdefault(entry, {})


def skipped_lines(name: str, compiled: CompiledList) -> list[str]:
    notes = [
        f"{part.within(name)}:{line}: skipped: {cause}"
        for part in compiled.parts
        for line, cause in part.examples
    ][:3]
    if (others := sum(part.skipped for part in compiled.parts) - len(notes)) > 0:
        notes.append(f"{name}: {others:,} more lines skipped")
    return notes


def _check_regex(expression: str) -> None:
    try:
        re2.compile(expression, regex_options())
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        raise UserError(f"the regex is refused: {cause}; RE2 has no look-around or back-references") from None
