"""This module reads a response policy zone (RPZ), whose names become ordinary host entries."""

import re

from verdictd.base.errors import UserError
from verdictd.lists.dialects import (
    HOST_NAME,
    NO_SIMPLE_LINES,
    Dialect,
    Rules,
    address_record,
    host_exception,
    listed_entry,
)
from verdictd.lists.table import AT, BELOW

_TTL_AND_CLASS = r"(?:[ \t]++(?:\d[\dsmhdw]*|IN)(?=\s)){0,2}"
_TYPES = "SOA|NS|CNAME|DNAME|A|AAAA|TXT|MX|PTR|SRV|HTTPS|SVCB|DNSKEY|RRSIG|NSEC3?|NSEC3PARAM|ZONEMD"
_RECORD = re.compile(rf"([^\s/#!]*){_TTL_AND_CLASS}[ \t]++({_TYPES})[ \t]+(\S+).*", re.I)
IS_ZONE = re.compile(
    r"^[ \t]*+\$(?:TTL|ORIGIN)\s"
    rf"|^(?:[ \t]*+[\w@*.-]++)?{_TTL_AND_CLASS}[ \t]++(?:SOA|CNAME|IN[ \t]+A|A(?=[ \t]+\d+\.\d))[ \t]",
    re.I | re.M,
)
_BLOCKING_LINES = re.compile(
    rb"(?:\*\.)?%s(?:[ \t]++\d++)?(?:[ \t]++IN)?[ \t]++CNAME[ \t]++\.[ \t]*+\n|(.*)\n" % HOST_NAME
)
#: The lines around one of these can't be read on their own.
_NEEDS_ORDER = re.compile(rb"\n(?:\$|[ \t]+\S)")
_COMMENT_OR_TEXT = re.compile(rb'[;"#](?<![^\s.()\d].).*')
_IN_PARENTHESES = re.compile(rb"\(([^()]{0,4000})\)(.*)")
_OTHER_TRIGGERS = {
    "rpz-ip": "the address in an answer",
    "rpz-client-ip": "the client's address",
    "rpz-nsdname": "a name server's name",
    "rpz-nsip": "a name server's address",
}


class Zone(Dialect):
    def __init__(self) -> None:
        super().__init__()
        #: This is the zone's own name, which is empty until the file states it. No name has a final dot.
        self._apex = ""
        self._origin = ""
        self._owner = ""

    def split(self, block: bytes) -> list[bytes | None]:
        """Drops the comments, and puts each record on its first line."""
        block = _COMMENT_OR_TEXT.sub(lambda found: b"text" if found[0][:1] == b'"' else b"", block)
        block = _IN_PARENTHESES.sub(_on_one_line, block)
        if self._origin != self._apex or _NEEDS_ORDER.search(b"\n" + block) or b"SOA" in block.upper():
            return NO_SIMPLE_LINES.split(block)
        for gap in " \t" if self._apex else "":
            block = block.replace(f".{self._apex}.{gap}".encode(), b" ")
        return _BLOCKING_LINES.split(block)

    def read(self, line: str) -> Rules:
        if line.lstrip().startswith("$"):
            return self._directive(*line.lower().split())
        record = _RECORD.fullmatch(line) or _RECORD.fullmatch(line.lstrip())
        if record is None:
            return super().read(line)
        owner, kind, target = map(str.lower, record.groups())
        self._owner = self._whole_name(owner) if owner else self._owner
        if kind == "soa":
            self._apex = self._owner
            self._origin = self._origin or self._apex
        if self._owner == self._apex:
            return []
        name = self._owner.removesuffix(f".{self._apex}")
        if (trigger := name.rpartition(".")[2]) in _OTHER_TRIGGERS:
            raise UserError(f"an `{trigger}` rule goes by {_OTHER_TRIGGERS[trigger]}, which no URL shows")
        if kind != "cname":
            return address_record(name, kind, target)
        if target in (".", "*.", "rpz-drop."):
            return [(listed_entry(name), 0)]
        if target in ("rpz-passthru.", f"{name}."):  # the second is the older spelling
            return host_exception([name], BELOW if name.startswith("*.") else AT)
        raise UserError(f"the line sends a name to {target} rather than blocking it")

    def _directive(self, word: str, value: str = "", *_: str) -> Rules:
        if word == "$origin" and value:
            self._origin = self._whole_name(value)
            if value.endswith("."):
                self._apex = self._apex or self._origin
        elif word != "$ttl":
            raise UserError(f"a zone's {word.upper()} line is not followed")
        return []

    def _whole_name(self, name: str) -> str:
        if name == "@":
            return self._origin
        return (name if name.endswith(".") else f"{name}.{self._origin}").removesuffix(".")


def _on_one_line(found: re.Match[bytes]) -> bytes:
    return b" %s %s%s" % (found[1].replace(b"\n", b" "), found[2], b"\n" * found[1].count(b"\n"))
