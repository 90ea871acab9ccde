"""This module finds what a squidGuard.conf defines, and which `pass` line holds for whom at what time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from verdictd.squidguard.destinations import Destination, read_destination
from verdictd.squidguard.sources import Source, read_source
from verdictd.squidguard.syntax import Notes, Statement
from verdictd.squidguard.weeks import Times, Week

_DEFAULT_HOME = "/var/lib/squidguard/db"
_LOGS = "every refusal goes to the decision log, which `verdictd log` reads"
_BUILT_IN = ("all", "any", "none", "in-addr")


class Step(NamedTuple):
    """A step is one word of a `pass` line."""

    name: str
    allows: bool
    line: int


@dataclass(eq=False)
class Acl:
    source: str
    line: int
    week: Week
    steps: list[Step] = field(default_factory=list)
    redirects: bool = False


class Configuration:
    def __init__(self, statements: list[Statement], folder: Path, home: Path | None, notes: Notes) -> None:
        """`home` takes the place of `dbhome`. A relative `dbhome` starts at `folder`."""
        self._notes = notes
        times = (each for each in statements if each.keyword == "time")
        self.times = Times({self._name(each): each.body or [] for each in times}, notes)
        named = (self._name(each) for each in statements if each.keyword == "dbhome")
        self._home = (home or folder / next(named, _DEFAULT_HOME)).absolute()
        self.sources: list[Source] = []
        self.destinations: list[Destination] = []
        self.acls: list[Acl] = []
        for statement, week, body in self._timed(statements):
            self._read(statement, week, body)
        self._check_names()
        self.default = self._default()

    def acl_at(self, sources: Sequence[Source], minute: int) -> Acl:
        """Returns the acl of the first source whose time it is, or the default if that source has none."""
        name = next((source.name for source in sources if minute in source.week), None)
        return next((acl for acl in self.acls if acl.source == name and minute in acl.week), self.default)

    def _name(self, statement: Statement) -> str:
        if not statement.arguments:
            raise self._notes.error(statement.line, f"`{statement.keyword}` needs a name after it")
        return statement.arguments[0]

    def _timed(self, statements: list[Statement]) -> Iterator[tuple[Statement, Week, list[Statement]]]:
        """Yields each statement with its time and the rest of its body. `else` takes the head before it."""
        head, week = None, self.times.always
        for statement in statements:
            if statement.keyword != "else":
                head, week = statement, self.times.always
            elif head is None:
                raise self._notes.error(statement.line, "this `else` follows no block")
            else:
                head, week = replace(head, line=statement.line), self.times.always - week
            if (own := self._week(statement.arguments[-2:], statement.line)) is not None:
                week = own
            body = []
            for inner in statement.body or ():
                if inner.body is None and inner.keyword in ("log", "logfile"):
                    self._notes.left_out(inner.line, f"`{inner.keyword}`: {_LOGS}")
                elif (own := self._week([inner.keyword, *inner.arguments], inner.line)) is not None:
                    week = own
                else:
                    body.append(inner)
            yield head, week, body

    def _week(self, words: list[str], line: int) -> Week | None:
        """Returns None unless the words are `within NAME` or `outside NAME`."""
        if len(words) != 2 or words[0] not in ("within", "outside"):
            return None
        if words[1] not in self.times.weeks:
            raise self._notes.error(line, f"no time block is named `{words[1]}`")
        week = self.times.weeks[words[1]]
        return week if words[0] == "within" else self.times.always - week

    def _read(self, statement: Statement, week: Week, body: list[Statement]) -> None:
        keyword, line, notes = statement.keyword, statement.line, self._notes
        if keyword == "src":
            self.sources.append(read_source(self._name(statement), line, week, body, self._home, notes))
        elif keyword == "dest":
            self.destinations.append(Destination(self._name(statement), line, week))
            read_destination(self.destinations[-1], body, self._home, notes)
        elif keyword == "acl":
            self.acls += (self._acl(*each) for each in self._timed(body))
        elif keyword == "rew":
            cause = "verdictd rewrites no URLs; `safe_search: true` enforces safe search"
            notes.left_out(line, f"`rewrite {self._name(statement)}`: {cause}")
        elif keyword in ("logdir", "syslog"):
            notes.left_out(line, f"`{keyword}`: {_LOGS}")
        elif keyword.startswith(("ldap", "mysql")):
            notes.left_out(line, f"`{keyword}`: verdictd looks up no users")
        elif keyword not in ("dbhome", "time"):
            notes.left_out(line, f"`{keyword}` is unknown")

    def _acl(self, head: Statement, week: Week, body: list[Statement]) -> Acl:
        acl = Acl(head.keyword, head.line, week)
        for statement in body:
            keyword, line, words = statement.keyword, statement.line, statement.arguments
            if keyword == "pass":
                pairs = zip(["", *words], words, strict=False)
                steps = [Step(word, before != "!", line) for before, word in pairs if word != "!"]
                acl.steps += [step for step in steps if not step.name.startswith("dnsbl")]
                if any(step.name.startswith("dnsbl") for step in steps):
                    self._notes.left_out(line, "`dnsbl`: verdictd asks no DNS server; use the list as a feed")
            elif keyword == "redirect":
                acl.redirects = True
                self._notes.left_out(line, "`redirect`: a refusal gets verdictd's block page")
            elif keyword == "rewrite":
                self._notes.left_out(line, "`rewrite`: verdictd rewrites no URLs")
            else:
                self._notes.left_out(line, f"`{keyword}` is unknown in an acl")
        return acl

    def _check_names(self) -> None:
        sources = {"default", *(source.name for source in self.sources)}
        destinations = {*_BUILT_IN, *(destination.name for destination in self.destinations)}
        for acl in self.acls:
            if acl.source not in sources:
                raise self._notes.error(acl.line, f"no src block is named `{acl.source}`")
            for step in acl.steps:
                if step.name not in destinations:
                    raise self._notes.error(step.line, f"no dest block is named `{step.name}`")
        used = {step.name for acl in self.acls for step in acl.steps}
        for destination in self.destinations:
            if destination.name not in used:
                self._notes.left_out(destination.line, f"no acl uses `{destination.name}`")

    def _default(self) -> Acl:
        if not self.acls:
            raise self._notes.error(1, "there is no acl block; is this a squidGuard.conf?")
        defaults = [acl for acl in self.acls if acl.source == "default"]
        if not defaults:
            line = self.acls[0].line
            self._notes.changed(line, "with no `default` acl squidGuard filters nobody; the policy does")
            return Acl("default", line, self.times.always, [Step("all", True, line)])
        *earlier, last = defaults
        for acl in earlier:
            self._notes.left_out(acl.line, f"squidGuard never uses this: the default is on line {last.line}")
        if last.week != self.times.always and not earlier:
            self._notes.left_out(last.line, "the time: squidGuard applies `default` at all hours")
        return last
