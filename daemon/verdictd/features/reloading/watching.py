"""Notices that a file of the policy has been saved, and reads it once the save is over.

Files are polled through their links, which sees a rename, a rewrite and a swapped symlink alike, on any
file system. Each settles and is read on its own, so that one which is slow holds up no other.
"""

import asyncio
import fcntl
import logging
import math
import os
import signal
import time
from collections.abc import Callable, Container, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from inotify_simple import INotify, flags

from verdictd.base.errors import UserError
from verdictd.base.files import open_regular
from verdictd.lists.cache import TableCache
from verdictd.lists.sources import digest_of, files_of
from verdictd.policy.inputs import Reading, Signature, read_source, signature_of, size_of

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.15
#: A save is over once the file has stood still for this long...
_STILL_SECONDS = 0.25
#: ...or this long, if it is empty, missing, or a list that was written in place...
_IN_PLACE_SECONDS = 1.15
#: ...or this long, if that list has lost a tenth of its size and at least `_LOST_BYTES`...
_SHRUNK_SECONDS, _LOST_BYTES = 5, 1024
#: ...or this many times its writer's longest pause...
_PAUSES = 3
#: ...or this long, if its writer still has it open.
_OPEN_SECONDS = 300
#: Files that were saved within this time of each other are loaded together, unless one is slow.
_TOGETHER_SECONDS, _SLOW_SECONDS = 0.5, 1.4
_NOTICE_SECONDS = 10
_LONGEST_LINE_BYTES = 2**16


class Writers:
    """Linux tells of writes to local files. Elsewhere this knows nothing, and only time ends a save."""

    def __init__(self) -> None:
        self._folders: dict[int, Path] = {}
        #: Each real path has its latest event, if that was a write or the closing after one.
        self._events: dict[Path, int] = {}
        self._inotify: INotify | None = None
        with suppress(OSError, AttributeError):
            self._inotify = INotify()

    def follow(self, sources: Iterable[Path]) -> None:
        """Blocks. Starts listening for the writers of these files."""
        events = flags.MODIFY | flags.CLOSE_WRITE | flags.MOVED_TO | flags.MOVED_FROM | flags.DELETE
        for folder in {file.parent for source in sources for file in _real_files(source)}:
            with suppress(OSError):
                if self._inotify:
                    self._folders[self._inotify.add_watch(folder, events)] = folder

    def note_open(self, files: Iterable[Path]) -> None:
        """These were opened before anyone listened. Their closing will be heard like any other."""
        self._events |= dict.fromkeys(files, flags.MODIFY)

    def catch_up(self) -> None:
        for event in self._inotify.read(timeout=0) if self._inotify else ():
            if event.mask & flags.Q_OVERFLOW:
                self._events.clear()
            elif folder := self._folders.get(event.wd):
                self._events.pop(folder / event.name, None)
                if event.mask & (flags.MODIFY | flags.CLOSE_WRITE):
                    self._events[folder / event.name] = event.mask

    def state_of(self, source: Path) -> tuple[bool, bool]:
        """Returns whether it was written in place, and whether its writer still has it open."""
        events = [self._events.get(file, 0) for file in _real_files(source)]
        return any(events), flags.MODIFY in events


@dataclass
class _Change:
    """This tracks a file that differs from its latest reading."""

    signature: Signature
    first: float
    last: float
    #: This is the longest that it stood closed before it grew again.
    pause: float = 0.0
    is_open: bool = False
    is_logged: bool = False
    #: This is false once it is known that earlier lines have changed.
    may_be_appended: bool = True
    task: asyncio.Task[Reading | None] | None = None

    def note(self, signature: Signature, now: float, *, in_place: bool, is_open: bool) -> None:
        if signature != self.signature:
            if in_place and not self.is_open and 0 < size_of(self.signature) < size_of(signature):
                self.pause = max(self.pause, now - self.last)
            self.signature, self.last = signature, now
        self.is_open = is_open


class Watcher:
    def __init__(self, cache: TableCache, documents: Container[Path | None]) -> None:
        """`documents` are the YAML files. Every other file has one entry a line."""
        self._cache, self._documents = cache, documents
        self.writers = Writers()
        self._changes: dict[Path, _Change] = {}
        #: A table newer than this may belong to a reading that is not handed over yet.
        self.compiling_since = math.inf

    async def next_save(
        self, readings: Callable[[], Mapping[Path, Reading]], asked: asyncio.Event, is_due: Callable[[], bool]
    ) -> dict[Path, Reading]:
        """Returns the files that were saved. Also returns when `asked` is set, or a retry `is_due`."""
        saved: dict[Path, Reading] = {}
        since = math.inf
        while True:
            hurried, known = asked.is_set(), {**readings(), **saved}
            if not saved and not any(change.task for change in self._changes.values()):
                self.compiling_since = math.inf
            await self._look(known, hurried=hurried)
            if tasks := [change.task for change in self._changes.values() if change.task]:
                await asyncio.wait(tasks, timeout=_POLL_SECONDS)
            for path, change in list(self._changes.items()):
                if change.task and change.task.done():
                    task, change.task = change.task, None
                    if reading := task.result():
                        saved[path], since = reading, min(since, change.first)
                        del self._changes[path]
            now = time.monotonic()
            since = min(since, now) if hurried else since
            others = any(abs(change.last - since) < _TOGETHER_SECONDS for change in self._changes.values())
            if now >= since + others * _SLOW_SECONDS or (not saved and not hurried and is_due()):
                return saved
            if not tasks:
                await asyncio.sleep(_POLL_SECONDS)

    async def _look(self, known: Mapping[Path, Reading], *, hurried: bool) -> None:
        changed = await asyncio.to_thread(self._changed, known)
        now = time.monotonic()
        self._changes = {path: change for path, change in self._changes.items() if path in changed}
        for path, (signature, in_place, is_open) in changed.items():
            before = known[path]
            change = self._changes.setdefault(path, _Change(signature, now, now))
            change.note(signature, now, in_place=in_place, is_open=is_open)
            if change.task:
                continue
            is_list = path not in self._documents
            wait = _seconds_to_wait(change, before, in_place=in_place, is_list=is_list, hurried=hurried)
            is_over = now - change.last >= wait
            has_grown = (
                is_list
                and len(signature) == len(before.signature) == 1
                and size_of(signature) > size_of(before.signature)
            )
            if is_over or (has_grown and change.may_be_appended and now - change.first >= _STILL_SECONDS):
                self.compiling_since = min(self.compiling_since, time.time() - 1)
                read = self._read_whole if is_over else self._read_appended
                change.task = asyncio.create_task(asyncio.to_thread(read, path, before, change, signature))
            elif now - change.first > _NOTICE_SECONDS and not change.is_logged:
                change.is_logged = True
                log.warning("%s is still being written; its earlier version is in use meanwhile", path)

    def _changed(self, known: Mapping[Path, Reading]) -> dict[Path, tuple[Signature, bool, bool]]:
        """Returns each with its signature, whether it was written in place, and whether it is still open."""
        signatures = {path: signature_of(path) for path in known}
        self.writers.catch_up()
        changed = {}
        for path, signature in signatures.items():
            if signature != (before := known[path].signature):
                was_written, is_open = self.writers.state_of(path)
                kept_inode = {file[0] for file in signature} & {file[0] for file in before}
                changed[path] = signature, was_written or bool(kept_inode) or path.is_dir(), is_open
        return changed

    def _read_whole(self, path: Path, before: Reading, _: _Change, signature: Signature) -> Reading | None:
        """Returns None if it changed again meanwhile."""
        reading = read_source(path, signature, self._cache if before.is_compiled else None)
        return reading if signature_of(path) == signature else None

    def _read_appended(
        self, path: Path, before: Reading, change: _Change, signature: Signature
    ) -> Reading | None:
        """Returns the whole lines so far, if all the earlier ones are untouched, so none can be missing."""
        [(inode, size, *times)], old_size = signature, size_of(before.signature)
        with suppress(OSError, UserError):
            change.may_be_appended = False
            if digest_of(path, old_size) != before.digest:
                return None
            with path.open("rb") as file:
                start = file.seek(max(old_size, size - _LONGEST_LINE_BYTES))
                lines = file.read(size - start).rfind(b"\n") + 1
            so_far = ((inode, start + lines, times[0], times[1]),)
            reading = (
                read_source(path, so_far, self._cache if before.is_compiled else None) if lines else None
            )
            if digest_of(path, old_size) == before.digest and (reading is None or reading.digest):
                change.may_be_appended = True
                return reading
        return None


def still_changing(sources: Iterable[Path]) -> list[Path]:
    """Blocks for a moment if one was written just now, to see whether that goes on."""
    signatures = {source: signature_of(source) for source in sources}
    ages = [time.time() - file[2] / 1e9 for signature in signatures.values() for file in signature]
    time.sleep(max([0, *(_IN_PLACE_SECONDS - age for age in ages if age >= 0)]))
    return [source for source, before in signatures.items() if signature_of(source) != before]


def open_files(source: Path) -> list[Path]:
    """Returns those of its files that were written lately, and that a writer seems to have open still."""
    found = []
    for path in _real_files(source):
        with suppress(OSError), open_regular(path) as file:
            if time.time() - path.stat().st_mtime < _OPEN_SECONDS and _has_writer(file):
                found.append(path)
    return found


def _has_writer(file: IO[bytes]) -> bool:
    """Linux refuses a read lease while there is a writer, but only the file's owner may ask for one."""
    try:
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # or a writer who came just now would end us
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        return True
    except (OSError, AttributeError):  # an empty file, or one that ends within a line, is the next best sign
        file.seek(max(0, file.seek(0, os.SEEK_END) - 1))
        return file.read(1) != b"\n"
    return False


def _seconds_to_wait(
    change: _Change, before: Reading, *, in_place: bool, is_list: bool, hurried: bool
) -> float:
    """Returns how long the file must stand still for its save to count as over."""
    size, old_size = size_of(change.signature), size_of(before.signature)
    if change.is_open:
        return _OPEN_SECONDS
    if hurried:
        usual = 0.0
    elif in_place and is_list:
        usual = _SHRUNK_SECONDS if old_size - size >= max(old_size / 10, _LOST_BYTES) else _IN_PLACE_SECONDS
    elif in_place or not size:
        usual = _STILL_SECONDS if size else _IN_PLACE_SECONDS
    else:  # what is renamed into place is whole, however often that happens
        usual = change.first + _STILL_SECONDS - change.last
    return max(usual, _PAUSES * change.pause)


def _real_files(source: Path) -> list[Path]:
    with suppress(OSError, ValueError, RuntimeError):
        return [file.resolve() for file in files_of(source)]
    return []
