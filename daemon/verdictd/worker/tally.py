"""The tally sums up what a worker has decided, for the coordinator: counts, log events and samples.

Most of the work is done with each batch, since what is put off and done in one go stalls some request.
"""

import math
from array import array
from bisect import bisect_left
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from verdictd.base.vocabulary import VERDICTS
from verdictd.engine.decisions import Decision
from verdictd.engine.enforcement import Outcome, why_let_through
from verdictd.features.log.events import MAX_WAITING_EVENTS, LogEvent
from verdictd.features.log.limits import ROWS_OF_AN_ENTRY, LogLimits
from verdictd.quality.maths.observer import Observer

#: This is a counter's name, and then the values of its labels.
Count = tuple[str, ...]

LATENCY_BOUNDS = (1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, math.inf)

#: The coordinator limits each client's rows. A worker does too once this many wait, to keep room for others.
_CROWDED_ROWS = 20_000
_OBSERVE_AT = 1024
_VERDICT_NUMBERS = {verdict: number for number, verdict in enumerate(VERDICTS)}


@dataclass
class Summary:
    counts: Counter[Count] = field(default_factory=Counter)
    #: These count the decisions up to each of `LATENCY_BOUNDS`, from the one before.
    latencies: list[int] = field(default_factory=lambda: [0] * len(LATENCY_BOUNDS))
    seconds: float = 0
    #: This counts each event by its JSON, which crosses to the coordinator at the cost of a copy.
    log: dict[bytes, int] = field(default_factory=dict)
    #: The warnings that were served are here even where no log is kept.
    warnings: list[LogEvent] = field(default_factory=list)
    observations: Any = None


class Tally:
    def __init__(self, *, keeps_log: bool) -> None:
        self._keeps_log = keeps_log
        self._observer = Observer()
        self._start_summary()
        self._kinds: defaultdict[tuple[str, str | None, str], int] = defaultdict(int)
        #: The observer has yet to see these, which are all of one second and one model.
        self._unobserved: tuple[list[Decision], bytearray, array[float]] = [], bytearray(), array("d")
        self._second, self._model = 0, ""

    def add(self, outcomes: list[Outcome], model: str, at: float, seconds: float) -> None:
        if int(at) != self._second or model != self._model or len(self._unobserved[0]) >= _OBSERVE_AT:
            self._observe()
            self._second, self._model = int(at), model
        summary, kinds, (decisions, verdicts, scores) = self._summary, self._kinds, self._unobserved
        summary.latencies[bisect_left(LATENCY_BOUNDS, seconds)] += len(outcomes)
        summary.seconds += seconds * len(outcomes)
        for outcome in outcomes:
            if not isinstance(outcome, Decision):
                self.count("refused_requests", "engine_fault" if outcome.is_our_fault else "unreadable_url")
                continue
            ruling = outcome.ruling
            verdict, reason = ruling.verdict, ruling.reason
            kinds[verdict, ruling.category, reason] += 1
            decisions.append(outcome)
            verdicts.append(_VERDICT_NUMBERS[verdict])
            scores.fromlist(outcome.scores or [math.nan] * len(outcome.profile.categories))
            if verdict != "ALLOW":
                self._add_refusal(outcome)
            elif reason == "whitelist" and outcome.scores:
                self.count("whitelisted_decisions", outcome.profile.judge(outcome.scores)[0])

    def count(self, *count: str) -> None:
        self._summary.counts[count] += 1

    def summary(self) -> Summary:
        """Returns all that was added since the last summary."""
        self._observe()
        summary = self._summary
        self._start_summary()
        for (verdict, category, reason), number in self._kinds.items():
            summary.counts["decisions", verdict, category or "none", reason] = number
        self._kinds.clear()
        summary.observations = self._observer.drain()
        return summary

    def _start_summary(self) -> None:
        self._summary, self._limits = Summary(), LogLimits()
        self._rows: defaultdict[int, int] = defaultdict(int)
        #: These sources have all the rows that the log would take, so the rest are only counted.
        self._floods: dict[int, bytes] = {}

    def _observe(self) -> None:
        (decisions, verdicts, scores), self._unobserved = self._unobserved, ([], bytearray(), array("d"))
        rows = np.frombuffer(scores).reshape(len(decisions), -1 if decisions else 0)
        self._observer.observe(self._second, self._model, decisions, np.frombuffer(verdicts, np.int8), rows)

    def _add_refusal(self, decision: Decision) -> None:
        request, ruling, log = decision.request, decision.ruling, self._summary.log
        if decision.verdict == "ALLOW":
            why = why_let_through(request, ruling, decision.profile, decision.scores)
            if why == "monitor":
                self.count("unenforced_decisions", ruling.verdict)
            elif why == "tunnel":
                self.count("unseen_warnings")
        source = hash((request.client, decision.profile, ruling, decision.verdict, self._second))
        if counted := self._floods.get(source):
            log[counted] = log.get(counted, 0) + 1
        else:
            self._add_event(LogEvent.of(decision, self._second), source)

    def _add_event(self, event: LogEvent, source: int) -> None:
        log, warnings = self._summary.log, self._summary.warnings
        if len(log) + len(warnings) >= _CROWDED_ROWS:
            event = self._limits.apply(event, len(event.to_json()), self._second)
        is_warning = event.verdict == "WARN" and event.enforced and (event.client or event.user) and event.url
        if is_warning and len(warnings) < MAX_WAITING_EVENTS:
            warnings.append(event)
        if not self._keeps_log:
            return
        if (text := event.to_json()) in log:
            log[text] += 1
        elif len(log) >= MAX_WAITING_EVENTS:
            self.count("dropped_log_rows")
        else:
            log[text] = 1
            self._rows[source] += 1
            if self._rows[source] >= ROWS_OF_AN_ENTRY:
                self._floods[source] = event.as_count().to_json()
