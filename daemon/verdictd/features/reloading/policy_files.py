"""Loads the policy for a daemon, and falls back on the last good one. Every call blocks."""

import logging
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from verdictd.base.errors import UserError
from verdictd.base.settings import Settings
from verdictd.engine.deciding import Snapshot
from verdictd.engine.policy_tests import run_tests
from verdictd.features.reloading.watching import Watcher, open_files, still_changing
from verdictd.lists.cache import TableCache
from verdictd.lists.compiled import CompiledList, DamagedTableError
from verdictd.model.scorer import Model
from verdictd.policy.feeds import check_keys
from verdictd.policy.inputs import Inputs, LastGood, Reading, Record, read_source, signature_of
from verdictd.policy.loader import load_policy
from verdictd.policy.rules import Policy

log = logging.getLogger(__name__)


class PolicyFiles:
    def __init__(self, settings: Settings) -> None:
        self._path, self._state = settings.policy, settings.state
        self.cache = TableCache(settings.state.tables)
        self.watcher = Watcher(self.cache, (self._path, self._state.overrides))
        #: Each file is here as it was last read whole. A load uses that if the file has changed since.
        self.readings: dict[Path, Reading] = {}
        #: This says why the files on disk are refused, if they are.
        self.fault: str | None = None
        #: This is true if the policy that was last returned is the last good one, in place of that on disk.
        self.fell_back = False
        kept = LastGood.of(self._state)
        self._last_good = self._saved = kept.record if kept and kept.path == self._path else None
        self._loaded = Record()
        self._warned: set[str] = set()
        if self._last_good:
            self._keep_files_being_written(self._last_good)

    @property
    def tables(self) -> set[Path]:
        """Returns the compiled lists that the next load may need."""
        contents = (reading.content for reading in self.readings.values())
        return {each.path for each in contents if isinstance(each, CompiledList) and each.path}

    @property
    def is_worth_retrying(self) -> bool:
        """A refusal may pass with no file changing, as a full disk does. So may a table's being unsaved."""
        contents = (reading.content for reading in self.readings.values())
        return bool(self.fault) or any(isinstance(each, CompiledList) and not each.path for each in contents)

    def add_readings(self, saved: dict[Path, Reading]) -> None:
        """A reading of the overrides is dropped if the console has written them again since."""
        overrides = saved.get(self._state.overrides)
        if overrides and overrides.signature != signature_of(self._state.overrides):
            del saved[self._state.overrides]
        self.readings = self.readings | saved

    def load(self, model: Model, registered: Collection[str]) -> Policy:
        """Returns the policy on disk or, if that is refused, the last good one. Else raises `UserError`.

        The policy may name the `registered` categories of models that are not serving.
        """
        inputs = Inputs(self.cache, earlier=self.readings)
        try:
            policy = load_policy(self._path, self._state, inputs)
            snapshot = Snapshot(policy, model)
            warnings = [
                *policy.warnings,
                *check_keys(policy.feeds),
                *snapshot.policy.check_categories(registered),
            ]
            warnings += run_tests(snapshot, time.time(), registered)
        except Exception as error:  # not even a fault of ours may let an edit end the daemon
            self.readings = self.readings | inputs.readings
            return self.fall_back(error)
        finally:
            self.watcher.writers.follow(inputs.readings)
        self.fell_back, self.readings, self._loaded = False, inputs.readings, inputs.record
        for warning in warnings:
            if warning not in self._warned:
                log.warning("%s", warning)
        self._warned = set(warnings)
        return policy

    def fall_back(self, error: Exception) -> Policy:
        """Refuses the files on disk and gives the last good policy. Without one, raises `UserError`."""
        is_foreseen = isinstance(error, UserError)
        fault = str(error) if is_foreseen else f"{self._path}: could not be loaded: {error!r}"
        if not is_foreseen and fault != self.fault:
            log.error("Loading the policy failed", exc_info=error)
        self.fault, self.fell_back = fault, True
        for record in self._fallbacks():
            inputs = Inputs(self.cache, record, self.readings)
            with suppress(Exception):
                try:
                    policy = load_policy(self._path, self._state, inputs)
                finally:
                    self.readings = self.readings | inputs.readings
                self._loaded = inputs.record
                return policy
        raise UserError(fault)

    def accept(self) -> None:
        """The policy that was last returned is serving, so it is the last good one."""
        self._last_good = self._loaded
        if not self.fell_back:
            self.fault = None

    def save_last_good(self) -> None:
        if self._last_good and (record := self._last_good) != self._saved:
            try:
                LastGood(self._path, record).save(self._state)
            except OSError as error:
                raise UserError(
                    f"can't keep a copy of the policy for the next start: {error.strerror}"
                ) from None
            self._saved = record

    def _keep_files_being_written(self, last_good: Record) -> None:
        """A start in the middle of a save uses the last good version, until the watcher sees the save end."""
        sources = [*map(Path, last_good.texts), *map(Path, last_good.tables)]
        self.watcher.writers.follow(sources)
        changing = still_changing(map(Path, last_good.tables))
        for source in sources:
            if (opened := open_files(source)) or source in changing:
                with suppress(OSError, DamagedTableError):
                    kept = _reading_in(last_good, source)
                    cache = self.cache if kept.is_compiled else None
                    if source in changing or _size(read_source(source, signature_of(source), cache)) < _size(
                        kept
                    ):
                        self.readings[source] = kept
                        self.watcher.writers.note_open(opened)

    def _fallbacks(self) -> Iterator[Record]:
        """Tries today's overrides first, so that a wrong block can still be lifted."""
        if record := self._last_good:
            overrides = str(self._state.overrides)
            yield Record(
                {name: text for name, text in record.texts.items() if name != overrides}, record.tables
            )
            yield record


def _reading_in(record: Record, source: Path) -> Reading:
    if str(source) in record.texts:
        return Reading((), False, record.texts[str(source)])
    table, digest = record.tables[str(source)]
    return Reading((), True, CompiledList.open(Path(table)), digest)


def _size(reading: Reading) -> int:
    if isinstance(reading.content, CompiledList):
        return reading.content.entries
    return len(reading.content) if isinstance(reading.content, str) else 0
