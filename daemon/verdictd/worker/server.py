"""What a worker answers on `--listen`: who may ask, which route, and how it stops.

This is aiohttp's low-level server with a dict for a router, which spares each decision a few microseconds.
"""

import asyncio
import socket
from functools import lru_cache
from typing import cast

from aiohttp import HttpVersion11, web

from verdictd.base.errors import UserError
from verdictd.base.vocabulary import MAX_BODY_BYTES
from verdictd.urls.canonical import parse_address
from verdictd.web.connections import BoundedServer, Connection, Slots
from verdictd.web.replies import error_reply, json_reply
from verdictd.worker.adapters.api import decide_batch, decide_one
from verdictd.worker.adapters.forward_auth import ProxyRoutes, Route
from verdictd.worker.decider import Decider
from verdictd.worker.express import Express
from verdictd.worker.link import WorkerSettings
from verdictd.worker.relay import Relay

#: A larger body has to take its turn.
_LARGE_BODY = 2**16
_SEND_SECONDS = 20
#: While draining: time for busy connections to be told to close, and the most that a request gets to finish.
#: Nobody decides until the next daemon has started, so a stalled client can't be given long.
_GRACE_SECONDS = 0.25
_DRAIN_SECONDS = 2


class WorkerServer:
    def __init__(self, decider: Decider, settings: WorkerSettings) -> None:
        self._decider = decider
        self._allow_from = settings.settings.allow_from
        self._relay = Relay(settings.relay)
        self._proxies = ProxyRoutes(settings.settings)
        self._routes: dict[str, dict[str, Route]] = {
            "/v1/decide": {"GET": decide_one, "POST": decide_one},
            "/v1/decide/batch": {"POST": decide_batch},
            "/healthz": {"GET": self._healthy, "HEAD": self._healthy},
            "/readyz": {"GET": self._ready, "HEAD": self._ready},
        }
        # Deciding and relaying each have their own, so that a flood of labels holds up no batch.
        self._slots = [Slots(lambda: decider.tally.count("refused_requests", "overload")) for _ in range(2)]
        self._in_flight = 0
        self.awaits_feeds = False
        self._server = BoundedServer(self._handle, self._express)
        self._is_allowed = lru_cache(maxsize=4096)(self._allows)

    async def start(self, listener: socket.socket) -> None:
        self._listening = await asyncio.get_running_loop().create_server(
            self._server, sock=listener, backlog=4096
        )

    async def drain(self) -> None:
        self._server.is_draining = True
        self._listening.close()
        await asyncio.sleep(_GRACE_SECONDS)
        deadline = asyncio.get_running_loop().time() + _DRAIN_SECONDS
        while self._in_flight and asyncio.get_running_loop().time() < deadline:
            await asyncio.sleep(0.02)
        self._server.pre_shutdown()
        await self._server.shutdown(0.1)
        await self._relay.close()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        body = request.content
        cast(Connection, request.protocol).begin(body)
        self._in_flight += 1
        try:
            if not self._is_allowed(request.remote):
                self._decider.tally.count("refused_requests", "peer")
                raise web.HTTPForbidden(text="this address is not answered; see --allow-from")
            route = self._route(request)
            if body.is_eof() and body.total_bytes <= _LARGE_BODY:
                reply = await route(request, self._decider)
            else:
                reply = await self._handle_upload(route, request)
        except (UserError, web.HTTPException) as error:
            reply = error_reply(error)
        finally:
            self._in_flight -= 1
        if self._server.is_draining:
            reply.force_close()
        return reply

    def _route(self, request: web.BaseRequest) -> Route:
        """By the path as it was sent, so that no `..` in a proxied path can lead to another route."""
        path = request.rel_url.raw_path
        if (methods := self._routes.get(path)) is None:
            return self._proxies.route(path) or self._forward
        if (route := methods.get(request.method)) is None:
            raise web.HTTPMethodNotAllowed(
                request.method, methods, text=f"{path} takes {' or '.join(methods)}"
            )
        return route

    async def _handle_upload(self, route: Route, request: web.BaseRequest) -> web.StreamResponse:
        """A request whose body is large, or still on its way."""
        size = request.content_length
        if size is not None and size > MAX_BODY_BYTES:
            return await route(request, self._decider)  # each route refuses it in its own way, unread
        if request.version == HttpVersion11 and "Expect" in request.headers:
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            request.writer.output_size = 0
        if size is not None and size <= _LARGE_BODY:
            return await route(request, self._decider)
        async with self._slots[route == self._forward].taken():
            reply = await route(request, self._decider)
            await _send(reply, request)  # the reply is large too, so the slot is held until it is gone
            return reply

    def _express(self, transport: asyncio.Transport) -> Express | None:
        peer = transport.get_extra_info("peername")
        return Express(self._decider, transport) if peer and self._is_allowed(peer[0]) else None

    def _allows(self, peer: str | None) -> bool:
        if peer is None:
            return False
        address = parse_address(peer)
        return address.is_loopback or any(address in network for network in self._allow_from)

    async def _forward(self, request: web.BaseRequest, _: Decider) -> web.StreamResponse:
        return await self._relay.forward(request)

    async def _healthy(self, *_: object) -> web.Response:
        return json_reply({"status": "ok"})

    async def _ready(self, *_: object) -> web.Response:
        if self._server.is_draining:
            raise web.HTTPServiceUnavailable(text="the daemon is stopping")
        if self.awaits_feeds:
            raise web.HTTPServiceUnavailable(text="a feed's first download is not finished")
        return json_reply({"status": "ready"})


async def _send(reply: web.StreamResponse, request: web.BaseRequest) -> None:
    try:
        async with asyncio.timeout(_SEND_SECONDS):
            await reply.prepare(request)
            await reply.write_eof()
    except TimeoutError:
        if request.transport:
            request.transport.abort()
