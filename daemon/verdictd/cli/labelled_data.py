"""The options by which `train`, `evaluate`, `tune` and `models` are given labels, and reading them."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from verdictd.base.errors import UserError
from verdictd.base.state_folder import StateFolder
from verdictd.base.terminal import notice, working
from verdictd.base.vocabulary import CLASSES

if TYPE_CHECKING:
    from verdictd.training.dataset import Dataset

FilesArgument = Annotated[
    list[Path] | None,
    typer.Argument(metavar="[FILE]...", help="Labelled URLs: CSV, TSV or JSON Lines, plain or gzipped."),
]
ListsOption = Annotated[
    list[str] | None,
    typer.Option("--list", metavar="CLASS=FILE", help="A plain list, all of one class. May be repeated."),
]
FeedbackOption = Annotated[bool, typer.Option("--feedback", help="Use the labels that the daemon stored.")]
AuditOption = Annotated[
    bool, typer.Option("--include-audit", help="Use the stored labels, with those of the audit sample too.")
]


@dataclass(frozen=True)
class LabelSources:
    files: list[Path] | None
    lists: list[str] | None = None
    feedback: bool = False
    include_audit: bool = False

    @property
    def name(self) -> str:
        names = [path.name for path in self.files or ()] + [path.name for _, path in self._lists()]
        return ", ".join(names + ["stored labels"] * (self.feedback or self.include_audit))

    def read(self, state: StateFolder, database_url: str | None, *, timed: bool = False) -> "Dataset":
        from verdictd.training import inputs
        from verdictd.training.dataset import Dataset, TooFewLabelsError

        if not self.name:
            raise UserError("give labels: a FILE, --list CLASS=FILE, or --feedback")
        with working(f"Reading {self.name}"):
            parts = [inputs.dataset_of_file(path, notice, timed=timed) for path in self.files or ()]
            parts += [inputs.dataset_of_list(path, label, notice) for label, path in self._lists()]
            if self.feedback or self.include_audit:
                parts.append(self._stored(state, database_url))
            data = parts[0] if len(parts) == 1 else Dataset.joined(parts)
        if not len(data):
            raise TooFewLabelsError(f"too few labels: found none in {self.name}")
        return data

    def _lists(self) -> list[tuple[str, Path]]:
        pairs = [text.partition("=") for text in self.lists or ()]
        if any(label.lower() not in CLASSES or not path for label, _, path in pairs):
            raise UserError(f"--list takes CLASS=FILE, where CLASS is one of {', '.join(CLASSES)}")
        return [(label.lower(), Path(path).expanduser()) for label, _, path in pairs]

    def _stored(self, state: StateFolder, database_url: str | None) -> "Dataset":
        from verdictd.quality.tables.labels import training_labels
        from verdictd.store.database import Database
        from verdictd.training.inputs import dataset_of_stored

        if database_url is None and not state.database.exists():
            raise UserError(f"{state.root} holds no labels; name the daemon's folder with --state")
        with Database.opened(state, database_url) as database, database.read() as connection:
            return dataset_of_stored(training_labels(connection, self.include_audit), notice)
