"""These pages search recent blocks, and export or erase one client's.

Without the `history` right a row is only what was refused on which day: a group or the time of day may
each point to one person.
"""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from typing import Any

import sqlalchemy as sa
from aiohttp import web

from verdictd.base.errors import UserError
from verdictd.coordinator.console.rendering import link
from verdictd.coordinator.console.visit import Visit, needs, redirect
from verdictd.features.log.erasing import POSTGRESQL_NOTE, LoggedClient, erase_client, export_client
from verdictd.features.log.search import Found, Search, search_folded, search_log
from verdictd.features.log.table import last_trimmed
from verdictd.policy.requests import Client
from verdictd.policy.times import parse_moment
from verdictd.urls.canonical import parse_url

routes = web.RouteTableDef()

_ROWS_A_PAGE = 50
_SEARCH_SECONDS = 1.5
_LONGEST_TEXT = 1024
_SEARCH_FIELDS = ("q", "verdict", "group", "client", "day", "all")


@routes.get("/log", name="log")
@needs("unblock")
async def recent_blocks(visit: Visit) -> web.Response:
    if visit.fields.keys() & {"client", "group"}:
        visit.require("history")
    await _bring_up_to_date(visit)
    database, settings = visit.console.database, visit.console.settings
    found, left_out, error = Found([]), Counter[int](), None
    try:
        search = _search(visit)
    except UserError as fault:
        error = str(fault)
    else:
        given = database, search, _ROWS_A_PAGE, _SEARCH_SECONDS
        if "all" in visit.fields:
            found = await asyncio.to_thread(search_log, *given)
        else:
            found, left_out = await asyncio.to_thread(search_folded, *given)
    trimmed = await asyncio.to_thread(last_trimmed, database)
    return visit.render(
        "log.html",
        400 if error else 200,
        error=error,
        found=found,
        left_out=left_out,
        rows=[(row, _lookup_link(visit, row)) for row in found.rows],
        searched={name: visit.fields[name] for name in _SEARCH_FIELDS if name in visit.fields},
        groups=[group.name for group in visit.console.snapshot.policy.groups.reachable],
        days=settings.log_days,
        full_at=settings.log_rows if trimmed > time.time() - settings.log_days * 86_400 else None,
        erased=visit.number("erased"),
        erasing_note="" if database.is_sqlite else POSTGRESQL_NOTE,
    )


@routes.post("/log/export")
@needs("history")
async def export(visit: Visit) -> web.Response:
    client = LoggedClient.parse(visit.fields.get("client", ""))
    await _bring_up_to_date(visit)
    pieces = export_client(visit.console.database, client, visit.actor)
    headings = await asyncio.to_thread(next, pieces, "")  # so that a database that is away gets an error page
    headers = {"Content-Disposition": 'attachment; filename="client-log.csv"', "Cache-Control": "no-store"}
    return web.Response(
        body=_streamed(headings, pieces), content_type="text/csv", charset="utf-8", headers=headers
    )


@routes.post("/log/erase")
@needs("admin")
async def erase(visit: Visit) -> web.Response:
    client = LoggedClient.parse(visit.fields.get("client", ""))
    await _bring_up_to_date(visit)
    erased = await asyncio.to_thread(erase_client, visit.console.database, client, visit.actor)
    return redirect(link("log", erased=erased))


async def _bring_up_to_date(visit: Visit) -> None:
    await visit.console.collect()
    await visit.console.flush_log()


async def _streamed(piece: str, rest: Iterator[str]) -> AsyncIterator[bytes]:
    while piece:
        yield piece.encode()
        piece = await asyncio.to_thread(next, rest, "")


def _search(visit: Visit) -> Search:
    fields, zone = visit.fields, visit.console.snapshot.policy.groups.zone
    text, day = fields.get("q", ""), fields.get("day")
    if "://" in text or not text.isascii():  # as the log spells it
        with suppress(UserError):
            text = parse_url(text).redacted.partition("://")[2].rstrip("/")
    if day and ":" in day:
        raise UserError("give the last day to search as a date alone, such as 2027-06-30")
    return Search(
        text[:_LONGEST_TEXT],
        visit.choice("verdict", ("", "BLOCK", "WARN")),
        fields.get("group"),
        LoggedClient.parse(fields["client"]) if "client" in fields else None,
        parse_moment(day, zone, end_of_day=True) if day else None,
        visit.number("start"),
    )


def _lookup_link(visit: Visit, row: sa.Row[Any]) -> str:
    if not visit.may("history"):
        return link("lookup", url=row.url)
    # The log keeps no directory groups, so the client alone may not lead to the group that it was in.
    groups = visit.console.snapshot.policy.groups
    known = row.group_name in (group.name for group in groups.named)
    by_client = groups.group_of(Client(row.client, row.user_name)).name == row.group_name
    group = row.group_name if known and not by_client else None
    return link("lookup", url=row.url, client=row.client, user=row.user_name, group=group)
