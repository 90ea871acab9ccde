"""Squid's `external_acl_type` lines, as `verdictd squid-helper` passes them on: a line out for each line in.

In: `[ID] URL CLIENT [USER]`, each percent-encoded, with `-` for a missing value. With `?server-name` a TLS
server name comes before the URL, and with `?groups` directory groups come after the user.
Out: `[ID] OK` to refuse or `[ID] ERR` to let through, then notes that the files in integrations/squid read.
Nothing that a client wrote is sent back, except inside a sealed ticket.
"""

import re
import time
from urllib.parse import unquote

from aiohttp import web

from verdictd.base.errors import LimitError
from verdictd.base.vocabulary import MAX_BATCH_ITEMS
from verdictd.engine.deciding import Snapshot
from verdictd.engine.enforcement import Outcome, Undecided, forces_safe_search
from verdictd.engine.tickets import Ticket, Visitor, seal
from verdictd.policy.profile import Profile
from verdictd.policy.requests import Client, Request
from verdictd.web.forwarded import UNREADABLE, whole_url
from verdictd.web.replies import read_body
from verdictd.worker.decider import Decider
from verdictd.worker.quick import QuickOk

_TUNNEL = re.compile(r"[^/]+:\d+")
_SERVER_NAME = re.compile(r"[\w.:-]+", re.A)
_TEXT = b"Content-Type: text/plain\r\n"
_PADDING = ("-",) * 4
#: More than the helper ever sends, and little enough to read without holding up other requests.
_MAX_BODY_BYTES = 2**19


async def answer_squid(http: web.BaseRequest, decider: Decider) -> web.StreamResponse:
    if http.method != "POST":
        raise web.HTTPMethodNotAllowed(http.method, ["POST"], text=f"{http.path} takes POST")
    if "Via" in http.headers:  # answers vouch for a client, so none goes to a client of the proxy
        raise web.HTTPForbidden(text="this route is for verdictd squid-helper alone")
    if http.content_length is None or http.content_length > _MAX_BODY_BYTES:
        raise LimitError("the lines need a Content-Length, within the limit of 512 KiB")
    text = (await read_body(http)).decode(errors="surrogateescape")
    if text.count("\n") > MAX_BATCH_ITEMS:
        raise LimitError(f"the batch has more than the limit of {MAX_BATCH_ITEMS:,} items")
    batch = _Batch(decider, options=http.raw_path.partition("?")[2].split("&"))
    return QuickOk(_TEXT, await batch.answer(text.removesuffix("\n").split("\n")))


class _Batch:
    def __init__(self, decider: Decider, options: list[str]) -> None:
        self._decider = decider
        self._has_server_names, self._has_groups = "server-name" in options, "groups" in options
        self._snapshot: Snapshot = decider.snapshot
        self._at = time.time()

    async def answer(self, lines: list[str]) -> bytes:
        answers: list[str] = []
        requests: list[Request] = []
        #: Where each request's answer stands.
        places: list[int] = []
        for line in lines:
            fields = line.strip(" \r").split(" ")
            channel = f"{fields.pop(0)} " if fields[0].isdigit() and fields[0].isascii() else ""
            fields += _PADDING
            is_new = not self._has_server_names or _use_server_name(fields)
            request = _request(fields, self._has_groups)
            if is_new:
                requests.append(request)
                places.append(len(answers))
                answers.append(channel)
            else:
                answers.append(channel + _let_through(self._snapshot.policy.profiles([request], self._at)[0]))
        waiting = iter(places)
        async for outcomes in self._decider.decide_many(requests, self._snapshot, self._at):
            for outcome, place in zip(outcomes, waiting, strict=False):
                answers[place] += self._result(outcome)
        return "\n".join([*answers, ""]).encode()

    def _result(self, outcome: Outcome) -> str:
        if isinstance(outcome, Undecided):
            if outcome.is_let_through:
                return "ERR"
            return "OK verdictd=unavailable" if outcome.is_our_fault else "OK verdictd=BLOCK"
        decider, own_pages = self._decider, self._snapshot.own_pages
        if outcome.verdict == "ALLOW":
            if outcome.ruling.reason == "local" and (outcome.url.host, outcome.url.port) in own_pages:
                return f"ERR verdictd_visitor={seal(Visitor.of(outcome.request, self._at), decider.key)}"
            return _let_through(outcome.profile)
        if not own_pages:
            return f"OK verdictd={outcome.verdict}"
        ticket = seal(Ticket.of(outcome, self._snapshot, decider.receipts, self._at), decider.key)
        return f"OK verdictd={outcome.verdict} verdictd_page=yes message={ticket}"


def _let_through(profile: Profile) -> str:
    return "ERR verdictd_safe_search=yes" if forces_safe_search(profile) else "ERR"


def _use_server_name(fields: list[str]) -> bool:
    """Puts the name from a TLS hello, which comes first, in the tunnel's place. False if it adds nothing."""
    name = fields.pop(0)
    host, _, port = fields[0].rpartition(":")
    if name == "-" or name.lower() == host.lower():
        return False
    fields[0] = f"{name}:{port}" if _SERVER_NAME.fullmatch(name) else "-"
    return True


def _request(fields: list[str], has_groups: bool) -> Request:
    """Of a tunnel, Squid knows only `host:port`."""
    url, client, user = fields[:3]
    if "%" in url:
        url = unquote(url, errors="surrogateescape")
    is_tunnel = "/" not in url and _TUNNEL.fullmatch(url) is not None
    url = UNREADABLE if url == "-" else whole_url(f"https://{url}/" if is_tunnel else url)
    groups: tuple[str, ...] = ()
    if fields[3:].count("-") < len(fields) - 3:
        if has_groups:
            groups = tuple(_text(name) for field in fields[3:] if field != "-" for name in field.split(","))
        else:  # `%ul` leaves the spaces in a name as they are, and "Ann Lee" must not pass for "Ann"
            user = " ".join(fields[2:]).rstrip(" -")
    who = None if client == "-" else _text(client), None if user == "-" else _text(user)
    return Request(url, Client(*who, groups), is_tunnel)


def _text(field: str) -> str:
    if field.isascii() and "%" not in field:
        return field
    return unquote(field.encode(errors="surrogateescape"))
