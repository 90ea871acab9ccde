"""`verdictd state` backs up, restores and moves what a daemon has stored."""

import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from verdictd.base.errors import DatabaseUnavailableError, UserError
from verdictd.base.files import replacing
from verdictd.base.state_folder import StateFolder
from verdictd.base.terminal import notice, working
from verdictd.cli import options

command = typer.Typer(help="Back up, restore and move what a daemon has stored.", no_args_is_help=True)


@command.command()
def move(
    database: Annotated[str, options.setting("database", "URL", "An empty PostgreSQL database.")],
    state: options.State = None,
) -> None:
    """Copy a stopped daemon's SQLite database to PostgreSQL, then clear the old file's browsing history."""
    from verdictd.features.log.erasing import clear_browsing_history
    from verdictd.store.database import MOVED_MARK, Database
    from verdictd.store.transfer import copy_database

    folder = StateFolder.at(state)
    with (
        closing(Database(database)) as target,
        closing(Database.of(folder, create=False, even_if_moved=True)) as source,
    ):
        if target.is_sqlite:
            raise UserError("--database must be postgresql://USER@HOST/NAME")
        with folder.locked(), working("Moving"):
            source.migrate()
            counts = copy_database(source, target)
            (folder.root / MOVED_MARK).touch()
            try:
                clear_browsing_history(source)
            except DatabaseUnavailableError as error:
                raise UserError(
                    f"every row was copied, but {folder.database} still holds browsing history ({error})\n"
                    "Start the daemon with that --database, and delete that file and its -wal file."
                ) from None
    print(f"Copied {sum(counts.values()):,} rows, of which {counts['labels']:,} are labels.")
    print(f"{folder.database} no longer holds browsing history. Start the daemon with that --database.")


@command.command()
def backup(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A .tar.gz to write, or `-`.")],
    state: options.State = None,
    database: options.Database = None,
) -> None:
    """Write the database, token, key, overrides and feeds to one file. The daemon may go on serving."""
    from verdictd.store.backup import write_backup

    folder = StateFolder.at(state)
    if str(file) == "-":
        if sys.stdout.isatty():
            raise UserError("a backup is not for a terminal; name a file, or redirect the output")
        write_backup(folder, database, sys.stdout.buffer, None)
        return
    if file.exists() and not (file.is_file() and file.name.endswith("gz")):
        raise UserError(f"{file} exists, and only a .gz file is replaced; name a file such as state.tar.gz")
    with working("Backing up"), replacing(file) as output:
        write_backup(folder, database, output, file.parent)
    if not folder.token.exists():
        notice(f"The backup holds no token, since {folder.root} has none. Keep VERDICTD_TOKEN yourself.")
    print(f"Wrote {file} ({file.stat().st_size:,} bytes). It holds secrets and browsing history.")


@command.command()
def restore(
    file: Annotated[typer.FileBinaryRead, typer.Argument(metavar="FILE", help="A backup, or `-`.")],
    state: options.State = None,
    database: options.Database = None,
) -> None:
    """Unpack a backup of either kind of database into a new state folder, and an empty database if named."""
    from verdictd.store.backup import restore_backup

    folder = StateFolder.at(state)
    with working("Restoring"):
        restore_backup(file, folder, database)
    print(f"Restored to {folder.root}{' and the database' if database else ''}.")
