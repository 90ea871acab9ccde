"""A URL as a proxy reports it, which must mean to us what it means to the proxy."""

import re
from urllib.parse import quote

#: Stands in for a URL that can't be trusted. The engine refuses it and counts it.
UNREADABLE = ""

# A browser ends the host at `\` or `#`, and the path at `#`; a proxy or an origin may read on. No browser
# sends any of these, so whoever does is trying to have one URL judged and another fetched.
_AMBIGUOUS = re.compile(r"(?:[^/]*//)?[^/]*[\\#]|[^#]*#.*(?:\.|%2e){2}", re.I | re.S)
_HOST = re.compile(r"[^/\\?#@,\s]+")
_NOT_UTF8 = re.compile("[\udc80-\udcff]+")


def whole_url(text: str) -> str:
    """`text` was decoded with `surrogateescape`. Bytes that were no UTF-8 come back percent-encoded."""
    if ("\\" in text or "#" in text) and _AMBIGUOUS.match(text):
        return UNREADABLE
    if text.isascii():
        return text
    return _NOT_UTF8.sub(lambda found: quote(found[0], errors="surrogateescape"), text)


def joined_url(scheme: str, host: str, target: str) -> str:
    """No part may spill into the next."""
    if scheme.isalpha() and _HOST.fullmatch(host) and target.startswith("/"):
        return whole_url(f"{scheme}://{host}{target}")
    return UNREADABLE


def last_hop(forwarded_for: list[str]) -> str | None:
    """Of the `X-Forwarded-For` headers, the address that the proxy itself saw. A client wrote the others."""
    return forwarded_for[-1].rpartition(",")[2].strip() if forwarded_for else None
