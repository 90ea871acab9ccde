"""This module gets the text out of a list: a plain or gzipped file, or a squidGuard folder or archive.

Archives are read as a stream and nothing is written, so the paths in them are only ever names.
"""

import gzip
import io
import os
import posixpath
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, NamedTuple, cast

import webencodings
import xxhash

from verdictd.base.errors import LimitError, UserError
from verdictd.base.files import open_regular
from verdictd.base.text import printable
from verdictd.base.vocabulary import MAX_FEED_BYTES, MAX_URL_BYTES

_LIST_NAMES = ("domains", "urls")
_CHUNK_BYTES = 2**18
#: gzip can't compress by more than this.
_BEST_RATIO = 1032


class SourceFile(NamedTuple):
    #: This is a name such as `blacklists/adult/domains`, or empty if the source is a single file.
    name: str
    #: Each block holds whole lines of UTF-8 that end in a line feed. A link has none.
    blocks: Iterator[bytes] | None
    #: A link stands for the file or folder of this name.
    target: str = ""


def check_feed_size(size: int) -> None:
    if size > MAX_FEED_BYTES:
        raise LimitError("larger than the limit of 1 GiB once unpacked")


def files_of(source: Path) -> list[Path]:
    """Returns all that a source consists of. In a folder, links to other folders are among them."""
    if not source.is_dir():
        return [source]
    found, seen = [], set()
    for folder, children, names in os.walk(source, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            found.append(Path(folder))
            children.clear()
            continue
        seen.add(real)
        children[:] = sorted(child for child in children if not child.startswith("."))
        found += [Path(folder, name) for name in sorted(names) if _is_list(name)]
    return found


def digest_of(source: Path, size: int | None = None) -> str:
    """Returns a digest of what the source holds. Of a single file, `size` takes only the start."""
    digest = xxhash.xxh3_128()
    for path in files_of(source):
        digest.update(os.fsencode(path.relative_to(source)) + b"\0")
        if path.is_dir():
            digest.update(os.fsencode(path.resolve().name))
            continue
        check_feed_size(left := path.stat().st_size if size is None else size)
        with open_regular(path) as file:
            while chunk := file.read(min(left, _CHUNK_BYTES)):
                digest.update(chunk)
                left -= len(chunk)
    return digest.hexdigest()


class SourceReader:
    """Reads one source, and holds it to the size limit as a whole."""

    def __init__(self, source: Path, size: int | None = None) -> None:
        """Of a single file, `size` takes only the start, so that it can be read while it grows."""
        self._source, self._size = source, size
        self._unpacked = 0

    def files(self) -> Iterator[SourceFile]:
        paths = files_of(self._source)
        if not paths:
            raise UserError("the folder holds no file named `domains` or `urls`")
        first_names = {path.parent.resolve(): path.parent for path in reversed(paths) if not path.is_dir()}
        for path in paths:
            if not path.is_dir():
                yield from self._files_in(path)
            elif original := first_names.get(path.resolve()):
                yield SourceFile(self._name(path), None, self._name(original))

    def _name(self, path: Path) -> str:
        return "" if path == self._source else printable(path.relative_to(self._source).as_posix())

    def _files_in(self, path: Path) -> Iterator[SourceFile]:
        with ExitStack() as stack:
            file: IO[bytes] = stack.enter_context(open_regular(path))
            if self._size is not None:
                file = io.BytesIO(file.read(self._size))
            if _head(file).startswith(b"\x1f\x8b"):
                file = cast(IO[bytes], stack.enter_context(gzip.open(file)))
                if path.stat().st_size * _BEST_RATIO > MAX_FEED_BYTES:  # measured before any line is read
                    check_feed_size(file.seek(MAX_FEED_BYTES + 1))
                    file.seek(0)
            if _head(file)[257:262] == b"ustar":
                yield from self._files_in_archive(file)
            else:
                yield SourceFile(self._name(path), blocks_of(self._chunks(file)))

    def _files_in_archive(self, file: IO[bytes]) -> Iterator[SourceFile]:
        with tarfile.open(fileobj=file, mode="r|") as archive:
            for item in archive:
                check_feed_size(item.offset_data + item.size)
                name = printable(posixpath.normpath(item.name))
                if item.issym() or item.islnk():
                    base = posixpath.dirname(name) if item.issym() else ""
                    target = posixpath.normpath(posixpath.join(base, printable(item.linkname)))
                    yield SourceFile(name, None, target)
                elif _is_list(posixpath.basename(name)) and (content := archive.extractfile(item)):
                    yield SourceFile(name, blocks_of(self._chunks(content)))
        for _ in self._chunks(file):  # gzip's checksum comes last
            pass

    def _chunks(self, file: IO[bytes]) -> Iterator[bytes]:
        while chunk := file.read(_CHUNK_BYTES):
            self._unpacked += len(chunk)
            check_feed_size(self._unpacked)
            yield chunk


#: Reading a damaged or cut-off archive raises one of these.
DAMAGE = (EOFError, zlib.error, gzip.BadGzipFile, tarfile.TarError)


def _is_list(name: str) -> bool:
    return name.lower().removesuffix(".gz") in _LIST_NAMES


def _head(file: IO[bytes]) -> bytes:
    head = file.read(512)
    file.seek(0)
    return head


def blocks_of(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Yields text that comes in pieces of any size as whole lines of UTF-8, each ending in a line feed."""
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    unfinished = ""
    for text in webencodings.iter_decode(chunks, "utf-8")[0]:
        lines, newline, rest = newlines.decode(text).rpartition("\n")
        if newline:
            yield f"{unfinished}{lines}\n".encode()
            unfinished = ""
        unfinished = (unfinished + rest)[: MAX_URL_BYTES + 1]  # enough to be refused as too long
    if unfinished:
        yield f"{unfinished}\n".encode()


def blocks_in(source: Path) -> Iterator[bytes]:
    for file in SourceReader(source).files():
        yield from file.blocks or ()


def lines_in(source: Path) -> Iterator[str]:
    for block in blocks_in(source):
        yield from block.decode().split("\n")[:-1]
