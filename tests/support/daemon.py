"""The real `verdictd serve`, on loopback, with its state in a temporary folder."""

import json
import os
import signal
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import closing, suppress
from dataclasses import dataclass
from email.message import Message
from pathlib import Path
from tempfile import TemporaryFile

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.launcher import Launcher
from tests.support.needs import eventually, free_port

VERDICTD = str(Path(sys.executable).with_name("verdictd"))
#: Scores never reach 1, so only rules speak.
RULES_ONLY = "thresholds: {block: 1, warn: 1}\n"
#: Only the tests have one. Benchmarks start the real program.
_launcher = None


@pytest.fixture(scope="session", autouse=True)
def launcher(tmp_path_factory):
    global _launcher
    with closing(Launcher(tmp_path_factory.mktemp("matplotlib"))) as _launcher:
        yield


def _start(command, streams, env=None, cwd=None):
    env = os.environ if env is None else env
    if command[0] == VERDICTD and _launcher and _launcher.suits(env):
        return _launcher.start(command, streams, env, cwd or Path.cwd())
    return subprocess.Popen(command, stdin=streams[0], stdout=streams[1], stderr=streams[2], env=env, cwd=cwd)


def verdictd(*arguments, stdin="", timeout=None, env=None, cwd=None):
    """Runs a command to its end."""
    command, (reader, writer) = [VERDICTD, *map(str, arguments)], os.pipe()
    with TemporaryFile("w+") as output, TemporaryFile("w+") as errors:
        with suppress(BrokenPipeError), os.fdopen(writer, "w") as ours:
            with os.fdopen(reader) as theirs:
                process = _start(command, (theirs, output, errors), env, cwd)
            ours.write(stdin or "")
        try:
            status = process.wait(timeout)
        finally:
            process.kill()
        output.seek(0)
        errors.seek(0)
        done = subprocess.CompletedProcess(command, status, output.read(), errors.read())
    assert "Traceback" not in done.stderr, done.stderr
    return done


@dataclass
class Reply:
    status: int
    headers: Message
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    def json(self):
        return json.loads(self.body)


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_):
        return None


def fetch(url, body=None, headers=None, method=None):
    """`body` is sent as JSON unless it is bytes. Every status is a reply."""
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    request = urllib.request.Request(url, data, headers or {}, method=method)
    try:
        reply = urllib.request.build_opener(urllib.request.ProxyHandler({}), _NoRedirects).open(
            request, timeout=60
        )
    except urllib.error.HTTPError as error:
        reply = error
    with reply:
        return Reply(reply.status, reply.headers, reply.read())


class RunningDaemon:
    def __init__(self, folder, policy_text="{}", options=(), env=None, program=VERDICTD):
        folder.mkdir(exist_ok=True)
        self.folder, self.state, self.policy = folder, folder / "state", folder / "policy.yaml"
        self.policy.write_text(policy_text)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.options, self.env, self.program = [str(option) for option in options], env or {}, program
        self.process = None

    def launch(self):
        """Start without waiting."""
        command = [self.program, "serve", "--policy", self.policy, "--state", self.state]
        command += ["--listen", f"127.0.0.1:{self.port}", *self.options]
        with Path(os.devnull).open() as nothing, (self.folder / "daemon.log").open("w") as log:
            self.process = _start(command, (nothing, log, log), {**os.environ, **self.env})

    def start(self):
        self.launch()
        eventually(lambda: "Listening on" in self.log or self.process.poll() is not None, 90)
        assert self.process.poll() is None, self.log
        return self

    def stop(self, number=signal.SIGTERM):
        if self.process and self.process.poll() is None:
            self.process.send_signal(number)
        return self.process and self.process.wait(60)

    @property
    def log(self):
        return (self.folder / "daemon.log").read_text()

    @property
    def token(self):
        return self.env.get("VERDICTD_TOKEN") or (self.state / "token").read_text().strip()

    def get(self, path, headers=None):
        """With the token, unless other headers are given."""
        return self.post(path, None, headers)

    def post(self, path, body, headers=None):
        return fetch(
            self.url + path, body, {"Authorization": f"Bearer {self.token}"} if headers is None else headers
        )

    def decide(self, url, **fields):
        reply = self.post("/v1/decide", {"url": url, **fields}, {})
        assert reply.status == 200, reply.text
        return reply.json()

    def metric(self, name, **labels):
        """The sum of the samples that have these labels; None if there is none."""
        lines = [line for line in self.get("/metrics").text.splitlines() if line.startswith(name)]
        families = text_string_to_metric_families("\n".join(lines))  # parsing them all is slow
        samples = [s for family in families for s in family.samples if s.name == name]
        values = [sample.value for sample in samples if labels.items() <= sample.labels.items()]
        return sum(values) if values else None

    def edit(self, policy_text):
        """Save the policy, and wait until the daemon has taken or refused it."""
        before = self.metric("verdictd_policy_reloads_total")
        self.policy.write_text(policy_text)
        eventually(lambda: self.metric("verdictd_policy_reloads_total") > before)


@pytest.fixture
def serve(tmp_path):
    """`serve(policy_text, *options)` starts a daemon. The first one's policy is `tmp_path/policy.yaml`."""
    daemons = []

    def start(policy_text="{}", *options, **settings):
        folder = tmp_path / f"daemon-{len(daemons)}" if daemons else tmp_path
        daemons.append(RunningDaemon(folder, policy_text, options, **settings))
        return daemons[-1].start()

    yield start
    for daemon in daemons:
        daemon.stop()
    for daemon in daemons:
        assert "Traceback" not in daemon.log, daemon.log
