"""This module finds the URL inside a translation, AMP, cache or web-archive link."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from urllib.parse import parse_qsl, quote

from verdictd.base.errors import UserError
from verdictd.urls.canonical import Url, parse_url

#: No real link wraps more than this many URLs.
MAX_TARGETS = 8
_MAX_PARAMETERS = 256
NEEDS_QUERY = "this link only leads on to the URL in its query; send it with the query, or label that URL"

_Unwrap = Callable[[Url], Iterator[str]]

#: Every host that can wrap holds one of these, which makes a quick first test.
_HOST_HINTS = ("google", "translat", "archive", "ampproject", "bing-amp", "fanyi.", "papago.")
_COUNTRY = r"(?:com?\.)?[a-z]{2,3}"
_ARCHIVE_TODAY = r"archive\.(?:today|ph|is|li|vn|fo|md)"


def possible_wrappers(urls: Sequence[Url]) -> set[int]:
    """Returns positions in the batch. Most batches have none, and cost a few scans of one string."""
    hosts, found = " ".join([url.host for url in urls]), set[int]()
    for hint in filter(hosts.__contains__, _HOST_HINTS):
        found.update(accumulate([before.count(" ") for before in hosts.split(hint)[:-1]]))
    return found


def targets_of(url: Url) -> list[Url] | None:
    """Returns every URL that the link wraps, at any depth, or None if it names too many to judge."""
    found, named = [url], 0
    try:
        for wrapper in found:
            for text in (text for unwrap in _unwrappers(wrapper.host) for text in unwrap(wrapper)):
                if (named := named + 1) > MAX_TARGETS:
                    return None
                with suppress(UserError):
                    target = parse_url(text)
                    if not target.is_local and target not in found:
                        found.append(target)
    except ValueError:  # past `_MAX_PARAMETERS`
        return None
    return found[1:]


def is_innermost(url: Url) -> bool:
    return targets_of(url) == []


def labelled_url(url: Url, label: str) -> Url:
    """Returns the URL that a label is stored and trained against. Harm is never the wrapper's own.

    Raises `UserError` if the link does not show which URL is meant.
    """
    if label in ("benign", "unsure") or not _unwrappers(url.host):
        return url
    targets = targets_of(url)
    inner = [] if targets is None else [each for each in targets or [url] if is_innermost(each)]
    if len({each.redacted for each in inner}) != 1:
        raise UserError("the link wraps several URLs; label the one that is meant")
    if needs_query(inner[0]):
        raise UserError(NEEDS_QUERY)
    return inner[0]


def needs_query(url: Url) -> bool:
    """Tells whether this is a link that names its target in the query, but names none."""
    in_query = any(isinstance(each, _InQuery) and each.fits(url) for each in _unwrappers(url.host))
    return in_query and is_innermost(url)


@lru_cache(maxsize=1024)
def _unwrappers(host: str) -> list[_Unwrap]:
    return [unwrap for hosts, unwrap in _WRAPPERS if re.fullmatch(hosts, host)]


def _rest(url: Url, path: str) -> str:
    return quote(path, safe="/:@[]?=&", errors="surrogateescape") + (f"?{url.query}" if url.query else "")


@dataclass(frozen=True)
class _InQuery:
    names: tuple[str, ...]
    path: str = ".*"

    def fits(self, url: Url) -> bool:
        return re.fullmatch(self.path, url.path) is not None

    def __call__(self, url: Url) -> Iterator[str]:
        if self.fits(url):
            for name, value in parse_qsl(url.query, max_num_fields=_MAX_PARAMETERS):
                if name in self.names:
                    # Google's cache: `cache:ID:target search+words`
                    yield re.sub(r"^cache:(?:[\w-]{12}:)?", "", value.strip()).partition(" ")[0]


def _in_path(prefix: str) -> _Unwrap:
    def unwrap(url: Url) -> Iterator[str]:
        if found := re.match(prefix, url.path, re.I):
            yield _rest(url, url.path[found.end() :])

    return unwrap


def _dehyphenate(label: str) -> str:
    """In a host that is folded into one label, `-` stands for a dot and `--` for a hyphen."""
    return "-".join(part.replace("-", ".") for part in label.split("--"))


def _google_translate_host(url: Url) -> Iterator[str]:
    parameters = dict(parse_qsl(url.query, max_num_fields=_MAX_PARAMETERS))
    label = parameters.get("_x_tr_hp", "") + url.host.removesuffix(".translate.goog")
    encodings = parameters.get("_x_tr_enc", "").split(",")
    if "1" in encodings or not url.query:  # a tunnel shows no query, but the prefixes still show
        label = label.removeprefix("1-")
    idn = label.startswith("0-") and ("0" in encodings or not url.query)
    host = "xn--" + _dehyphenate(label[2:]) if idn else _dehyphenate(label)
    yield f"https://{host}{_rest(url, url.path)}"


def _amp_host(url: Url) -> Iterator[str]:
    label = url.host.partition(".")[0]
    with suppress(UnicodeError):
        if label.startswith("xn--"):
            label = label[4:].encode().decode("punycode")
    if label.startswith("0-") and label.endswith("-0"):
        label = label[2:-2]
    if not url.path:  # otherwise the path names the page itself
        yield f"https://{_dehyphenate(label)}/"


_AMP_CACHE = r"(?:.+\.)?(?:cdn\.ampproject\.org|bing-amp\.com)"
_WRAPPERS: list[tuple[str, _Unwrap]] = [
    (r".+\.translate\.goog", _google_translate_host),
    (rf"translate\.(?:google\.{_COUNTRY}|googleusercontent\.com)", _InQuery(("u",))),
    (rf"(?:www\.)?google\.{_COUNTRY}", _InQuery(("u",), path="/translate.*")),
    (rf"(?:www\.)?google\.{_COUNTRY}", _InQuery(("q", "url"), path="/url")),
    (r"(?:.+\.)?(?:microsofttranslator|translatetheweb)\.com", _InQuery(("a",))),
    (rf"translate\.yandex\.{_COUNTRY}|papago\.naver\.(?:net|com)", _InQuery(("url",))),
    (r"fanyi\.baidu\.com", _InQuery(("query",), path="/transpage")),
    (r"translated\.turbopages\.org", _in_path(r"/proxy_u/[^/]+/https?/")),
    (rf"(?:www\.)?google\.{_COUNTRY}", _in_path(r"/amp/(?:s/)?")),
    (_AMP_CACHE, _in_path(r"/(?:[cvira]|wp|ii|cert)(?:/[wh]\d+)?/(?:s/)?")),
    (_AMP_CACHE, _amp_host),
    (r"webcache\.googleusercontent\.com", _InQuery(("q",))),
    (r"(?:(?:web|wayback|www)\.)?archive\.org", _in_path(r"/(?:web/(?:[\d*][^/.]*/)?|save/)")),
    (r"wayback\.archive-it\.org", _in_path(r"/[^/]+/(?:[\d*][^/.]*/)?")),
    (_ARCHIVE_TODAY, _in_path(r"/(?:newest|latest|oldest|o/\w+|\d[\d.-]*)/|/(?=https?:)")),
    (_ARCHIVE_TODAY, _InQuery(("url",), r"(?!/\w{4,5}$).*")),  # a short code names a page by itself
]
