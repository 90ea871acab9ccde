"""This module tells a file's format from its start, and names the likely one of a file that can't be read."""

import re

from verdictd.base.errors import UserError
from verdictd.lists.csv_tables import table_in
from verdictd.lists.dialects import Dialect, FilterList, UnboundList
from verdictd.lists.zones import IS_ZONE, Zone

#: This much of a file's start is enough to tell its format.
START_BYTES = 2**15

_HTML = re.compile(
    r"\s*(?:<\?xml[^>]*>\s*)?<(?:!doctype html|html|head|body|!--|meta|title|h1|script|div)", re.I
)
_XML = re.compile(r"\s*<(?:\?xml|!doctype)", re.I)
#: The first pattern that a skipped line has names the format.
_SIGNS = {
    r"^\s*\.Include": "an e2guardian list whose included files are not read",
    r"^\s*<": "XML or HTML",
    r"^\s*(?:\{|\[\s*(?:[\"{\[]|$))": "JSON",
    r'^\s*zone\s+"': "BIND's configuration",
    r"^\s*(?:alert|drop)\s.*->": "Snort or Suricata rules",
    r"\s(?:CNAME|SOA|IN)\s|^\$[A-Z]+\s": "a DNS zone that blocks no name",
    r"^\s*(?:local-zone|local-data|forward-zone)": "an Unbound configuration that blocks no name",
    r"^(?:address|server|ipset|nftset)=": "a dnsmasq configuration that blocks no name",
    r"^(?:\||@@)|#[@?$]?#|\$[a-z~]": "adblock rules that only a browser can apply",
    r"\\\.|\.[*+]|^[(^]|^/.*/$": "regular expressions, which belong in the policy as `regex` items",
    r"^\s*- |^[\w-]+:(?:\s|$)": "YAML",
    r"^[\d.:]+\s+\S+\.\S": "a hosts file that redirects names rather than blocking them",
    r"[,;\t]": "a CSV table with no column headed `url` or `domain`",
    r"^[\da-fA-F]{32,}$": "a list of hashes",
    r"^[\w -]+$": "a list of words or phrases",
}


def dialect_of(start: bytes, *, holds_urls: bool) -> Dialect:
    """Raises `UserError` for a file that is plainly no list."""
    text = start[:START_BYTES].decode(errors="replace")
    if _HTML.match(text):
        raise UserError("an HTML page, not a list")
    if _XML.match(text):
        raise UserError("an XML document, not a list")
    lines = text.split()
    if "\0" in text and sum("\0" in line or "\ufffd" in line for line in lines) * 2 > len(lines):
        raise UserError("not a text file; save it as UTF-8 text, or pack it with gzip, tar or zip")
    if IS_ZONE.search(text):
        return Zone()
    if re.search(r"^[ \t]*+local-zone:", text, re.M):
        return UnboundList()
    if text.lstrip().lower().startswith("[adblock"):
        return FilterList()
    return table_in(text) or Dialect(holds_urls=holds_urls)


def likely_format(skipped: list[str]) -> str:
    text = "\n".join(line[:200] for line in skipped)
    return next((name for sign, name in _SIGNS.items() if re.search(sign, text, re.M)), "some other text")
