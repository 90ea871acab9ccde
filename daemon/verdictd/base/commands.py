"""Several commands need these: who runs them, and checks that should fail before the long work."""

import getpass
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from verdictd.base.errors import UserError

_TRAIN_EXTRA = ("matplotlib", "scipy", "sklearn")
#: A daemon reads new tokens, and writes its latest decisions, at least this often.
_ROUND_SECONDS = 1.3


@contextmanager
def needing_train_extra(what: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in _TRAIN_EXTRA:
            raise
        raise UserError(f"{what} needs the `train` extra: pip install '.[train]'") from None


def check_writable(path: Path) -> None:
    """Makes the file's folder, and raises `UserError` if the file could not be written there."""
    if path.is_dir():
        raise UserError(f"{path} is a folder; name a file")
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise UserError(f"{path} can't be written")


def actor() -> str:
    """Returns the name that the history gives to whoever runs the command."""
    try:
        return os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"uid {os.getuid()}"


def let_daemons_catch_up() -> None:
    time.sleep(_ROUND_SECONDS)
