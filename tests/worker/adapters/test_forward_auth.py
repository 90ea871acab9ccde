"""The routes that proxies call, asked directly. Envoy's requests are built as its documentation describes."""

import socket
from urllib.parse import urlsplit

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from tests.support.daemon import fetch
from tests.support.needs import ROOT
from tests.support.school import School
from tests.support.web import Client, form_on
from verdictd.base.errors import UserError
from verdictd.urls.canonical import parse_url
from verdictd.worker.adapters.forward_auth import joined_url


@pytest.fixture(scope="module")
def school(tmp_path_factory):
    with School(tmp_path_factory.mktemp("school")) as running:
        yield running


def ask(school, route, url, client="192.0.2.1", more=None):
    parts = urlsplit(url)
    target, forwarded = (
        url.partition(parts.netloc)[2],
        {"X-Forwarded-Proto": parts.scheme, "X-Forwarded-For": client},
    )
    path, headers = {
        "nginx": ("", {"X-Original-URL": url, "X-Real-IP": client}),
        "forwarded": ("", {"X-Forwarded-Host": parts.netloc, "X-Forwarded-Uri": target, **forwarded}),
        "envoy": (target, {"Host": parts.netloc, **forwarded}),
    }[route]
    return Client(school.daemon.port, "127.0.0.1").get(
        f"http://daemon/v1/auth/{route}{path}", (more or {}) | headers
    )


ROUTES = pytest.mark.parametrize("route", ["nginx", "forwarded", "envoy"])


@ROUTES
@pytest.mark.parametrize(
    ("url", "verdict"),
    [
        ("https://good.example/a?b=c", "ALLOW"),
        ("http://good.example:8080/caf%E9", "ALLOW"),
        ("https://good.example/" + "a" * 60_000, "ALLOW"),
        ("https://good.example/" + "a" * 70_000, "BLOCK"),
        ("https://bad.example/" + "a" * 60_000, "BLOCK"),
        ("https://good.example//x/../private", "BLOCK"),
        ("https://iffy.example/", "WARN"),
        ("https://good.example\\.bad.example/", "BLOCK"),
        ("https://good.example/a#/../private", "BLOCK"),
    ],
    ids=lambda value: value[:40],
)
def test_verdicts(school, route, url, verdict):
    reply = ask(school, route, url)
    assert (reply.status, reply.headers["X-Verdict"]) == (200 if verdict == "ALLOW" else 403, verdict)
    assert bool(reply.body) == (verdict != "ALLOW" and route != "nginx")


@pytest.mark.parametrize("route", ["nginx", "forwarded"])
def test_no_url_is_a_block(school, route):
    reply = fetch(f"{school.daemon.url}/v1/auth/{route}?url=http://good.example/")
    assert (reply.status, reply.headers["X-Verdict"]) == (403, "BLOCK")


@ROUTES
def test_other_routes_headers_are_ignored(school, route):
    claims = {
        "X-Original-URL": "http://good.example/",
        "X-Real-IP": "127.0.1.1",
        "X-Forwarded-For": "127.0.1.1",
    }
    claims |= {"X-Forwarded-Host": "good.example", "X-Forwarded-Uri": "/", "Host": "good.example"}
    assert ask(school, route, "http://staff.example/", "127.0.1.1").status == 200
    assert ask(school, route, "http://staff.example/", more=claims).status == 403


@pytest.mark.parametrize("route", ["forwarded", "envoy"])
def test_only_the_last_hop_is_believed(school, route):
    assert ask(school, route, "http://staff.example/", "127.0.1.1, 192.0.2.1").status == 403
    assert ask(school, route, "http://staff.example/", "192.0.2.1,127.0.1.1").status == 200


def test_a_header_sent_twice_is_refused(school):
    with socket.create_connection(("127.0.0.1", school.daemon.port)) as link:
        link.sendall(
            b"GET /v1/auth/nginx HTTP/1.0\r\n" + b"X-Original-URL: http://good.example/\r\n" * 2 + b"\r\n"
        )
        assert b" 403 " in link.recv(4096)


@pytest.mark.parametrize(
    "path", ["/../../../metrics", "/%2e%2e/%2e%2e/decide?url=a.example", "/../nginx", "//"]
)
def test_an_envoy_path_reaches_no_other_route(school, path):
    assert ask(school, "envoy", f"http://bad.example{path}").headers["X-Verdict"] == "BLOCK"


@pytest.mark.parametrize("method", ["GET", "HEAD", "POST", "PUT", "DELETE", "OPTIONS"])
def test_the_request_that_the_envoy_file_asks_for(school, method):
    config = yaml.safe_load((ROOT / "integrations/envoy/envoy.yaml").read_text())
    manager = config["static_resources"]["listeners"][0]["filter_chains"][0]["filters"][0]["typed_config"]
    check = manager["http_filters"][0]["typed_config"]
    assert manager["use_remote_address"]
    assert not check["failure_mode_allow"]
    offered = {"x-forwarded-for": "127.0.1.1", "x-forwarded-proto": "https"}
    sent = {rule["exact"]: offered[rule["exact"]] for rule in check["allowed_headers"]["patterns"]}
    url = f"{school.daemon.url}{check['http_service']['path_prefix']}/a?b"
    for host, status in (("staff.example", 200), ("bad.example", 403)):
        assert fetch(url, None, {"Host": host, "Content-Length": "0", **sent}, method).status == status


def test_a_relayed_page_sends_its_form_back_through_the_proxy(school):
    assert form_on(ask(school, "envoy", "https://iffy.example/"), "continue")[0] == "/.verdictd/continue"


def test_the_squid_route_is_not_for_a_proxys_clients(school):
    url, line = f"{school.daemon.url}/v1/auth/squid", f"1 {school.pages} 192.0.2.1\n".encode()
    assert "verdictd_visitor=" in fetch(url, line).text
    assert fetch(url, line, {"Via": "1.1 squid"}).status == 403
    assert fetch(url).status == 405
    assert fetch(url, b"\n" * 10_001).status == 413


@given(st.text("ab.:/\\?#@, \t", max_size=12), st.text("ab./\\?#@%2e", max_size=12))
def test_the_host_that_is_judged_is_the_host_that_was_sent(host, target):
    try:
        url = parse_url(joined_url("http", host, target))
    except UserError:
        return
    assert url.host == host.partition(":")[0].rstrip(".")
