"""However requests are cut into reads, every route gives the same answers, in order."""

import http.client
import socket
import time
from itertools import pairwise

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.daemon import RULES_ONLY, RunningDaemon


def post(body, extra="", path="/v1/decide"):
    return f"POST {path} HTTP/1.1\r\nHost: x\r\n{extra}Content-Length: {len(body)}\r\n\r\n{body}".encode()


CHUNKED = (
    b'POST /v1/decide HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\nb\r\n{"url":"c"}\r\n0\r\n\r\n'
)
UPGRADE = "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AA\r\n"
LURE = b"X-Original-URL: http://lure.example/\r\n"
REQUESTS = {
    post('{"url":"lure.example"}'): (200, "blacklist"),
    post('{"url":"same-length1"}'): (200, "local"),
    post('{"url":"printer"}', "X-Other: 1\r\n"): (200, "local"),
    post('{"url":"printer"}', UPGRADE): (200, "local"),
    post('{"url":"no url"}'): (400, "not a URL: 'no url'"),
    post('{"url":7}'): (400, "`url` must be given, as text"),
    post('\r\n\r\n{"url":"b"}'): (200, "local"),
    CHUNKED: (200, "local"),
    CHUNKED[:-2] + LURE + b"\r\n": (200, "local"),
    b"GET /v1/decide?url=lure.example HTTP/1.1\r\nHost: x\r\n\r\n": (200, "blacklist"),
    b"GET http://x/v1/decide?url=printer HTTP/1.0\r\nConnection: keep-alive\r\n\r\n": (200, "local"),
    post('{"requests":[{"url":"lure.example"},{"url":"b"}]}', path="/v1/decide/batch"): (200, "blacklist"),
    post("7 lure.example:443 -\n", path="/v1/auth/squid"): (200, "7 OK verdictd=BLOCK\n"),
    CHUNKED.replace(b"decide", b"auth/squid").replace(b'{"url":"c"}', b"1 a -\n2 b -"): (
        200,
        "1 ERR\n2 ERR\n",
    ),
    b"GET /v1/auth/nginx HTTP/1.1\r\nHost: x\r\n%s\r\n" % LURE: (403, "BLOCK"),
    b"GET /v1/auth/nginx HTTP/1.1\r\nHost: x\r\nx-original-url: a.example \r\n\r\n": (200, "ALLOW"),
    post(
        "GET / HTTP/1.1\r\n\r\n",
        "X-Forwarded-Host: lure.example\r\nX-Forwarded-Uri: /\r\n",
        "/v1/auth/forwarded",
    ): (403, "BLOCK"),
    post("unread", path="/v1/auth/envoy/a"): (200, "ALLOW"),
    post("[]", path="/v1/nothing"): (404, "404: Not Found"),
}


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    running = RunningDaemon(
        tmp_path_factory.mktemp("daemon"), f"{RULES_ONLY}blacklist: [lure.example]"
    ).start()
    yield running
    running.stop()
    assert "Traceback" not in running.log


def read_reply(stream):
    status = int(stream.readline().split()[1])
    headers = http.client.parse_headers(stream)
    body = stream.read(int(headers["Content-Length"]))
    if headers.get_content_type() != "application/json":
        return status, headers["X-Verdict"] or body.decode()
    [answer, *_] = orjson.loads(body).get("decisions") or [orjson.loads(body)]
    return status, answer.get("reason") or answer["error"]


@settings(max_examples=150)
@given(st.lists(st.sampled_from(list(REQUESTS)), min_size=1, max_size=5), st.data())
def test_any_cutting_of_any_requests(daemon, requests, data):
    sent = b"".join(requests)
    ends = [len(b"".join(requests[:count])) for count in range(len(requests))]
    cuts = {
        *ends[: data.draw(st.integers(1, len(ends)))],
        *data.draw(st.sets(st.integers(0, len(sent)), max_size=2)),
    }
    with socket.create_connection(("127.0.0.1", daemon.port)) as client, client.makefile("rb") as stream:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for start, end in pairwise(sorted({*cuts, len(sent)})):
            client.sendall(sent[start:end])
            time.sleep(0.002)
        assert [read_reply(stream) for _ in requests] == [REQUESTS[request] for request in requests]


@pytest.mark.parametrize(
    "header",
    [
        "Content-Length: 3",
        "Transfer-Encoding: chunked",
        "Bad Name: 1",
        "Host: y",
        "A: 1\r\n folded",
        "A: 1\nB: 2",
    ],
)
def test_a_head_that_could_be_read_in_two_ways_is_refused(daemon, header):
    with socket.create_connection(("127.0.0.1", daemon.port)) as client, client.makefile("rb") as stream:
        client.sendall(post('{"url":"printer"}', f"{header}\r\n"))
        assert read_reply(stream) == (400, "Bad Request")


def test_known_and_new_heads_count_and_close_alike(daemon):
    before = daemon.metric("verdictd_decisions_total")
    with socket.create_connection(("127.0.0.1", daemon.port)) as client, client.makefile("rb") as stream:
        for extra in ("", "", "Connection: close\r\n"):
            client.sendall(post('{"url":"printer"}', extra))
            assert read_reply(stream) == (200, "local")
        assert stream.read() == b""
    assert daemon.metric("verdictd_decisions_total") == before + 3
