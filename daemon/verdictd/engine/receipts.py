"""A decision's id is a signed receipt for what was served, bound to the URL that was judged.

A label can then be held against the served verdict on any worker or replica, after any restart, and
deciding writes nothing. A receipt names no client, and tells no more than the reply that it came in.
"""

import hashlib
import hmac
import secrets
import struct
from functools import lru_cache
from itertools import count

from verdictd.base.errors import UserError
from verdictd.base.vocabulary import CATEGORIES, REASONS, VERDICTS, Reason, Verdict
from verdictd.engine.decisions import Decision, Served
from verdictd.urls.canonical import Url

_FORMAT = 1
#: Format, time, serial number and scores. What `_facts` gives follows, and then the signature.
_HEAD = struct.Struct("<BIQ4e")
_SIGNATURE_BYTES = 12
_NO_SCORES = (-1.0,) * len(CATEGORIES)
_HIGHEST_SCORE = 1 - 2**-11


class Receipts:
    def __init__(self, key: bytes) -> None:
        self._signer = hashlib.blake2b(key=key, digest_size=_SIGNATURE_BYTES, person=b"receipt")
        self._serials = count(secrets.randbits(63))

    def issue(self, decision: Decision, model: str, at: float) -> str:
        ruling = decision.ruling
        body = _HEAD.pack(
            _FORMAT, int(at) & 0xFFFFFFFF, next(self._serials), *(decision.scores or _NO_SCORES)
        )
        body += _facts(
            ruling.verdict, ruling.category, ruling.reason, ruling.feed, decision.profile.enabled, model
        )
        url = decision.subject
        return (body + self._sign(body, url.host, url.kept_path)).hex()

    def read(self, receipt: str, url: Url, categories: tuple[str, ...] = ()) -> Served:
        try:
            raw = bytes.fromhex(receipt)
        except ValueError:
            raw = b""
        body, signature = raw[:-_SIGNATURE_BYTES], raw[-_SIGNATURE_BYTES:]
        # Ids outlive releases, and some that were given out sign the path's parameters too.
        fitting = (self._sign(body, url.host, path) for path in (url.kept_path, url.path_with_parameters))
        if raw.hex() != receipt or not any(hmac.compare_digest(signature, each) for each in fitting):
            raise UserError("the id is not one that this daemon gave for that URL")
        _, at, _, *scores = _HEAD.unpack_from(body)
        verdict, reason, switches = body[_HEAD.size : _HEAD.size + 3]
        category, feed, model = body[_HEAD.size + 3 :].decode().split("\0")
        return Served(
            at,
            VERDICTS[verdict],
            category or None,
            REASONS[reason],
            feed or None,
            model,
            None if scores[0] < 0 else tuple(min(score, _HIGHEST_SCORE) for score in scores),
            CATEGORIES,
            tuple(name for bit, name in enumerate(CATEGORIES) if switches >> bit & 1),
        )

    def _sign(self, body: bytes, host: str, path: str) -> bytes:
        """The query is left out, so that a URL from a log without it still fits."""
        signer = self._signer.copy()
        signer.update(f"{len(body)} {host}{path}".encode(errors="surrogateescape") + body)
        return signer.digest()


@lru_cache(maxsize=1024)
def _facts(
    verdict: Verdict,
    category: str | None,
    reason: Reason,
    feed: str | None,
    enabled: tuple[str, ...],
    model: str,
) -> bytes:
    switches = sum(1 << CATEGORIES.index(name) for name in enabled)
    names = "\0".join((category or "", feed or "", model))
    return bytes((VERDICTS.index(verdict), REASONS.index(reason), switches)) + names.encode()
