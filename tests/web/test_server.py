"""Strangers, and clients that are slow, stalled or too many."""

import json
import resource
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress

import psutil
import pytest

from tests.support.daemon import VERDICTD, fetch
from tests.support.needs import eventually, program


def stalled(stack, daemon, count, data):
    clients = [
        stack.enter_context(socket.create_connection(("127.0.0.1", daemon.port))) for _ in range(count)
    ]
    for client in clients:
        with suppress(ConnectionError):
            client.sendall(data)
    return clients


def is_well(daemon):
    return fetch(f"{daemon.url}/healthz").status == 200 and daemon.decide("printer")["verdict"] == "ALLOW"


def worker_memory(daemon):
    [worker] = psutil.Process(daemon.process.pid).children()
    return worker.memory_info().rss


def test_more_stalled_clients_than_descriptors(serve):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (500, limits[1]))
    try:
        daemon = serve()
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    with ExitStack() as stack:
        for _ in range(7):
            stalled(stack, daemon, 100, b"GET /v1/decide?url=a")
            assert is_well(daemon)


def test_endless_heads_hold_little_memory(serve):
    daemon = serve()
    before = worker_memory(daemon)
    head = b"GET /healthz HTTP/1.1\r\n" + b"X-Padding: %s\r\n" % (b"x" * 100_000) * 100
    with ExitStack() as stack:
        stalled(stack, daemon, 60, head)
        assert is_well(daemon)
        assert worker_memory(daemon) - before < 150 * 2**20


def test_too_many_large_bodies_are_refused_and_small_ones_go_on(serve):
    daemon = serve()
    before = worker_memory(daemon)
    head = b"POST /v1/decide/batch HTTP/1.1\r\nHost: x\r\nContent-Length: 16000000\r\n\r\n"
    with ExitStack() as stack:
        clients = stalled(stack, daemon, 100, head + b" " * 50_000)
        eventually(lambda: daemon.metric("verdictd_refused_requests_total", cause="overload") == 32)
        refusal = clients[-1].recv(4096)
        assert refusal.startswith(b"HTTP/1.1 503")
        assert b"Retry-After" in refusal
        assert is_well(daemon)
        assert daemon.post("/v1/decide/batch", {"requests": [{"url": "printer"}] * 100}).status == 200
        assert worker_memory(daemon) - before < 150 * 2**20
    # Until the worker has seen those clients go, they still fill its line.
    [worker] = psutil.Process(daemon.process.pid).children()
    eventually(lambda: not any(each.raddr for each in worker.net_connections("tcp")))
    assert daemon.post("/v1/decide/batch", {"requests": [{"url": "printer"}] * 10_000}).status == 200


IN_A_NETWORK_OF_ITS_OWN = """
import http.client, json, subprocess, sys
ip, *serve = sys.argv[1:]
subprocess.run([ip, "link", "set", "lo", "up"], check=True)
for address in ("192.0.2.1", "198.51.100.1"):
    subprocess.run([ip, "address", "add", address, "dev", "lo"], check=True)
daemon = subprocess.Popen(serve, stderr=subprocess.PIPE, text=True)
next(line for line in daemon.stderr if "Listening" in line)
def status(peer, path):
    connection = http.client.HTTPConnection("127.0.0.1", 8470, source_address=(peer, 0))
    if path == "POST":
        body = b'{"url":"printer"}'
        connection.send(b"POST /v1/decide HTTP/1.1\\r\\nHost: x\\r\\nContent-Length: 17\\r\\n\\r\\n" + body)
        return int(connection.sock.recv(4096).split()[1])
    connection.request("GET", path, headers={"X-Forwarded-For": "127.0.0.1", "X-Real-IP": "127.0.0.1"})
    return connection.getresponse().status
paths = "POST", "/v1/decide?url=printer", "/metrics", "/healthz", "/v1/quality"
peers = "127.0.0.2", "192.0.2.1", "198.51.100.1"
print(json.dumps([[status(peer, path) for path in paths] for peer in peers]))
daemon.terminate()
daemon.wait()
"""


def test_only_loopback_and_allowed_peers_are_answered():
    unshare = [program("unshare"), "--map-root-user", "--net"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("this machine allows no network namespace")
    serve = [VERDICTD, "serve", "--listen", "0.0.0.0:8470", "--allow-from", "192.0.2.0/24"]
    command = [*unshare, sys.executable, "-c", IN_A_NETWORK_OF_ITS_OWN, program("ip"), *serve]
    statuses = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert statuses == [[200, 200, 200, 200, 401]] * 2 + [[403] * 5]
