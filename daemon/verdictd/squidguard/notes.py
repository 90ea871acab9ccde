"""What an import leaves out or changes, each with the line that it comes from."""

from collections import Counter
from pathlib import Path

from verdictd.base.errors import UserError

#: Of one kind, for one list file.
_MOST_ALIKE = 10


class Notes:
    def __init__(self, configuration: Path) -> None:
        self._configuration = configuration
        self._notes: set[tuple[Path, int, str]] = set()
        self._alike: Counter[tuple[Path, str]] = Counter()

    def left_out(self, line: int, cause: str) -> None:
        self._notes.add((self._configuration, line, f"left out: {cause}"))

    def changed(self, line: int, cause: str) -> None:
        self._notes.add((self._configuration, line, f"changed: {cause}"))

    def in_list(self, file: Path, line: int, kind: str, cause: str) -> None:
        """`kind` is `left out` or `changed`."""
        self._alike[file, kind] += 1
        if self._alike[file, kind] <= _MOST_ALIKE:
            self._notes.add((file, line, f"{kind}: {cause}"))

    def error(self, line: int, cause: str) -> UserError:
        return UserError(f"{self._configuration}:{line}: {cause}")

    def lines(self) -> list[str]:
        """The configuration's own come first."""
        ordered = sorted(self._notes, key=lambda note: (note[0] != self._configuration, note))
        return [f"{file}:{line}: {text}" for file, line, text in ordered] + [
            f"{file}: {count - _MOST_ALIKE:,} more lines {kind}"
            for (file, kind), count in self._alike.items()
            if count > _MOST_ALIKE
        ]
