"""This module reads one line of a list: a host or URL, a hosts file's, or adblock's, dnsmasq's or Unbound's.

Each line is read on its own, so a file may mix dialects. What can't be honoured exactly is refused.
"""

import re
from contextlib import suppress

from verdictd.base.errors import UserError
from verdictd.base.vocabulary import STANDARD_CATEGORIES
from verdictd.lists.entries import Entry, parse_entry
from verdictd.lists.includes import INCLUDE
from verdictd.lists.set_aside import is_top_level
from verdictd.lists.table import (
    AT,
    BELOW,
    EXCEPTION,
    IMPORTANT,
    THEN_ANYTHING,
    THEN_NO_PATH,
    THEN_SEPARATOR,
    ordered_parameters,
)
from verdictd.urls.canonical import parse_address

#: These are one line's entries, each with its flags.
Rules = list[tuple[Entry, int]]

#: This captures `www.` or nothing, and then a name that is already in its canonical form.
HOST_NAME = rb"(?!localhost\.)(www\.)?((?:(?!xn--)[a-z0-9_-]{1,63}+\.){1,8}+[a-z]{2,63}+)"
#: Splits text into lines as (`www.` or nothing, name, any other line). A name is captured only where
#: `read_line` would give that same name, unchanged; nearly all lines of large lists are of this kind.
SIMPLE_LINES = re.compile(
    rb"(?:0\.0\.0\.0[ \t]|127\.0\.0\.1[ \t]|\|\|(?=.*\^\n)|\*\.|)%s\^?\n|(.*)\n" % HOST_NAME
)
NO_SIMPLE_LINES = re.compile(rb"(?!)()()|(.*)\n")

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
_ANCHORED_LINES = re.compile(rb"\|\|%s\^\n|(.*)\n" % HOST_NAME)
_ADBLOCK_OPTIONS = {"important", "all", "document", "doc"}
#: An entry would cover more than such a rule does.
_INEXACT = re.compile(r"[*#]|[?&]$|&&")
_WHOLE_URL = re.compile(r"\w+://\S+")
_UNBOUND = re.compile(r"(server(?=:(?:\s|$))|local-zone|local-data):(.*)")
_UNBOUND_BLOCKING = """
    always_null always_nxdomain always_refuse always_deny always_nodata deny refuse static inform_deny
    redirect inform_redirect
    """.split()  # noqa: SIM905
#: Most of these leave the zone's own name to its `local-data`.
_UNBOUND_PASSING = dict.fromkeys(("transparent", "typetransparent", "inform"), BELOW)
_UNBOUND_PASSING["always_transparent"] = AT | BELOW
_UNBOUND_LINES = re.compile(
    rb'[ \t]*+(?:local-zone: "(?=[^"]*+" (?:%s)\n)'
    rb'|local-data: "(?=\S*+ (?:IN )?A (?:0\.0\.0\.0|127\.0\.0\.1)"\n))'
    rb'%s[" ].*\n|(.*)\n' % ("|".join(_UNBOUND_BLOCKING).encode(), HOST_NAME)
)
_ZONE_WITH_DATA = re.compile(r"""local-zone:\s*["']?([\w.-]*\w)\.?["']?\s+["']?(?:static|\w*redirect)""")
_DATA_WITH_TARGET = re.compile(r"""local-data:\s*["']([\w.-]*\w)\.?\s.*\b(?:a|aaaa|cname)\s""")
_DAMAGED = re.compile(r"[\x00-\x08\x0e-\x1f]")
_TIME_LIMIT = re.compile(r"#time:\s*\d")
_DNSMASQ = re.compile(r"(address|server|local)\s*=\s*/(.+)/([^/]*)", re.I)
_MAX_BAD_NAMES = 8
_HOSTS_FILE_BOILERPLATE = re.compile(
    r"localhost\d?(?:\.localdomain\d?)?|local|broadcasthost|ip6-\w+|0\.0\.0\.0", re.I
)


def read_line(line: str, *, is_url: bool = False) -> Rules:
    """Returns the line's entries with their flags. Raises `UserError` for a line that must be skipped.

    `is_url` says that the line is from a squidGuard `urls` file, where `192.0.2.0/24` names a path.
    """
    written, line = line.strip(), strip_comment(line)
    if not line:
        if _TIME_LIMIT.match(written):
            raise UserError(
                "e2guardian's `#time` is not kept, so the list always holds; put it in a schedule"
            )
        return []
    _refuse_other_lines(line)
    if _WHOLE_URL.fullmatch(line) and (
        re.match("[^,;]*+[,;].*[=/]", line) or not _WITH_NOTES.fullmatch(line)
    ):
        return _whole_url(written if written.rstrip(",;") == line else line)
    if unbound := _UNBOUND.fullmatch(line.lower()):
        return _unbound_line(unbound[1], unbound[2].split())
    if line.startswith(("|", "@@")):
        return _adblock_rule(line)
    if dnsmasq := _DNSMASQ.fullmatch(line):
        return _dnsmasq_line(dnsmasq[1].lower(), dnsmasq[2].split("/"), dnsmasq[3])
    if noted := _WITH_NOTES.fullmatch(line):
        return [(listed_entry(noted[1] or noted[2]), 0)]
    return _plain_line(line, is_url)


def _refuse_other_lines(line: str) -> None:
    if _DAMAGED.search(line):
        raise UserError("the line is damaged: it holds a control character")
    if line[0] == "." and INCLUDE.fullmatch(line):
        raise UserError("a download, a folder or an archive can't `.Include` a file")
    if line in ("**", "**s", "*ip", "*ips"):
        raise UserError("e2guardian's blanket blocks are `default: block` and `ip_addresses: block` here")
    if _COSMETIC.match(line):
        raise UserError("a cosmetic rule hides part of a page, which a proxy can't")


def _plain_line(line: str, is_url: bool) -> Rules:
    if line.lower() in ("url", "urls", "domain", "hostname"):  # the heading of a single column
        return []
    first, *others = line.split()
    if others and "/" in first:
        raise UserError("put `#` before a comment, and write a space in a path as %20")
    if others:
        names = [name.rstrip("^") for name in others if not _HOSTS_FILE_BOILERPLATE.fullmatch(name)]
        if not names and re.search(r"\d", first):
            return []
        _require_sinkhole(first)
        return _names(names, 0)
    if "$" in line.partition("/")[0] or ("^" in line and not is_url):
        return _adblock_rule(f"||{line}")
    return [(listed_entry(f"//{line}" if is_url and "://" not in line else line), 0)]


def strip_comment(line: str) -> str:
    """Also drops the quotes and empty cells that a spreadsheet puts around a single column."""
    line = line.strip().removeprefix("\ufeff").strip(",; \t" if line.lstrip()[:1] != ";" else " \t")
    if line[:1] == '"' == line[-1:] and line.count('"') == 2:
        line = line[1:-1].strip()
    comment = _COMMENT.search(line)
    return line[: comment.start()].rstrip() if comment else line


def listed_entry(text: str) -> Entry:
    entry = parse_entry(text, is_literal=bool(_WHOLE_URL.match(text)))
    if entry.is_one_label and not is_top_level(str(entry)):
        raise UserError(f"{text!r} is a one-label name")
    return entry


def _names(names: list[str], flags: int) -> Rules:
    entries = []
    for tried, name in enumerate(names, 1):
        with suppress(UserError):
            entries.append((listed_entry(name), flags))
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


def address_record(name: str, kind: str, target: str) -> Rules:
    """Reads a DNS record, which blocks its name only if it gives an address that leads nowhere."""
    if kind not in ("a", "aaaa"):
        raise UserError(f"a record of the type {kind.upper()} blocks no name")
    _require_sinkhole(target)
    return _names([name], 0)


def host_exception(names: list[str], reach: int) -> Rules:
    """A resolver's exception for `www.site.example` says nothing of `site.example`."""
    entries = (entry for entry, _ in _names(names, 0))
    return [(Entry(str(entry)) if entry.www else entry, EXCEPTION | reach) for entry in entries]


def _whole_url(line: str) -> Rules:
    """A comma at the end may be the URL's own or a spreadsheet's empty cell, so both URLs are listed."""
    if re.search(r"\^\$|\$(?:all|doc|document|important|third-party|badfilter)(?:,|$)", line):
        raise UserError("an adblock rule must start with ||host")
    entries = [listed_entry(line.rstrip(",;"))]
    if line[-1] in ",;" and line.count("/") > 2:
        entries.append(listed_entry(line))
    return [(entry, 0) for entry in dict.fromkeys(entries)]


def _adblock_rule(line: str) -> Rules:
    options = _adblock_options(line)
    if "badfilter" in options:
        return []
    rule = _ADBLOCK.fullmatch(line)
    if rule is None or (rule[2][-1] in ".-" and not rule[3] and "/" not in rule[2]):
        raise UserError("only adblock rules of the form ||host^ or ||host/path can be honoured")
    if options - _ADBLOCK_OPTIONS:
        raise UserError(f"the adblock option ${min(options - _ADBLOCK_OPTIONS)} can't be honoured")
    flags = (EXCEPTION if rule[1] else 0) | (IMPORTANT if "important" in options else 0)
    pattern, ending = rule[2], rule[3]
    if "/" not in pattern and "?" not in pattern:
        return [(listed_entry(f"//{pattern}"), flags)]
    if pattern.endswith("*"):
        pattern, ending = pattern.rstrip("*"), None
    path, _, query = pattern.partition("?")
    entry = listed_entry(f"//{path}")._replace(parameters=ordered_parameters(query))
    is_shortened = len(entry.segments) < path.removesuffix("/").count("/")  # as `/..` and `//` are
    if ending == "^|" or _INEXACT.search(pattern) or is_shortened or "/" not in path:
        raise UserError("the adblock rule's pattern can't be honoured exactly; try a regex")
    if query or not path.endswith("/"):
        flags |= THEN_SEPARATOR if ending else THEN_ANYTHING
    elif ending and entry.segments:
        flags |= THEN_NO_PATH
    elif ending:
        raise UserError("the adblock rule is for a site's front page alone; try a regex")
    return [(entry, flags)]


def _adblock_options(line: str) -> set[str]:
    return {option.strip() for option in line.partition("$")[2].lower().split(",")} - {""}


def _dnsmasq_line(option: str, names: list[str], target: str) -> Rules:
    if option == "address":
        if target not in ("", "#"):
            _require_sinkhole(target)
        return _names(names, 0)
    if target not in ("", "#"):
        raise UserError("the line forwards a name rather than blocking it")
    return host_exception(names, AT | BELOW) if target else _names(names, 0)


def _unbound_line(option: str, words: list[str]) -> Rules:
    if option == "server":
        return read_line(" ".join(words))
    if len(words) < 2:
        raise UserError(f"the `{option}` line is incomplete")
    name, kind, *rest = (word.strip("\"'") for word in words)
    if option == "local-data":
        kind, target, *_ = [*(word for word in (kind, *rest) if not word.isdigit() and word != "in"), "", ""]
        return address_record(name, kind, target)
    if kind in _UNBOUND_BLOCKING:
        return _names([name], 0)
    if kind in _UNBOUND_PASSING:
        return host_exception([name], _UNBOUND_PASSING[kind])
    raise UserError(f"a local zone of the type `{kind}` blocks no name")


class Dialect:
    """This reads one file whose lines stand each on its own. Other kinds of file have a subclass."""

    def __init__(self, *, holds_urls: bool = False) -> None:
        self._holds_urls = holds_urls

    def split(self, block: bytes) -> list[bytes | None]:
        """Returns four cells for each line, as `SIMPLE_LINES` does."""
        return SIMPLE_LINES.split(block)

    def read(self, line: str) -> Rules:
        return read_line(line, is_url=self._holds_urls)


class UnboundList(Dialect):
    def split(self, block: bytes) -> list[bytes | None]:
        return _UNBOUND_LINES.split(block.replace(b'." ', b'" ').replace(b". A ", b" A "))


class FilterList(Dialect):
    """In a file headed `[Adblock]`, a rule with no `||` matches anywhere in a URL, unless it is a host."""

    def split(self, block: bytes) -> list[bytes | None]:
        return _ANCHORED_LINES.split(block)

    def read(self, line: str) -> Rules:
        if not line.startswith(("-", "_", "&", "?", "=")) and not (line[:1] == "." and "/" in line):
            rules = super().read(line)
            if line.lstrip().startswith(("|", "@@")) or all(_is_host(entry) for entry, _ in rules):
                return rules
        raise UserError("the adblock rule matches anywhere in a URL; start it with `||`, or try a regex")


def _is_host(entry: Entry) -> bool:
    """`ads.js` is a file's name, since `js` is no top-level domain. An address ends in no word."""
    ending = entry.host.rpartition(".")[2]
    is_known = not re.fullmatch("[a-z][a-z0-9]*", ending) or is_top_level(ending)
    return is_known and not entry.segments and not entry.parameters


def rule_name(line: str) -> str:
    """Returns the name by which another line may cancel this one's rule, or nothing."""
    line = line.strip().lower()
    if zone := _ZONE_WITH_DATA.match(line):
        return f"zone {zone[1]}"
    options = sorted(_adblock_options(line) - {"badfilter"})
    return f"{line.partition('$')[0]}${','.join(options)}"


def cancelled_by(line: str, *, is_skipped: bool) -> str | None:
    """`$badfilter` cancels an adblock rule. Data that leads somewhere makes an Unbound zone no block."""
    if is_skipped:
        data = _DATA_WITH_TARGET.match(line.strip().lower())
        return data and f"zone {data[1]}"
    return rule_name(line) if "badfilter" in _adblock_options(line) else None
