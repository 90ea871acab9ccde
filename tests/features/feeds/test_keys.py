import gzip
import os
from contextlib import closing

import pytest

from tests.support.console import Operator, words
from tests.support.daemon import RULES_ONLY, verdictd
from tests.support.feed_server import FeedServer
from tests.support.needs import eventually
from verdictd.base.errors import PolicyError
from verdictd.policy.feeds import Feed

KEY = "Zq7k-Secret-41xw"


def keyed(address, name="LIST_KEY"):
    source = f"http://{address}/${{{name}}}/hosts"
    return f'{RULES_ONLY}feeds: [{{name: keyed, source: "{source}", category: malware, refresh: 1s}}]\n'


def test_a_key_reaches_the_server_and_nothing_else(serve, tmp_path):
    with closing(FeedServer(f"{KEY} is not valid\n".encode())) as server:
        daemon = serve(keyed(server.address), env={"LIST_KEY": KEY})
        operator = Operator(daemon)
        eventually(lambda: "The last download failed" in words(operator.get("")))
        shown = [operator.get("").text]
        server.headers = {"ETag": f'"{KEY}"'}
        server.body = f"# From /{KEY}/hosts\nlure.example\ncom.br\ngoogle.com/url\nno entry\n".encode()
        eventually(lambda: daemon.decide("lure.example")["verdict"] == "BLOCK")
        assert server.asked[0][0] == f"/{KEY}/hosts"
        assert daemon.decide("school.com.br")["verdict"] == "ALLOW"
        assert daemon.metric("verdictd_feed_set_aside_entries", feed="keyed") == 2
        overview = words(operator.get(""))
        assert "keyed has 2 entries set aside" in overview
        assert "keyed:4: set aside: `google.com/url`" in overview
        server.status, server.headers = 302, {"Location": f"/{KEY}/again"}
        eventually(lambda: "redirects too many times" in daemon.log)

    daemon.edit(keyed(server.address, "OTHER_KEY"))
    assert (
        "policy.yaml:2: the feed `keyed` can't be downloaded: the environment variable OTHER_KEY"
        in daemon.log
    )
    assert daemon.decide("lure.example")["verdict"] == "BLOCK"
    shown += [operator.get(page, url="lure.example").text for page in ("", "history", "lookup")]
    shown += [daemon.get("/metrics").text, daemon.log]
    assert verdictd("state", "backup", tmp_path / "backup.tar.gz", "--state", daemon.state).returncode == 0
    daemon.stop()
    stored = [path.read_bytes() for path in daemon.state.rglob("*") if path.is_file()]
    stored.append(gzip.decompress((tmp_path / "backup.tar.gz").read_bytes()))
    assert not any(KEY.encode() in each for each in (*stored, *map(str.encode, shown)))

    daemon.policy.write_text(keyed(server.address))
    assert verdictd("check", "--state", daemon.state, "lure.example").stdout.startswith("BLOCK")
    warnings = verdictd("policy", "check", daemon.policy, "--state", daemon.state).stderr
    assert all(each in warnings for each in ("LIST_KEY is not set", "keyed:3: set aside", "keyed:5: skipped"))
    daemon.env = {}
    assert daemon.start().decide("lure.example")["verdict"] == "BLOCK"
    assert "LIST_KEY is not set" in daemon.log


def test_policy_check_names_a_variable_that_is_not_set(tmp_path):
    (policy := tmp_path / "policy.yaml").write_text(keyed("127.0.0.1:9"))
    done = verdictd("policy", "check", policy, env={**os.environ, "LIST_KEY": ""})
    assert done.returncode
    assert "the environment variable LIST_KEY is not set" in done.stderr
    done = verdictd("policy", "check", policy, env={**os.environ, "LIST_KEY": KEY})
    assert done.returncode == 0
    assert KEY not in done.stdout + done.stderr


@pytest.mark.parametrize("name", ["", "LIST-KEY", "KEY:-default"])
def test_a_misspelt_variable_is_refused(policy_of, name):
    with pytest.raises(PolicyError, match="write an environment variable as"):
        policy_of(keyed("127.0.0.1:9", name))


def test_a_key_is_taken_out_of_a_message_however_it_is_spelt(monkeypatch):
    monkeypatch.setenv("KEY", "Ab/c\n")
    feed = Feed("f", "https://lists.example/?k=${KEY}", 1, None, {})
    assert feed.secret_url() == "https://lists.example/?k=Ab/c"
    assert feed.without_keys("ab/c, Ab%2Fc") == "${KEY}, ${KEY}"
