"""This module reads YAML as operators write it, holds it to a schema, and names the line of each fault.

Every scalar stays text, so `22:00`, `no` and `1:2:3:4:5:6:7:8` reach the schema as they were typed.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from verdictd.base.errors import PolicyError
from verdictd.base.text import suggestion
from verdictd.policy import schema

Location = tuple[str | int, ...]
T = TypeVar("T", bound=schema.KnownKeys)

_MAX_DEPTH = 20
#: This counts expanded aliases too. A 4 MiB file of ordinary entries holds a third as many.
_MAX_VALUES = 1_000_000
_NULLS = ("", "~", "null", "Null", "NULL")
# To YAML, `*.site.example` and `*-12-25` are broken aliases. A stand-in hides the star from it.
_WILDCARD = re.compile(r"(?<=[\s\[,])\*(?=\.|[-/](?:\d\d?|\*)[-/][\d*])")
_FENCE = re.compile(r"\s*(?:```|~~~)")
_TAB_INDENT = re.compile(r" *\t\s*[^\s#]")
_STAND_IN = "\ue000"
_MAX_FAULTS = 10
_NEEDS = {
    "model_type": "needs keys and values",
    "dict_type": "needs keys and values",
    "string_type": "needs a single value",
    "bool_parsing": "must be true or false",
    "bool_type": "must be true or false",
    "too_short": "needs at least one value",
    "string_pattern_mismatch": "holds a control character",
    **dict.fromkeys(
        ("float_parsing", "float_type", "finite_number", "less_than_equal", "greater_than_equal"),
        "must be a number from 0 to 1",
    ),
}


@dataclass(frozen=True)
class Document:
    name: str
    data: Any
    lines: dict[Location, int]

    def origin(self, location: Sequence[str | int]) -> str:
        """Returns `file:line` of a value, or of the nearest one around it that the file spells out."""
        known: Location = ()
        for part in location:
            if (*known, part) in self.lines:
                known = (*known, part)
        return f"{self.name}:{self.lines.get(known, 1)}"

    def error(self, location: Sequence[str | int], cause: object) -> PolicyError:
        return PolicyError(f"{self.origin(location)}: {cause}")


def read_document(name: str, text: str) -> Document:
    """The data is None if the file holds no value. Keys are put in lower case."""
    text = _WILDCARD.sub(_STAND_IN, text.replace("\xa0", " "))
    rows = text.split("\n")
    reader = _Reader(name, rows, yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)))
    try:
        return Document(name, reader.read(), reader.lines)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        _refuse_fence(name, rows, range(len(rows)))
        _refuse_tab(name, rows, range(mark.line, mark.line + 1) if mark else range(0))
        if error.context_mark and "block" not in (error.context or ""):
            mark = error.context_mark  # where the unclosed bracket or quote began
        line = min(mark.line + 1 if mark else 1, len(text.rstrip().splitlines()))
        hint = "; use spaces, not tabs" if "\t" in "".join(text.splitlines()[line - 1 : line]) else ""
        cause = " ".join(filter(None, (error.problem, error.context)))
        raise PolicyError(f"{name}:{line}: not valid YAML: {cause}{hint}") from None
    except yaml.reader.ReaderError as error:
        line = text.encode()[: error.position].count(b"\n") + 1
        raise PolicyError(f"{name}:{line}: not text ({error.reason}); save the file as UTF-8") from None


def _refuse_fence(name: str, rows: list[str], numbers: range) -> None:
    cause = "this line is a Markdown code fence; remove the fences, and any text outside them"
    _refuse(name, rows, numbers, _FENCE, cause)


def _refuse_tab(name: str, rows: list[str], numbers: range) -> None:
    _refuse(
        name, rows, numbers, _TAB_INDENT, "this line is indented with a tab; indent with spaces, not tabs"
    )


def _refuse(name: str, rows: list[str], numbers: range, slip: re.Pattern[str], cause: str) -> None:
    for line, row in enumerate(rows[numbers.start : numbers.stop], numbers.start + 1):
        if slip.match(row):
            raise PolicyError(f"{name}:{line}: {cause}") from None


class _Reader:
    def __init__(self, name: str, rows: list[str], events: Iterator[Any]) -> None:
        self._name, self._rows, self._events = name, rows, events
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._values = 0
        self.lines: dict[Location, int] = {}

    def read(self) -> Any:
        data = None
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                if data is None:
                    data = self._value(event, ())
                elif self._value(event, ("",)) is not None:
                    raise self._error(event, "a second YAML document; remove the `---` above this line")
        return data

    def _error(self, event: Any, cause: str) -> PolicyError:
        return PolicyError(f"{self._name}:{event.start_mark.line + 1}: {cause}")

    def _value(self, event: Any, location: Location) -> Any:
        before = self._values
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(event, f"*{event.anchor} names no anchor; a wildcard is *.site.example")
            value, size = self._anchors[str(event.anchor)]
            self._count(event, size)
            return value
        self._count(event, 1)
        if len(location) > _MAX_DEPTH:
            raise self._error(event, f"nested deeper than the limit of {_MAX_DEPTH} levels")
        if isinstance(event, yaml.ScalarEvent):
            self._check_lines_of(event)
            value = None if not event.style and event.value in _NULLS else event.value.replace(_STAND_IN, "*")
        else:
            value = (self._mapping if isinstance(event, yaml.MappingStartEvent) else self._sequence)(location)
        if event.anchor:
            self._anchors[event.anchor] = value, self._values - before
        return value

    def _check_lines_of(self, scalar: Any) -> None:
        """YAML may take a fence, or a line that a tab indents, for more of the bare word above it."""
        if not scalar.style and (last := scalar.end_mark.line) > (first := scalar.start_mark.line):
            _refuse_fence(self._name, self._rows, range(first, last + 1))
            _refuse_tab(self._name, self._rows, range(first + 1, last + 1))

    def _count(self, event: Any, values: int) -> None:
        self._values += values
        if self._values > _MAX_VALUES:
            cause = f"more than the limit of {_MAX_VALUES:,} values once aliases are expanded"
            raise self._error(event, cause)

    def _sequence(self, location: Location) -> list[Any]:
        items: list[Any] = []
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            here = (*location, len(items))
            self.lines[here] = event.start_mark.line + 1
            if (item := self._value(event, here)) is not None:
                items.append(item)
        return items

    def _mapping(self, location: Location) -> dict[str, Any]:
        own: dict[str, Any] = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise self._error(event, "a key must be a word")
            here = (*location, key := event.value.lower())
            if key in own:
                raise self._error(event, f"repeated key `{key}`, first set on line {self.lines[here]}")
            self.lines[here] = getattr(event.start_mark, "line", 0) + 1
            own[key] = self._value(next(self._events), here)
        merged = own.get("<<")
        bases = merged if isinstance(merged, list) else [merged]
        if all(isinstance(base, dict) for base in bases):
            del own["<<"]
            return {key: value for base in (*reversed(bases), own) for key, value in base.items()}
        return own


def validate(document: Document, model: type[T]) -> T:
    try:
        return model.model_validate(document.data)
    except ValidationError as error:
        faults = error.errors(include_url=False)[:_MAX_FAULTS]
        lines = (f"{document.origin(fault['loc'])}: {_describe(fault)}" for fault in faults)
        raise PolicyError("\n".join(lines)) from None


def _describe(fault: ErrorDetails) -> str:
    keys = [part for part in fault["loc"] if isinstance(part, str) and not part.startswith("<")]
    key = keys[-1][:80] if keys else "the file"
    if fault["type"] == "extra_forbidden":
        known = _all_keys(schema.KnownKeys)
        if key in known:
            return f"unknown key `{key}` in this place; check its indentation"
        return f"unknown key `{key}`{suggestion(key, known)}"
    if fault["type"] == "missing":
        return f"`{key}` is missing"
    subject = f"`{key}`" if keys else key
    if fault["type"] == "value_error":
        return f"{subject}: {fault['ctx']['error']}"
    needs = _NEEDS.get(fault["type"]) or fault["msg"].replace("Input should", "must").replace("String ", "")
    found = f", not {fault['input'][:80]!r}" if isinstance(fault["input"], str) else ""
    return f"{subject} {needs}{found}"


def _all_keys(model: type[schema.KnownKeys]) -> set[str]:
    own = {field.alias or name for name, field in model.model_fields.items()}
    return own.union(*map(_all_keys, model.__subclasses__()))
