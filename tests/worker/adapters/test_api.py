import gzip
import http.client
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import urlencode

import orjson
import pytest

from tests.support.daemon import RULES_ONLY, RunningDaemon, fetch, verdictd

POLICY = f"""{RULES_ONLY}
whitelist: [school.example]
blacklist: [{{entry: lure.example, category: phishing}}]
groups:
  - {{name: kids, clients: [192.0.2.0/24, "user:pupil7", "group:pupils"], default: block}}
  - {{name: trial, clients: [198.51.100.1], mode: monitor}}
"""


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    running = RunningDaemon(tmp_path_factory.mktemp("daemon"), POLICY).start()
    yield running
    assert running.stop() == 0
    assert "Traceback" not in running.log
    assert ".example" not in running.log


def test_a_decision(daemon):
    decision = daemon.decide("https://lure.example/a?b")
    scores = decision.pop("scores")
    assert list(scores) == ["phishing", "malware", "adult", "gambling"]
    assert all(0 <= score < 1 for score in scores.values())
    assert all(decision.pop(key) for key in ("id", "model", "policy"))
    assert decision == {
        "verdict": "BLOCK",
        "category": "phishing",
        "score": scores["phishing"],
        "reason": "blacklist",
        "rule": "lure.example",
        "group": "default",
        "url": "https://lure.example/a?b",
    }


def test_a_monitor_mode_allows_and_says_what_it_held_back(daemon):
    decision = daemon.decide("lure.example", client="198.51.100.1")
    assert (decision["verdict"], decision["category"]) == ("ALLOW", None)
    assert decision["unenforced"] == {"verdict": "BLOCK", "category": "phishing"}


def test_scheme_port_and_query_do_not_move_a_score(daemon):
    urls = "site.example:443", "https://site.example/", "http://site.example/?q=casino", "site.example"
    assert len({str(daemon.decide(url)["scores"]) for url in urls}) == 1


@pytest.mark.parametrize(
    "asker", [{"client": "192.0.2.9"}, {"user": "SCHOOL\\Pupil7"}, {"groups": ["Pupils"]}]
)
def test_get_post_batch_and_check_agree(daemon, asker):
    fields = {"url": "https://other.example/a b?c=d&e", **asker}
    [(option, value)] = asker.items()
    options = ("--group", value[0]) if option == "groups" else (f"--{option}", value)
    answers = [
        daemon.decide(**fields),
        daemon.get(f"/v1/decide?{urlencode(fields, doseq=True)}").json(),
        daemon.post("/v1/decide/batch", {"requests": [fields]}).json()["decisions"][0],
        orjson.loads(verdictd("check", "--json", "--policy", daemon.policy, *options, fields["url"]).stdout),
    ]
    assert len({answer.pop("id") for answer in answers}) == 4
    assert answers == [answers[0]] * 4
    assert (answers[0]["group"], answers[0]["reason"]) == ("kids", "default")


def test_a_bad_item_gets_its_error_in_place(daemon):
    items = [{"url": "lure.example"}, {"url": "no url"}, 7, {"url": "a.example", "client": 7}] * 2500
    decisions = daemon.post("/v1/decide/batch", {"requests": items}).json()["decisions"]
    expected = ["BLOCK", "not a URL: 'no url'", "`url` must be given, as text", "`client` must be text"]
    assert [each.get("verdict") or each["error"] for each in decisions] == expected * 2500
    assert daemon.post("/v1/decide/batch", {"requests": []}).json() == {"decisions": []}


def test_concurrent_requests_each_get_their_own_answer(daemon):
    urls = [f"{number}.{'lure' if number % 3 else 'school'}.example" for number in range(200)]
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(daemon.decide, urls))
    assert [(a["url"], a["verdict"] == "BLOCK") for a in answers] == [(url, "lure" in url) for url in urls]


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/v1/decide", b"{", 400, "not valid JSON"),
        ("/v1/decide", b'{"url": "\\ud800"}', 400, "not valid JSON"),
        ("/v1/decide", [], 400, "`url` must be given"),
        ("/v1/decide", None, 400, "`url` must be given"),
        ("/v1/decide", {"url": "two words"}, 400, "not a URL"),
        ("/v1/decide?url=%ff%00", None, 400, "not a URL"),
        ("/v1/decide", {"url": "a.example/" + "a" * 65536}, 413, "64 KiB"),
        ("/v1/decide?url=a.example/" + "%61" * 65536, None, 413, "64 KiB"),
        ("/v1/decide?url=a.example/" + "a" * 300_000, None, 414, "64 KiB"),
        ("/v1/decide/batch", [{"url": "a.example"}], 400, "the body must be"),
        ("/v1/decide/batch", {"requests": [{"url": "a"}] * 10_001}, 413, "10,000 items"),
        ("/v1/decide/batch", {"requests": [[]] * 2_000_000}, 413, "10,000 items"),
        ("/v1/decide/batch", None, 405, "takes POST"),
        ("/v1/nothing", None, 404, "Not Found"),
    ],
    ids=range(14),
)
def test_errors_are_json_with_a_fitting_status(daemon, path, body, status, cause):
    reply = daemon.post(path, body)
    assert (reply.status, list(reply.json())) == (status, ["error"])
    assert cause in reply.json()["error"]


def test_the_longest_url_is_decided(daemon):
    url = "https://lure.example/".ljust(65536, "%")
    assert daemon.get(f"/v1/decide?{urlencode({'url': url})}").json()["verdict"] == "BLOCK"


def test_a_compressed_body_is_never_unpacked(daemon):
    for path in ("/v1/decide", "/v1/feedback"):
        headers = {"Content-Encoding": "gzip", "Authorization": f"Bearer {daemon.token}"}
        assert daemon.post(path, gzip.compress(b" " * 2**20), headers).status == 400


@pytest.mark.parametrize("path", ["/v1/decide/batch", "/v1/feedback"])
def test_a_body_past_the_limit_is_refused(daemon, path):
    token = {"Authorization": f"Bearer {daemon.token}"}
    for body, headers in ((None, {"Content-Length": str(2**24 + 1)}), (iter([b" " * 2**20] * 17), {})):
        connection = http.client.HTTPConnection("127.0.0.1", daemon.port)
        connection.request("POST", path, body, token | headers)
        reply = connection.getresponse()
        assert (reply.status, b"16 MiB" in reply.read()) == (413, True)
        connection.close()


def test_a_client_that_expects_100_gets_it(daemon):
    with socket.create_connection(("127.0.0.1", daemon.port)) as client:
        client.sendall(
            b"POST /v1/decide HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\nContent-Length: 11\r\n\r\n"
        )
        assert client.recv(4096).startswith(b"HTTP/1.1 100")
        client.sendall(b'{"url":"a"}')
        assert client.recv(4096).startswith(b"HTTP/1.1 200")


def test_what_is_no_http_leaves_no_trace_in_the_log(daemon):
    with socket.create_connection(("127.0.0.1", daemon.port)) as client:
        client.sendall(b"GET /?url=secret.example\x01 HTTP/9\r\n\r\n")
        assert b" 400 " in client.recv(4096)


@pytest.mark.parametrize("path", ["/healthz", "/readyz", "/metrics", "/openapi.json"])
def test_open_routes_need_no_token(daemon, path):
    assert fetch(daemon.url + path).status == 200


@pytest.mark.parametrize(
    ("version", "asked", "stays_open"),
    [("1.1", "", True), ("1.1", "close", False), ("1.0", "", False), ("1.0", "keep-alive", True)],
)
def test_a_connection_stays_open_as_asked(daemon, version, asked, stays_open):
    request = f"GET /v1/decide?url=printer HTTP/{version}\r\nHost: x\r\nConnection: {asked}\r\n\r\n".encode()
    with socket.create_connection(("127.0.0.1", daemon.port)) as client:
        for _ in range(1 + stays_open):
            client.sendall(request)
            with closing(http.client.HTTPResponse(client)) as reply:
                reply.begin()
                assert (reply.will_close, reply.headers.get_content_type()) == (
                    not stays_open,
                    "application/json",
                )
                assert orjson.loads(reply.read())["reason"] == "local"
        assert stays_open or client.recv(1) == b""
