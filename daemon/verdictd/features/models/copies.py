"""Keeps copies of model files in the state folder, for mapping into memory.

A copy is named for its content, so damage shows without the database, and the same name never means
two things. The database holds the originals.
"""

from pathlib import Path

import xxhash

from verdictd.base.files import replacing
from verdictd.base.state_folder import StateFolder

_SUFFIX = ".safetensors"


def digest_of(content: bytes) -> str:
    return xxhash.xxh3_128_hexdigest(content)


def sound_copy(state: StateFolder, digest: str) -> Path | None:
    """Returns None if the copy is missing or damaged."""
    path, found = state.models / f"{digest}{_SUFFIX}", xxhash.xxh3_128()
    try:
        with path.open("rb") as file:
            while chunk := file.read(2**20):
                found.update(chunk)
    except OSError:
        return None
    return path if found.hexdigest() == digest else None


def sound_copies(state: StateFolder) -> list[Path]:
    return [path for path in state.models.glob(f"*{_SUFFIX}") if sound_copy(state, path.stem)]


def keep_copy(state: StateFolder, content: bytes) -> Path:
    digest = digest_of(content)
    path = state.models / f"{digest}{_SUFFIX}"
    if sound_copy(state, digest) is None:
        state.create()
        with replacing(path) as file:
            file.write(content)
    return path


def remember_active(state: StateFolder, copy: Path) -> None:
    """Notes which copy serves, for a start while the database is down."""
    with replacing(state.models / "active") as file:
        file.write(copy.stem.encode())


def last_active(state: StateFolder) -> Path | None:
    try:
        return sound_copy(state, (state.models / "active").read_text("ascii"))
    except (OSError, ValueError):
        return None


def remove_copies(state: StateFolder, but: set[str]) -> None:
    """Keeps the copies with those digests."""
    for path in state.models.glob(f"*{_SUFFIX}"):
        if path.stem not in but:
            path.unlink(missing_ok=True)
