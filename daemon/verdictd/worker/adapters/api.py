"""`/v1/decide` and `/v1/decide/batch`."""

import time
from typing import Any

import orjson
from aiohttp import web

from verdictd.base.errors import LimitError, UserError
from verdictd.base.vocabulary import MAX_BATCH_ITEMS
from verdictd.engine.answers import answer
from verdictd.engine.decisions import Decision
from verdictd.engine.enforcement import Undecided
from verdictd.policy.requests import Client, Request
from verdictd.web.replies import encoded_reply, error_reply, read_json, status_of
from verdictd.worker.decider import Decider
from verdictd.worker.quick import QuickOk

JSON_TYPE = b"Content-Type: application/json\r\n"
_MAX_NAME_LENGTH = 1024
_MAX_DIRECTORY_GROUPS = 1024


async def decide_one(http: web.BaseRequest, decider: Decider) -> web.StreamResponse:
    if http.method == "POST":
        fields = await read_json(http)
    else:
        fields = {**http.query, "groups": http.query.getall("groups", [])}
    outcome, snapshot, at = await decider.decide(request_from(fields))
    if isinstance(outcome, Undecided):
        return error_reply(outcome.error)
    return QuickOk(JSON_TYPE, orjson.dumps(answer(outcome, snapshot, decider.receipts, at)))


async def decide_batch(http: web.BaseRequest, decider: Decider) -> web.Response:
    body = await read_json(http)
    items = body.get("requests") if isinstance(body, dict) else None
    if not isinstance(items, list):
        raise UserError('the body must be {"requests": [{"url": ...}, ...]}')
    if len(items) > MAX_BATCH_ITEMS:
        raise LimitError(f"the batch has more than the limit of {MAX_BATCH_ITEMS:,} items")
    requests, faults = [], {}
    for number, item in enumerate(items):
        try:
            requests.append(request_from(item))
        except UserError as error:
            requests.append(Request(""))
            faults[number] = error.with_traceback(None)
    snapshot, receipts, at = decider.snapshot, decider.receipts, time.time()
    pieces, done, failure = [], 0, None
    async for outcomes in decider.decide_many(requests, snapshot, at):
        answers = []
        for number, outcome in enumerate(outcomes, done):
            if isinstance(outcome, Decision):
                answers.append(answer(outcome, snapshot, receipts, at))
            else:
                answers.append({"error": str(faults.get(number, outcome.error))})
                failure = outcome.error if outcome.is_our_fault else failure
        pieces.append(orjson.dumps(answers)[1:-1])
        done += len(outcomes)
    decisions = b'"decisions":[%s]' % b",".join(pieces)
    if failure:  # the status says whose fault it was, and the other items still have their decisions
        return encoded_reply(b'{"error":%s,%s}' % (orjson.dumps(str(failure)), decisions), status_of(failure))
    return encoded_reply(b"{%s}" % decisions)


def request_from(fields: Any) -> Request:
    if type(fields) is not dict or type(url := fields.get("url")) is not str:
        raise UserError("`url` must be given, as text")
    if len(fields) == 1:
        return Request(url)
    client, user, groups = fields.get("client"), fields.get("user"), fields.get("groups")
    if client is not None:
        _check_name(client, "client")
    if user is not None:
        _check_name(user, "user")
    return Request(url, Client(client, user, () if groups is None else _directory_groups(groups)))


def _directory_groups(groups: object) -> tuple[str, ...]:
    if not isinstance(groups, list):
        raise UserError("`groups` must be a list of names")
    if len(groups) > _MAX_DIRECTORY_GROUPS:
        raise LimitError(f"`groups` has more than the limit of {_MAX_DIRECTORY_GROUPS:,} names")
    for name in groups:
        _check_name(name, "groups")
    return tuple(groups)


def _check_name(name: object, field: str) -> None:
    if type(name) is not str:
        raise UserError(f"`{field}` must be text")
    if len(name) > _MAX_NAME_LENGTH:
        raise LimitError(f"`{field}` is longer than the limit of {_MAX_NAME_LENGTH:,} characters")
