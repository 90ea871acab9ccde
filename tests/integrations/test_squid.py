"""The shipped Squid files in a real Squid."""

import base64
import functools
import os
import re
import select
import signal
import socket
import ssl
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed, wait
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import unquote

import psutil
import pytest

from tests.support.needs import eventually
from tests.support.school import POLICY, School
from tests.support.web import Origin, form_on

EVERY_FILE = ["squid.conf", "squid-peek.conf", "squid-bump.conf"]
#: The files as they were released, which an upgrade leaves in /etc/squid.
RELEASED = Path(__file__).with_name("squid-0.1.0")


@pytest.fixture(scope="module")
def school(tmp_path_factory):
    with School(tmp_path_factory.mktemp("school")) as running:
        yield running


@pytest.fixture(scope="module")
def squids(school):
    """Each file is started when it is first wanted."""
    with ExitStack() as stack:
        yield functools.cache(lambda name: stack.enter_context(school.squid(name)))


@pytest.fixture(params=EVERY_FILE)
def squid(request, squids):
    return squids(request.param)


def test_allows_and_blocks(school, squid):
    pupil = school.client(squid)
    assert pupil.get(school.http("good.example", "/a%20b?x=1+2&y=%25")).json()["path"] == "/a%20b?x=1+2&y=%25"
    assert pupil.get(school.https("good.example")).json()["origin"] == "secure"
    school.origin.asked.clear()
    page = pupil.visit(school.http("bad.example", "/x?a=1&b=2"))
    assert (page.status, page.headers["X-Verdict"]) == (403, "BLOCK")
    assert "betting" in page.text
    assert not form_on(page, "continue")
    assert pupil.visit(school.http("good.example", "/a/../%50rivate/x")).status == 403
    assert school.origin.asked == []


def test_continuing_opens_one_site_for_one_client_at_once(school, squid):
    pupil, other = school.client(squid), school.client(squid)
    url = school.http("iffy.example", "/a%2Fb/?q=1&r=%26")
    page = pupil.visit(url)
    assert page.headers["X-Verdict"] == "WARN"
    assert other.submit(page, "continue").status == 403
    assert pupil.submit(page, "continue").headers["Location"] == url
    assert pupil.get(url).json()["path"] == "/a%2Fb/?q=1&r=%26"
    assert pupil.get(school.https("iffy.example")).status == 200
    assert pupil.visit(school.http("unsure.example")).status == 403
    assert pupil.visit(school.http("iffy.example", "/worst")).headers["X-Verdict"] == "BLOCK"
    assert other.visit(url).status == 403


def test_a_refused_tunnel_is_no_dead_end(school, squids):
    pupil, other = (school.client(squids("squid.conf")) for _ in range(2))
    assert pupil.get(school.https("bad.example")).status == 403
    assert pupil.get(school.https("iffy.example")).status == 403
    forged = {"X-Forwarded-For": pupil.address, "X-Verdictd-Visitor": "x"}
    assert "iffy" not in other.visit(school.pages, headers=forged).text
    page = pupil.visit(school.pages)
    assert "iffy.example" in page.text
    assert pupil.submit(page, "continue").headers["Location"] == school.https("iffy.example")
    assert pupil.get(school.https("iffy.example")).status == 200
    assert "iffy" not in pupil.visit(school.pages).text


def test_a_tunnel_may_be_let_through_unseen(school, squids):
    teacher = school.client(squids("squid.conf"), "127.0.1.1")
    before = school.daemon.metric("verdictd_unseen_warnings_total")
    assert teacher.get(school.https("iffy.example")).status == 200
    assert teacher.get(school.https("bad.example")).status == 403
    assert teacher.visit(school.http("iffy.example")).headers["X-Verdict"] == "WARN"
    assert school.daemon.metric("verdictd_unseen_warnings_total") == before + 1


@pytest.mark.parametrize("name", EVERY_FILE[1:])
def test_https_gets_pages_where_the_authority_is_trusted(school, squids, name):
    pupil = school.client(squids(name))
    assert pupil.visit(school.https("bad.example")).headers["X-Verdict"] == "BLOCK"
    page = pupil.visit(school.https("iffy.example"))
    assert pupil.get(pupil.submit(page, "continue").headers["Location"]).json()["origin"] == "secure"


def test_inspection_judges_each_request(school, squids):
    pupil = school.client(squids("squid-bump.conf"))
    assert pupil.visit(school.https("good.example", "/private")).status == 403
    assert pupil.visit(school.https("bad.example", "/help")).status == 200
    assert pupil.get(school.https("good.example"), {"Host": "bad.example"}).status == 302
    assert pupil.get(school.https("good.example"), {"Host": f"127.0.0.1:{school.daemon.port}"}).status == 403
    assert "Via" in dict(pupil.get(school.https("good.example")).json()["headers"])
    assert "Via" not in dict(pupil.get(school.https("bank.example")).json()["headers"])


@pytest.mark.parametrize("greeting", [b"GET / HTTP/1.0\r\n\r\n", b"SSH-2.0-x\r\n\r\n"])
def test_a_tunnel_that_awaits_inspection_carries_nothing_but_tls(school, greeting):
    with socket.create_server(("127.0.0.1", 0)) as hidden:
        port = hidden.getsockname()[1]
        with (
            school.squid(
                "squid-bump.conf", {"acl Safe_ports": f"acl SSL_ports port {port}\nacl Safe_ports"}
            ) as squid,
            socket.create_connection(("127.0.0.1", squid.port), 10) as link,
        ):
            link.sendall(b"CONNECT bad.example:%d HTTP/1.1\r\n\r\n" % port)
            assert b" 200 " in link.recv(4096)
            link.sendall(greeting)
            with suppress(ConnectionResetError):
                link.recv(4096)
            assert select.select([hidden], [], [], 0)[0] == []


@pytest.mark.parametrize("name", EVERY_FILE[1:])
def test_the_server_name_is_judged_too(school, squids, name):
    pupil, url = school.client(squids(name)), school.https("bank.example")
    before = school.daemon.metric("verdictd_decisions_total")
    assert pupil.get(url).status == 200
    assert school.daemon.metric("verdictd_decisions_total") == before + 1
    assert pupil.get(url, server_name="good.example").status == 200
    for hidden in ("bad.example", "iffy.example"):
        with pytest.raises((ssl.SSLEOFError, ConnectionResetError)):
            pupil.get(url, server_name=hidden)


def test_the_api_and_tunnels_to_the_pages_are_denied(school, squid):
    pupil = school.client(squid, "127.0.1.1")
    for host in ("127.0.0.1", "good.example"):
        assert pupil.get(f"http://{host}:{school.daemon.port}/healthz").status == 403
    for port in (school.daemon.port, school.pages_port):
        with socket.create_connection(("127.0.0.1", squid.port), 10) as link:
            link.sendall(b"CONNECT 127.0.0.1:%d HTTP/1.1\r\n\r\n" % port)
            if b" 200 " in link.recv(4096):  # a Squid that looks at TLS tells its refusal inside the tunnel
                link.sendall(b"GET / HTTP/1.0\r\n\r\n")
                assert b"aiohttp" not in link.recv(4096)


@pytest.mark.parametrize("name", EVERY_FILE)
def test_other_services_on_loopback_are_closed(school, name, monkeypatch):
    for host, address in {"four": "127.0.0.1", "six": "::1", "zero": "0.0.0.0"}.items():
        monkeypatch.setitem(school.hosts, f"{host}.good.example", address)
    hosts = ["127.0.0.1", "127.0.0.9", "127.1", "2130706433", "0.0.0.0", "[::1]", "[::]"]
    hosts += ["[::ffff:127.0.0.1]", "four.good.example", "six.good.example", "zero.good.example"]
    with ExitStack() as stack:
        service = stack.enter_context(Origin("private"))
        others = [
            stack.enter_context(socket.create_server((address, service.port), family=family))
            for address, family in [("127.0.0.9", socket.AF_INET), ("::1", socket.AF_INET6)]
        ]
        tunnels = {"acl Safe_ports": f"acl SSL_ports port {service.port}\nacl Safe_ports"}
        squid = stack.enter_context(school.squid(name, tunnels))
        pupil = school.client(squid, "127.0.1.1")
        for host in hosts:
            assert pupil.get(f"http://{host}:{service.port}/").status in (302, 403), host
            with socket.create_connection(("127.0.0.1", squid.port), 10) as link:
                link.sendall(f"CONNECT {host}:{service.port} HTTP/1.1\r\n\r\n".encode())
                if b" 200 " in link.recv(4096):
                    link.sendall(b"GET / HTTP/1.0\r\n\r\n")
                    with suppress(ConnectionResetError):
                        link.recv(4096)
        if name != "squid.conf":
            assert pupil.get(f"https://good.example:{service.port}/").status == 403
            pupil.get(
                f"https://six.good.example:{service.port}/", {"Host": f"good.example:{school.secure.port}"}
            )
        assert (service.asked, select.select(others, [], [], 0)[0]) == ([], [])
        assert pupil.get(school.pages).status == 200


@pytest.mark.parametrize("name", EVERY_FILE)
def test_the_released_files_still_refuse(school, name):
    with school.squid(RELEASED / name) as squid:
        pupil = school.client(squid)
        for make_url in (school.http, school.https):
            assert pupil.get(make_url("good.example")).status == 200
            for host in ("bad.example", "iffy.example"):
                assert pupil.visit(make_url(host)).status == 403
        assert pupil.visit(school.http("bad.example")).headers["X-Verdict"] == "BLOCK"
        assert "iffy.example" in pupil.visit(school.pages).text


def test_no_note_has_a_name_that_squid_6_warns_of(school):
    with school.squid(
        "squid.conf",
        {"coredump_dir": "logformat notes %note\naccess_log stdio:notes.log notes\ncoredump_dir"},
    ) as squid:
        junior = school.client(squid, "127.0.1.2")
        junior.get(school.http("good.example"))
        junior.visit(school.http("bad.example"))
        notes = squid.folder / "notes.log"
        eventually(lambda: "visitor" in notes.read_text())
        names = set(re.findall(r"(\w+):", unquote(notes.read_text())))
        assert names - {"message", "verdictd_safe_search"} == {  # Squid's own, and one that the file sets
            f"verdictd{name}_" for name in ("", "_page", "_visitor", "_safe_search")
        }
        assert "annotation" not in squid.log


def test_a_client_cannot_choose_what_is_judged(school, squid):
    pupil, port = school.client(squid), school.origin.port
    claims = {
        "Host": "good.example",
        "X-Forwarded-For": "127.0.1.1",
        "X-Original-URL": "http://good.example/",
    }
    assert pupil.get(school.http("bad.example"), claims).status == 302
    school.origin.asked.clear()
    for url in (
        f"http://good.example\\@bad.example:{port}/",
        f"http://good.example\\.bad.example:{port}/",
        f"http://good.example:{port}/a#/../private",
        f"http://good.example:{port}/private#a",
    ):
        assert pupil.get(url).status in (302, 400, 403), url
    assert school.origin.asked == []


def test_no_origin_gets_the_visitors_token(school, squid):
    pupil = school.client(squid)
    assert pupil.get(school.pages).status == 200
    assert "verdictd" not in pupil.get(school.http("good.example")).text.lower()


def test_an_edit_holds_from_the_next_request(school, squid):
    pupil, url = school.client(squid), school.http("good.example", "/games")
    assert pupil.get(url).status == 200
    school.daemon.edit(POLICY.replace("/private", "/games"))
    assert pupil.get(url).status == 302
    school.daemon.edit(POLICY)
    assert pupil.get(url).status == 200


def test_many_refusals_at_once_each_get_their_own_answer(school, squids):
    pupil = school.client(squids("squid.conf"))
    urls = [school.http(("good.example", "bad.example")[n % 4 > 0], f"/{n}/{'x' * 1900}") for n in range(400)]
    with ThreadPoolExecutor(100) as pool:
        assert [reply.status for reply in pool.map(pupil.get, urls)] == [200, 302, 302, 302] * 100


def test_a_full_queue_refuses(school):
    with school.squid(
        "squid.conf", {"concurrency=64 queue-size=4096": "concurrency=1 queue-size=1"}
    ) as squid:
        pupil, url = school.client(squid), school.http("good.example")
        assert pupil.get(url).status == 200
        (helper,) = [
            each for each in psutil.Process(squid.process.pid).children() if "squid-helper" in each.cmdline()
        ]
        with ThreadPoolExecutor(8) as pool:
            os.kill(helper.pid, signal.SIGSTOP)
            try:
                answered = as_completed([pool.submit(pupil.get, f"{url}{n}") for n in range(8)], 20)
                assert [next(answered).result().status for _ in range(4)] == [403] * 4
            finally:
                os.kill(helper.pid, signal.SIGCONT)
        assert pupil.get(url).status == 200


@pytest.mark.parametrize("name", EVERY_FILE)
def test_users_and_directory_groups(school, name):
    with school.squid(name, signs_in=True) as squid:

        def person(user):
            secret = base64.b64encode(f"{user}:x".encode()).decode()
            return school.client(squid, "127.0.2.1", {"Proxy-Authorization": f"Basic {secret}"})

        for make_url in (school.http, school.https):
            assert person("SCHOOL\\Head").get(make_url("staff.example")).status == 200
            assert person("member").get(make_url("staff.example")).status == 200
            assert person('a b%0a "OK"').visit(make_url("staff.example")).status == 403
        ann, bob = person(f"ann {name}@SCHOOL"), person(f"bob {name}")
        page = ann.visit(school.http("iffy.example"))
        assert "iffy" in ann.visit(school.pages).text
        assert "iffy" not in bob.visit(school.pages).text
        assert bob.submit(page, "continue").status == 403
        assert ann.submit(page, "continue").status == 303
        assert person(f"SCHOOL\\Ann {name}").get(school.https("iffy.example")).status == 200
        assert bob.get(school.http("iffy.example")).status == 302


def test_the_daemon_down(school):
    urls = (
        school.http("good.example"),
        school.https("good.example"),
        school.https("bank.example"),
        school.pages,
    )
    with ExitStack() as stack:

        def client(name, on_error="block"):
            changes = {"--on-error block": f"--on-error {on_error} --timeout 0.5"}
            return school.client(stack.enter_context(school.squid(name, changes)))

        pupils = [client(name) for name in (*EVERY_FILE, RELEASED / "squid.conf")]
        lenient = client("squid.conf", "allow")
        school.daemon.stop()
        try:
            assert {pupil.get(url).status for pupil in pupils for url in urls} == {403}
            pages = [pupil.get(urls[0]) for pupil in pupils[:3]]
            pages += [pupil.get(urls[1]) for pupil in pupils[1:3]]
            assert all("<h1>The web filter is unavailable" in page.text for page in pages)
            assert lenient.get(school.http("bad.example")).status == 200
        finally:
            school.daemon.start()
        eventually(lambda: {pupil.get(url).status for pupil in pupils for url in urls} == {200})
        assert lenient.get(school.http("bad.example")).status == 302


@pytest.mark.parametrize("name", ["squid.conf", RELEASED / "squid.conf"], ids=["shipped", "released"])
def test_a_restart_refuses_nothing_and_lets_nothing_through(school, name):
    """A hundred allowed requests come each second, while a request to the API and a form stay unfinished."""
    with ExitStack() as stack:
        pupil = school.client(stack.enter_context(school.squid(name)))
        assert pupil.get(school.http("good.example")).status == 200
        for port, path in (school.daemon.port, b"/v1/decide"), (school.pages_port, b"/report"):
            stalled = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            stalled.sendall(b"POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n{" % path)
        pool = stack.enter_context(ThreadPoolExecutor(2000))
        restart = pool.submit(lambda: (school.daemon.stop(), school.daemon.start()))
        allowed, listed = [], []
        while not wait([restart], 0.01).done:
            allowed.append(pool.submit(pupil.get, school.http("good.example")))
            if len(allowed) % 10 == 0:
                listed.append(pool.submit(pupil.get, school.http("bad.example")))
        restart.result()
        assert Counter(each.result().status for each in allowed) == {200: len(allowed)}
        assert {each.result().status for each in listed} == {302}
