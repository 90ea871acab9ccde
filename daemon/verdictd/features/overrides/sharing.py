"""Keeps this replica's overrides file in step with the list in the database. Every call blocks.

The file is what acts, and every change starts there, be it by hand or from the console. What differs from the
file as it was last shared is applied to the database's list, so changes on several replicas all survive.
A later release may have written that list: whatever this one does not understand there is left as it is.
"""

import logging
import os
from contextlib import suppress
from datetime import tzinfo
from functools import lru_cache
from typing import Any, NamedTuple

import orjson
import sqlalchemy as sa

from verdictd.base.errors import LimitError, UserError
from verdictd.base.files import replacing
from verdictd.base.state_folder import StateFolder
from verdictd.base.vocabulary import MAX_POLICY_BYTES
from verdictd.features.overrides.items import Override, read_overrides, write_overrides
from verdictd.lists.cache import TableCache
from verdictd.policy import schema
from verdictd.policy.inputs import Inputs
from verdictd.store.database import Database
from verdictd.store.documents import read_document, write_document
from verdictd.store.history import record_change

log = logging.getLogger(__name__)

_DOCUMENT = "overrides"
_LOCK = 0x6F766572
_FORMAT = 1
_BY_HAND = "overrides file"
_RESERVE_BYTES = 2**18


class _StoredList(NamedTuple):
    fields: dict[str, Any]
    #: Each override has the items that spell it.
    understood: dict[Override, list[Any]]
    others: list[Any]

    def text_with(self, overrides: list[Override]) -> str:
        items = [item for each in overrides for item in self.understood.get(each, [each._asdict()])]
        return orjson.dumps(self.fields | {"overrides": items + self.others}).decode()


_EMPTY = _StoredList({"format": _FORMAT}, {}, [])


class SharedOverrides:
    def __init__(self, database: Database, state: StateFolder) -> None:
        self._database, self.path = database, state.overrides
        self._last_shared_path = state.overrides.with_name("overrides.shared.json")
        self._last_shared: list[Override] = []
        with suppress(OSError, ValueError, UserError):  # without it, the file can only add
            self._last_shared = list(_decoded(self._last_shared_path.read_text("utf-8")).understood)
        self._inputs, self._text = Inputs(TableCache(state.tables)), ""
        self._in_file: list[Override] = []
        #: These people made the changes that the history doesn't have yet.
        self._actors: dict[Override, str] = {}
        self._reserve = state.root / "reserve"
        self._fill_reserve()

    def read(self) -> list[Override]:
        """Raises `UserError` if the file is faulty, so that it is neither shared nor written over."""
        text = self._inputs.text(self.path, optional=True)
        if text != self._text:
            self._in_file, self._text = read_overrides(str(self.path), text), text
        return self._in_file

    def add(self, override: Override, actor: str) -> None:
        self._write([*(each for each in self.read() if each != override), override])
        self._actors[override] = actor

    def remove(self, key: str, actor: str) -> None:
        leaving = [each for each in self.read() if each.key == key]
        self._write([each for each in self._in_file if each not in leaving])
        self._actors |= dict.fromkeys(leaving, actor)

    def share(self, zone: tzinfo | None, now: float) -> bool:
        """Exchanges changes, and drops what has expired. Returns whether that changed the file."""
        own = self.read()
        with self._database.read() as connection:
            shared = (_stored(connection) or _EMPTY).understood
        if set(own) == set(self._last_shared) == set(shared) and all(o.end(zone) > now for o in own):
            return False
        with self._database.write(_LOCK) as connection:
            stored = _stored(connection)
            merged = [each for each in self._merge(connection, stored, own) if each.end(zone) > now]
            write_document(connection, _DOCUMENT, (stored or _EMPTY).text_with(merged))
        self._actors.clear()
        # If the file was saved meanwhile, it is left as it is until the next round.
        rewrite = set(merged) != set(own) and self.read() is own
        if rewrite:
            self._write(merged)
        self._last_shared = merged if rewrite else own
        with replacing(self._last_shared_path) as file:
            file.write(_EMPTY.text_with(self._last_shared).encode())
        return rewrite

    def _merge(
        self, connection: sa.Connection, shared: _StoredList | None, own: list[Override]
    ) -> list[Override]:
        before = set() if shared is None else set(self._last_shared)  # a new database has removed nothing
        merged = dict.fromkeys((shared or _EMPTY).understood)
        for override in (before - set(own)) & merged.keys():
            del merged[override]
            self._record(connection, override, "Removed the override of")
        for override in own:
            if override not in before and override not in merged:
                merged[override] = None
                self._record(connection, override, "Lifted the block on")
        return list(merged)

    def _record(self, connection: sa.Connection, override: Override, deed: str) -> None:
        record_change(connection, self._actors.get(override, _BY_HAND), "override", f"{deed} {override}")

    def _write(self, overrides: list[Override]) -> None:
        text = write_overrides(overrides, self._text)
        if len(text.encode()) > MAX_POLICY_BYTES:
            raise LimitError(f"{self.path} would pass the limit of 4 MiB; move lasting entries to the policy")
        with suppress(OSError):
            self._reserve.unlink()
        try:
            with replacing(self.path) as file:
                file.write(text.encode())
        except OSError as error:
            raise UserError(f"can't write {self.path}: {error.strerror}") from None
        finally:
            self._fill_reserve()
        self._in_file, self._text = overrides, text

    def _fill_reserve(self) -> None:
        """This file gives up its room for each write, so that a block can be lifted on a full disk."""
        with suppress(OSError), self._reserve.open("ab", buffering=0) as file:
            file.write(os.urandom(max(0, _RESERVE_BYTES - file.tell())))  # zeros might be compressed away


def _stored(connection: sa.Connection) -> _StoredList | None:
    text = read_document(connection, _DOCUMENT)
    return None if text is None else _decoded(text)


@lru_cache(maxsize=1)
def _decoded(text: str) -> _StoredList:
    try:
        fields = orjson.loads(text)
        items = fields["overrides"] + []
    except (ValueError, KeyError, TypeError):
        raise UserError(
            "the shared list of overrides is damaged, or was written by a later release"
        ) from None
    document = _StoredList(fields, {}, [])
    for item in items:
        try:
            known = schema.OverrideKeys.model_validate(
                {key: item[key] for key in Override._fields if key in item}
            )
            override = Override(**known.model_dump())
            override.check()
        except (ValueError, TypeError, UserError):
            document.others.append(item)
        else:
            document.understood.setdefault(override, []).append(item)
    if document.others:
        log.warning(
            "%d shared overrides can't be read by this release, and don't apply here", len(document.others)
        )
    return document
