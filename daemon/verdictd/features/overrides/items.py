"""Defines an override, and reads and writes the text of the file that lists them."""

import math
from collections.abc import Iterable
from datetime import tzinfo
from typing import NamedTuple

import xxhash
import yaml

from verdictd.base.errors import UserError
from verdictd.base.text import printable
from verdictd.lists.entries import parse_entry
from verdictd.policy import schema
from verdictd.policy.document import read_document, validate
from verdictd.policy.times import parse_moment

_HEADER = (
    "# Blocks that were lifted in verdictd's console. You may edit this file by hand.",
    "# Keys: entry, group (none: everyone; `default`: clients of no group), until, by, note.",
)


class Override(NamedTuple):
    """Its fields are spelled as in the file."""

    entry: str
    group: str | None = None
    until: str | None = None
    by: str | None = None
    note: str | None = None

    @property
    def key(self) -> str:
        return xxhash.xxh3_64_hexdigest(ascii(self).encode())

    def end(self, zone: tzinfo | None) -> float:
        return math.inf if self.until is None else parse_moment(self.until, zone, end_of_day=True)

    def check(self) -> None:
        """Raises `UserError` if the policy's loader would refuse it."""
        parse_entry(self.entry)
        self.end(None)

    def __str__(self) -> str:
        audience = "everyone" if self.group is None else f"the group {self.group}"
        return printable(f"{self.entry} for {audience}" + (f" until {self.until}" if self.until else ""))


def read_overrides(name: str, text: str) -> list[Override]:
    """Raises `PolicyError`, with the file and line, for whatever the policy's loader would refuse."""
    document = read_document(name, text)
    if document.data is None:
        return []
    overrides = []
    for index, item in enumerate(validate(document, schema.OverridesFile).whitelist):
        overrides.append(Override(item) if isinstance(item, str) else Override(**item.model_dump()))
        try:
            overrides[-1].check()
        except UserError as error:
            raise document.error(("whitelist", index), error) from None
    return overrides


def write_overrides(overrides: Iterable[Override], earlier_text: str) -> str:
    """The earlier text's comment lines are kept, at the top."""
    comments = [line.strip() for line in earlier_text.splitlines() if line.lstrip().startswith("#")]
    items = [{key: value for key, value in each._asdict().items() if value is not None} for each in overrides]
    readable = all(value.isprintable() for item in items for value in item.values())  # or else escaped
    body = yaml.safe_dump({"whitelist": items}, sort_keys=False, allow_unicode=readable, width=math.inf)
    return "\n".join([*(comments or _HEADER), body])
