"""This module finds the entries that are too wide to take on trust: public suffixes and everyday services.

The compiler only notes them, so one table serves every use of a list. Each use chooses which to set aside.
"""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import re2
import xxhash
from numpy.typing import NDArray
from publicsuffixlist import PSLFILE

from verdictd.lists.entries import Entry
from verdictd.lists.table import host_key
from verdictd.model.artefact import SHIPPED, load_model
from verdictd.urls.canonical import parse_url, site_of

Width = Literal["suffix", "everyday"]


class WideEntry(NamedTuple):
    line: int
    #: This is the entry as a match names it.
    rule: str
    width: Width

    @property
    def is_top_level(self) -> bool:
        return names_top_level(self.rule)


class SetAside(NamedTuple):
    """This is an entry that one use of a list ignores."""

    file: str
    entry: WideEntry

    def __str__(self) -> str:
        line, rule, width = self.entry
        cause = "is a public suffix; if the list is meant to name those, add `suffixes: true`"
        if width == "everyday":
            cause = "would close an everyday service; if that is meant, put it in your blacklist"
        return f"{self.file}:{line}: set aside: `{rule}` {cause}"


def set_aside_notes(name: str, entries: list[SetAside], most: int = 20) -> list[str]:
    others = len(entries) - most
    return [*map(str, entries[:most]), *[f"{name}: {others:,} more entries set aside"] * (others > 0)]


def names_top_level(rule: str) -> bool:
    return "." not in rule and ":" not in rule


def _any_of(words: str) -> str:
    return f"(?:{'|'.join(words.split())})"


#: A site's own hosts are named with these labels. Any other sub-domain may be a tenant's.
_OWN_LABEL = _any_of(
    r"""
    www[0-9]? m mobile web app apps api apis home my portal go l lm out away t link links search
    account accounts myaccount login logon signin sign-in auth oauth sso id appleid idmsa passport secure
    admin console docs doc drive sites forms sheets slides script storage files file download downloads dl
    raw gist codeload objects usercontent content cdn static assets media images img i lh[0-9] photos upload
    onedrive sway paper share public mail webmail email outlook office teams meet chat calendar groups
    classroom scholar books translate maps play store news music video player open support help learn
    developers? blog wiki code community marketplace hub update updates commons aws azure fonts ajax cdnjs
    old connect identity authenticate signup myapps mysignins dashboard business checkout pay wallet itunes
    workspace keep contacts gemini copilot word excel powerpoint onenote acrobat express finance us[0-9]+web
    en simple de fr es it nl pl pt ru ja zh ar sv uk us
    """
)
_OWN_LABELS = re.compile(rf"(?:{_OWN_LABEL}\.)*")
#: Everyday services also keep documents and sign-ins on these hosts, which the rule above misses.
_OTHER_HOSTS = """
    raw.githubusercontent.com gist.githubusercontent.com objects.githubusercontent.com
    release-assets.githubusercontent.com user-images.githubusercontent.com
    www.googleapis.com storage.googleapis.com firebasestorage.googleapis.com fonts.googleapis.com
    storage.cloud.google.com colab.research.google.com s3.amazonaws.com dl.dropboxusercontent.com 1drv.ms
    safelinks.protection.outlook.com officeapps.live.com aadcdn.msauth.net
    aadcdn.msftauth.net m365.cloud.microsoft media.discordapp.net
    """.split()  # noqa: SIM905

#: A general endpoint's path has only these steps, none of which names a tenant, a document or a file.
_GENERAL_STEP = _any_of(
    r"""
    url amp(?:/s)? aclk pagead imgres translate search maps ck(?:/a)? l\.php away\.php redir redirect
    redirector link linkfilter slink safety/go out results watch embed shorts playlist
    uc open download downloads dl file files folders drive viewer viewerng u/[0-9] d(?:/e)? document forms
    spreadsheets presentation drawings macros(?:/s)? scl(?:/f[io])? sh attachments raw v0/b wiki
    pages responsepage\.aspx (?:download|redir|view)\.aspx mail owa
    login(?:\.php|\.srf)? logout signin sign-in sign_in signup servicelogin accountchooser identifier
    accounts? auth authorize oauth2? oauth20_authorize\.srf o common organizations consumers v[0-9](?:\.0)?
    saml2? sso token dialog ap
    """
)
#: Whatever follows one of these steps is a name that somebody chose.
_LAST_STEP = _any_of("view site s a r e p c user channel in web")
_GENERAL_PATH = re.compile(rf"(?:/{_GENERAL_STEP})*(?:/{_LAST_STEP})?")
_GENERAL_NAME = _any_of("export confirm usp authuser hl gl sa source rct esrc dl raw download response_type")
_GENERAL_PARAMETER = re.compile(rf"{_GENERAL_NAME}=.*|[^=]*=(?:https?:?/*)?")

#: These top-level domains are reserved, so the Public Suffix List lacks them.
_RESERVED = ("example", "invalid", "test")
_FILTER_SIZE = 2**22


class _Knowledge:
    """This holds the public suffixes and the everyday sites, in the forms that make a search quick."""

    def __init__(self) -> None:
        text = Path(PSLFILE).read_text("utf-8").partition("===END ICANN DOMAINS===")[0]
        rules = re.findall(r"^(\*\.|!|)([^\s/]+)$", text, re.M)
        #: Every name directly under one of these is a suffix, unless it is an exception.
        self.wildcards = {name for sign, name in rules if sign == "*."}
        self.exceptions = {name for sign, name in rules if sign == "!"}
        names = {name if name.isascii() else parse_url(name).host for sign, name in rules if sign != "!"}
        self.suffixes = {*_RESERVED, *names, *(name.rpartition(".")[2] for name in names)}
        self.hosts = {host.split(".", n)[n] for host in _OTHER_HOSTS for n in range(host.count("."))}
        known = [*_everyday_sites(), *(host_key(name.encode()) for name in self.suffixes | self.hosts)]
        self.filter = np.zeros(_FILTER_SIZE, bool)
        self.filter[np.array(known, np.uint64) % _FILTER_SIZE] = True
        wildcards = "|".join(map(re.escape, self.wildcards))
        self.sub_domains: Any = re2.compile(
            rf"(?m)^(?:{_OWN_LABEL}\..+\..+|[^.\n]+\.(?:{wildcards}))$".encode()
        )

    def is_suffix(self, host: str) -> bool:
        return host in self.suffixes or (
            host.partition(".")[2] in self.wildcards and host not in self.exceptions
        )


_knowledge = cache(_Knowledge)


@cache
def _everyday_sites() -> frozenset[int]:
    """They are always the shipped model's, so that a change of model opens and closes nothing."""
    return frozenset(load_model(SHIPPED).everyday_sites)


@cache
def rules_digest() -> str:
    """Returns a digest of all that decides which entries are noted, for the name of a compiled table."""
    rules = [_OWN_LABEL, _OTHER_HOSTS, _GENERAL_PATH.pattern, _GENERAL_PARAMETER.pattern, _RESERVED]
    return xxhash.xxh32_hexdigest(
        ascii([rules, sorted(_everyday_sites())]).encode() + Path(PSLFILE).read_bytes()
    )


def is_top_level(name: str) -> bool:
    return names_top_level(name) and name in _knowledge().suffixes


def is_everyday(host: str) -> bool:
    """Tells whether this is a main, sign-in or document host of a much visited site, or a parent of one."""
    site, everyday = host, _everyday_sites()
    while "." in site and host_key(site.encode()) not in everyday:
        site = site.partition(".")[2]
    is_own = (
        "." in site and _OWN_LABELS.fullmatch(host.removesuffix(site)) and site_of(parse_url(host)) == site
    )
    return bool(is_own) or host in _knowledge().hosts


def width_of(entry: Entry) -> Width | None:
    """Returns None for an ordinary entry."""
    host = entry.host
    if _knowledge().is_suffix(host) and entry == Entry(host):
        return "suffix"
    is_too_wide = (
        (is_everyday(host) or (entry.www and is_everyday(f"www.{host}")))
        and entry.port in (None, 80, 443)
        and _GENERAL_PATH.fullmatch("".join(f"/{segment}" for segment in entry.segments))
        and all(map(_GENERAL_PARAMETER.fullmatch, entry.parameters))
    )
    return "everyday" if is_too_wide else None


def wide_among(
    names: list[bytes | None], www: list[bytes | None], keys: NDArray[np.uint64], first_line: int
) -> Iterator[WideEntry]:
    """Searches host names on consecutive lines. None is a gap, which has no key.

    Two quick passes leave only a few names to be looked at one by one.
    """
    knowledge = _knowledge()
    text = b"\n".join(filter(None, names))
    ends = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n"))
    likely = knowledge.filter[keys % _FILTER_SIZE]
    likely[ends.searchsorted([found.start() for found in knowledge.sub_domains.finditer(text)])] = True
    lines = np.arange(len(names)) if len(keys) == len(names) else np.fromiter(names, bool).nonzero()[0]
    for number in lines[likely].tolist():
        entry = Entry((names[number] or b"").decode(), bool(www[number]))
        if width := width_of(entry):
            yield WideEntry(first_line + number, str(entry), width)
