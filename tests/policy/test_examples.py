"""The home and school examples, with a made-up archive in place of each download."""

import io
import tarfile

import pytest

from tests.support.daemon import verdictd
from tests.support.needs import ROOT
from verdictd.base.state_folder import StateFolder
from verdictd.engine.deciding import decide
from verdictd.engine.policy_tests import run_tests
from verdictd.features.offline.snapshot import offline_snapshot
from verdictd.policy.loader import load_policy
from verdictd.policy.requests import Client, Request
from verdictd.policy.times import parse_moment

FOLDERS = ("adult", "gambling", "phishing", "malware", "redirector", "vpn", "doh", "games", "social_networks")
ALWAYS = {"adult", "gambling", "phishing", "malware"}
WAYS_ROUND = {"proxy", "vpn", "doh"}
PASTIMES = {"games", "social"}
TUESDAY = "2027-01-12T"


def downloaded(name, folder):
    """As if a daemon had fetched its feeds."""
    path, state = ROOT / "policies" / f"{name}.yaml", StateFolder(folder)
    ut1, urlhaus = (state.feeds / feed.copy_name for feed in load_policy(path).feeds)
    state.feeds.mkdir()
    urlhaus.write_text("# hosts\n127.0.0.1\tdropper.example\n")
    with tarfile.open(ut1, "w:gz") as archive:
        for each in (*FOLDERS, "press"):
            item = tarfile.TarInfo(f"blacklists/{each}/domains")
            item.size = len(content := f"{each}.example\n".encode())
            archive.addfile(item, io.BytesIO(content))
    return offline_snapshot(path, folder, None, None)


@pytest.mark.parametrize("name", ["home", "school"])
def test_an_example_is_valid_before_and_after_its_downloads(name, tmp_path):
    path = ROOT / "policies" / f"{name}.yaml"
    done = verdictd("policy", "check", path)
    warnings = [line.partition(", since")[0] for line in done.stderr.splitlines()]
    assert done.returncode == 0
    assert warnings == [f"warning: the feed `{feed}` counts as empty" for feed in ("ut1", "urlhaus")]
    assert path.read_text().startswith("# yaml-language-server: $schema=policy.schema.json\n")
    snapshot = downloaded(name, tmp_path)
    assert (snapshot.policy.warnings, run_tests(snapshot, 0)) == ((), [])
    assert decide(snapshot, [Request("dropper.example")], 43200)[0].ruling.feed == "urlhaus"


@pytest.mark.parametrize(
    ("name", "client", "clock", "expected"),
    [
        ("school", "10.0.10.5", "09:00", ALWAYS | WAYS_ROUND),
        ("school", "10.0.20.5", "13:00", ALWAYS | WAYS_ROUND | PASTIMES),
        ("school", "10.0.30.5", "09:00", ALWAYS | WAYS_ROUND | PASTIMES),
        ("school", "10.0.30.5", "13:00", ALWAYS | WAYS_ROUND),
        ("school", "10.0.30.5", "14:00", ALWAYS | WAYS_ROUND | PASTIMES),
        ("school", None, "20:00", ALWAYS | WAYS_ROUND | PASTIMES),
        ("home", "192.168.1.10", "16:00", {"phishing", "malware"}),
        ("home", "192.168.1.77", "16:00", ALWAYS | PASTIMES),
        ("home", "192.168.1.77", "19:00", ALWAYS),
    ],
)
def test_what_the_feed_blocks(tmp_path, name, client, clock, expected):
    snapshot = downloaded(name, tmp_path)
    requests = [Request(f"https://{folder}.example/", Client(client)) for folder in (*FOLDERS, "press")]
    decisions = decide(snapshot, requests, parse_moment(TUESDAY + clock, snapshot.policy.groups.zone))
    assert {each.category for each in decisions if each.ruling.feed == "ut1"} == expected


def test_no_pupil_continues_to_harm_or_leaves_safe_search():
    groups = load_policy(ROOT / "policies/school.yaml").groups
    for group in (groups.rest, *groups.named):
        for hour in range(7 * 24 * (group.name != "staff")):
            profile = groups.profile(group, hour * 3600)
            assert profile.safe_search
            assert not any(profile.treatments[name].may_continue for name in ("adult", "phishing", "malware"))
