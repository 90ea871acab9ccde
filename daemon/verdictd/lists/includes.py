"""This module finds the files that an e2guardian or DansGuardian list names in its `.Include<...>` lines."""

import os
import re
from pathlib import Path

INCLUDE = re.compile(r"\s*\.Include\s*<([^<>\0]+)>\s*(?:#.*)?", re.I)
#: This matches the start of a path, as far as the program's own folder or a placeholder for that.
_HOME = re.compile(r"(?:.*/(?:e2guardian|dansguardian)|@\w+@|__\w+__)/")


def find_included(written: str, including: Path) -> Path | None:
    """Returns the path of a readable file, if there is one.

    A relative path starts at the including file. Lists that were copied from another machine still name
    `/etc/e2guardian/...`, so the rest of such a path is also sought in the folders that hold the list.
    """
    folder, written = including.absolute().parent, written.strip()
    places = [folder / written]
    if home := _HOME.match(written):
        rest = written[home.end() :]
        places += [up / each for up in (folder, folder.parent, folder.parent.parent) for each in _forms(rest)]
    return next((place for place in places if os.access(place, os.R_OK) and place.is_file()), None)


def _forms(rest: str) -> tuple[str, str]:
    """The copy of the `lists` folder may have another name."""
    return rest, rest.removeprefix("lists/")
