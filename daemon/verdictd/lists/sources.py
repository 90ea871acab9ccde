"""This module gets the text out of a list: a file and those it includes, a folder, or an archive.

Archives are read as a stream and nothing is written, so the paths in them are only ever names.
"""

import gzip
import io
import os
import posixpath
import re
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import lru_cache
from pathlib import Path
from typing import IO, NamedTuple, cast

import webencodings
import xxhash

from verdictd.base.errors import LimitError, UserError
from verdictd.base.files import open_regular
from verdictd.base.text import printable
from verdictd.base.vocabulary import MAX_FEED_BYTES, MAX_URL_BYTES
from verdictd.lists.includes import INCLUDE, find_included

#: A publisher may split a list in parts: `domains.0`, `domains.1` and so on.
_PART = r"(?:[._-]?(?:part)?\d{1,3}|[._-]?a[a-z])?(?:\.txt)?(?:\.gz)?"
_LIST = re.compile(rf"(?:domains|urls){_PART}", re.I)
_URLS = re.compile(rf"urls{_PART}|\w*urllist", re.I)
_EXPRESSIONS = re.compile(r"\w*expressions?(?:\.gz)?", re.I)
#: An archive may hold these beside its list.
_PAPERWORK = re.compile(
    r"(?:^|/)(?:\.|__MACOSX/|(?:readme|licen[cs]e|copying|copyright|notice|changelog|terms)[^/]*$)"
    r"|(?:^|/)(?:global_)?usage$|\.(?:md|pdf|html?|asc|sig|md5|sha\d*|db)$",
    re.I,
)
_ALLOWING = re.compile(r"white_?list|allow_?list|exception", re.I)
UNREAD = "the whole file, as only `domains` and `urls` files are read here; unpack it and name it on its own"
_GZIP, _ZIP = b"\x1f\x8b", (b"PK\3\4", b"PK\5\6")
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
    #: If the file's lines can't be honoured, this says why.
    fault: str = ""
    #: This is set only for a file of this machine whose `.Include` lines are followed.
    path: Path | None = None


class ListSource(NamedTuple):
    path: Path
    #: Of a single file only this much is taken, so that it can be read while it grows.
    size: int | None = None
    #: Only a file that the policy itself names may include others. A download never does.
    is_local: bool = False
    #: This says that a single file has the name of a squidGuard `urls` file.
    holds_urls: bool = False

    @property
    def files(self) -> list[Path]:
        return files_of(self.path) if self.is_local or self.path.is_dir() else [self.path]


def names_urls(name: str) -> bool:
    """Tells whether a file of this name holds URLs, among which `192.0.2.0/24` names a path."""
    return bool(_URLS.fullmatch(posixpath.basename(name)))


def names_expressions(name: str) -> bool:
    return bool(_EXPRESSIONS.fullmatch(posixpath.basename(name)))


def check_feed_size(size: int) -> None:
    if size > MAX_FEED_BYTES:
        raise LimitError("larger than the limit of 1 GiB once unpacked")


def files_of(source: Path) -> list[Path]:
    """Returns all that a source consists of. In a folder, links to other folders are among them."""
    if not source.is_dir():
        return _with_included(source)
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


def _with_included(first: Path) -> list[Path]:
    """Each file is taken once, so a loop does no harm."""
    found, seen = [first], set()
    for path in found:
        with suppress(OSError, ValueError):
            facts = path.stat()
            for written in _included_by(path, (facts.st_ino, facts.st_size, facts.st_ctime_ns)):
                included = find_included(written, path)
                if included and (real := included.resolve()) not in seen and real != first.resolve():
                    seen.add(real)
                    found.append(included)
    return found


@lru_cache(maxsize=4096)
def _included_by(path: Path, _version: tuple[int, int, int]) -> list[str]:
    """Files are polled several times a second, so each version is searched only once."""
    with open_regular(path) as file:
        if _is_packed(_head(file)) or path.stat().st_size > MAX_FEED_BYTES:
            return []
        if not any(b"<" in chunk for chunk in iter(lambda: file.read(_CHUNK_BYTES), b"")):
            return []
        file.seek(0)
        blocks = blocks_of(iter(lambda: file.read(_CHUNK_BYTES), b""))
        lines = (line for block in blocks if b"<" in block for line in block.decode().split("\n"))
        return [found[1] for found in map(INCLUDE.fullmatch, lines) if found]


def digest_of(source: Path, size: int | None = None) -> str:
    """Returns a digest of what one of the policy's own files or folders holds."""
    return source_digest(ListSource(source, size, is_local=True, holds_urls=names_urls(source.name)))


def source_digest(source: ListSource) -> str:
    digest, paths = xxhash.xxh3_128(b"urls" * source.holds_urls), source.files
    size = source.size if len(paths) == 1 else None
    for path in paths:
        digest.update(os.fsencode(os.path.relpath(path, source.path)) + b"\0")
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

    def __init__(self, source: ListSource) -> None:
        self._source, self._paths = source.path, source.files
        self._size = source.size if len(self._paths) == 1 else None
        self._follows_includes = source.is_local and not source.path.is_dir()
        self._unpacked = 0

    def files(self) -> Iterator[SourceFile]:
        paths = self._paths
        if not paths:
            raise UserError("the folder holds no file named `domains` or `urls`")
        first_names = {path.parent.resolve(): path.parent for path in reversed(paths) if not path.is_dir()}
        for path in paths:
            if not path.is_dir():
                yield from self._files_in(path)
            elif original := first_names.get(path.resolve()):
                yield SourceFile(self._name(path), None, self._name(original))

    def _name(self, path: Path) -> str:
        """An included file has its path from the source's folder, after `../`."""
        return "" if path == self._source else printable(os.path.relpath(path, self._source))

    def _files_in(self, path: Path) -> Iterator[SourceFile]:
        with ExitStack() as stack:
            file: IO[bytes] = stack.enter_context(open_regular(path))
            if self._size is not None:
                file = io.BytesIO(file.read(self._size))
            may_include = self._follows_includes and not _is_packed(_head(file))
            if _head(file).startswith(_ZIP):
                yield from self._files_in_zip(file)
                return
            if _head(file).startswith(_GZIP):
                file = cast(IO[bytes], stack.enter_context(gzip.open(file)))
                if path.stat().st_size * _BEST_RATIO > MAX_FEED_BYTES:  # measured before any line is read
                    check_feed_size(file.seek(MAX_FEED_BYTES + 1))
                    file.seek(0)
            if _head(file)[257:262] == b"ustar":
                yield from self._files_in_archive(file)
            else:
                yield self._file(self._name(path), file)._replace(path=path if may_include else None)

    def _file(self, name: str, content: IO[bytes]) -> SourceFile:
        fault = (
            "an `expressions` file is not read; put the lines that you want in the policy as `regex` items"
        )
        return SourceFile(name, blocks_of(self._chunks(content)), fault=fault * names_expressions(name))

    def _member(self, name: str, content: IO[bytes]) -> SourceFile:
        return self._file(name, cast(IO[bytes], gzip.open(content)) if name.endswith(".gz") else content)

    def _files_in_zip(self, file: IO[bytes]) -> Iterator[SourceFile]:
        """Reads the `domains` and `urls` files or, if there are none, every file but the paperwork."""
        with zipfile.ZipFile(file) as archive:
            items = [item for item in archive.infolist() if not item.is_dir()]
            check_feed_size(sum(item.file_size for item in items))
            if {"[Content_Types].xml", "mimetype"} & {item.filename for item in items}:
                raise UserError("a spreadsheet or document, not a list; save it as CSV")
            has_folders = any(_LIST.fullmatch(posixpath.basename(item.filename)) for item in items)
            for item in items:
                name = printable(posixpath.normpath(item.filename))
                is_link = stat.S_ISLNK(item.external_attr >> 16)
                if not (is_link or _is_list(name)) and (has_folders or _PAPERWORK.search(name)):
                    yield from _unread(name, item.file_size)
                    continue
                # Python unpacks the other methods without a bound on memory.
                if item.flag_bits & 1 or item.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise UserError("the zip file has a password or an unusual compression; unpack it first")
                with archive.open(item) as content:
                    if is_link:
                        yield _link(name, posixpath.dirname(name), os.fsdecode(content.read(4096)))
                    elif len(items) > 1 and not has_folders and _ALLOWING.search(name):
                        fault = "the file seems to list what is allowed; unpack it and name it on its own"
                        yield self._member(name, content)._replace(fault=fault)
                    else:
                        yield self._member(name, content)

    def _files_in_archive(self, file: IO[bytes]) -> Iterator[SourceFile]:
        with tarfile.open(fileobj=file, mode="r|") as archive:
            for item in archive:
                check_feed_size(item.offset_data + item.size)
                name = printable(posixpath.normpath(item.name))
                if item.issym() or item.islnk():
                    yield _link(name, posixpath.dirname(name) if item.issym() else "", item.linkname)
                elif _is_list(name) and (content := archive.extractfile(item)):
                    yield self._member(name, content)
                elif item.isfile():
                    yield from _unread(name, item.size)
        for _ in self._chunks(file):  # gzip's checksum comes last
            pass

    def _chunks(self, file: IO[bytes]) -> Iterator[bytes]:
        while chunk := file.read(_CHUNK_BYTES):
            self._unpacked += len(chunk)
            check_feed_size(self._unpacked)
            yield chunk


#: Reading a damaged or cut-off archive raises one of these.
DAMAGE = (
    EOFError,
    zlib.error,
    gzip.BadGzipFile,
    tarfile.TarError,
    zipfile.BadZipFile,
    NotImplementedError,
    UnicodeDecodeError,
)


def _is_list(name: str) -> bool:
    return bool(_LIST.fullmatch(posixpath.basename(name))) or names_expressions(name)


def _unread(name: str, size: int) -> Iterator[SourceFile]:
    """A file that may hold rules counts as one skipped line, however long it is."""
    if size and not _PAPERWORK.search(name):
        yield SourceFile(name, iter([b"unread\n"]), fault=UNREAD)


def _is_packed(head: bytes) -> bool:
    return head.startswith((_GZIP, *_ZIP)) or head[257:262] == b"ustar"


def _link(name: str, base: str, target: str) -> SourceFile:
    return SourceFile(name, None, posixpath.normpath(posixpath.join(base, printable(target))))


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
    for file in SourceReader(ListSource(source)).files():
        yield from file.blocks or ()


def lines_in(source: Path) -> Iterator[str]:
    for block in blocks_in(source):
        yield from block.decode().split("\n")[:-1]
