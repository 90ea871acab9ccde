"""This module says what a worker answers on `--listen`, and to whom. A new HTTP adapter gets a line here."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Protocol

from verdictd.base.vocabulary import MAX_BODY_BYTES
from verdictd.engine.enforcement import Outcome
from verdictd.features.pages.rendering import Pages
from verdictd.policy.requests import Request
from verdictd.urls.canonical import parse_address
from verdictd.web.messages import JSON_TYPE, HttpRequest, Reply
from verdictd.web.server import BodyLimit, Connection, HttpServer, Slots
from verdictd.worker.adapters import api, forward_auth, squid
from verdictd.worker.decider import Context, Decider
from verdictd.worker.link import WorkerSettings
from verdictd.worker.relay import Relay

#: A stopping worker gives busy connections time to be told to close, and then requests time to finish.
#: Nobody decides until the next daemon has started, so a stalled client can't be given long.
_GRACE_SECONDS, _DRAIN_SECONDS = 0.25, 2
_TOO_LARGE = Reply.error(413, "the request body is larger than the limit of 16 MiB")

_Handler = Callable[[HttpRequest, Connection], None]


class Batch(Protocol):
    """An adapter's batch gets its outcomes a slice at a time, in order, and is then asked for its reply."""

    requests: list[Request]

    def add(self, outcomes: list[Outcome], context: Context) -> None: ...

    def reply(self, context: Context) -> Reply: ...


@dataclass(frozen=True, slots=True)
class _Route:
    handle: _Handler
    #: A route that names no method takes any.
    methods: tuple[bytes, ...] = ()
    #: A route without this reads no body.
    body_limit: BodyLimit | None = None


class WorkerServer:
    def __init__(self, decider: Decider, given: WorkerSettings) -> None:
        self.awaits_feeds = False
        self._decider, self._allow_from = decider, given.settings.allow_from
        self._is_allowed = lru_cache(maxsize=4096)(self._allows)
        self._relay, self._server = Relay(given.relay), HttpServer(self._handle, self._body_limit)
        # Deciding and relaying have their own slots, so that a flood of labels holds up no batch.
        overloaded = partial(decider.tally.count, "refused_requests", "overload")
        json, relayed = (BodyLimit(MAX_BODY_BYTES, _TOO_LARGE, Slots(overloaded)) for _ in range(2))
        lines = BodyLimit(squid.MAX_BODY_BYTES, squid.TOO_LARGE, json.slots)
        write_page = partial(forward_auth.write_page, Pages(given.settings.templates))
        self._relayed = _Route(self._forward, body_limit=relayed)
        self._routes = {
            b"/v1/decide": _Route(self._one(api.read_one, api.write_one), (b"GET", b"POST"), json),
            b"/v1/decide/batch": _Route(self._many(api.JsonBatch), (b"POST",), json),
            b"/v1/auth/squid": _Route(self._many(squid.SquidBatch), (b"POST",), lines),
            b"/v1/auth/nginx": _Route(self._one(forward_auth.read_nginx, forward_auth.write_status)),
            b"/v1/auth/forwarded": _Route(self._one(forward_auth.read_forwarded, write_page)),
            forward_auth.ENVOY_PATH: _Route(self._one(forward_auth.read_envoy, write_page)),
            b"/healthz": _Route(self._healthy, (b"GET", b"HEAD")),
            b"/readyz": _Route(self._ready, (b"GET", b"HEAD")),
        }
        self.start = self._server.start

    async def drain(self) -> None:
        await self._server.stop(_GRACE_SECONDS, _DRAIN_SECONDS)
        await self._relay.close()

    def _handle(self, http: HttpRequest, connection: Connection) -> None:
        route = self._routes.get(http.target) or self._route(http.path)
        if not self._is_allowed(connection.peer):
            self._decider.tally.count("refused_requests", "peer")
            connection.respond(Reply.error(403, "this address is not answered; see --allow-from"))
        elif (methods := route.methods) and http.method not in methods:
            message = b"%s takes %s" % (http.path, b" or ".join(methods))
            connection.respond(Reply.error(405, message.decode(), b"Allow: %s\r\n" % b",".join(methods)))
        else:
            route.handle(http, connection)

    def _body_limit(self, http: HttpRequest, connection: Connection) -> BodyLimit | None:
        return self._route(http.path).body_limit if self._is_allowed(connection.peer) else None

    def _route(self, path: bytes) -> _Route:
        """Goes by the path as it was sent, so that no `..` in a proxied path can lead to another route."""
        is_envoy = path.startswith(forward_auth.ENVOY_PATH + b"/")
        return self._routes.get(forward_auth.ENVOY_PATH if is_envoy else path, self._relayed)

    def _allows(self, peer: str) -> bool:
        if not peer:
            return False
        address = parse_address(peer)
        return address.is_loopback or any(address in network for network in self._allow_from)

    def _one(
        self, read: Callable[[HttpRequest], Request], write: Callable[[Outcome, Context], Reply]
    ) -> _Handler:
        def handle(http: HttpRequest, connection: Connection) -> None:
            self._decider.submit(
                read(http), lambda outcome, context: connection.respond(write(outcome, context))
            )

        return handle

    def _many(self, read: Callable[[HttpRequest], Batch]) -> _Handler:
        def handle(http: HttpRequest, connection: Connection) -> None:
            def finish(outcome: Outcome, context: Context) -> None:
                batch.add([outcome], context)
                connection.respond(batch.reply(context))

            batch = read(http)
            if len(batch.requests) == 1:  # it shares the engine's call with those of other connections
                self._decider.submit(batch.requests[0], finish)
            else:
                connection.respond_later(self._decide(batch))

        return handle

    async def _decide(self, batch: Batch) -> Reply:
        context = self._decider.context()
        async for outcomes in self._decider.decide_many(batch.requests, context):
            batch.add(outcomes, context)
        return batch.reply(context)

    def _forward(self, http: HttpRequest, connection: Connection) -> None:
        connection.respond_later(self._relay.forward(http, connection))

    def _healthy(self, _: HttpRequest, connection: Connection) -> None:
        connection.respond(Reply(200, JSON_TYPE, b'{"status":"ok"}'))

    def _ready(self, _: HttpRequest, connection: Connection) -> None:
        if self._server.is_draining:
            connection.respond(Reply.error(503, "the daemon is stopping"))
        elif self.awaits_feeds:
            connection.respond(Reply.error(503, "a feed's first download is not finished"))
        else:
            connection.respond(Reply(200, JSON_TYPE, b'{"status":"ready"}'))
