"""This module reads a `src` block: whom it holds, and how a group's `clients` say the same."""

import re
from dataclasses import dataclass, field
from ipaddress import ip_address, summarize_address_range
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import unquote

from verdictd.base.errors import UserError
from verdictd.lists.dialects import strip_comment
from verdictd.lists.entries import parse_network
from verdictd.lists.sources import lines_in
from verdictd.policy.requests import directory_name
from verdictd.squidguard.list_files import find_list
from verdictd.squidguard.syntax import Notes, Statement
from verdictd.squidguard.weeks import Week

_MEMBER_OF = re.compile(r"memberof[^=]*=cn=([^,)]+)", re.I)
_LEFT_OUT = {
    "domain": "clients can't be chosen by their host names",
    "execuserlist": "write the command's output to a file, and name that under `clients`",
    "userquery": "write the query's result to a file, and name that under `clients`",
    "ldapusersearch": "have the proxy pass directory groups, and add `group:NAME` to `clients`",
    "ldapipsearch": "write the addresses to a file, and name that under `clients`",
    "userquota": "there are no time quotas",
    "continue": "only the first group that holds a client applies",
}
#: Each of these must hold as well as the others in its block.
_CONDITIONS = {
    **dict.fromkeys(("ip", "iplist", "ldapipsearch"), "addresses"),
    **dict.fromkeys(("user", "userlist", "execuserlist", "userquery", "ldapusersearch"), "users"),
    "domain": "host names",
}


class Span(NamedTuple):
    """A span is the addresses from the first to the last, as numbers."""

    first: int
    last: int

    @classmethod
    def parse(cls, text: str) -> Self:
        ends = [parse_network(end) for end in text.split("-", 1)]
        span = cls(int(ends[0].network_address), int(ends[-1].broadcast_address))
        if span.first > span.last or ends[0].version != ends[-1].version:
            raise UserError(f"{text!r} is no range of addresses")
        return span

    def __str__(self) -> str:
        first, last = ip_address(self.first), ip_address(self.last)
        if first == last:
            return str(first)
        first = type(last)(self.first)
        network, *others = summarize_address_range(first, last)
        return f"{first}-{last}" if others else str(network)


#: A member is addresses, `user:NAME` or `group:NAME`.
Member = Span | str


@dataclass(eq=False)
class Source:
    name: str
    line: int
    week: Week
    members: list[Member] = field(default_factory=list)
    #: A policy lists these as the clients. A file stands for its members.
    written: list[Member | Path] = field(default_factory=list)

    def add(self, members: list[Member], file: Path | None = None) -> None:
        self.members += members
        self.written += [file] if file else members


def read_source(name: str, line: int, week: Week, block: list[Statement], home: Path, notes: Notes) -> Source:
    conditions: dict[str, Source] = {}
    for statement in block:
        kind, source = _CONDITIONS.get(statement.keyword), Source(name, line, week)
        _read(statement, conditions.setdefault(kind, source) if kind else source, home, notes)
    # Of conditions that must all hold, the one that is likely to hold the fewest clients is kept.
    kept = next((kind for kind in ("users", "host names", "addresses") if kind in conditions), None)
    if len(conditions) > 1:
        both = " and ".join(conditions)
        notes.changed(line, f"`{name}` asks for {both} at once, which a group can't; only its {kept} count")
    return conditions[kept] if kept else Source(name, line, week)


def _read(statement: Statement, source: Source, home: Path, notes: Notes) -> None:
    keyword, line, text = statement.keyword, statement.line, " ".join(statement.arguments)
    if keyword == "ip":
        try:
            source.add([Span.parse(word) for word in re.sub(r" ?([-/]) ?", r"\1", text).split()])
        except UserError as error:
            raise notes.error(line, str(error)) from None
    elif keyword == "user":
        source.add(list(map(_user, statement.arguments)))
        if re.search(r"@|\\|%5c|%40", text, re.I):
            notes.changed(line, "a user is known by name alone, whatever the domain or realm")
    elif keyword in ("iplist", "userlist"):
        if path := find_list(statement, "", home, notes):
            _read_file(path, source, notes, users=keyword == "userlist")
    elif keyword == "ldapusersearch" and (groups := _MEMBER_OF.findall(unquote(text))):
        source.add([f"group:{directory_name(group)}" for group in groups])
        notes.changed(line, "the directory is not searched: the proxy must pass the user's groups")
    else:
        notes.left_out(line, f"`{keyword}`: {_LEFT_OUT.get(keyword, 'unknown in a src block')}")


def _read_file(path: Path, source: Source, notes: Notes, *, users: bool) -> None:
    """The policy names the file if it would read it as squidGuard does, and else holds its members."""
    members: list[Member] = []
    read_alike = True
    for number, line in enumerate(lines_in(path), 1):
        words = line.partition("#")[0].replace(",", " ").split()
        if users and words and ":" in words[0]:  # a password file
            words = [words[0].partition(":")[0]]
        read_alike &= strip_comment(line) == "".join(words[:1]) and "%" not in line
        for word in filter(None, words):
            try:
                members.append(_user(word) if users else Span.parse(word))
            except UserError as error:
                notes.in_list(path, number, "left out", str(error))
                read_alike = False
    source.add(members, path if read_alike else None)


def _user(name: str) -> str:
    return f"user:{directory_name(unquote(name)) or name}"
