"""A backup is a gzipped tar of the state folder, with the database as SQLite whichever kind it was."""

import gzip
import os
import shutil
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path, PurePosixPath
from typing import IO

from verdictd.base.errors import UserError
from verdictd.base.files import PARTIAL_SUFFIX, replacing
from verdictd.base.state_folder import StateFolder
from verdictd.lists.sources import DAMAGE
from verdictd.store.database import Database
from verdictd.store.transfer import copy_database, require_sound

#: The archive's one top folder names its format.
_TOP = "verdictd-state-1"


def write_backup(state: StateFolder, url: str | None, file: IO[bytes], scratch: Path | None) -> None:
    """A daemon may go on serving. `scratch` needs room for a copy of the database."""
    with (
        closing(Database.of(state, url, create=False)) as database,
        tempfile.TemporaryDirectory(prefix=".verdictd-", dir=scratch) as folder,
    ):
        copy = StateFolder(Path(folder))
        _copy_rows(database, copy)  # first, so that a refusal writes nothing to a pipe
        with gzip.GzipFile("", "wb", 1, file) as packed, tarfile.open(fileobj=packed, mode="w|") as archive:
            for path in _kept_files(state):
                with suppress(FileNotFoundError):  # the daemon has just dropped it
                    _add(archive, path, path.relative_to(state.root))
            _add(archive, copy.database, Path(copy.database.name))


def _kept_files(state: StateFolder) -> Iterator[Path]:
    """Leaves out what is rebuilt from the lists and the database, and what others have put in the folder."""
    own = [state.token, state.signing_key, state.last_good_policy]
    found = (*own, *state.root.glob(f"{state.overrides.stem}.*"), *state.feeds.glob("*"))
    return (path for path in found if path.is_file() and path.suffix != PARTIAL_SUFFIX)


def _add(archive: tarfile.TarFile, path: Path, name: Path) -> None:
    with path.open("rb") as file:
        item, status = tarfile.TarInfo(f"{_TOP}/{name}"), os.fstat(file.fileno())
        item.size, item.mtime, item.mode = status.st_size, status.st_mtime, 0o600
        archive.addfile(item, file)


def _copy_rows(database: Database, into: StateFolder) -> None:
    if not database.is_sqlite:
        with closing(Database.of(into)) as copy:
            copy_database(database, copy)
        return
    require_sound(database)
    with database.outside_transaction() as connection:
        # This copies rows. A copy of the pages would also hold what is left there of erased rows.
        connection.exec_driver_sql("VACUUM INTO ?", (str(into.database),))


def restore_backup(file: IO[bytes], state: StateFolder, url: str | None) -> None:
    """Fills a state folder and a database that are new, and overwrites nothing."""
    with state.locked(), tempfile.TemporaryDirectory(prefix=".restoring-", dir=state.root) as folder:
        if taken := [*_kept_files(state), *state.root.glob(f"{state.database.name}*")]:
            raise UserError(f"{taken[0]} is in the way; restore into a new state folder")
        unpacked = StateFolder(Path(folder))
        _unpack(file, unpacked)
        with Database.opened(unpacked) as database:  # which brings an older release's up to date
            if url is not None:
                with closing(Database(url)) as target:
                    copy_database(database, target)
        for path in (*_kept_files(unpacked), *([] if url else [unpacked.database])):
            place = state.root / path.relative_to(unpacked.root)
            place.parent.mkdir(exist_ok=True)
            path.replace(place)


def _unpack(file: IO[bytes], into: StateFolder) -> None:
    refusal = UserError("that is no backup which this release of verdictd can read")
    try:
        with (
            gzip.GzipFile(fileobj=file, mode="rb") as packed,
            tarfile.open(fileobj=packed, mode="r|") as archive,
        ):
            for item in archive:
                top, *name = PurePosixPath(item.name).parts or ("",)
                content = archive.extractfile(item) if item.isfile() else None
                if top != _TOP or not name or ".." in name or content is None:
                    raise refusal
                with replacing(path := into.root.joinpath(*name)) as copy:
                    shutil.copyfileobj(content, copy)
                os.utime(path, (item.mtime, item.mtime))  # a feed's age
            while packed.read(2**16):  # gzip's checksum comes last
                pass
    except DAMAGE as error:
        raise UserError(f"that is no backup, or is damaged or cut off ({error})") from None
    if not into.database.exists():
        raise refusal
