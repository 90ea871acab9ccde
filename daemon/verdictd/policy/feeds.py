"""A feed is someone else's list, which blocks under a category. This module finds its rulings."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from urllib.parse import quote, unquote

import xxhash

from verdictd.base.errors import PolicyError, UserError
from verdictd.lists.compiled import CompiledList, Part
from verdictd.lists.set_aside import SetAside, Width, is_everyday
from verdictd.lists.table import EXCEPTION, Lookup, Match
from verdictd.policy.own_lists import blocking_matches
from verdictd.policy.profile import Profile
from verdictd.policy.requests import Ruling

#: A feed can't close an everyday service under these categories.
_THREATS = ("phishing", "malware")
VARIABLE = re.compile(r"\$\{(\w+)\}", re.A)


@dataclass(frozen=True, eq=False)
class Feed:
    name: str
    #: This is an http(s) URL, with each `${NAME}` still in it, or the path of a file or folder.
    source: str
    refresh: float
    category: str | None
    #: If only some folders are used, this gives the category of each.
    folders: Mapping[str, str]
    #: The feed may name top-level domains and public suffixes.
    suffixes: bool = False
    #: This is the `file:line` of its source in the policy.
    origin: str = ""
    #: This is none until the first download.
    compiled: CompiledList | None = None
    digest: str = ""

    @property
    def is_remote(self) -> bool:
        return self.source.lower().startswith(("http://", "https://")) or bool(
            VARIABLE.fullmatch(self.source)
        )

    @property
    def variables(self) -> dict[str, str]:
        """Returns the environment variables that the URL names, with their secret values."""
        names = VARIABLE.findall(self.source) if self.is_remote else []
        return {name: os.environ.get(name, "").strip() for name in names}

    @property
    def missing_key(self) -> str | None:
        """Says which variable must be set before the feed can be downloaded, if any."""
        unset = " and ".join(name for name, value in self.variables.items() if not value)
        return f"the environment variable {unset} is not set, or is empty" if unset else None

    def secret_url(self) -> str:
        """Returns the URL with its keys filled in, for the download alone."""
        if self.missing_key:
            raise UserError(self.missing_key)
        return VARIABLE.sub(lambda found: self.variables[found[1]], self.source)

    def without_keys(self, message: str) -> str:
        """A server or a resolver may repeat a key, perhaps encoded or in another letter case."""
        for name, value in self.variables.items():
            for spelling in filter(None, (value, quote(value, safe=""), unquote(value))):
                message = re.sub(re.escape(spelling), f"${{{name}}}", message, flags=re.I)
        return message

    @property
    def copy_name(self) -> str:
        """Returns the name of the last good download in the state folder."""
        return xxhash.xxh3_128_hexdigest(self.source.encode())

    @cached_property
    def part_categories(self) -> list[list[str | None]]:
        """Returns the categories under which each part of the list blocks. An unused part has none."""
        if not self.folders:
            return [[self.category] for _ in self._parts]
        return [
            [category for folder, category in self.folders.items() if _is_in(part.folders, folder)]
            for part in self._parts
        ]

    @property
    def counts(self) -> tuple[int, int]:
        """Returns the numbers of entries in use and of skipped lines, in the parts that are used."""
        used = list(compress(self._parts, self.part_categories))
        return sum(part.entries for part in used) - len(self.set_aside), sum(part.skipped for part in used)

    @cached_property
    def set_aside(self) -> list[SetAside]:
        return [
            SetAside(name, entry)
            for name, part, categories in zip(
                self._part_names, self._parts, self.part_categories, strict=True
            )
            for entry in sorted(part.wide)
            if any(self._sets_aside(entry.width, category) for category in categories)
        ]

    def _sets_aside(self, width: Width, category: str | None) -> bool:
        return not self.suffixes if width == "suffix" else category in _THREATS

    @cached_property
    def _widths(self) -> dict[str, Width]:
        return {entry.rule: entry.width for part in self._parts for entry in part.wide}

    def _holds(self, match: Match, category: str | None, host: str) -> bool:
        """Even a suffix that is asked for spares the everyday services under it from a threat feed."""
        if (width := self._widths.get(match.rule)) is None or match.flags & EXCEPTION:
            return True
        return not (self._sets_aside(width, category) or (category in _THREATS and is_everyday(host)))

    @cached_property
    def entries_by_category(self) -> Counter[str | None]:
        entries: Counter[str | None] = Counter()
        for part, categories in zip(self._parts, self.part_categories, strict=True):
            entries.update(dict.fromkeys(categories, part.entries))
        return entries

    @property
    def missing_folders(self) -> list[str]:
        held = [name for part in self._parts for name in part.folders]
        return [folder for folder in self.folders if held and not _is_in(held, folder)]

    def add_rulings(self, rulings: dict[int, Ruling], lookup: Lookup, profiles: Sequence[Profile]) -> None:
        """Blocks each URL that has no ruling yet and is listed under a category that is on for its client."""
        if (compiled := self.compiled) is None:
            return
        for number, matches in compiled.table.find(lookup).items():
            if number in rulings:
                continue
            treatments, host = profiles[number].treatments, lookup.urls[number].host
            rulings_by_match: dict[Match, Ruling] = {}
            for match in matches:
                part, line = compiled.locate(match.position)
                for category in self.part_categories[part]:
                    if (category is None or treatments[category].enabled) and self._holds(
                        match, category, host
                    ):
                        origin = f"{self._part_names[part]}:{line}"
                        rulings_by_match[match] = Ruling(
                            "BLOCK", category, "feed", match.rule, origin, self.name
                        )
                        break
            if kept := blocking_matches([*rulings_by_match]):
                rulings[number] = rulings_by_match[max(kept)]

    @property
    def _parts(self) -> list[Part]:
        return self.compiled.parts if self.compiled else []

    @cached_property
    def _part_names(self) -> list[str]:
        return [part.within(self.name if self.is_remote else self.source) for part in self._parts]


def check_keys(feeds: Sequence[Feed]) -> list[str]:
    """Raises `PolicyError` for a feed that lacks its key and so would block nothing.

    One that has a download goes on filtering, and only gets a warning.
    """
    warnings = []
    for feed in feeds:
        if cause := feed.missing_key:
            advice = "under systemd, set it in /etc/verdictd/environment and restart the service"
            warnings.append(f"{feed.origin}: the feed `{feed.name}` can't be downloaded: {cause}; {advice}")
            if feed.compiled is None:
                raise PolicyError(warnings[-1])
    return warnings


def _is_in(paths: list[str], folder: str) -> bool:
    return any(f"/{path}".endswith(f"/{folder.strip('/')}") for path in paths)
