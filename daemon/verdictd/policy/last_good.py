"""The copy of the last policy that a daemon accepted, in its state folder."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

import orjson

from verdictd.base.files import replacing
from verdictd.base.state_folder import StateFolder
from verdictd.policy.inputs import Record

_FORMAT = 1


class LastGood(NamedTuple):
    #: None for the built-in policy.
    path: Path | None
    record: Record

    @classmethod
    def of(cls, state: StateFolder) -> Self | None:
        """None if there is no sound copy."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            kept = orjson.loads(state.last_good_policy.read_bytes())
            if kept["format"] == _FORMAT:
                return cls(kept["policy"] and Path(kept["policy"]), Record(**kept["record"]))
        return None

    def save(self, state: StateFolder) -> None:
        with replacing(state.last_good_policy) as file:
            file.write(
                orjson.dumps({"format": _FORMAT, "policy": self.path, "record": self.record}, default=str)
            )
