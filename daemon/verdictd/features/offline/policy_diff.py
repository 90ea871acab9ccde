"""Replays logs for `verdictd policy diff`, and prints the changes for people or for programs."""

import gc
import sys
from collections import Counter
from pathlib import Path

from verdictd.base.errors import UserError
from verdictd.base.terminal import notice, print_json, working
from verdictd.base.text import printable
from verdictd.engine.access_log import LogReader
from verdictd.engine.policy_diff import Change, Replay, Side

_REASONS = {"default": "default: block", "local": "local host"}


def replay_logs(replay: Replay, logs: list[Path]) -> int:
    """Returns how many lines held no URL."""
    reader = LogReader()
    gc.set_threshold(100_000)
    with working("Replaying"):
        for log in logs:
            is_input = str(log) == "-"
            with open(sys.stdin.fileno() if is_input else log, "rb", closefd=not is_input) as file:
                for batch in reader.batches(file, "standard input" if is_input else str(log)):
                    replay.add(batch)
    skipped = reader.unreadable + replay.no_urls
    first = f" (such as {reader.first_unreadable})" if reader.first_unreadable else ""
    if skipped and not replay.requests:
        raise UserError(f"no line is a URL, or in Squid's native, common or combined log format{first}")
    if skipped:
        notice(f"warning: lines skipped, since they hold no URL: {skipped:,}{first}")
    return skipped


def print_changes(replay: Replay, top: int | None) -> None:
    changes = replay.changes
    totals: Counter[str] = Counter()
    for change in changes:
        totals[_arrow(change)] += change.requests
    if not changes:
        print(f"No verdict would change in {_requests(replay.requests)}.")
        return
    share = totals.total() / replay.requests
    print(f"{totals.total():,} of {_requests(replay.requests)} would get another verdict ({share:.2%}).")
    for arrow, count in totals.most_common():
        print(f"{count:>10,}  {arrow}")
    for change in changes:
        _print_change(change, top)


def _print_change(change: Change, top: int | None) -> None:
    old, new = change.old, change.new
    group = new.group if old.group == new.group else f"{new.group} (was {old.group})"
    print()
    print(printable(f"{_arrow(change)}: {_requests(change.requests)} in group {group}"))
    print(printable(f"  now {_cause(new)}; was {_cause(old)}"))
    shown = change.leading(top)
    for (url, _, why), count in shown:
        print(printable(f"{count:>10,}  {url}" + (f"  ({why})" if why else "")))
    if others := change.requests - sum(count for _, count in shown):
        print(f"{others:>10,}  for other URLs" + ("; --top 0 names them" if top else ""))


def print_changes_as_json(replay: Replay, skipped: int, top: int | None) -> None:
    changes = [
        {
            "old": change.old._asdict(),
            "new": change.new._asdict(),
            "requests": change.requests,
            "urls": [{**each._asdict(), "requests": n} for each, n in change.leading(top)],
        }
        for change in replay.changes
    ]
    changed = sum(change.requests for change in replay.changes)
    print_json({"requests": replay.requests, "changed": changed, "skipped": skipped, "changes": changes})


def _arrow(change: Change) -> str:
    return f"{change.old.verdict} -> {change.new.verdict}"


def _requests(count: int) -> str:
    return f"{count:,} request{'s' * (count != 1)}"


def _cause(side: Side) -> str:
    if side.reason == "model" and not side.category:
        return "no rule, and no score high enough"
    cause = " ".join(filter(None, (_REASONS.get(side.reason, side.reason), side.feed)))
    category = f" ({side.category})" if side.category else ""
    return cause + category + (f", not enforced under {side.unenforced}" if side.unenforced else "")
