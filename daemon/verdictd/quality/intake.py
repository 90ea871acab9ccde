"""This module checks labels, joins each to a verdict, and stores a list whole or not at all."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

import sqlalchemy as sa

from verdictd.base.errors import LimitError, UserError
from verdictd.base.vocabulary import MAX_BATCH_ITEMS
from verdictd.engine.deciding import Snapshot, decide_top_level
from verdictd.engine.decisions import Decision, Served
from verdictd.engine.receipts import Receipts
from verdictd.quality.maths.labels import Label, Source, labels_for
from verdictd.quality.tables import audit
from verdictd.quality.tables.labels import key_of_id, key_of_url, put_labels
from verdictd.store.database import Database
from verdictd.store.documents import write_document
from verdictd.urls.canonical import Url, parse_url
from verdictd.urls.wrappers import NEEDS_QUERY, labelled_url, needs_query, targets_of

#: All who write labels, the audit sample or histograms take turns under this.
QUALITY_LOCK = 0x7175616C
#: These documents change with each source's labels, which is how other replicas learn of them.
REVISIONS: dict[Source, str] = {"feedback": "feedback-revision", "audit": "audit-revision"}

_BATCH = 256


class _Sent(NamedTuple):
    number: int
    url: str
    label: str
    id: str


def take_labels(
    database: Database, snapshot: Snapshot, receipts: Receipts, items: Sequence[object], now: float
) -> None:
    """`items` are JSON objects. Returns once all are on disk, or raises and stores none."""
    if len(items) > MAX_BATCH_ITEMS:
        raise LimitError(f"the list is longer than the limit of {MAX_BATCH_ITEMS:,} items")
    allowed = labels_for(snapshot.policy.categories)
    feedback: dict[bytes, Label] = {}
    without_id: list[_Sent] = []
    audited: list[_Sent] = []
    for number, item in enumerate(items, 1):
        with _at_item(number):
            sent = _read(number, item)
            if not sent.id:
                _check_label(sent.label, allowed)
                without_id.append(sent)
            elif sent.id.startswith(audit.ID_PREFIX):
                audited.append(sent)
            else:
                subject, served = _read_receipt(snapshot, receipts, sent, now)
                _check_label(sent.label, allowed, served.enabled)
                feedback[key_of_id(sent.id)] = _label(sent, subject, served, now)
    feedback.update(_decide_now(snapshot, without_id, now))
    with database.write(QUALITY_LOCK) as connection:
        if audited:
            _check_audited(connection, audited, allowed)
            audit.label_items(connection, {sent.id: sent.label for sent in audited}, now)
            write_document(connection, REVISIONS["audit"], secrets.token_hex(8))
        if feedback:
            put_labels(connection, feedback)
            write_document(connection, REVISIONS["feedback"], secrets.token_hex(8))


def _read(number: int, item: object) -> _Sent:
    if not isinstance(item, dict):
        raise UserError('expected an object with "url" and "label"')
    url, label, given_id = item.get("url"), item.get("label"), item.get("id")
    if not isinstance(url, str):
        raise UserError('"url" must be a string')
    if not isinstance(given_id, str | None):
        raise UserError('"id" must be a string')
    if given_id and not (given_id.isascii() and given_id.isprintable()):
        raise UserError("the id is not one that this daemon gave")
    return _Sent(number, url, label.strip().lower() if isinstance(label, str) else "", given_id or "")


def _check_label(label: str, allowed: Sequence[str], earlier: Sequence[str] = ()) -> None:
    """A label on a past decision may also name an `earlier` category, such as one that was rolled back."""
    if label not in allowed and label not in labels_for(earlier):
        raise UserError(f'"label" must be one of {", ".join(allowed)}')


def _read_receipt(snapshot: Snapshot, receipts: Receipts, sent: _Sent, now: float) -> tuple[Url, Served]:
    """Returns the URL that the id was signed for, which may be one inside the link, and what was served."""
    url = parse_url(sent.url)
    targets = targets_of(url) or []
    for target in targets:
        with suppress(UserError):
            return target, receipts.read(sent.id, target, snapshot.policy)
    try:
        served = receipts.read(sent.id, url, snapshot.policy)
    except UserError:
        if needs_query(url):
            raise UserError(NEEDS_QUERY) from None
        raise
    if targets:  # ids outlive releases, and some that were given out sign the link whatever was judged
        [again] = decide_top_level(snapshot, [sent.url], now)
        if isinstance(again, Decision) and again.ruling.verdict == served.verdict:
            return again.subject, served
    return url, served


def _label(sent: _Sent, subject: Url, served: Served, now: float) -> Label:
    return Label(labelled_url(subject, sent.label).redacted, sent.label, now, served)


def _decide_now(snapshot: Snapshot, items: list[_Sent], now: float) -> Iterator[tuple[bytes, Label]]:
    """Holds each label against what the top level of the policy says now."""
    for start in range(0, len(items), _BATCH):
        batch = items[start : start + _BATCH]
        decisions = decide_top_level(snapshot, [sent.url for sent in batch], now)
        for sent, decision in zip(batch, decisions, strict=True):
            with _at_item(sent.number):
                if isinstance(decision, UserError):
                    raise decision
                label = _label(sent, decision.subject, Served.of(decision, snapshot.model.version, now), now)
            yield key_of_url(decision.url), label


def _check_audited(connection: sa.Connection, items: list[_Sent], allowed: Sequence[str]) -> None:
    stored = audit.urls_of(connection, [sent.id for sent in items])
    earlier = () if all(sent.label in allowed for sent in items) else audit.sampled_categories(connection)
    for sent in items:
        with _at_item(sent.number):
            _check_label(sent.label, allowed, earlier)
            if sent.id not in stored:
                raise UserError("no audit item has this id; it may have expired")
            if sent.url != stored[sent.id] and _page(sent.url) != _page(stored[sent.id]):
                raise UserError("the audit item with this id has another URL")


def _page(text: str) -> tuple[str, str]:
    url = parse_url(text)
    return url.host, url.kept_path


@contextmanager
def _at_item(number: int) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise type(error)(f"item {number}: {error}") from None
