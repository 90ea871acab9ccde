"""This module keeps compiled lists on disk, named by what their source holds, so none is compiled twice."""

import json
import os
import subprocess
import sys
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import xxhash

from verdictd.base.errors import UserError
from verdictd.lists.compiled import FORMAT, CompiledList, DamagedTableError
from verdictd.lists.compiler import compile_list
from verdictd.lists.set_aside import rules_digest
from verdictd.lists.sources import ListSource, names_urls, source_digest

#: A larger source gets a process of its own, which takes no turn from our threads and leaves no heap behind.
_IN_PROCESS_BYTES = 2**18


@dataclass(frozen=True)
class TableCache:
    folder: Path
    #: This is a daemon's folder, which a command reads but never writes.
    borrowed: Path | None = None

    @classmethod
    def of_user(cls, borrowed: Path | None) -> Self:
        return cls(Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "verdictd", borrowed)

    def get(
        self, file: Path, size: int | None = None, *, is_local: bool = False, url: str = ""
    ) -> tuple[CompiledList, str]:
        """Returns the list and its source's digest. A download is called as the `url` that it came from."""
        source = ListSource(file, size, is_local, names_urls(url.partition("?")[0] or file.name))
        digest = source_digest(source)
        ending = f"{digest}.{rules_digest()}.{FORMAT}.table"
        prefix = "" if self.borrowed is None else xxhash.xxh3_64_hexdigest(os.fsencode(file)) + "-"
        path = self.folder / f"{prefix}{ending}"
        for candidate in (path, *([self.borrowed / ending] if self.borrowed else [])):
            with suppress(OSError, DamagedTableError):
                return CompiledList.open(candidate), digest
        if prefix:
            _remove(list(self.folder.glob(f"{prefix}*")))
        compiled = self._compile(source, path)
        if source_digest(source) != digest:
            _remove([path])
            raise UserError("it changed while it was being read")
        return compiled, digest

    def keep_only(self, wanted: Collection[Path], older_than: float) -> None:
        """Removes the tables that nothing uses, and what a crash left half written."""
        with suppress(OSError):
            _remove([p for p in self.folder.iterdir() if p not in wanted and p.stat().st_mtime < older_than])

    def _compile(self, source: ListSource, path: Path) -> CompiledList:
        total = sum(file.stat().st_size for file in source.files)
        with suppress(OSError):
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if total > _IN_PROCESS_BYTES and os.access(self.folder, os.W_OK):
            command = [sys.executable, "-P", "-m", "verdictd.lists.compiler", str(source.path), str(path)]
            command.append(json.dumps(source[1:]))
            done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
            if done.returncode:
                raise UserError(done.stderr.strip() or f"compiling it ended with status {done.returncode}")
            return CompiledList.open(path)
        compiled = compile_list(source)
        try:
            compiled.save(path)
        except OSError:  # a full or read-only disk costs the next start some time, and no more
            return compiled
        return CompiledList.open(path)


def _remove(paths: list[Path]) -> None:
    for path in paths:
        with suppress(OSError):
            path.unlink()
