"""`verdictd feedback`: send a file of labels to a running daemon."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

import orjson
import typer

from verdictd.base.errors import UserError
from verdictd.base.state_folder import StateFolder
from verdictd.base.terminal import progress_bar, working
from verdictd.base.vocabulary import MAX_BATCH_ITEMS, MAX_BODY_BYTES
from verdictd.cli.options import DEFAULT_DAEMON, DaemonOption, StateOption
from verdictd.training.feedback_sender import Chunk, Sender
from verdictd.training.label_files import Row, read_labelled

#: Anything shorter is a row number, or an id that a spreadsheet took for a number.
_SHORTEST_ID = 16


def command(
    file: Annotated[
        Path,
        typer.Argument(
            help="CSV, TSV or JSON Lines with `url`, `label` and perhaps `id`; - for standard input."
        ),
    ],
    daemon: DaemonOption = DEFAULT_DAEMON,
    state: StateOption = None,
    ignore_ids: Annotated[
        bool, typer.Option("--ignore-ids", help="The file's `id` column holds no decision ids.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check the file, and send nothing.")] = False,
    patience: Annotated[
        int, typer.Option(min=0, help="Seconds to go on trying while the daemon is busy.")
    ] = 120,
) -> None:
    """Send labelled URLs to a running daemon. The whole file is checked before any of it is sent."""
    sender = None if dry_run else Sender(daemon, _token(StateFolder.at(state)), patience)
    with tempfile.TemporaryFile() as spool:
        total = 0
        with working(f"Checking {file}"):
            for chunk in _chunks(file, read_labelled(file), ignore_ids):
                spool.write(orjson.dumps(chunk.lines) + b"\n" + chunk.body + b"\n")
                total += len(chunk.lines)
        if not total:
            raise UserError(f"{file} holds no labels")
        if sender is None:
            print(f"Checked {total:,} labels, and sent none.")
            return
        spool.seek(0)
        with progress_bar(logged=total > MAX_BATCH_ITEMS) as progress:
            for lines, body in zip(spool, spool, strict=True):
                sender.send(file, Chunk(orjson.loads(lines), body[:-1]))
                progress("Sending", sender.accepted / total)
    print(f"The daemon accepted {sender.accepted:,} label{'s' * (sender.accepted != 1)}.")


def _token(state: StateFolder) -> str:
    token = os.environ.get("VERDICTD_TOKEN", "").strip()
    try:
        token = token or state.token.read_text("utf-8", "replace").strip()
    except OSError as error:
        cause = f"can't read the token at {state.token} ({error.strerror})"
        raise UserError(f"{cause}; set VERDICTD_TOKEN, or name the daemon's folder with --state") from None
    if not token.isprintable():
        raise UserError("the token must be one line of text")
    return token


def _chunks(file: Path, rows: Iterable[Row], ignore_ids: bool) -> Iterator[Chunk]:
    """As large as the daemon's limits allow."""
    lines: list[int] = []
    body = bytearray()
    for row in rows:
        item = {"url": row.text, "label": row.label}
        if row.id and not ignore_ids:
            if len(row.id) < _SHORTEST_ID:
                advice = "if the column is something else, add --ignore-ids"
                raise UserError(f"{file}:{row.line}: {row.id!r} is no decision's id; {advice}")
            item["id"] = row.id.lower()
        encoded = orjson.dumps(item)
        if len(lines) == MAX_BATCH_ITEMS or len(body) + len(encoded) + 2 > MAX_BODY_BYTES:
            yield Chunk(lines, b"[" + body[1:] + b"]")
            lines, body = [], bytearray()
        lines.append(row.line)
        body += b"," + encoded
    if lines:
        yield Chunk(lines, b"[" + body[1:] + b"]")
