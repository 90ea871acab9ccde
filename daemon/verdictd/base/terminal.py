"""This module prints tables and progress. Results go to standard output, and all else to standard error."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING

from verdictd.base.text import printable

if TYPE_CHECKING:
    from rich.text import Text

_SECONDS_BETWEEN_LINES = 20


def notice(text: str) -> None:
    print(printable(text), file=sys.stderr)


def print_table(title: str, headings: Sequence[str], rows: Iterable[Sequence[str]], align: str = "<") -> None:
    """`align` has a `<` or `>` for the first columns; the rest are to the right. No cell is cut short."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, show_header=any(headings))
    for heading, side in zip(headings, align.ljust(len(headings), ">"), strict=True):
        table.add_column(heading, justify="left" if side == "<" else "right", overflow="fold")
    for row in rows:
        table.add_row(*(_cell(text) for text in row))
    console = Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 1000)
    console.print(printable(title), style="bold")
    with console.capture() as drawn:
        console.print(table)
    print(*map(str.rstrip, drawn.get().splitlines()), "", sep="\n")


def _cell(text: str) -> "Text":
    """A second line is an aside."""
    from rich.text import Text

    first, newline, rest = text.partition("\n")
    return Text.assemble(printable(first), (newline + printable(rest), "dim"))


@contextmanager
def progress_bar(logged: bool = True) -> Iterator[Callable[[str, float], None]]:
    """Yields a function of a stage and its share done. With no terminal, `logged` prints occasional lines."""
    from rich.console import Console
    from rich.progress import Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True, markup=False, highlight=False)
    _, *columns = Progress.get_default_columns()
    columns = [TextColumn("{task.description}", markup=False), *columns, TimeElapsedColumn()]
    bar = Progress(*columns, console=console, disable=not console.is_terminal, redirect_stdout=False)
    tasks, due = {}, 0.0

    def report(stage: str, done: float) -> None:
        nonlocal due
        if stage not in tasks:
            tasks[stage], due = bar.add_task(stage, total=1), 0.0
        bar.update(tasks[stage], completed=done)
        if bar.disable and logged and time.monotonic() >= due:
            due = time.monotonic() + _SECONDS_BETWEEN_LINES
            notice(f"{stage}: {done:.0%}")

    with bar if console.is_terminal else nullcontext():
        yield report


@contextmanager
def working(what: str) -> Iterator[None]:
    """Shows a spinner on a terminal, for work of unknown length."""
    from rich.console import Console
    from rich.text import Text

    console = Console(stderr=True)
    with console.status(Text(printable(what))) if console.is_terminal else nullcontext():
        yield


def print_json(data: object) -> None:
    """An undefined figure is null."""
    import orjson

    print(orjson.dumps(data, option=orjson.OPT_INDENT_2).decode())
