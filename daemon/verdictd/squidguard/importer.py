"""This module runs the import from end to end."""

from pathlib import Path

import webencodings

from verdictd.base.errors import LimitError
from verdictd.base.vocabulary import MAX_POLICY_BYTES
from verdictd.squidguard.configuration import Configuration
from verdictd.squidguard.groups import plan_groups
from verdictd.squidguard.syntax import Notes, parse
from verdictd.squidguard.writing import PolicyWriter


def import_configuration(path: Path, home: Path | None = None) -> tuple[str, list[str]]:
    """Returns the policy's text, and a line for all that is left out or changed. `home` replaces `dbhome`."""
    with path.open("rb") as file:
        content = file.read(MAX_POLICY_BYTES + 1)
    if len(content) > MAX_POLICY_BYTES:
        raise LimitError(f"{path}: larger than the limit of 4 MiB")
    notes = Notes(path)
    text = "\n".join(webencodings.decode(content, "utf-8")[0].replace("\r\n", "\n").split("\r"))
    configuration = Configuration(parse(text, notes), path.parent, home, notes)
    policy = PolicyWriter(plan_groups(configuration, notes)).text(path.absolute())
    if len(policy.encode()) > MAX_POLICY_BYTES:
        raise LimitError(f"{path}: the policy would pass the limit of 4 MiB; shorten the expression lists")
    return policy, notes.lines()
