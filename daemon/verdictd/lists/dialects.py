"""This module reads one line of a list: a host or URL, a hosts file's line, an adblock rule or dnsmasq's.

Each line is read on its own, so a file may mix dialects. What can't be honoured exactly is refused.
"""

import re
from contextlib import suppress

from verdictd.base.errors import UserError
from verdictd.base.vocabulary import STANDARD_CATEGORIES
from verdictd.lists.entries import Entry, parse_entry
from verdictd.lists.set_aside import is_top_level
from verdictd.lists.table import EXCEPTION, IMPORTANT
from verdictd.urls.canonical import parse_address

#: Splits text into lines as (`www.` or nothing, name, any other line). A name is captured only where
#: `read_line` would give that same name, unchanged; nearly all lines of large lists are of this kind.
SIMPLE_LINES = re.compile(
    rb"(?:0\.0\.0\.0[ \t]|127\.0\.0\.1[ \t]|\|\|(?=.*\^\n)|\*\.|)(?!localhost\.)"
    rb"(www\.)?((?:(?!xn--)[a-z0-9_-]{1,63}+\.){1,8}+[a-z]{2,63}+)\^?\n|(.*)\n"
)

_COMMENT = re.compile(r"^(?:[#!;]|//(?:\s|$)|\[adblock)|\s(?:[#;]|//\s)", re.I)
_COSMETIC = re.compile(r"[^/\s]*(?:#@?[?$%]*#|\$@?\$)")
#: This finds a spreadsheet's row: an entry that ends at a separator, then cells that can't be entries.
_WITH_NOTES = re.compile(
    r'(?:"([^"]+)"|([\w*-]*\.[\w.-]*[^\W\d]|[\da-f.:]+/\d+|[^\s,;]+/|\S*/\S*(?=\t)'
    rf'|[^\s,;]+(?=[,;]\s*"?(?:{"|".join(STANDARD_CATEGORIES)}|benign|unsure)\b)))'
    r" *[,;\t](?:[^.$^]|\.(?!\w))*+",
    re.I,
)
_ADBLOCK = re.compile(r"(@@)?\|\|([^|^$]+)(\^\|?)?(?:\$(.*))?")
_ADBLOCK_OPTIONS = {"important", "all", "document"}
_DNSMASQ = re.compile(r"(address|server|local)\s*=\s*/(.+)/([^/]*)", re.I)
_MAX_BAD_NAMES = 8
_HOSTS_FILE_BOILERPLATE = {"localhost.localdomain", "0.0.0.0"}


def read_line(line: str, *, is_url: bool = False) -> list[tuple[Entry, int]]:
    """Returns the line's entries with their flags. Raises `UserError` for a line that must be skipped.

    `is_url` says that the line is from a squidGuard `urls` file, where `192.0.2.0/24` names a path.
    """
    line = strip_comment(line)
    if not line:
        return []
    if _COSMETIC.match(line):
        raise UserError("a cosmetic rule hides part of a page, which a proxy can't")
    if line.startswith(("|", "@@")):
        return _adblock_rule(line)
    if dnsmasq := _DNSMASQ.fullmatch(line):
        return _dnsmasq_line(dnsmasq[1].lower(), dnsmasq[2].split("/"), dnsmasq[3])
    if noted := _WITH_NOTES.fullmatch(line):
        return [(_entry(noted[1] or noted[2]), 0)]
    first, *others = line.split()
    if others and "/" in first:
        raise UserError("put `#` before a comment, and write a space in a path as %20")
    if others:
        _require_sinkhole(first)
        return _names([name.rstrip("^") for name in others if name not in _HOSTS_FILE_BOILERPLATE], 0)
    if "$" in line.partition("/")[0] or "^" in line:
        return _adblock_rule(f"||{line}")
    return [(_entry(f"//{line}" if is_url and "://" not in line else line), 0)]


def strip_comment(line: str) -> str:
    """Also drops the quotes and empty cells that a spreadsheet puts around a single column."""
    line = line.strip().removeprefix("\ufeff").strip(",; \t" if line.lstrip()[:1] != ";" else " \t")
    if line[:1] == '"' == line[-1:] and line.count('"') == 2:
        line = line[1:-1].strip()
    comment = _COMMENT.search(line)
    return line[: comment.start()].rstrip() if comment else line


def _entry(text: str) -> Entry:
    entry = parse_entry(text)
    if entry.is_one_label and not is_top_level(str(entry)):
        raise UserError(f"{text!r} is a one-label name")
    return entry


def _names(names: list[str], flags: int) -> list[tuple[Entry, int]]:
    entries = []
    for tried, name in enumerate(names, 1):
        with suppress(UserError):
            entries.append((_entry(name), flags))
        if tried - len(entries) > _MAX_BAD_NAMES:
            raise UserError("too many of the line's names are no sites")
    if not entries:
        raise UserError("the line names no site")
    return entries


def _require_sinkhole(text: str) -> None:
    try:
        redirects = text != "0" and parse_address(text).is_global
    except ValueError:
        raise UserError("the line is no entry; put one on each line, and `#` before a comment") from None
    if redirects:
        raise UserError(f"the line sends a name to {text} rather than blocking it")


def _adblock_rule(line: str) -> list[tuple[Entry, int]]:
    rule = _ADBLOCK.fullmatch(line)
    if rule is None or (rule[2][-1] in ".-" and not rule[3]):
        raise UserError("only adblock rules of the form ||host^ or ||host/path can be honoured")
    options = {option.strip() for option in rule[4].lower().split(",")} if rule[4] else set()
    if options - _ADBLOCK_OPTIONS:
        raise UserError(f"the adblock option ${min(options - _ADBLOCK_OPTIONS)} can't be honoured")
    flags = (EXCEPTION if rule[1] else 0) | (IMPORTANT if "important" in options else 0)
    return [(_entry(f"//{rule[2]}"), flags)]


def _dnsmasq_line(option: str, names: list[str], target: str) -> list[tuple[Entry, int]]:
    if option == "address":
        if target not in ("", "#"):
            _require_sinkhole(target)
        return _names(names, 0)
    if target not in ("", "#"):
        raise UserError("the line forwards a name rather than blocking it")
    return _names(names, EXCEPTION if target else 0)
