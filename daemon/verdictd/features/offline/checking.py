"""Reads URLs for `verdictd check`, and writes their verdicts as lines, as JSON or as a table."""

import gc
import os
import secrets
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import compress, count, groupby
from operator import add, not_
from typing import Any

import orjson

from verdictd.base.errors import UserError
from verdictd.base.state_folder import KEY_BYTES, StateFolder
from verdictd.base.text import as_typed, printable
from verdictd.engine.answers import answer, explain
from verdictd.engine.deciding import Snapshot, decide
from verdictd.engine.decisions import Decision
from verdictd.engine.receipts import Receipts
from verdictd.lists.sources import blocks_of
from verdictd.policy.requests import Client, Request

_READ_BYTES = 2**16
_BATCH = 1024
_REMEMBERED_CHARACTERS = 2**24
_COLOURS = {"ALLOW": "green", "WARN": "yellow", "BLOCK": "red"}


def batches(arguments: list[str]) -> Iterator[list[str]]:
    """Standard input is passed on as it arrives, so a program can ask and wait for the answer."""
    for is_input, alike in groupby(arguments, "-".__eq__):
        if not is_input:
            yield list(map(as_typed, alike))
            continue
        for block in blocks_of(iter(lambda: os.read(sys.stdin.fileno(), _READ_BYTES), b"")):
            yield list(filter(None, map(str.strip, block.decode().split("\n"))))


@cache
def _line_start(verdict: str, category: str | None) -> str:
    return f"{verdict}\t{category if category and verdict != 'ALLOW' else '-'}\t"


class Checker:
    def __init__(self, snapshot: Snapshot, client: Client, state: StateFolder, *, explain: bool) -> None:
        self._snapshot, self._client, self._explains = snapshot, client, explain
        self._unscored = replace(snapshot, scores_listed=False)
        self._receipts = Receipts(state.stored_key() or secrets.token_bytes(KEY_BYTES))
        # Browsing repeats itself. A verdict is remembered until the policy could say something else.
        self._line_starts: dict[str, str] = {}
        self._characters, self._fresh_until = 0, 0.0
        self.met_errors = False
        gc.freeze()
        gc.set_threshold(100_000)

    def write_lines(self, urls: list[str], now: float) -> None:
        if now >= self._fresh_until or self._characters > _REMEMBERED_CHARACTERS:
            self._line_starts.clear()
            self._characters, self._fresh_until = 0, self._snapshot.policy.steady_until(now)
        starts: list[Any] = list(map(self._line_starts.get, urls))
        places = list(compress(count(), map(not_, starts)))
        new = [urls[place] for place in places]
        self._characters += sum(map(len, new))
        for place, url, outcome in zip(places, new, self._decide(new, now, self._unscored), strict=True):
            if type(outcome) is Decision and not self._explains and url.isprintable():
                starts[place] = self._line_starts[url] = _line_start(outcome.verdict, outcome.ruling.category)
            else:
                starts[place], urls[place] = self._line(url, outcome), ""
        sys.stdout.buffer.write("\n".join([*map(add, starts, urls), ""]).encode())

    def write_json(self, urls: list[str], now: float) -> None:
        lines = []
        for outcome in self._decide(urls, now, self._snapshot):
            if isinstance(outcome, UserError):
                self.met_errors = True
                body: dict[str, Any] = {"error": str(outcome)}
            else:
                body = answer(outcome, self._snapshot, self._receipts, now)
                if self._explains:
                    body["explanation"] = explain(outcome, self._snapshot.model)
            lines.append(orjson.dumps(body, option=orjson.OPT_APPEND_NEWLINE))
        sys.stdout.buffer.write(b"".join(lines))

    def write_table(self, urls: list[str], now: float) -> None:
        from rich.console import Console
        from rich.table import Column, Table
        from rich.text import Text

        table = Table("Verdict", "Category", "Score", "Reason", Column("URL", overflow="fold"), box=None)
        for url, outcome in zip(urls, self._decide(urls, now, self._snapshot), strict=True):
            subject = Text(printable(url))
            for note in self._notes(outcome):
                subject.append(f"\n{note}", "dim")
            if isinstance(outcome, UserError):
                table.add_row("ERROR", "", "", "", subject)
                continue
            score = "" if outcome.score is None else f"{int(outcome.score * 100) / 100:.2f}"
            verdict = Text(outcome.verdict, _COLOURS[outcome.verdict])
            table.add_row(verdict, Text(outcome.category or ""), score, outcome.ruling.reason, subject)
        Console().print(table)

    def _decide(self, urls: list[str], now: float, snapshot: Snapshot) -> list[Decision | UserError]:
        requests = [Request(url, self._client) for url in urls]
        outcomes: list[Decision | UserError] = []
        for start in range(0, len(requests), _BATCH):
            outcomes += decide(snapshot, requests[start : start + _BATCH], now)
        return outcomes

    def _line(self, url: str, outcome: Decision | UserError) -> str:
        notes = self._notes(outcome)
        if isinstance(outcome, UserError):
            print(f"verdictd: {notes[0]}", file=sys.stderr)
            return f"ERROR\t-\t{printable(url)}"
        return "\n  ".join([_line_start(outcome.verdict, outcome.ruling.category) + printable(url), *notes])

    def _notes(self, outcome: Decision | UserError) -> list[str]:
        if isinstance(outcome, UserError):
            self.met_errors = True
            return [printable(str(outcome))]
        return list(map(printable, explain(outcome, self._snapshot.model))) if self._explains else []
