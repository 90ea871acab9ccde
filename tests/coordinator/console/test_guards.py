"""Who may call each of the console's routes, and from where."""

import time
from base64 import urlsafe_b64decode, urlsafe_b64encode
from types import SimpleNamespace

import pytest

from tests.support.console import JUNIOR, Operator, named_token, school_policy, words
from tests.support.daemon import RunningDaemon, fetch, verdictd
from tests.support.needs import eventually
from verdictd.coordinator.console import app
from verdictd.coordinator.console.sessions import SESSION_SECONDS, Sessions
from verdictd.features.tokens.table import OWNER, ROLES

RIGHTS = {
    **dict.fromkeys(["GET ", "GET lookup", "POST lookup", "GET overrides", "GET quality"], "read"),
    **dict.fromkeys(["GET what-if", "GET models", "GET history", "POST sign-out"], "read"),
    **dict.fromkeys(["GET review", "POST review", "GET reports", "POST reports"], "label"),
    **dict.fromkeys(["GET log", "POST preview", "POST lift", "POST undo"], "unblock"),
    "POST log/export": "history",
    "POST log/erase": "admin",
}
POSTS = [route[5:] for route in RIGHTS if route.startswith("POST")]


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guards")
    running = RunningDaemon(folder, school_policy(folder), ["--console-host", "Filter.example"]).start()
    running.tokens = {role: named_token(running, role) for role in ROLES}
    yield running
    running.stop()
    assert "Traceback" not in running.log, running.log


def call(operator, route, **fields):
    method, page = route.split(" ")
    return (operator.get if method == "GET" else operator.post)(page, **fields)


def test_the_table_holds_every_route():
    routes = {f"{route.method} {route.path[1:]}" for route in app.all_routes()}
    assert routes == {*RIGHTS, "GET sign-in", "POST sign-in"}


@pytest.mark.parametrize("role", ROLES)
def test_each_role_reaches_its_own_routes(daemon, role):
    for route, right in RIGHTS.items():
        status = call(Operator(daemon, daemon.tokens[role]), route).status
        assert status in ((200, 303, 400) if right in ROLES[role] else (403,)), route


def test_a_stranger_is_sent_to_sign_in(daemon):
    stranger = Operator(daemon)
    name, _, value = stranger.cookie.partition("=")
    raw = urlsafe_b64decode(value + "==")
    prolonged = urlsafe_b64encode(raw[:16] + raw[16:].replace(b'",', b'",9', 1)).decode().rstrip("=")
    for cookie in ("", value[:-1], prolonged, "\xe9.\xe9", daemon.token):
        stranger.cookie = f"{name}={cookie}"
        for route in RIGHTS:
            assert call(stranger, route).headers["Location"].startswith("/console/sign-in"), route


def test_signing_in(daemon):
    assert fetch(daemon.url).headers["Location"] == "/console/"
    assert fetch(f"{daemon.url}/console").headers["Location"] == "/console/"
    url = f"{daemon.url}/console/sign-in"
    for body in (b"", b"token=wrong", b"token=%ff\xff"):
        refused = fetch(url, body)
        assert (refused.status, refused.headers["Set-Cookie"]) == (403, None)
    assert fetch(url, b"x" * 2**21).status == 413
    cookie = fetch(url, f"token=+{daemon.token}%0A".encode()).headers["Set-Cookie"]
    assert {"HttpOnly", "SameSite=Strict", "Path=/console"} <= set(cookie.split("; "))
    assert daemon.token not in cookie
    over_tls = {"Origin": "https://filter.example", "Host": "filter.example"}
    assert "Secure" in fetch(url, f"token={daemon.token}".encode(), over_tls).headers["Set-Cookie"]


@pytest.mark.parametrize(
    ("wanted", "reached"), [("quality", "quality"), ("//other.example", ""), ("../metrics", "")]
)
def test_signing_in_leads_to_our_own_pages_alone(daemon, wanted, reached):
    reply = fetch(f"{daemon.url}/console/sign-in", f"token={daemon.token}&next={wanted}".encode())
    assert reply.headers["Location"] == f"/console/{reached}"


def test_other_sites_cannot_post(daemon):
    operator, other = Operator(daemon), Operator(daemon)
    elsewhere = [{"Origin": origin} for origin in ("http://other.example", "null", "http://127.0.0.1:1")]
    elsewhere += [{"Sec-Fetch-Site": site} for site in ("cross-site", "same-site")]
    for page in POSTS:
        for headers in elsewhere:
            assert operator.post(page, headers, url="maths.example").status == 403
        for key in ("", "\xe9", other.form_key):
            assert operator.post(page, url="maths.example", form_key=key).status == 403
    assert operator.post("sign-in", elsewhere[0], token=daemon.token).status == 403
    assert operator.post("lookup", {"Origin": daemon.url}).status == 200
    assert daemon.decide("maths.example")["verdict"] == "BLOCK"


@pytest.mark.parametrize(
    ("host", "status"),
    [
        *((host, 200) for host in ("localhost:1", "[::1]:8470", "192.0.2.1", "FILTER.example.:443")),
        *((host, 403) for host in ("other.example", "127.0.0.1.other.example", "x.filter.example", "")),
    ],
)
def test_only_known_names_are_answered(daemon, host, status):
    for page in ("history", "static/layout.css"):
        assert Operator(daemon).get(page, {"Host": host}).status == status


def test_every_reply_forbids_framing_and_foreign_scripts(daemon):
    for page in ("", "sign-in", "nowhere", "static/review.js"):
        policy = Operator(daemon).get(page).headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy
        assert "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy
    assert Operator(daemon).get("log").headers["Cache-Control"] == "no-store"


def test_only_the_history_right_shows_who(daemon):
    daemon.decide("https://casino.example/tables", client=JUNIOR, user="pupil7")
    assert {JUNIOR, "pupil7", "juniors"} <= set(words(Operator(daemon).get("log")).split())
    for role in ("viewer", "labeller", "helpdesk"):
        operator = Operator(daemon, daemon.tokens[role])
        for route in (route for route in RIGHTS if route != "POST sign-out"):
            text = call(operator, route, url="casino.example/tables").text
            assert JUNIOR not in text
            assert "pupil7" not in text
        for fields in ({"client": JUNIOR}, {"client": "user:pupil7"}, {"group": "juniors"}):
            assert operator.get("log", **fields).status == 403
    assert "casino.example/tables" in words(shown := operator.get("log"))
    assert "juniors" not in shown.text


@pytest.mark.parametrize("value", ["-1", "9" * 30, "nan", "\0", "\u0663", "%", "a" * 3000, "9999-12-31"])
def test_odd_values_get_a_message_and_no_fault(daemon, value):
    operator = Operator(daemon)
    for route, names in {
        "GET log": "q day start client group verdict erased",
        "GET lookup": "url client user group scope lifted",
        "GET quality": "source threshold",
        "GET history": "kind start",
        "POST review": "id",
        "POST reports": "report id",
        "POST lift": "client group length note",
        "POST undo": "key",
        "POST log/erase": "client",
    }.items():
        for name in names.split():
            # The policy's test forbids lifting this URL, so nothing changes.
            fields = {"url": "casino.example", "audience": "all", "label": "unsure", name: value}
            assert call(operator, route, **fields).status in (200, 303, 400), (route, name)


def test_rotating_or_revoking_a_token_ends_its_sessions(daemon):
    old = named_token(daemon, "viewer", "leaver")
    before = Operator(daemon, old)
    new = verdictd("tokens", "rotate", "leaver", "--state", daemon.state).stdout.strip()
    eventually(lambda: before.get("history").status == 303)
    assert daemon.get("/v1/quality", {"Authorization": f"Bearer {old}"}).status == 401
    after, owner = Operator(daemon, new), Operator(daemon)
    verdictd("tokens", "revoke", "leaver", "--state", daemon.state)
    eventually(lambda: after.get("history").status == 303)
    assert "Revoked the token leaver" in words(owner.get("history", kind="token"))
    assert verdictd("tokens", "rotate", "owner", "--state", daemon.state).stdout.strip() == daemon.token
    eventually(lambda: owner.get("history").status == 303)


def test_a_session_expires(monkeypatch):
    sessions = Sessions(SimpleNamespace(signing=bytes(32), holder_by_digest=lambda _: OWNER), None)
    cookie, later = sessions.begin("token"), time.time() + SESSION_SECONDS + 1
    assert sessions.read(cookie).holder == OWNER
    monkeypatch.setattr(time, "time", lambda: later)
    assert sessions.read(cookie) is None
