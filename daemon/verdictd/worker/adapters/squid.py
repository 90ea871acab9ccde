"""This adapter answers each of Squid's `external_acl_type` lines, which `verdictd squid-helper` passes on.

In: `[ID] URL CLIENT [USER]`, each percent-encoded, with `-` for a missing value. With `?server-name` a TLS
server name comes before the URL, and with `?groups` directory groups come after the user.
Out: `[ID] OK` to refuse or `[ID] ERR` to let through, then notes that the files in integrations/squid read.
Nothing that a client wrote is sent back, except inside a sealed ticket.
"""

import re
from urllib.parse import unquote

from verdictd.engine.enforcement import Outcome, Undecided, forces_safe_search
from verdictd.engine.tickets import Visitor
from verdictd.policy.profile import Profile
from verdictd.policy.requests import Client, Request
from verdictd.web.messages import TEXT_TYPE, ForbiddenError, HttpRequest, Reply
from verdictd.worker.adapters.api import check_batch_size
from verdictd.worker.adapters.forward_auth import UNREADABLE, whole_url
from verdictd.worker.decider import Context

#: This is more than the helper ever sends, and little enough to read without holding up other requests.
MAX_BODY_BYTES = 2**19
TOO_LARGE = Reply.error(413, "the lines are larger than the limit of 512 KiB")

_TUNNEL = re.compile(r"[^/]+:\d+")
_SERVER_NAME = re.compile(r"[\w.:-]+", re.A)
_PADDING = ("-",) * 4


class SquidBatch:
    def __init__(self, http: HttpRequest) -> None:
        if b"via" in http.headers:  # answers vouch for a client, so none goes to a client of the proxy
            raise ForbiddenError("this route is for verdictd squid-helper alone")
        lines = http.body.decode("utf-8", "surrogateescape").removesuffix("\n").split("\n")
        check_batch_size(len(lines))
        options = http.target.partition(b"?")[2].split(b"&")
        has_server_names, has_groups = b"server-name" in options, b"groups" in options
        self.requests: list[Request] = []
        #: Each line has its ID, and its request if that was decided already, when its tunnel was opened.
        self._lines: list[tuple[str, Request | None]] = []
        self._answers: list[str] = []
        for line in lines:
            fields = line.strip(" \r").split(" ")
            channel = f"{fields.pop(0)} " if fields[0].isdigit() and fields[0].isascii() else ""
            fields += _PADDING
            is_new = not has_server_names or _use_server_name(fields)
            request = _request(fields, has_groups)
            self._lines.append((channel, None if is_new else request))
            if is_new:
                self.requests.append(request)

    def add(self, outcomes: list[Outcome], context: Context) -> None:
        self._answers += [_answer(outcome, context) for outcome in outcomes]

    def reply(self, context: Context) -> Reply:
        answers, profiles, text = iter(self._answers), context.snapshot.policy.profiles, ""
        for channel, known in self._lines:
            text += f"{channel}{_let_through(profiles([known], context.at)[0]) if known else next(answers)}\n"
        return Reply(200, TEXT_TYPE, text.encode())


def _answer(outcome: Outcome, context: Context) -> str:
    if isinstance(outcome, Undecided):
        if outcome.is_let_through:
            return "ERR"
        return "OK verdictd=unavailable" if outcome.is_our_fault else "OK verdictd=BLOCK"
    own_pages = context.snapshot.own_pages
    if outcome.verdict == "ALLOW":
        if outcome.ruling.reason == "local" and (outcome.url.host, outcome.url.port) in own_pages:
            return f"ERR verdictd_visitor={context.seal(Visitor.of(outcome.request, context.at))}"
        return _let_through(outcome.profile)
    if not own_pages:
        return f"OK verdictd={outcome.verdict}"
    return f"OK verdictd={outcome.verdict} verdictd_page=yes message={context.seal(context.ticket(outcome))}"


def _let_through(profile: Profile) -> str:
    return "ERR verdictd_safe_search=yes" if forces_safe_search(profile) else "ERR"


def _use_server_name(fields: list[str]) -> bool:
    """Puts the name from a TLS hello, which comes first, in the tunnel's place. Returns whether it is new."""
    name = fields.pop(0)
    host, _, port = fields[0].rpartition(":")
    if name == "-" or name.lower() == host.lower():
        return False
    fields[0] = f"{name}:{port}" if _SERVER_NAME.fullmatch(name) else "-"
    return True


def _request(fields: list[str], has_groups: bool) -> Request:
    url, client, user = fields[:3]
    if "%" in url:
        url = unquote(url, errors="surrogateescape")
    # Squid knows only the `host:port` of a tunnel.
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
