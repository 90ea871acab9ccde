import asyncio
import base64
import gzip
import os
import time
import zlib
from dataclasses import replace
from email.utils import formatdate

import pytest

from tests.lists.test_sources import archive
from tests.support.daemon import RULES_ONLY, verdictd
from tests.support.feed_server import FeedServer
from tests.support.needs import eventually
from verdictd.base.errors import UserError
from verdictd.features.feeds import refresher as feeds
from verdictd.features.feeds.downloads import StatusError, download, require_plausible
from verdictd.lists.cache import TableCache
from verdictd.policy.feeds import Feed


def listing(count, name="site"):
    return "".join(f"{name}{number}.example\n" for number in range(count)).encode()


def packed(body, encoding="gzip", **headers):
    return {"body": body, "headers": {"Content-Encoding": encoding, **headers}}


UNFRAMED = {"Content-Length": None}


@pytest.fixture
def server(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    running = FeedServer(listing(100) + b"skipped\n")
    yield running
    running.close()


def policy_for(server):
    feed = f'feeds: [{{name: vice, source: "{server.url}", category: adult, refresh: 1s}}]\n'
    tests = "tests: [{url: site1.example, verdict: BLOCK}, {url: good.example, verdict: ALLOW}]"
    return RULES_ONLY + feed + tests


def test_a_feed_is_fetched_refreshed_and_kept_for_a_start_with_no_network(serve, server):
    daemon = serve(policy_for(server))
    eventually(lambda: daemon.decide("site7.example")["reason"] == "feed")
    eventually(lambda: 304 in server.answered)
    assert [daemon.metric(f"verdictd_feed_{n}", feed="vice") for n in ("entries", "skipped_lines")] == [
        100,
        1,
    ]
    assert daemon.metric("verdictd_feed_age_seconds") < 60

    server.body = gzip.compress(listing(100) + listing(50, "new"))
    eventually(lambda: daemon.decide("new7.example")["verdict"] == "BLOCK")
    eventually(lambda: len(list(daemon.state.glob("tables/*"))) == 1)

    server.body += gzip.compress(b"good.example\n")
    eventually(lambda: "test failed: good.example" in daemon.log)
    assert daemon.decide("good.example")["verdict"] == "ALLOW"
    assert daemon.metric("verdictd_policy_valid") == 1
    daemon.policy.write_text(policy_for(server).replace("good.example", "better.example"))
    eventually(lambda: daemon.decide("good.example")["verdict"] == "BLOCK")
    assert server.answered.count(200) == 3

    daemon.stop()
    server.close()
    assert daemon.start().decide("new7.example")["feed"] == "vice"
    eventually(lambda: daemon.metric("verdictd_feed_refresh_failures_total"))
    assert "secret" not in daemon.log
    assert (
        verdictd("check", "--policy", daemon.policy, "--state", daemon.state, "new7.example").stdout[:5]
        == "BLOCK"
    )


def test_a_feed_with_a_new_source_keeps_its_list_until_the_new_one_loads(serve, server):
    daemon = serve(policy_for(server))
    eventually(lambda: daemon.decide("site7.example")["reason"] == "feed")
    server.status, server.body = 503, listing(2) + b"new.example\n"
    daemon.edit(policy_for(server).replace("/list", "/moved").replace("site1.example", "new.example"))
    assert daemon.metric("verdictd_policy_valid") == 1
    assert daemon.decide("site7.example")["reason"] == "feed"
    daemon.stop()
    assert daemon.start().decide("site7.example")["reason"] == "feed"
    server.status = 200
    eventually(lambda: daemon.decide("new.example")["reason"] == "feed")
    assert daemon.decide("site7.example")["verdict"] == "ALLOW"
    server.status = 503
    daemon.edit(policy_for(server).replace("/list", "/other").replace("adult", "games"))
    assert daemon.decide("new.example")["verdict"] == "ALLOW"


def test_an_earlier_local_list_keeps_its_included_files_until_the_download(serve, server, tmp_path):
    (tmp_path / "sites").write_text("site1.example\n.Include<more>\n")
    (tmp_path / "more").write_text("included.example\n")
    daemon = serve(policy_for(server).replace(server.url, str(tmp_path / "sites")))
    server.status = 503
    daemon.edit(policy_for(server))
    assert daemon.decide("included.example")["reason"] == "feed"


def test_policy_check_downloads_nothing(server, tmp_path):
    (tmp_path / "policy.yaml").write_text(policy_for(server))
    check = verdictd("policy", "check", tmp_path / "policy.yaml")
    assert (check.returncode, server.answered) == (0, [])
    assert "test not run, since the feed `vice` is not downloaded yet" in check.stderr


class Refreshing:
    """It runs a refresher for one feed. `refusal` stands for a policy test that the list fails."""

    def __init__(self, folder, url, refresh):
        self.feed, self.refusal = Feed("vice", url, refresh, "adult", {}), None
        self.copy = folder / "feeds" / self.feed.copy_name
        self.refresher = feeds.FeedRefresher(
            folder / "feeds", TableCache(folder / "t"), lambda: (self.feed,), self._adopt
        )
        self.task = asyncio.create_task(self.refresher.run())

    async def _adopt(self, fresh, keep_file):
        if self.refusal:
            raise UserError(self.refusal)
        keep_file()
        self.feed = fresh

    async def failed(self, times=1):
        await until(lambda: self.refresher.failures["vice"] >= times)
        return self.refresher.faults[self.feed.source]


async def until(condition):
    await asyncio.to_thread(eventually, condition)


@pytest.fixture
async def refreshing(server, tmp_path, monkeypatch):
    monkeypatch.setattr(feeds, "_TICK_SECONDS", 0.01)
    monkeypatch.setattr(feeds, "_FIRST_RETRY_SECONDS", 0.01)
    monkeypatch.setattr(feeds, "_LONGEST_RETRY_SECONDS", 0.01)
    started = []

    def start(refresh):
        started.append(Refreshing(tmp_path, server.url, refresh))
        return started[-1]

    yield start
    started[0].task.cancel()
    await asyncio.wait([started[0].task])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"body": b"<html><body>\n" + listing(100)}, "an HTML page"),
        ({"body": b""}, "holds no entries"),
        ({"body": b"Too many requests\n"}, "holds no entries"),
        ({"body": listing(20)}, "shrank from 100 entries to 20"),
        ({"missing": 200, "body": listing(90)}, "cut off"),
        ({"body": gzip.compress(listing(5000))[:-200]}, "cut off"),
        ({"body": archive({"adult/domains": listing(5000).decode()})[:-200]}, "cut off"),
        (packed(gzip.compress(listing(5000))[:-200]), "cut off"),
        (packed(gzip.compress(listing(5000))[:-4], **UNFRAMED), "cut off"),
        (packed(gzip.compress(listing(200)) + gzip.compress(listing(900))[:-200]), "cut off"),
        (packed(zlib.compress(listing(5000))[:-200], "deflate", **UNFRAMED), "cut off"),
        (packed(listing(200)), "not compressed as its Content-Encoding says"),
        ({"missing": 2**30, "body": listing(90)}, "limit of 1 GiB"),
        ({"status": 503}, "status 503"),
    ],
)
async def test_a_bad_download_never_replaces_a_good_list(server, refreshing, caplog, change, cause):
    running = refreshing(0.3)
    await until(lambda: running.feed.compiled)
    vars(server).update(change)
    assert cause in await running.failed()
    assert cause in caplog.text
    assert running.feed.counts[0] == 100
    assert running.copy.read_bytes().startswith(listing(100))


LARGE = listing(150_000)


@pytest.mark.parametrize(
    "reply",
    [
        packed(gzip.compress(LARGE, 1), **UNFRAMED),
        packed(gzip.compress(LARGE[:999]) + gzip.compress(LARGE[999:], 1)),
        packed(zlib.compress(LARGE, 1), "deflate"),
    ],
)
async def test_a_content_encoding_is_undone(server, tmp_path, reply):
    vars(server).update(reply)
    await download(server.url, tmp_path / "list", None)
    assert (tmp_path / "list").read_bytes() == LARGE


async def test_a_server_that_asks_for_a_pause_gets_it(server, refreshing):
    server.status, server.headers = 429, {"Retry-After": 1}
    began = time.monotonic()
    assert "asked for a pause of 1 s" in await refreshing(60).failed(times=2)
    assert time.monotonic() - began >= 1


def test_retry_after_is_seconds_or_a_date_and_at_most_a_day():
    def wait(header):
        return StatusError("server", 503, header).wait

    assert wait(formatdate(time.time() + 600, usegmt=True)) == pytest.approx(600, abs=30)
    assert [wait(header) for header in ("120", "9" * 400, "soon", "-5", "²", "")] == [120, 86400, 0, 0, 0, 0]


@pytest.mark.parametrize("headers", [{}, {"ETag": None}])
async def test_a_refused_list_is_fetched_once_and_serves_when_the_policy_is_mended(
    server, refreshing, headers
):
    server.headers = headers
    running = refreshing(86400)
    running.refusal = "test failed"
    await running.failed()
    await asyncio.sleep(0.3)
    running.refusal, running.feed = None, replace(running.feed)  # a reload makes the feeds anew
    await until(lambda: running.feed.compiled and not running.refresher.faults)
    assert (server.answered, running.refresher.failures["vice"]) == ([200], 1)
    assert not list(running.copy.parent.glob("*.partial"))


async def test_a_shrunken_list_is_only_asked_about_until_the_old_copy_is_deleted(server, refreshing):
    running = refreshing(0.05)
    await until(lambda: running.feed.compiled)
    server.body = listing(20)
    assert "shrank" in await running.failed(times=3)
    running.copy.unlink()
    await until(lambda: running.feed.counts[0] == 20)
    assert server.answered.count(200) == 2


async def test_what_is_no_list_is_fetched_ever_more_rarely(server, refreshing):
    server.body = b"<html>"
    began = time.monotonic()
    await refreshing(86400).failed(times=7)
    assert time.monotonic() - began >= 0.63  # six pauses that double from 0.01, past the usual longest


@pytest.mark.parametrize("prefix", ["", "user:hunter2@", "http://user:hunter2@"])
async def test_a_proxy_needs_no_scheme(server, tmp_path, monkeypatch, prefix):
    monkeypatch.setenv("http_proxy", prefix + server.address)
    assert await download("http://127.0.0.1:1/list", tmp_path / "list", None)
    [(path, headers)] = server.asked
    assert path == "http://127.0.0.1:1/list"
    credentials = f"Basic {base64.b64encode(b'user:hunter2').decode()}" if prefix else None
    assert headers["Proxy-Authorization"] == credentials


@pytest.mark.parametrize(
    ("scheme", "proxy", "reply", "cause"),
    [
        ("http", "user:hunter2@{}", {"status": 407}, "the proxy wants a valid user name and password"),
        ("https", "user:hunter2@{}", {"status": 407}, "the proxy wants a valid user name and password"),
        ("https", "user:hunter2@{}", {"status": 403}, "the proxy answered with status 403"),
        ("https", "user:hunter2@127.0.0.1:1", {}, "connect to the proxy at 127.0.0.1:1: Connection refused"),
        ("https", "user:hunter2@127.0.0.1:port", {}, "not a valid address"),
        ("https", "", {}, "no TLS connection could be made"),
        ("http", "", {"status": 302, "headers": {"Location": "/?key=secret"}}, "redirects too many times"),
        ("http", "", {"status": 302, "headers": {"Location": "ftp://127.0.0.1/secret"}}, "not an http"),
        ("http", "", {"headers": {"Content-Length": "many"}}, "not valid HTTP"),
    ],
)
async def test_a_failure_names_its_cause_and_no_secret(
    server, tmp_path, monkeypatch, scheme, proxy, reply, cause
):
    vars(server).update(reply)
    monkeypatch.setenv(f"{scheme}_proxy", proxy.format(server.address))
    with pytest.raises(UserError, match=cause) as caught:
        await download(server.url.replace("http", scheme), tmp_path / "list", None)
    assert "secret" not in str(caught.value)
    assert "hunter2" not in str(caught.value)


def test_a_download_may_not_lose_a_small_category(policy_of, tmp_path):
    policy = "feeds: [{source: f, categories: {large: adult, small: malware}}]"
    whole = {"large/domains": listing(100).decode(), "small/domains": listing(10).decode()}
    before, after = (
        policy_of(policy, {"f": archive(files)}).policy.feeds[0]
        for files in (whole, whole | {"small/domains": ""})
    )
    with pytest.raises(UserError, match="`malware` shrank from 10 entries to 0"):
        require_plausible(before, after, tmp_path)
