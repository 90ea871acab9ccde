"""Every adapter reaches the engine through here. Requests are gathered into batches, and tallied."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from typing import cast

from verdictd.base.errors import EngineError
from verdictd.engine.deciding import Snapshot, decide
from verdictd.engine.decisions import Decision
from verdictd.engine.enforcement import Outcome, Undecided
from verdictd.engine.receipts import Receipts
from verdictd.engine.tickets import Ticket, Visitor, seal
from verdictd.policy.requests import Request
from verdictd.worker.tally import Tally

log = logging.getLogger(__name__)

# One turn of the event loop does no more of a large batch than this, so single requests get in between.
_SMALL_BATCH, _SLICE_ITEMS = 64, 256
_SLICE_CHARACTERS = 2**17
_SECONDS_BETWEEN_TRACEBACKS = 10


@dataclass(frozen=True, slots=True)
class Context:
    """An adapter needs these, besides an outcome, to write its reply."""

    snapshot: Snapshot
    at: float
    receipts: Receipts
    key: bytes

    def ticket(self, decision: Decision) -> Ticket:
        return Ticket.of(decision, self.snapshot, self.receipts, self.at)

    def seal(self, content: Ticket | Visitor) -> str:
        return seal(content, self.key)


class Decider:
    def __init__(self, snapshot: Snapshot, key: bytes, tally: Tally) -> None:
        self.snapshot, self.tally = snapshot, tally
        self.use_key(key)
        self._loop = asyncio.get_running_loop()
        self._requests: list[Request] = []
        self._callbacks: list[Callable[[Outcome, Context], None]] = []
        self._since = 0.0
        self._quiet_until = -math.inf
        self._turn = asyncio.Lock()

    def use_key(self, key: bytes) -> None:
        self._key, self._receipts = key, Receipts(key)

    def context(self) -> Context:
        return Context(self.snapshot, time.time(), self._receipts, self._key)

    def submit(self, request: Request, callback: Callable[[Outcome, Context], None]) -> None:
        """Decides the request together with every other of this turn of the event loop."""
        if not self._requests:
            self._since = time.perf_counter()
            self._loop.call_soon(self._decide_waiting)
        self._requests.append(request)
        self._callbacks.append(callback)

    async def decide_many(
        self, requests: Sequence[Request], context: Context
    ) -> AsyncIterator[list[Outcome]]:
        """Yields the outcomes a slice at a time, in order."""
        start, snapshot, at = 0, context.snapshot, context.at
        while start < len(requests):
            piece = requests[start : start + _SLICE_ITEMS]
            while len(piece) > 1 and sum([len(request.url) for request in piece]) > _SLICE_CHARACTERS:
                piece = piece[: len(piece) // 2]
            if len(requests) > _SMALL_BATCH or len(piece) < len(requests):
                async with self._turn:  # large batches take turns with each other, too
                    await asyncio.sleep(0)
            since, outcomes = time.perf_counter(), self._outcomes(snapshot, piece, at)
            self.tally.add(outcomes, snapshot.model.version, at, time.perf_counter() - since)
            yield outcomes
            start += len(piece)

    def _decide_waiting(self) -> None:
        requests, callbacks, context = self._requests, self._callbacks, self.context()
        self._requests, self._callbacks, snapshot, at = [], [], context.snapshot, context.at
        outcomes = self._outcomes(snapshot, requests, at)
        seconds = time.perf_counter() - self._since
        for number, callback in enumerate(callbacks):
            try:
                callback(outcomes[number], context)
            except Exception:  # it must leave neither this request nor the others waiting
                outcomes[number] = self._failed(snapshot, requests[number], at)
                callback(outcomes[number], context)
        self.tally.add(outcomes, snapshot.model.version, at, seconds)

    def _outcomes(self, snapshot: Snapshot, requests: Sequence[Request], at: float) -> list[Outcome]:
        """Every route's requests come through here. A fault of ours fails only those that cause it."""
        try:
            results = decide(snapshot, requests, at)
        except Exception:
            failed = self._failed(snapshot, requests[0], at)
            if len(requests) == 1:
                return [failed]
        else:
            if {*map(type, results)} == {Decision}:
                return cast(list[Outcome], results)
            return [
                result if isinstance(result, Decision) else Undecided.of(result, request, snapshot.policy, at)
                for request, result in zip(requests, results, strict=True)
            ]
        return [self._outcomes(snapshot, [request], at)[0] for request in requests]

    def _failed(self, snapshot: Snapshot, request: Request, at: float) -> Undecided:
        """Logs the exception that is being handled, though not at the rate at which requests come."""
        if time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + _SECONDS_BETWEEN_TRACEBACKS
            log.exception("Deciding failed")
        return Undecided.of(EngineError(), request, snapshot.policy, at)
