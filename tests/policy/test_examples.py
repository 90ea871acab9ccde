"""The home and school examples, installed as their comments say, with a loopback stand-in for each feed.

The stand-ins have their publishers' formats, made-up entries, and the kinds of slip that real lists have.
"""

import io
import re
import shutil
import tarfile
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from tests.support.daemon import RunningDaemon, verdictd
from tests.support.feed_server import FeedServer
from tests.support.needs import ROOT, eventually
from verdictd.engine.deciding import decide
from verdictd.engine.policy_tests import run_tests
from verdictd.features.offline.snapshot import offline_snapshot
from verdictd.policy.loader import load_policy
from verdictd.policy.requests import Client, Request
from verdictd.policy.times import parse_moment

POLICIES = ROOT / "policies"
UT1_FOLDERS = (
    "adult gambling phishing malware drogue agressif dangerous_material warez dating redirector vpn doh games"
    " social_networks press"
)
UT1_FURTHER = {
    "adult/domains": "brook.org.uk filsantejeunes.com",
    "drogue/domains": "talktofrank.com drugcom.de",
    "gambling/domains": "gamcare.org.uk",
    "games/domains": "mzstatic.com ttrockstars.com mathplayground.com prodigygame.com sumdog.com",
    "games/urls": "topmarks.co.uk/maths-games",
    "malware/domains": "co.za github.com 170.114.52.2",
    "malware/urls": "google.com/url drive.google.com/uc drive.google.com/uc?export=download&id=Dropper1",
    "phishing/domains": "made-up-lure.co.za docs.google.com login.microsoftonline.com",
    "phishing/urls": "sites.google.com/view/made-up-lure",
    "press/domains": "theguardian.com",
}
HAGEZI = "# Title: A DNS Blocklist\n# Expires: 1 day\n# Syntax: Domains (without subdomains)\n#\n"
LISTS = {
    "urlhaus-filter-online.txt": (
        "! Title: Online Malicious URL Blocklist\n! Expires: 12 hours (update frequency)\n"
        "198.51.100.7\ndropper.example\n||files.example/d/invoice.exe^$all\n"
        "||github.com/made-up-owner/cracks/releases/download/1/setup.zip^$all\n"
    ),
    "recent.csv": (
        "########\n# A database dump (CSV)\n########\n#\n"
        "# id,dateadded,url,url_status,last_online,threat,tags,urlhaus_link,reporter\n"
        '"7","2027-01-01 10:00:00","http://fresh.example/a.exe","online","","malware_download","exe","",""\n'
    ),
    "doh-vpn-proxy-bypass-onlydomains.txt": HAGEZI
    + "unblocker.example\nmask.icloud.com\ndoh.dns.apple.com\n",
    "dyndns-onlydomains.txt": HAGEZI + "duckdns.org\nfree-names.example\n",
    "anti.piracy-onlydomains.txt": HAGEZI + "free-films.example\n",
    "Shock": "#\n#    File: Shock\n#\n\ngore.example        #Gore\n",
}

ESSENTIAL = {"devices", "helplines", "lessons"}
WANTED = ESSENTIAL | {"ordinary"}
TUESDAY, HOLIDAY, EXAM_DAY = "2027-01-12T", "2027-08-03T", "2030-05-14T"
STAFF, JUNIOR, SENIOR, EXAM_ROOM = "10.0.10.5", "10.0.20.5", "10.0.30.5", "10.0.40.5"
ADULT, SMALL_CHILD, CHILD = "192.168.1.10", "192.168.1.30", "192.168.1.77"
#: Each client may open these kinds of URL at that time, and no other.
MAY_OPEN = [
    ("school", STAFF, TUESDAY + "09:00", WANTED | {"pastimes", "addresses"}),
    ("school", JUNIOR, TUESDAY + "13:00", WANTED),
    ("school", None, TUESDAY + "20:00", WANTED),
    ("school", SENIOR, TUESDAY + "09:00", WANTED),
    ("school", SENIOR, TUESDAY + "13:00", WANTED | {"pastimes"}),
    ("school", SENIOR, TUESDAY + "14:00", WANTED),
    ("school", SENIOR, HOLIDAY + "14:00", WANTED | {"pastimes"}),
    ("school", SENIOR, "2027-12-29T09:00", WANTED | {"pastimes"}),
    ("school", SENIOR, EXAM_DAY + "10:00", {"devices"}),
    ("school", SENIOR, EXAM_DAY + "11:00", WANTED),
    ("school", EXAM_ROOM, TUESDAY + "09:00", {"devices"}),
    ("home", ADULT, TUESDAY + "16:00", WANTED | {"pastimes", "addresses", "for adults"}),
    ("home", CHILD, TUESDAY + "16:00", WANTED | {"addresses"}),
    ("home", CHILD, TUESDAY + "19:00", WANTED | {"pastimes", "addresses"}),
    ("home", CHILD, TUESDAY + "23:00", {"devices", "helplines"}),
    ("home", CHILD, HOLIDAY + "23:00", WANTED | {"pastimes", "addresses"}),
    ("home", SMALL_CHILD, TUESDAY + "16:00", ESSENTIAL),
]
#: The shipped model takes this name on dynamic DNS for malware, so even an adult at home is refused it.
MODELS_MISTAKES = {ADULT: {"https://made-up-proxy.duckdns.org/": "model"}}


def everyday_urls():
    kinds, kind = {}, None
    for line in Path(__file__).with_name("everyday_urls.txt").read_text().splitlines():
        if line.endswith("]"):
            kind = line[1:-1]
        elif line and not line.startswith("#"):
            kinds[line] = kind
    return kinds


def ut1_archive():
    files = {f"{folder}/domains": folder.replace("_", "-") + ".example" for folder in UT1_FOLDERS.split()}
    files |= {f"{folder}/usage": "black" for folder in UT1_FOLDERS.split()}
    for name, entries in UT1_FURTHER.items():
        files[name] = f"{files.get(name, '')} {entries}"
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        for name, entries in files.items():
            item = tarfile.TarInfo(f"blacklists/{name}")
            item.size = len(content := "".join(f"{entry}\n" for entry in entries.split()).encode())
            archive.addfile(item, io.BytesIO(content))
    return packed.getvalue()


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    """Gives each example's daemon, once it has its feeds. The keyed feed and the exam are switched on."""
    bodies = {name: text.encode() for name, text in LISTS.items()} | {"blacklists.tar.gz": ut1_archive()}
    with ExitStack() as stack:
        stack.enter_context(pytest.MonkeyPatch.context()).setenv("URLHAUS_KEY", "made-up-key")
        servers = {name: stack.enter_context(closing(FeedServer(body))) for name, body in bodies.items()}
        daemons = {}
        for name in ("school", "home"):
            text = (POLICIES / f"{name}.yaml").read_text().replace("# - {name:", "- {name:")
            text, feeds = re.subn(
                r'(source: "?)https://[^/]+(\S*/([\w.-]+))',
                lambda found: f"{found[1]}http://{servers[found[3]].address}{found[2]}",
                text,
            )
            assert feeds == text.count("source:") == len(servers)
            daemon = daemons[name] = RunningDaemon(tmp_path_factory.mktemp(name), text)
            for path in POLICIES.glob("essentials-*.txt"):
                shutil.copy(path, daemon.folder)
            stack.callback(daemon.stop)
            daemon.start()
        for daemon in daemons.values():
            for feed in load_policy(daemon.policy).feeds:
                eventually(lambda d=daemon, f=feed: d.metric("verdictd_feed_entries", feed=f.name), 30)
        yield daemons


@pytest.fixture(scope="module")
def snapshots(running):
    return {name: offline_snapshot(each.policy, each.state, None, None) for name, each in running.items()}


@pytest.mark.parametrize(("name", "client", "time", "may_open"), MAY_OPEN)
def test_the_table_of_everyday_urls(snapshots, name, client, time, may_open):
    kinds, snapshot = everyday_urls(), snapshots[name]
    assert sum(kind in WANTED for kind in kinds.values()) >= 200
    requests = [Request(url, Client(client)) for url in kinds]
    decisions = decide(snapshot, requests, parse_moment(time, snapshot.policy.groups.zone))
    wrong = {
        url: decision.ruling.reason
        for (url, kind), decision in zip(kinds.items(), decisions, strict=True)
        if decision.ruling.verdict != ("ALLOW" if kind in may_open else "BLOCK")
    }
    assert wrong == MODELS_MISTAKES.get(client, {})


@pytest.mark.parametrize(("name", "client"), [("school", JUNIOR), ("home", ADULT)])
def test_the_daemon_serves_its_feeds_without_their_slips(running, snapshots, name, client):
    urls = "fresh.example/a.exe", "dropper.example", "north.co.za", "www.google.com/url?q=https://nasa.gov/"
    verdicts = [running[name].decide(url, client=client)["verdict"] for url in urls]
    assert verdicts == ["BLOCK", "BLOCK", "ALLOW", "ALLOW"]
    assert run_tests(snapshots[name], 0) == []
    assert "made-up-key" not in running[name].log


@pytest.mark.parametrize("name", ["home", "school"])
def test_an_example_is_valid_before_its_downloads_and_needs_no_key(name):
    done = verdictd("policy", "check", path := POLICIES / f"{name}.yaml")
    warnings = [line.partition(", since")[0] for line in done.stderr.splitlines()]
    assert done.returncode == 0
    assert warnings == [
        f"warning: the feed `{feed.name}` counts as empty" for feed in load_policy(path).feeds
    ]
    assert path.read_text().startswith("# yaml-language-server: $schema=policy.schema.json\n")


def test_the_essentials_open_no_place_where_anyone_can_publish(snapshots):
    hosts = (
        "sites.google.com drive.google.com storage.googleapis.com a.googleusercontent.com www.youtube.com"
        " a.sharepoint.com a.blob.core.windows.net a.azurewebsites.net www.icloud.com s3.amazonaws.com"
        " a.cloudfront.net a.akamaihd.net github.com a.github.io a.pages.dev www.dropbox.com archive.org"
    )
    requests = [Request(host, Client(SMALL_CHILD)) for host in hosts.split()]
    assert {each.ruling.verdict for each in decide(snapshots["home"], requests, 0)} == {"BLOCK"}


def test_no_pupil_continues_to_harm_or_leaves_safe_search():
    groups = load_policy(POLICIES / "school.yaml").groups
    for group in (groups.rest, *groups.named):
        for hour in range(7 * 24 * (group.name != "staff")):
            profile = groups.profile(group, hour * 3600)
            assert profile.safe_search
            assert not any(profile.treatments[name].may_continue for name in ("adult", "phishing", "malware"))
