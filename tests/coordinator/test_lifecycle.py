import os
import signal
import socket
import stat
import uuid

import psutil
import pytest

from tests.support.daemon import RULES_ONLY, fetch, verdictd
from tests.support.needs import eventually, is_listening


@pytest.mark.parametrize("abstract", [False, True])
def test_systemd_is_told_of_each_state(serve, tmp_path_factory, abstract):
    name = f"@{uuid.uuid4()}" if abstract else str(tmp_path_factory.mktemp("n") / "s")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(name.replace("@", "\0"))
        manager.settimeout(60)

        def expect(state):
            while state not in manager.recv(4096).decode().split("\n"):
                pass

        daemon = serve(env={"NOTIFY_SOCKET": name, "WATCHDOG_USEC": "3000000"})
        expect("READY=1")
        assert fetch(f"{daemon.url}/readyz").status == 200
        expect("WATCHDOG=1")
        daemon.process.send_signal(signal.SIGHUP)
        expect("RELOADING=1")
        expect("READY=1")
        daemon.process.terminate()
        expect("STOPPING=1")


@pytest.mark.parametrize("path", ["/v1/decide", "/v1/feedback"])
def test_sigterm_lets_a_begun_request_finish(serve, path):
    daemon, body = serve(), b'{"url": "a.example", "label": "benign"}'
    with socket.create_connection(("127.0.0.1", daemon.port)) as client:
        head = f"POST {path} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {daemon.token}\r\n"
        client.sendall(f"{head}Expect: 100-continue\r\nContent-Length: {len(body)}\r\n\r\n".encode())
        assert client.recv(4096).startswith(b"HTTP/1.1 100")
        daemon.process.terminate()
        eventually(lambda: not is_listening(daemon.port))
        client.sendall(body)
        assert client.recv(4096).startswith(b"HTTP/1.1 200")
    assert daemon.process.wait(60) == 0


def test_workers_count_exactly_and_the_dead_are_replaced(serve):
    daemon = serve(f"{RULES_ONLY}blacklist: [lure.example]", "--workers", 2)
    for _ in range(40):
        daemon.decide("lure.example")
    assert daemon.metric("verdictd_decisions_total", verdict="BLOCK", reason="blacklist") == 40
    for worker in psutil.Process(daemon.process.pid).children():
        worker.kill()
    eventually(lambda: daemon.log.count("starting another") == 2)
    assert {daemon.decide("lure.example")["verdict"] for _ in range(40)} == {"BLOCK"}
    assert daemon.metric("verdictd_decisions_total") == 80
    assert daemon.metric("verdictd_decision_duration_seconds_count") == 80
    assert daemon.metric("verdictd_worker_restarts_total") == 2
    eventually(lambda: daemon.metric("verdictd_workers") == 2)


def test_workers_do_not_outlive_a_killed_daemon(serve):
    daemon = serve("{}", "--workers", 2)
    daemon.stop(signal.SIGKILL)
    eventually(lambda: not is_listening(daemon.port))
    assert daemon.start().decide("printer")["reason"] == "local"


def test_a_daemon_takes_over_from_one_that_is_stopping(serve):
    daemon = serve()
    with socket.create_connection(("127.0.0.1", daemon.port)) as stalled:
        stalled.sendall(b"POST /v1/decide HTTP/1.1\r\nHost: x\r\nContent-Length: 99\r\n\r\n{")
        stopping = daemon.process
        stopping.terminate()
        assert daemon.start().decide("printer")["reason"] == "local"
    assert stopping.wait(60) == 0


def test_a_second_daemon_is_refused(serve, tmp_path):
    daemon = serve("{}", "--workers", 2)
    same_state = verdictd("serve", "--state", daemon.state, "--listen", "127.0.0.1:0")
    assert (same_state.returncode, "another verdictd is using" in same_state.stderr) == (1, True)
    variables = {"VERDICTD_LISTEN": f"127.0.0.1:{daemon.port}", "VERDICTD_WORKERS": "2"}
    same_port = verdictd("serve", "--state", tmp_path / "other", env=os.environ | variables)
    assert (same_port.returncode, "Address already in use" in same_port.stderr) == (1, True)


def test_the_state_is_private(serve):
    daemon = serve()
    daemon.post("/v1/feedback", {"url": "a.example", "label": "benign"})
    private = [daemon.state, *(daemon.state / name for name in ("token", "signing.key", "verdictd.db"))]
    assert [stat.S_IMODE(path.stat().st_mode) for path in private] == [0o700, 0o600, 0o600, 0o600]
    assert daemon.token not in daemon.log


def test_what_the_model_would_have_done_to_whitelisted_traffic(serve):
    daemon = serve(
        "thresholds: {block: 0}\nwhitelist: [a.example]\ngroups: [{clients: 192.0.2.1, " + RULES_ONLY + "}]"
    )
    for client in (None, *["192.0.2.1"] * 3):
        assert daemon.decide("a.example", client=client)["verdict"] == "ALLOW"
    assert daemon.metric("verdictd_whitelist_false_positive_rate") == 0.25


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--listen", "8470"), "--listen must be HOST:PORT"),
        (("--allow-from", "everyone"), "no IP address or range"),
        (("--policy", "gone.yaml"), "gone.yaml: no such file"),
        (("--model", "gone.safetensors"), "gone.safetensors"),
        (("--database", "mysql://x"), "--database must be"),
        (("--state", "/dev/null/x"), "Not a directory"),
    ],
)
def test_a_mistaken_option_gets_one_message(options, cause):
    done = verdictd("serve", *options)
    assert done.returncode == 1
    assert cause in done.stderr.splitlines()[-1]
