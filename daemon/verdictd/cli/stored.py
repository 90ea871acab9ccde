"""For commands that work on a daemon's database, perhaps while it runs."""

import time
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from verdictd.base.errors import UserError
from verdictd.base.state_folder import StateFolder

if TYPE_CHECKING:
    from verdictd.store.database import Database

#: A daemon reads new tokens, and writes its latest decisions, at least this often.
_ROUND_SECONDS = 1.3


def let_daemons_catch_up() -> None:
    time.sleep(_ROUND_SECONDS)


def existing_database(state: Path | None, url: str | None) -> AbstractContextManager["Database"]:
    """A slip in `--state` must not read as "nothing is stored"."""
    from verdictd.store.database import Database

    folder = StateFolder.at(state)
    if url is None and not folder.database.exists():
        raise UserError(f"there is no database in {folder.root}; name the daemon's --state or --database")
    return Database.opened(folder, url)
