"""`verdictd check` and the compiling of a large list, against squidGuard, which runs no model."""

import os
import sys

from benchmarks.measuring import Row, command_seconds, timed
from tests.support.daemon import VERDICTD


def _row(work, ours, peer):
    return Row(work, f"{ours:.2f} s", f"squidGuard {peer:.2f} s", peer / ours)


def compiling(workload):
    table = workload.folder / "table"
    workload.large_list.with_suffix(".db").unlink(missing_ok=True)
    ours = command_seconds(
        [sys.executable, "-m", "verdictd.lists.compiler", workload.large_list, table, "[]"]
    )
    yield _row("Compiling 5 M entries", ours, timed(workload.compile_for_squidguard))
    sizes = [path.stat().st_size / 5e6 for path in (table, workload.large_list.with_suffix(".db"))]
    yield Row("Bytes an entry", f"{sizes[0]:.1f}", f"squidGuard {sizes[1]:.1f}", sizes[1] / sizes[0])


def check(workload):
    policy = workload.folder / "check.yaml"
    policy.write_text(workload.policy_text)
    os.environ["XDG_CACHE_HOME"] = str(workload.folder / "cache")
    command = [VERDICTD, "check", "--policy", policy, "--state", workload.folder / "no-state"]
    workload.compile_for_squidguard()
    command_seconds([*command, "first.example"])  # each peer has its list compiled beforehand
    for name, words in (("browsing", "browsing-like"), ("distinct", "distinct")):
        requests = workload.file(name, "{} 192.0.2.1/- - GET")
        for sink, where in (
            (os.devnull, "answers discarded"),
            (workload.folder / "answers", "answers to a file"),
        ):
            sides = ([*command, "-"], workload.file(name)), (workload.squidguard_command, requests)
            rounds = [[command_seconds(*side, sink) for side in sides] for _ in range(2)]
            yield _row(f"`check -`, 1.5 M {words} URLs, {where}", *map(min, zip(*rounds, strict=True)))
    yield Row("`check` on one URL, 5 M entries", f"{command_seconds([*command, 'a.example']):.2f} s")
