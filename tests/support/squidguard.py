"""A squidGuard configuration in a folder, as the real squidGuard and as its imported policy judge it."""

import os
import subprocess
from dataclasses import replace
from datetime import UTC, datetime
from itertools import groupby
from zoneinfo import ZoneInfo

from tests.support.needs import program
from verdictd.engine.deciding import Snapshot, decide
from verdictd.model.artefact import SHIPPED, load_model
from verdictd.policy.loader import load_policy
from verdictd.policy.requests import Client, Request
from verdictd.squidguard.importer import import_configuration

#: A Monday, at midnight UTC.
MONDAY = 1799020800


class Switch:
    def __init__(self, folder, text, lists=None):
        self.folder, self.configuration = folder, folder / "squidGuard.conf"
        for name, content in (lists or {}).items():
            (folder / "db" / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / "db" / name).write_text(content)
        self.configuration.write_text(f"logdir {folder}\ndbhome {folder}/db\n{text}\n")
        self.text, self.notes = import_configuration(self.configuration)
        saved = folder / "elsewhere" / "policy.yaml"
        saved.parent.mkdir(exist_ok=True)
        saved.write_text(self.text)
        policy = load_policy(saved)
        self.policy = replace(policy, groups=replace(policy.groups, zone=ZoneInfo("UTC")))
        self._snapshot = Snapshot(self.policy, load_model(SHIPPED))

    def noted(self, place, words):
        """Whether a note on `file:line` says that."""
        return any(f"/{place}: " in note and words in note for note in self.notes)

    def line_of(self, text):
        lines = self.configuration.read_text().splitlines()
        return f"squidGuard.conf:{next(n for n, line in enumerate(lines, 1) if text in line)}"

    def verdictd_blocks(self, visits):
        """For each (time, client, URL, user). The policy starts in a mode in which the model doesn't act."""
        return [
            decision.verdict == "BLOCK"
            for at, alike in groupby(visits, lambda visit: int(visit[0]))
            for decision in decide(
                self._snapshot, [Request(url, Client(c, user)) for _, c, url, user in alike], at
            )
        ]

    def squidguard_blocks(self, visits):
        blocks = []
        for at, alike in groupby(visits, lambda visit: int(visit[0])):
            clock = datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%S")
            done = subprocess.run(
                [program("squidGuard"), "-d", "-c", self.configuration, "-t", clock],
                input="".join(f"{url} {client}/- {user} GET\n" for _, client, url, user in alike),
                env={**os.environ, "TZ": "UTC"},
                capture_output=True,
                text=True,
                check=True,
            )
            assert "emergency" not in done.stderr, done.stderr
            blocks += [answer.startswith("OK") for answer in done.stdout.splitlines()]
        return blocks
