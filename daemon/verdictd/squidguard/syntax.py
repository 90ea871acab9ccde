"""This module reads a squidGuard.conf as nested statements, and keeps notes by line. It knows no meanings."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from verdictd.base.errors import UserError

#: One list file gets this many notes of one kind.
_MAX_ALIKE = 10


class Notes:
    def __init__(self, configuration: Path) -> None:
        self._configuration = configuration
        self._notes: set[tuple[Path, int, str]] = set()
        self._alike: Counter[tuple[Path, str]] = Counter()

    def left_out(self, line: int, cause: str) -> None:
        self._notes.add((self._configuration, line, f"left out: {cause}"))

    def changed(self, line: int, cause: str) -> None:
        self._notes.add((self._configuration, line, f"changed: {cause}"))

    def in_list(self, file: Path, line: int, kind: str, cause: str) -> None:
        """`kind` is `left out` or `changed`."""
        self._alike[file, kind] += 1
        if self._alike[file, kind] <= _MAX_ALIKE:
            self._notes.add((file, line, f"{kind}: {cause}"))

    def error(self, line: int, cause: str) -> UserError:
        return UserError(f"{self._configuration}:{line}: {cause}")

    def lines(self) -> list[str]:
        """Returns the notes, with those on the configuration itself first."""
        ordered = sorted(self._notes, key=lambda note: (note[0] != self._configuration, note))
        return [f"{file}:{line}: {text}" for file, line, text in ordered] + [
            f"{file}: {count - _MAX_ALIKE:,} more lines {kind}"
            for (file, kind), count in self._alike.items()
            if count > _MAX_ALIKE
        ]


_TOKEN = re.compile(
    r"""
      (?P<whole_line> execuserlist | ldap\w+ | mysql\w+ | userquery ) [ \t]+ (?P<rest> .* )
    | (?P<addressed> redirect ) \s+ (?P<address> [^\s}]+ )
    | \# .*
    | " (?P<quoted> [^"\n]* ) "
    | (?P<word> s@ (?:\\.|[^@\\\n])* @ (?:\\.|[^@\\\n])* @ \w* | [{}!\n] | [^\s,{}\#]+ )
    """,
    re.VERBOSE,
)
_TIMED = {"within", "outside", "log", "logfile"}
_LOOK_UPS = {"execuserlist", "userquery", "ldapusersearch", "ldapipsearch"}
#: In each kind of block, these words start a statement even in the middle of a line.
_KEYWORDS = {
    "src": {"ip", "iplist", "user", "userlist", "userquota", "domain", "continue", *_LOOK_UPS, *_TIMED},
    "dest": {"domainlist", "urllist", "expressionlist", "redirect", "rewrite", *_TIMED},
    "time": {"weekly", "date"},
    "rule": {"pass", "redirect", "rewrite", "log", "logfile"},
}
#: Their arguments may go on over several lines.
_LISTS = {"ip", "user", "domain", "pass"}
_SHORT_NAMES = {"source": "src", "destination": "dest", "rewrite": "rew"}


@dataclass
class Statement:
    line: int
    keyword: str
    arguments: list[str] = field(default_factory=list)
    #: This stands in the braces after it.
    body: list["Statement"] | None = None


def parse(text: str, notes: Notes) -> list[Statement]:
    return _block(_tokens(text), "file", 0, notes)


def _tokens(text: str) -> Iterator[tuple[int, str]]:
    line = 1
    for found in _TOKEN.finditer(text):
        yield from ((line, word) for word in found.groups() if word)
        line += found[0].count("\n")


def _block(tokens: Iterator[tuple[int, str]], kind: str, opened: int, notes: Notes) -> list[Statement]:
    statements: list[Statement] = []
    current: Statement | None = None
    for line, word in tokens:
        if word == "}":
            if not opened:
                raise notes.error(line, "this `}` closes nothing")
            return statements
        if word == "{":
            if kind not in ("file", "acl") or not statements or statements[-1].body is not None:
                raise notes.error(line, "no block can start here; is a `}` missing above?")
            statements[-1].body, current = _block(tokens, _kind_of(statements, kind), line, notes), None
        elif word == "\n":
            current = current if current and (kind == "acl" or current.keyword in _LISTS) else None
        elif current is None or _starts_statement(word, current, kind):
            current = Statement(line, _SHORT_NAMES.get(word, word) if kind == "file" else word)
            statements.append(current)
        else:
            current.arguments.append(word)
    if opened:
        raise notes.error(opened, "this `{` is never closed")
    return statements


def _starts_statement(word: str, current: Statement, kind: str) -> bool:
    wants_argument = not current.arguments and current.keyword not in (*_LISTS, "continue")
    return word in _KEYWORDS.get(kind, ()) and not wants_argument


def _kind_of(statements: list[Statement], outer: str) -> str:
    """Returns the kind of the block that the last statement opens."""
    if outer == "acl":
        return "rule"
    return next((each.keyword for each in reversed(statements) if each.keyword != "else"), "else")
