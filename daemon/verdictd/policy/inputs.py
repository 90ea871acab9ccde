"""This is the loader's one way to the disk. It records what it read, so that a policy can be loaded again."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

import orjson
import webencodings
import xxhash

from verdictd.base.errors import LimitError, UserError
from verdictd.base.files import open_regular, replacing
from verdictd.base.state_folder import StateFolder
from verdictd.base.vocabulary import MAX_POLICY_BYTES
from verdictd.lists.cache import TableCache
from verdictd.lists.compiled import CompiledList, DamagedTableError
from verdictd.lists.sources import digest_of, files_of

#: This has each file's inode, size and times of change. Links are followed, so a swapped one shows too.
Signature = tuple[tuple[int, int, int, int], ...]


def signature_of(source: Path) -> Signature:
    """Returns an empty signature if the source is missing."""
    with suppress(OSError, ValueError):
        stats = [path.stat() for path in files_of(source)]
        return tuple((stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats)
    return ()


def size_of(signature: Signature) -> int:
    return sum(size for _, size, *_ in signature)


class Reading(NamedTuple):
    """A reading is what a file or a list's folder held at one moment, or why it could not be read."""

    signature: Signature
    is_compiled: bool
    content: str | CompiledList | Exception
    #: This is empty if it could not be read.
    digest: str = ""


def read_source(source: Path, signature: Signature, cache: TableCache | None) -> Reading:
    """Compiles the source as a list if there is a cache, and else reads it as text.

    A file is read as far as its signature says, so it may grow meanwhile.
    """
    try:
        size = size_of(signature) if source.is_file() and signature else None
        if cache is None:
            return Reading(signature, False, _read_text(source, size), digest_of(source, size))
        return Reading(signature, True, *cache.get(source, size, is_local=True))
    except Exception as error:
        return Reading(signature, cache is not None, error)


@dataclass
class Record:
    """A record is enough to load a policy again after its files have changed or gone."""

    texts: dict[str, str] = field(default_factory=dict)
    #: Each list source has the path of its table here, and its digest.
    tables: dict[str, tuple[str, str]] = field(default_factory=dict)


class Inputs:
    def __init__(
        self, cache: TableCache, replayed: Record | None = None, earlier: Mapping[Path, Reading] | None = None
    ) -> None:
        """Whatever `replayed` holds is taken from there rather than from the disk.

        A file that has changed since its `earlier` reading may be half written, so that reading is used.
        """
        self.cache = cache
        self.record = Record()
        #: This holds all that was read from the disk rather than replayed.
        self.readings: dict[Path, Reading] = {}
        self._replayed, self._earlier = replayed or Record(), earlier or {}
        self._lists: dict[Path, tuple[CompiledList, str]] = {}

    @property
    def digest(self) -> str:
        contents = [*self.record.texts.values(), *(digest for _, digest in self._lists.values())]
        return xxhash.xxh3_128_hexdigest("\0".join(filter(None, contents)).encode())

    def text(self, path: Path, *, optional: bool = False) -> str:
        text = self._replayed.texts.get(str(path))
        if text is None:
            reading = self._read(path, None)
            if isinstance(reading.content, Exception) and (reading.signature or not optional):
                raise _unreadable(path, reading.content)
            text = reading.content if isinstance(reading.content, str) else ""
        self.record.texts[str(path)] = text
        return text

    def compiled(self, source: Path) -> tuple[CompiledList, str]:
        if source not in self._lists:
            compiled, digest = self._lists[source] = self._replay(source) or self._compile(source)
            self.record.tables[str(source)] = str(compiled.path), digest
        return self._lists[source]

    def _replay(self, source: Path) -> tuple[CompiledList, str] | None:
        if recorded := self._replayed.tables.get(str(source)):
            with suppress(OSError, DamagedTableError):
                return CompiledList.open(Path(recorded[0])), recorded[1]
        return None

    def _compile(self, source: Path) -> tuple[CompiledList, str]:
        reading = self._read(source, self.cache)
        if isinstance(reading.content, Exception):
            raise _unreadable(source, reading.content)
        assert isinstance(reading.content, CompiledList)
        return reading.content, reading.digest

    def _read(self, source: Path, cache: TableCache | None) -> Reading:
        reading = self._earlier.get(source)
        if reading is None or reading.is_compiled != (cache is not None):
            reading = read_source(source, signature_of(source), cache)
        elif signature_of(source) == reading.signature:  # a fault may have passed, or the table gone
            again = read_source(source, reading.signature, cache)
            reading = again if signature_of(source) == reading.signature else reading
        self.readings[source] = reading
        return reading


def _read_text(path: Path, size: int | None) -> str:
    with open_regular(path) as file:
        if size and size > MAX_POLICY_BYTES:
            raise LimitError("larger than the limit of 4 MiB; keep long lists in list files")
        return str(webencodings.decode(file.read(size or 0), "utf-8")[0])


def _unreadable(path: Path, error: Exception) -> Exception:
    if not isinstance(error, OSError | ValueError | UserError):
        return error
    cause = "no such file" if isinstance(error, FileNotFoundError) else getattr(error, "strerror", error)
    return (LimitError if isinstance(error, LimitError) else UserError)(f"{path}: {cause}")


_FORMAT = 1


class LastGood(NamedTuple):
    #: This is none for the built-in policy.
    path: Path | None
    record: Record

    @classmethod
    def of(cls, state: StateFolder) -> Self | None:
        """Returns None if there is no sound copy."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            kept = orjson.loads(state.last_good_policy.read_bytes())
            if kept["format"] == _FORMAT:
                return cls(kept["policy"] and Path(kept["policy"]), Record(**kept["record"]))
        return None

    def save(self, state: StateFolder) -> None:
        with replacing(state.last_good_policy) as file:
            file.write(
                orjson.dumps({"format": _FORMAT, "policy": self.path, "record": self.record}, default=str)
            )
