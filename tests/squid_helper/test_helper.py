"""`verdictd squid-helper` on a pipe, as Squid runs it."""

import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from urllib.parse import quote

import pytest

from tests.support.daemon import RULES_ONLY, VERDICTD, RunningDaemon, verdictd
from tests.support.needs import eventually, free_port, is_listening
from tests.support.web import Origin

POLICY = f"""{RULES_ONLY}
blacklist: [bad.example, "good.example/a b", good.example/c+d, good.example/café, "[2001:db8::1]"]
groups:
  - {{name: staff, clients: ["user:ann", "user:bob lee", "group:Teaching Staff"], whitelist: [bad.example]}}
  - {{name: pupils, clients: [192.0.2.7], safe_search: true}}
  - {{name: trial, clients: [192.0.2.8], safe_search: true, mode: monitor}}
"""


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    running = RunningDaemon(tmp_path_factory.mktemp("daemon"), POLICY).start()
    yield running
    running.stop()
    assert "Traceback" not in running.log


def answers(url, lines, *options):
    done = subprocess.run(
        [VERDICTD, "squid-helper", "--daemon", url, *options], input=lines, capture_output=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.decode().splitlines()


@contextmanager
def helper(url, *options):
    """Gives a function that sends a line and waits for its answer."""
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    with subprocess.Popen(
        [VERDICTD, "squid-helper", "--daemon", url, *options], text=True, **pipes
    ) as process:

        def ask(line):
            print(line, file=process.stdin, flush=True)
            return process.stdout.readline().strip()

        yield ask


def test_each_line_gets_its_answer(daemon):
    table = {
        b"0 http://good.example/ 192.0.2.1 -": "0 ERR",
        b"007 http://bad.example/ 192.0.2.1 -": "007 OK",
        b"99999999999999999999 bad.example:443 192.0.2.1": "99999999999999999999 OK",
        b"http://bad.example/ 192.0.2.1 -": "OK",
        b"1 %5B2001:db8::1%5D:443 192.0.2.1 -": "1 OK",
        b"2 http://good.example/a%2520b 192.0.2.1 -": "2 OK",
        b"3 http://good.example/a%252520b 192.0.2.1 -": "3 ERR",
        b"4 http://good.example/a+b 192.0.2.1 -": "4 ERR",
        b"5 http://good.example/c+d 192.0.2.1 -\r": "5 OK",
        b"6 http://good.example/caf%C3%A9 192.0.2.1 -": "6 OK",
        b"7 http://good.example/caf%E9\xff 192.0.2.1 \xff%00 -": "7 ERR",
        b"8 http://bad.example/ - SCHOOL\\Ann -": "8 ERR",
        b"9 http://bad.example/ - ann lee -": "9 OK",
        b"10 http://bad.example/ - Bob Lee -": "10 ERR",
        b"11 http://bad.example/ - eve Teaching%20Staff -": "11 OK",
        b"12 http://bad.example/%0A13%20ERR%0D%0A 192.0.2.1 -": "12 OK",
        b"13 http://good.example%5C.bad.example/ 192.0.2.1 -": "13 OK",
        b"14 - - -": "14 OK",
        b"15": "15 OK",
        b"": "OK",
        b"16 http://good.example/" + b"a" * 60_000 + b" 192.0.2.1": "16 ERR",
        b"17 http://good.example/" + b"a" * 70_000 + b" 192.0.2.1": "17 OK",
        b"18 http://good.example/" + b"a" * 3_000_000 + b" 192.0.2.1": "18 OK",
        b"19 good.example:443 192.0.2.7 -": "19 ERR verdictd_safe_search=yes",
        b"20 good.example:443 192.0.2.8 -": "20 ERR",
    }
    said = answers(daemon.url, b"\n".join(table), "--on-error", "allow")
    assert [line.removesuffix(" verdictd=BLOCK") for line in said] == list(table.values())


def test_groups_and_server_names(daemon):
    lines = [
        "1 bad.example good.example:443 192.0.2.1 eve Chess,Teaching%20Staff -",
        f"2 bad.example good.example:443 192.0.2.1 eve - {quote('CN=Teaching Staff,DC=school')} -",
        "3 bad.example good.example:443 192.0.2.1 eve Chess -",
        "4 - good.example:443 192.0.2.1 - - -",
        "5 good.example/ good.example:443 192.0.2.1 - - -",
    ]
    said = answers(daemon.url, "\n".join(lines).encode(), "--groups", "--server-name")
    assert [line.split()[1] for line in said] == ["ERR", "ERR", "OK", "ERR", "OK"]


@pytest.mark.parametrize("line", ["{n} http://{host}.example/{n} 192.0.2.1 -\n", "{host}\n"])
def test_a_flood_is_answered_in_order(daemon, line):
    hosts = [
        ("a", "")[n % 3 == 0] if line.startswith("{host") else ("good", "bad")[n % 3 == 0]
        for n in range(40_000)
    ]
    said = answers(daemon.url, "".join(line.format(n=n, host=host) for n, host in enumerate(hosts)).encode())
    assert ["OK" in answer.split() for answer in said] == [n % 3 == 0 for n in range(40_000)]


@pytest.mark.parametrize(
    ("options", "result"), [((), "OK verdictd=unavailable"), (("--on-error", "allow"), "ERR")]
)
def test_without_a_daemon(options, result):
    lines, expected = b"1 a.example:443 -\n2 b.example:443 -\n", [f"1 {result}", f"2 {result}"]
    assert answers(f"http://127.0.0.1:{free_port()}", lines, "--timeout", "0.1", *options) == expected
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert (
            answers(f"127.0.0.1:{silent.getsockname()[1]}", lines, "--timeout", "0.1", *options) == expected
        )
    with Origin() as stranger:
        assert answers(f"http://127.0.0.1:{stranger.port}", lines, *options) == expected


def test_a_restart_between_two_requests_costs_neither(daemon):
    with helper(daemon.url, "--timeout", "2") as ask:
        assert ask("1 good.example:443 -") == "1 ERR"
        daemon.stop()
        daemon.start()
        assert ask("2 good.example:443 -") == "2 ERR"
        daemon.stop(signal.SIGKILL)
        eventually(lambda: ask("3 good.example:443 -") == "3 OK verdictd=unavailable")
        daemon.start()
        assert ask("4 good.example:443 -") == "4 ERR"


def test_a_start_may_take_longer_than_the_time_out(daemon):
    with helper(daemon.url, "--timeout", "1") as ask, ThreadPoolExecutor() as pool:
        assert ask("1 good.example:443 -") == "1 ERR"
        daemon.stop()
        daemon.launch()
        eventually(lambda: is_listening(daemon.port))
        daemon.process.send_signal(signal.SIGSTOP)
        try:
            assert "Serving policy" not in daemon.log
            answer = pool.submit(ask, "2 good.example:443 -")
            assert not wait([answer], 1.5).done
        finally:
            daemon.process.send_signal(signal.SIGCONT)
        assert answer.result() == "2 ERR"


def test_requests_do_not_each_wait_for_a_hung_daemon():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        with helper(f"127.0.0.1:{silent.getsockname()[1]}", "--timeout", "1") as ask:
            assert {ask("good.example:443 -") for _ in range(20)} == {"OK verdictd=unavailable"}
        silent.setblocking(False)
        tries = 0
        with suppress(BlockingIOError):
            while True:
                silent.accept()[0].close()
                tries += 1
    assert 2 <= tries < 10


@pytest.mark.parametrize("url", ["ftp://a.example", "http://", "http://a.example:port", "http://a..example"])
def test_a_wrong_daemon_url_is_explained(url):
    done = verdictd("squid-helper", "--daemon", url)
    assert done.returncode == 1
    assert "--daemon must be a URL" in done.stderr


def test_it_stays_small():
    command = [sys.executable, "-X", "importtime", "-m", "verdictd", "squid-helper"]
    imported = subprocess.run(command, input="", capture_output=True, text=True, check=True).stderr
    assert "verdictd.squid_helper.helper" in imported
    assert not {"numpy", "aiohttp", "sqlalchemy"} & set(imported.split())
