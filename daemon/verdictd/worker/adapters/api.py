"""This adapter translates the JSON of `/v1/decide` and `/v1/decide/batch`."""

from typing import Any

import orjson

from verdictd.base.errors import EngineError, LimitError, UserError
from verdictd.base.tuples import quick_constructor
from verdictd.base.vocabulary import MAX_BATCH_ITEMS
from verdictd.engine.answers import answer
from verdictd.engine.decisions import Decision
from verdictd.engine.enforcement import Outcome
from verdictd.policy.requests import Client, Request
from verdictd.web.messages import JSON_TYPE, HttpRequest, Reply, parse_json
from verdictd.worker.decider import Context

_MAX_NAME_LENGTH = 1024
_MAX_DIRECTORY_GROUPS = 1024
_NOBODY = Client()
_new_request = quick_constructor(Request, "url client is_tunnel")


def read_one(http: HttpRequest) -> Request:
    if http.method == b"POST":
        return _request(parse_json(http.body))
    return _request({name: each if name == "groups" else each[0] for name, each in http.query().items()})


def write_one(outcome: Outcome, context: Context) -> Reply:
    if isinstance(outcome, Decision):
        return Reply(
            200, JSON_TYPE, orjson.dumps(answer(outcome, context.snapshot, context.receipts, context.at))
        )
    return Reply.of(outcome.error)


class JsonBatch:
    def __init__(self, http: HttpRequest) -> None:
        body = parse_json(http.body)
        items = body.get("requests") if isinstance(body, dict) else None
        if not isinstance(items, list):
            raise UserError('the body must be {"requests": [{"url": ...}, ...]}')
        check_batch_size(len(items))
        self.requests: list[Request] = []
        self._bad_items: dict[int, str] = {}
        for number, item in enumerate(items):
            try:
                self.requests.append(_request(item))
            except UserError as error:
                self.requests.append(Request(""))
                self._bad_items[number] = str(error)
        self._pieces: list[bytes] = []
        self._answered, self._has_failed = 0, False

    def add(self, outcomes: list[Outcome], context: Context) -> None:
        answers = []
        for number, outcome in enumerate(outcomes, self._answered):
            if isinstance(outcome, Decision):
                answers.append(answer(outcome, context.snapshot, context.receipts, context.at))
            else:
                answers.append({"error": self._bad_items.get(number) or str(outcome.error)})
                self._has_failed |= outcome.is_our_fault
        self._pieces.append(orjson.dumps(answers)[1:-1])
        self._answered += len(outcomes)

    def reply(self, context: Context) -> Reply:
        decisions = b'"decisions":[%s]' % b",".join(self._pieces)
        if self._has_failed:  # the status says whose fault it was, and the other items keep their decisions
            return Reply(500, JSON_TYPE, b'{"error":%s,%s}' % (orjson.dumps(str(EngineError())), decisions))
        return Reply(200, JSON_TYPE, b"{%s}" % decisions)


def check_batch_size(items: int) -> None:
    if items > MAX_BATCH_ITEMS:
        raise LimitError(f"the batch has more than the limit of {MAX_BATCH_ITEMS:,} items")


def _request(fields: Any) -> Request:
    if type(fields) is not dict or type(url := fields.get("url")) is not str:
        raise UserError("`url` must be given, as text")
    if len(fields) == 1:
        return _new_request((url, _NOBODY, False))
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
