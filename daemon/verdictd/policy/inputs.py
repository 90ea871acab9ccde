"""The loader's one way to the disk. It notes what was read, for watching and for the last good policy."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import webencodings
import xxhash

from verdictd.errors import LimitError, UserError
from verdictd.files import open_regular
from verdictd.lists.cache import TableCache
from verdictd.lists.compiled import CompiledList, DamagedTableError
from verdictd.lists.sources import files_of
from verdictd.vocabulary import MAX_POLICY_BYTES

#: Per file: inode, size, and the times of change. Links are followed, so a swapped one shows too.
Signature = tuple[tuple[int, int, int, int], ...]


def signature_of(source: Path) -> Signature:
    """Empty if the source is missing."""
    with suppress(OSError, ValueError):
        stats = [path.stat() for path in files_of(source)]
        return tuple((stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats)
    return ()


@dataclass
class Record:
    """Enough to load a policy again after its files have changed or gone."""

    texts: dict[str, str] = field(default_factory=dict)
    #: By source: the path of its table, and its digest.
    tables: dict[str, tuple[str, str]] = field(default_factory=dict)


class Inputs:
    def __init__(self, cache: TableCache, replayed: Record | None = None) -> None:
        """Whatever `replayed` holds is taken from there rather than from the disk."""
        self.cache = cache
        self.record = Record()
        self.signatures: dict[Path, Signature] = {}
        self._replayed = replayed or Record()
        self._lists: dict[Path, tuple[CompiledList, str]] = {}

    @property
    def digest(self) -> str:
        contents = [*self.record.texts.values(), *(digest for _, digest in self._lists.values())]
        return xxhash.xxh3_128_hexdigest("\0".join(filter(None, contents)).encode())

    def text(self, path: Path, *, optional: bool = False) -> str:
        self.signatures[path] = signature_of(path)
        text = self._replayed.texts.get(str(path))
        if text is None:
            text = "" if optional and not self.signatures[path] else _read(path)
        self.record.texts[str(path)] = text
        return text

    def compiled(self, source: Path) -> tuple[CompiledList, str]:
        if source not in self._lists:
            self.signatures[source] = signature_of(source)
            compiled, digest = self._lists[source] = self._replay(source) or self._compile(source)
            self.record.tables[str(source)] = str(compiled.path), digest
        return self._lists[source]

    def _replay(self, source: Path) -> tuple[CompiledList, str] | None:
        if recorded := self._replayed.tables.get(str(source)):
            with suppress(OSError, DamagedTableError):
                return CompiledList.open(Path(recorded[0])), recorded[1]
        return None

    def _compile(self, source: Path) -> tuple[CompiledList, str]:
        try:
            return self.cache.get(source)
        except (OSError, ValueError, UserError) as error:
            raise _unreadable(source, error) from None


def _read(path: Path) -> str:
    try:
        with open_regular(path) as file:
            content = file.read(MAX_POLICY_BYTES + 1)
    except (OSError, ValueError) as error:
        raise _unreadable(path, error) from None
    if len(content) > MAX_POLICY_BYTES:
        raise LimitError(f"{path}: larger than the limit of 4 MiB; keep long lists in list files")
    return str(webencodings.decode(content, "utf-8")[0])


def _unreadable(path: Path, error: Exception) -> UserError:
    cause = "no such file" if isinstance(error, FileNotFoundError) else getattr(error, "strerror", error)
    return UserError(f"{path}: {cause}")
