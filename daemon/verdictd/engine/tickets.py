"""A worker tells the pages things by way of a proxy or a browser. A seal keeps those from changing them."""

import base64
import hashlib
import hmac
from typing import NamedTuple, Self, TypeVar

import can_ada
import orjson

from verdictd.engine.deciding import Pass, Snapshot
from verdictd.engine.decisions import Decision
from verdictd.engine.receipts import Receipts
from verdictd.policy.requests import Request, identify
from verdictd.urls.canonical import Url, parse_url

#: A page's buttons work for this long.
TICKET_SECONDS = 30 * 60
#: This counts from the warning, so that sending its form again gains nothing.
PASS_SECONDS = 60 * 60

_SIGNATURE_BYTES = 16
# A ticket travels in a URL, and Squid takes none past 8 KiB.
_MAX_URL_LENGTH = 2000
_MAX_TARGET_LENGTH = 1000
_MAX_NAME_LENGTH = 256


class Ticket(NamedTuple):
    """A ticket carries one refusal to a page, as it was served to one client."""

    at: int
    #: "Continue" leads here. It has no credentials, and no query or path if those are too long.
    url: str
    address: str
    user: str
    #: A pass would open this site. For a translation or archive link, it is the wrapped one.
    site: str
    group: str
    verdict: str
    category: str | None
    reason: str
    may_continue: bool
    #: This is the decision's id, unless `subject` lost its path.
    receipt: str | None
    #: If the URL inside a translation or archive link was refused, this is it, as it may be kept.
    target: str = ""
    #: This names the active schedules.
    schedule: str = ""

    @classmethod
    def of(cls, decision: Decision, snapshot: Snapshot, receipts: Receipts, at: float) -> Self:
        holder = Pass.of(decision.request, decision.subject)
        address, user, site = (_storable(part) for part in holder)
        may_continue = (
            decision.verdict == "WARN"
            and bool(address or user)
            and (address, user, site) == holder
            and all(treatment.may_continue for treatment in decision.profile.warned(decision.scores or ()))
        )
        url, has_path = _way_back(decision)
        target, has_path = _kept(decision.target) if decision.target else ("", has_path)
        receipt = receipts.issue(decision, snapshot.model.version, at) if has_path else None
        said = decision.verdict, decision.category, decision.ruling.reason
        group, schedule = decision.profile.group, _storable(", ".join(decision.profile.schedules))
        return cls(int(at), url, address, user, site, group, *said, may_continue, receipt, target, schedule)

    @property
    def subject(self) -> str:
        """Returns the URL that was refused, as it may be kept."""
        return self.target or parse_url(self.url).redacted

    @property
    def holder(self) -> Pass:
        return Pass(self.address, self.user, self.site)


class Visitor(NamedTuple):
    """A visitor is who is asking for a page, by the word of the proxy that carries the request."""

    at: int
    address: str
    user: str

    @classmethod
    def of(cls, request: Request, at: float) -> Self:
        address, user = identify(request.client)
        return cls(int(at), str(address or ""), _storable(user or ""))


Sealable = TypeVar("Sealable", bound=NamedTuple)


def seal(content: NamedTuple, key: bytes) -> str:
    """Returns letters, digits, `-` and `_`, which no proxy mangles."""
    body = orjson.dumps(tuple(content))
    return _encode(_signature(type(content), body, key) + body)


def unseal(kind: type[Sealable], text: str, key: bytes) -> Sealable | None:
    """Returns None unless `seal` gave this very text for that kind of content."""
    try:
        raw = base64.urlsafe_b64decode(text + "==")
    except ValueError:
        return None
    signature, body = raw[:_SIGNATURE_BYTES], raw[_SIGNATURE_BYTES:]
    if _encode(raw) != text or not hmac.compare_digest(signature, _signature(kind, body, key)):
        return None
    return kind._make(orjson.loads(body))


def _signature(kind: type, body: bytes, key: bytes) -> bytes:
    """The 3 is the format: a release that changes the fields changes it too, and old links just expire."""
    person = f"{kind.__name__} 3".encode()
    return hashlib.blake2b(body, key=key, digest_size=_SIGNATURE_BYTES, person=person).digest()


def _encode(raw: bytes) -> str:
    return base64.urlsafe_b64encode(raw).rstrip(b"=").decode()


def _storable(text: str) -> str:
    return text[:_MAX_NAME_LENGTH].replace("\0", "").encode(errors="replace").decode()


def _kept(target: Url) -> tuple[str, bool]:
    """Returns the URL, and whether it has kept its path."""
    has_path = len(target.redacted) <= _MAX_TARGET_LENGTH
    return (target if has_path else target._replace(path="")).redacted, has_path


def _way_back(decision: Decision) -> tuple[str, bool]:
    """Returns the URL, and whether it has kept its path. The host is always the one that was judged."""
    url = decision.url
    origin = url._replace(path="").redacted.rstrip("/")
    try:  # the path as it was sent: to an origin, `/a/` and `/a%2Fb` are not `/a` and `/a/b`
        path = can_ada.parse(decision.request.url).pathname
    except ValueError:
        path = ""
    exact = origin + path if path.startswith("/") else url.redacted
    for candidate in (f"{exact}?{url.query}" if url.query else exact, exact):
        if len(candidate) <= _MAX_URL_LENGTH:
            return candidate, True
    return f"{origin}/", False
