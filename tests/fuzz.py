"""Coverage-guided fuzzing of the parsers: `make fuzz`, or `python -m tests.fuzz NAME [libFuzzer options]`.

Each target may raise `UserError` and nothing else. What it finds becomes a case in the parser's own tests.
"""

import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["verdictd"]):
    from verdictd.base.errors import UserError
    from verdictd.engine.deciding import Snapshot, decide
    from verdictd.lists.cache import TableCache
    from verdictd.lists.compiler import compile_list
    from verdictd.lists.dialects import SIMPLE_LINES, read_line
    from verdictd.lists.entries import Entry
    from verdictd.policy.groups import ClientIndex
    from verdictd.policy.inputs import Inputs, Record
    from verdictd.policy.loader import load_policy
    from verdictd.policy.requests import Client, Request
    from verdictd.policy.times import parse_days, parse_duration, parse_moment, parse_time_of_day, parse_zone
    from verdictd.urls.canonical import parse_url
    from verdictd.urls.wrappers import targets_of

from tests.engine.test_deciding import EVERY_RULE
from tests.lists.test_sources import UT1, archive
from tests.policy.test_loader import AS_TYPED
from tests.support.policies import GivenScores
from tests.urls.test_wrappers import WRAPPED


class NoFiles(Inputs):
    """A made-up policy may name any path, and none of them is read."""

    def text(self, path, **_):
        if str(path) not in self._replayed.texts:
            raise UserError("no such file")
        return super().text(path)

    def compiled(self, source):
        raise UserError("no such file")


def url(text, _):
    parsed = parse_url(text)
    again = None
    with suppress(UserError):
        again = parse_url(parsed.redacted)
    assert again is not None
    assert (again.host, again.port, again.path) == (parsed.host, parsed.port, parsed.kept_path)
    for target in targets_of(parsed) or ():
        target.redacted.encode()


def list_line(text, _):
    if simple := SIMPLE_LINES.fullmatch(f"{text}\n".encode()):
        entries = None
        with suppress(UserError):
            entries = read_line(text)
        assert not simple[2] or entries == [(Entry(simple[2].decode(), bool(simple[1])), 0)]


def list_file(text, folder):
    (folder / "list").write_bytes(text.encode(errors="surrogateescape"))
    compile_list(folder / "list").save(folder / "table")


def policy(text, folder):
    inputs = NoFiles(TableCache(folder), Record({"policy": text}))
    snapshot = Snapshot(load_policy(Path("policy"), None, inputs), GivenScores({}))
    decide(
        snapshot,
        [Request("a.example/x?y=1", Client("192.0.2.1")), Request("[2001:db8::1]", Client(None, "u"))],
        1.8e9,
    )


def values(text, _):
    clients = ClientIndex()
    parsers = parse_days, parse_duration, parse_time_of_day, parse_zone, lambda t: parse_moment(t, None)
    for parse in (*parsers, lambda t: clients.add_line(t, 0), lambda t: clients.group_of(Client(t, t, (t,)))):
        with suppress(UserError):
            parse(text)


LINES = ["||a.example/x^$all", "0.0.0.0 a.example b.example", "address=/a.example/::", "::ffff:1.2.3.0/120"]
VALUES = ["mon-fri", "1h30m", "9:30 pm", "Europe/Berlin", "2027-06-30T16:00+01:00", "30.06.2027 9:00"]
TARGETS = {
    "url": (url, [*WRAPPED[:-2], "[::ffff:1.2.3.4]:443", "http://u:p@0x7f.1/%2e%2e/ü"]),
    "list-line": (list_line, LINES),
    "list-file": (list_file, ["\n".join(LINES), archive(UT1, {"blacklists/porn": "adult"})]),
    "policy": (policy, [AS_TYPED, EVERY_RULE, "blacklist: [{regex: 'a+', until: 2027-01-01}]"]),
    "values": (values, [*VALUES, "192.0.2.1-192.0.2.9", "group:CN=a\\,b,DC=c", "[fe80::1%e]:80"]),
}


def fuzz(name, options):
    target, seeds = TARGETS[name]
    with tempfile.TemporaryDirectory() as scratch:
        corpus = Path(scratch, "corpus")
        corpus.mkdir()
        for number, seed in enumerate(seeds):
            (corpus / str(number)).write_bytes(seed if isinstance(seed, bytes) else seed.encode())

        def attempt(data):
            with suppress(UserError):
                target(
                    data.decode(errors="surrogateescape" if target is list_file else "replace"), Path(scratch)
                )

        defaults = ["-max_total_time=60", "-timeout=10", f"-artifact_prefix={tempfile.gettempdir()}/"]
        atheris.Setup([name, str(corpus), *defaults, *options], attempt)
        atheris.Fuzz()


if __name__ == "__main__":
    if sys.argv[1:2] and sys.argv[1] in TARGETS:
        fuzz(sys.argv[1], sys.argv[2:])
    for each in TARGETS:
        subprocess.run([sys.executable, "-m", "tests.fuzz", each, *sys.argv[1:]], check=True)
