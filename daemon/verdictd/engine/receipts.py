"""A decision's id is a signed receipt for what was served, bound to the URL that was judged.

A label can then be held against the served verdict on any worker or replica, after any restart, and
deciding writes nothing. A receipt names no client.

In order, a receipt holds:

- the format, the time and a serial number;
- a checksum of the names of the lists' own categories, and two bytes that are described below;
- the scores, the verdict, the reason, and a byte that is described below;
- the category, the feed and the model's version, with NUL between them;
- the signature.

The switches are a bit for each category that was on: the model's, and then the lists' own by name. The short
form is for the standard categories. It has their switches in the one byte, and the others in the two. The
long form has the number of scores in the two bytes, and adds the switches and the model's categories as text.

Format 1 is the short form with a longer serial number in place of the checksum and the two bytes. Its
releases ignore the format, so they read the short form rightly. They refuse the long form, by its signature.
"""

import hashlib
import hmac
import secrets
import struct
from binascii import crc_hqx
from collections.abc import Callable, Collection, Iterable
from functools import lru_cache
from itertools import count

from verdictd.base.errors import UserError
from verdictd.base.vocabulary import REASONS, STANDARD_CATEGORIES, VERDICTS, Reason, Verdict
from verdictd.engine.decisions import Decision, Served
from verdictd.policy.profile import Profile
from verdictd.policy.rules import Policy
from verdictd.urls.canonical import Url

_FORMAT_1, _SHORT, _LONG = 1, 2, 0x82
_HEAD = struct.Struct("<BIIHH")
_MAX_SHORT_OWN_CATEGORIES = 16
_SIGNATURE_BYTES = 12
#: A score is kept as a half float, and must not be rounded up to 1.
_HIGHEST_SCORE = 1 - 2**-11
#: No name holds a control character, so one can stand for a standard category.
_ABBREVIATED = {name: chr(number) for number, name in enumerate(STANDARD_CATEGORIES, 1)}
_SPELT_OUT = {short: name for name, short in _ABBREVIATED.items()}


class Receipts:
    def __init__(self, key: bytes) -> None:
        self._signers = [
            hashlib.blake2b(key=key, digest_size=_SIGNATURE_BYTES, person=person)
            for person in (b"receipt", b"long receipt")
        ]
        self._serials = count(secrets.randbits(32))

    def issue(self, decision: Decision, model: str, at: float) -> str:
        ruling, url = decision.ruling, decision.subject
        pack = _packer(ruling.verdict, ruling.category, ruling.reason, ruling.feed, decision.profile, model)
        body = pack(int(at) & 0xFFFFFFFF, next(self._serials) & 0xFFFFFFFF, decision.scores)
        return (body + self._sign(body, url.host, url.kept_path)).hex()

    def read(self, receipt: str, url: Url, policy: Policy) -> Served:
        """Raises `UserError` unless the id was given for this URL. The policy names its lists' categories."""
        try:
            raw = bytes.fromhex(receipt)
        except ValueError:
            raw = b""
        body, signature = raw[:-_SIGNATURE_BYTES], raw[-_SIGNATURE_BYTES:]
        # Some ids of format 1 sign the path's parameters too.
        paths = url.kept_path, url.path_with_parameters
        fitting = (self._sign(body, url.host, path) for path in paths if body)
        if raw.hex() != receipt or not any(hmac.compare_digest(signature, each) for each in fitting):
            raise UserError("the id is not one that this daemon gave for that URL")
        return _unpack(body, policy.groups.list_categories)

    def _sign(self, body: bytes, host: str, path: str) -> bytes:
        """Leaves the query out, so that a URL from a log without it still fits."""
        signer = self._signers[body[0] == _LONG].copy()
        signer.update(f"{len(body)} {host}{path}".encode(errors="surrogateescape") + body)
        return signer.digest()


@lru_cache(maxsize=1024)
def _packer(
    verdict: Verdict, category: str | None, reason: Reason, feed: str | None, profile: Profile, model: str
) -> Callable[[int, int, list[float] | None], bytes]:
    """Returns a function that packs a time, a serial number and scores with what many receipts share."""
    categories = profile.categories
    own, checksum = _own_categories(profile.treatments, categories)
    switches = sum(profile.treatments[name].enabled << bit for bit, name in enumerate((*categories, *own)))
    names = [category or "", feed or "", model]
    if categories == STANDARD_CATEGORIES and len(own) <= _MAX_SHORT_OWN_CATEGORIES:
        form, (two_bytes, one_byte) = _SHORT, divmod(switches, 1 << len(categories))
    else:
        form, two_bytes, one_byte = _LONG, len(categories), 0
        names += [f"{switches:x}", *(_ABBREVIATED.get(name, name) for name in categories)]
    tail = bytes((VERDICTS.index(verdict), REASONS.index(reason), one_byte)) + "\0".join(names).encode()
    pack, missing = struct.Struct(f"{_HEAD.format}{len(categories)}e").pack, (-1.0,) * len(categories)
    return lambda at, serial, scores: pack(form, at, serial, checksum, two_bytes, *(scores or missing)) + tail


def _unpack(body: bytes, list_categories: Collection[str]) -> Served:
    form, at, _, checksum, two_bytes = _HEAD.unpack_from(body)
    layout = struct.Struct(f"<{two_bytes if form == _LONG else len(STANDARD_CATEGORIES)}e3B")
    *scores, verdict, reason, one_byte = layout.unpack_from(body, _HEAD.size)
    category, feed, model, *more = body[_HEAD.size + layout.size :].decode().split("\0")
    if form == _LONG:
        switches, categories = int(more[0], 16), tuple(_SPELT_OUT.get(name, name) for name in more[1:])
    else:
        switches, categories = two_bytes << len(scores) | one_byte, STANDARD_CATEGORIES
    own, expected = _own_categories(list_categories, categories)
    if form == _FORMAT_1 or checksum != expected:  # then only a category that ruled is known to have been on
        own = []
    enabled = [name for bit, name in enumerate((*categories, *own)) if switches >> bit & 1]
    if category and category not in (*categories, *own):
        enabled.append(category)
    return Served(
        at=at,
        verdict=VERDICTS[verdict],
        category=category or None,
        reason=REASONS[reason],
        feed=feed or None,
        model=model,
        scores=None if scores[0] < 0 else tuple(min(score, _HIGHEST_SCORE) for score in scores),
        categories=categories,
        enabled=tuple(enabled),
    )


def _own_categories(names: Iterable[str], of_model: Collection[str]) -> tuple[list[str], int]:
    """Returns the names that are not the model's, in order, and their checksum."""
    own = sorted(set(names).difference(of_model))
    return own, crc_hqx("\0".join(own).encode(), 0)
