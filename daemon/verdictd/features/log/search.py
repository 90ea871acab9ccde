"""This module searches the decision log, newest first.

An index on the URL would tax every refused request, and could not find a word inside one. So a search reads
back a stretch at a time, stops when its time is up, and says where to go on.
"""

import time
from collections import Counter
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any, NamedTuple

import sqlalchemy as sa

from verdictd.features.log.erasing import LoggedClient
from verdictd.features.log.table import decision_log
from verdictd.store.database import Database

_STRETCH_ROWS = 100_000
_FOLDED_AT_ONCE = 2000
#: A page shows this many rows of a flood, and fewer of those that one list entry refused.
_EXAMPLES, _EXAMPLES_OF_A_RULE = 10, 3
_ROW = decision_log.c
_KIND = attrgetter("client", "user_name", "group_name", "verdict", "enforced", "category", "reason")


@dataclass(frozen=True)
class Search:
    #: This is part of the URL, in any letter case.
    text: str = ""
    verdict: str | None = None
    group: str | None = None
    client: LoggedClient | None = None
    #: Only rows from before this time are found.
    until: float | None = None
    #: This is the `resume` of the page before.
    start: int | None = None


class Found(NamedTuple):
    rows: list[sa.Row[Any]]
    #: The next page starts at this id. It is None if the whole log has been read.
    resume: int | None = None
    #: The search has gone back to this time.
    reached: float | None = None


def search_log(database: Database, search: Search, limit: int, seconds: float) -> Found:
    deadline = time.monotonic() + seconds
    query = decision_log.select().where(*_conditions(search, database)).order_by(_ROW.id.desc())
    rows: list[sa.Row[Any]] = []
    with database.read() as connection:
        first = connection.scalar(sa.select(sa.func.min(_ROW.id))) or 1
        top = _newest(connection, search)
        while top >= first:
            bottom = max(first, top - _STRETCH_ROWS + 1)
            rows += connection.execute(query.where(_ROW.id.between(bottom, top)).limit(limit - len(rows)))
            top = (rows[-1].id if len(rows) == limit else bottom) - 1
            if top >= first and (len(rows) == limit or time.monotonic() > deadline):
                last_read = sa.select(_ROW.at).where(_ROW.id > top).order_by(_ROW.id).limit(1)
                return Found(rows, top, connection.scalar(last_read))
    return Found(rows)


def search_folded(
    database: Database, search: Search, limit: int, seconds: float
) -> tuple[Found, Counter[int]]:
    """Searches as `search_log` does, but a flood takes only a few rows, one of which is a row that counts.

    It also returns, by the id of that row, the requests that were left out.
    """
    deadline = time.monotonic() + seconds
    rows: list[sa.Row[Any]] = []
    floods: dict[tuple[Any, ...], int] = {}
    shown: Counter[tuple[Any, ...]] = Counter()
    left_out: Counter[int] = Counter()
    while True:
        found = search_log(
            database, search, _FOLDED_AT_ONCE if floods else limit, deadline - time.monotonic()
        )
        for row in found.rows:
            kind = _KIND(row)
            is_enough = shown[kind] >= _EXAMPLES or shown[kind, row.rule] >= _EXAMPLES_OF_A_RULE
            if kind in floods and (is_enough or not row.url):
                left_out[floods[kind]] += row.repeats
            elif len(rows) == limit:
                return Found(rows, row.id, rows[-1].at), left_out
            else:
                rows.append(row)
                if row.url:
                    shown.update([kind, (kind, row.rule)])
                else:
                    floods[kind] = row.id
        if found.resume is None or len(rows) == limit or time.monotonic() > deadline:
            return found._replace(rows=rows), left_out
        search = replace(search, start=found.resume)


def _newest(connection: sa.Connection, search: Search) -> int:
    newest: int = connection.scalar(sa.select(sa.func.max(_ROW.id))) or 0
    if search.start is not None:
        return min(newest, search.start)
    if search.until is None:
        return newest
    # Replicas write a little out of order, so the stretch after the last row in time is read as well.
    latest = sa.select(_ROW.id).where(_ROW.at < search.until).order_by(_ROW.at.desc()).limit(1)
    found: int | None = connection.scalar(latest)
    return 0 if found is None else min(newest, found + _STRETCH_ROWS)


def _conditions(search: Search, database: Database) -> list[sa.ColumnElement[bool]]:
    wanted = ((_ROW.verdict, search.verdict), (_ROW.group_name, search.group))
    conditions = [column == value for column, value in wanted if value]
    if search.text:  # SQLite's LIKE ignores letter case by itself, and is twice as quick without lower()
        contains = _ROW.url.contains if database.is_sqlite else _ROW.url.icontains
        conditions.append(contains(search.text, autoescape=True))
    if search.client:
        conditions.append(search.client.in_log)
    if search.until is not None:
        conditions.append(_ROW.at + 0 < search.until)  # the sum keeps the planner off the index on time
    return conditions
