import json
import os
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from tests.support.daemon import verdictd
from tests.support.labelled import write_rows
from tests.support.needs import free_port


def rows(count, path=""):
    return [(f"site{number}.example/{path}", "benign") for number in range(count)]


@pytest.fixture
def scripted(monkeypatch):
    """A stand-in for a daemon. It gives its `refusals` in turn, None meaning success, and notes the rest."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            refusal = server.refusals.pop(0) if server.refusals else None
            status, answer = refusal or (200, {"accepted": len(json.loads(body))})
            server.taken += [] if refusal else [(answer["accepted"], len(body))]
            self.send_response(status)
            self.send_header("Retry-After", "1")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    monkeypatch.setenv("VERDICTD_TOKEN", "secret")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.refusals, server.taken = [], []
        monkeypatch.setenv("VERDICTD_DAEMON", f"http://127.0.0.1:{server.server_port}")
        Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.shutdown()


def test_labels_reach_a_daemon_past_any_proxy_variable(tmp_path, serve):
    daemon = serve(
        "thresholds: {block: 1, warn: 1}\nblacklist: [{entry: spins.example, category: gambling}]\n"
    )
    served = daemon.decide("https://spins.example/?a=1")
    text = f"Decision id;URL;Label\n{served['id']};{served['url']};Gambling\n;missed.example;gambling\n"
    given = "feedback", "-", "--daemon", daemon.url, "--state", daemon.state
    proxied = {**os.environ, "http_proxy": f"http://127.0.0.1:{free_port()}", "no_proxy": "", "NO_PROXY": ""}
    assert verdictd(*given, stdin=text, env=proxied).stdout == "The daemon accepted 2 labels.\n"
    assert (
        daemon.metric("verdictd_recall", category="gambling", level="block", window="1h", source="feedback")
        == 0.5
    )

    forged = verdictd(*given, stdin=f"{text}\n{served['id']};other.example;benign\n")
    assert "-:5: the id is not one that this daemon gave" in forged.stderr
    many = write_rows(tmp_path / "a.csv", rows(10_000, "x" * 200))
    stranger = verdictd("feedback", many, *given[2:], env={**os.environ, "VERDICTD_TOKEN": "wrong"})
    assert "refused the token" in stranger.stderr


def test_chunks_keep_to_both_limits(tmp_path, scripted):
    verdictd("feedback", write_rows(tmp_path / "a.csv", rows(20_001)))
    verdictd("feedback", write_rows(tmp_path / "a.csv", rows(300, "x" * 60_000)))
    assert [count for count, _ in scripted.taken] == [10_000, 10_000, 1, 279, 21]
    assert max(size for _, size in scripted.taken) <= 16 * 2**20


def test_a_mistake_in_the_last_row_sends_nothing(tmp_path, scripted):
    done = verdictd("feedback", write_rows(tmp_path / "a.csv", [*rows(10_001), ("a.example", "spam")]))
    assert (done.returncode, scripted.taken) == (1, [])
    assert "a.csv:10003: 'spam' is no label" in done.stderr


def test_row_numbers_are_no_ids(scripted):
    text = "id,url,label\n1,a.example,benign\n"
    assert "add --ignore-ids" in verdictd("feedback", "-", stdin=text).stderr
    assert verdictd("feedback", "-", "--ignore-ids", stdin=text).stdout == "The daemon accepted 1 label.\n"


def test_a_published_list_may_number_its_rows(scripted):
    text = '# id,url,url_status\n"3141592","http://a.example/x.exe","online"\n'
    assert verdictd("feedback", "--list", "malware=-", stdin=text).stdout == "The daemon accepted 1 label.\n"


def test_a_busy_daemon_is_waited_for_but_not_for_ever(tmp_path, scripted):
    path, busy = write_rows(tmp_path / "a.csv", rows(10_001)), (503, {"error": "the database is unavailable"})
    scripted.refusals += [None, busy]
    assert verdictd("feedback", path).stdout == "The daemon accepted 10,001 labels.\n"
    scripted.refusals += [None, busy]
    done = verdictd("feedback", path, "--patience", 0)
    assert "unavailable. The 10,000 labels above line 10002 were accepted" in done.stderr


def test_with_no_daemon_or_token(tmp_path, monkeypatch):
    given = "feedback", write_rows(tmp_path / "a.csv", rows(1)), "--daemon", f"127.0.0.1:{free_port()}"
    assert "set VERDICTD_TOKEN" in verdictd(*given).stderr
    assert verdictd(*given, "--dry-run").returncode == 0
    monkeypatch.setenv("VERDICTD_TOKEN", "secret")
    assert "Connection refused. No label was accepted" in verdictd(*given).stderr
    assert "--daemon must be a URL" in verdictd(*given[:3], "ftp://127.0.0.1").stderr
