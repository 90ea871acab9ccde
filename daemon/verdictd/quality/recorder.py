"""Gathers what the workers saw, and writes it down. While the database is away it waits in bounded memory."""

import threading
from collections import deque

from verdictd.model.scorer import Model
from verdictd.quality.intake import QUALITY_LOCK
from verdictd.quality.maths.observer import Drained, Glimpse, Tally
from verdictd.quality.maths.sampling import HOUR
from verdictd.quality.maths.shadow import compare_traffic
from verdictd.quality.tables.audit import add_tally, prune_sample
from verdictd.quality.tables.drift import add_histograms, prune_histograms
from verdictd.quality.tables.shadow import add_comparisons
from verdictd.store.database import Database

_MOST_GLIMPSES = 2048


class Recorder:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._tally = Tally()
        self._glimpses: deque[Glimpse] = deque(maxlen=_MOST_GLIMPSES)
        #: Guards the two above. It is never held during I/O, so the event loop may take it.
        self._pending = threading.Lock()
        self._writing = threading.Lock()

    def absorb(self, drained: Drained) -> None:
        with self._pending:
            self._tally.extend(drained.tally)
            self._glimpses.extend(drained.glimpses)

    def write_tally(self, now: float) -> None:
        with self._writing:
            with self._pending:
                tally, self._tally = self._tally, Tally()
            if not tally.histograms:
                return
            try:
                with self._database.write(QUALITY_LOCK) as connection:
                    add_tally(self._database, connection, tally, now)
                    add_histograms(self._database, connection, tally.histograms)
            except Exception:
                with self._pending:
                    tally.extend(self._tally)
                    self._tally = tally
                raise

    def write_comparisons(self, active: Model, candidate: Model | None) -> None:
        """Those that can't be written are dropped, which only makes the shadow's sample smaller."""
        with self._pending:
            glimpses = list(self._glimpses)
            self._glimpses.clear()
        if candidate and glimpses:
            pairs = compare_traffic(candidate, glimpses)
            with self._database.write() as connection:
                add_comparisons(self._database, connection, candidate.version, active.version, pairs)

    def prune(self, oldest: float, now: float) -> None:
        with self._database.write(QUALITY_LOCK) as connection:
            prune_sample(connection, oldest, now)
            prune_histograms(connection, int(now // HOUR))
