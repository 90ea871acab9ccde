"""Policies that are generated from the whole schema: a real daemon loads each, and agrees with `check`."""

import json
import signal

import pytest
import yaml
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from tests.support.feed_server import FeedServer
from tests.support.needs import eventually
from verdictd.cli.main import build_app
from verdictd.policy import schema

HOSTS = ["casino.example", "games.example", "school.example", "listed.example", "203.0.113.7"]
URLS = [*HOSTS, "https://games.example/play?level=2", "casino.example:443", "paypal-verify-login.example"]
ASKERS = [{}, {"client": "192.0.2.9"}, {"client": "2001:db8::1", "user": "pupil7"}]
#: Few drawn policies pass their own tests, so one that does is always among them.
SURELY_VALID = {
    "blacklist": [{"regex": "casino", "category": "gambling"}],
    "groups": [{"clients": [{"file": "clients.txt"}]}],
    "tests": [
        {"url": "casino.example", "verdict": "BLOCK", "category": "gambling", "at": "2001-06-30"}
        | {"client": "192.0.2.9", "user": "pupil7", "groups": ["staff"]}
    ],
}


def one_of(*values):
    return st.sampled_from(values)


def some(items, most=2):
    return st.lists(items, min_size=1, max_size=most)


def keys(required=None, **optional):
    """Most optional keys are set, so that a few policies bring many features together."""
    left_out = st.sets(one_of(*optional))
    every = st.fixed_dictionaries((required or {}) | optional)
    return st.builds(lambda values, out: {k: v for k, v in values.items() if k not in out}, every, left_out)


def policies(feed_url):
    category, choice = one_of("adult", "gambling", "phishing", "malware"), one_of("allow", "block")
    moment = one_of("2001-06-30", "2999-06-30T16:00:00Z")
    thresholds = {"block": one_of(0.6, 0.85, 1), "warn": one_of(0, 0.3, 0.6)}
    warnings = {"continue": st.booleans(), "tunnel": choice}
    entry = one_of(*HOSTS, "*.games.example", "games.example/play", "203.0.113.0/24")
    kinds = {"entry": entry, "file": one_of("list.txt", "folder"), "regex": one_of("casino", r"level=\d")}
    suffixes = keys({"file": kinds["file"]}, suffixes=st.booleans())
    items = some(
        entry | suffixes | st.one_of(keys({k: v}, category=category, until=moment) for k, v in kinds.items())
    )

    def place(required=None, **more):
        more |= {
            "thresholds": keys(**thresholds),
            "warnings": keys(**warnings),
            "categories": st.dictionaries(
                category, keys(enabled=st.booleans(), **thresholds, **warnings), max_size=2
            ),
            "mode": one_of("enforce", "monitor", "monitor-model"),
            "default": choice,
            "ip_addresses": choice,
            "safe_search": st.booleans(),
        }
        spellings = [("whitelist", "blacklist"), ("allowlist", "blocklist")]
        return st.one_of(keys(required, **more, **dict.fromkeys(names, items)) for names in spellings)

    clock = one_of("00:00", "8am", "22:30")
    dates = some(one_of("2001-06-30", "2001-01-01..2999-12-31", "*-12-25"))
    period = {"days": some(one_of("mon-fri", "weekends", "wed")), "from": clock, "to": clock}
    period |= {"dates": dates, "except": dates}
    schedule = place(name=one_of("Exam"), inherit=st.booleans(), **period)
    client = one_of({"file": "clients.txt"}, "192.0.2.0/25", "2001:db8::/32", "user:pupil7", "group:staff")
    group = {"clients": some(client), "schedules": some(schedule), "inherit": st.booleans()}
    source = {"source": one_of("list.txt", feed_url)}
    feed = keys(source, category=category, refresh=one_of("1h", "2d"), suffixes=st.booleans())
    folder = keys({"source": one_of("folder"), "name": one_of("folders")}, categories=keys(games=category))
    test = keys(
        {"url": one_of(*URLS), "verdict": one_of("ALLOW", "WARN", "BLOCK")},
        client=one_of("192.0.2.9"),
        user=one_of("pupil7"),
        groups=one_of(["staff"]),
        at=moment,
        category=category,
    )
    holding = one_of(
        {"url": "passes.localhost", "verdict": "ALLOW"}, {"url": "passes.localhost", "verdict": "BLOCK"}
    )
    top = {"feeds": some(feed | folder), "timezone": one_of("Europe/Berlin", "UTC")}
    top["tests"] = some(holding) | some(test, 1)
    groups = st.tuples(place({"name": one_of("juniors")}, **group), place(**group)).map(list)
    return place(**top) | place({"groups": groups}, default_group=one_of("juniors"), **top)


def fields_of(model):
    """Every key of a model and of the models within it, by the class that defines it."""
    definitions = model.model_json_schema()["$defs"]
    models = [model, *(getattr(schema, name) for name in definitions if hasattr(schema, name))]
    return {field for each in models for field in _owned(each, each.model_fields)}


def _owned(model, names):
    for name in names:
        yield next(base.__name__ for base in model.__mro__ if name in base.__annotations__), name


def fields_set_in(value):
    if isinstance(value, schema.KnownKeys):
        return {*_owned(type(value), value.model_fields_set)} | fields_set_in(value.given())
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return set().union(*map(fields_set_in, inner))


@pytest.fixture
def feed():
    server = FeedServer(b"games.example\n")
    yield server
    server.close()


def test_a_daemon_loads_every_policy_and_agrees_with_check(serve, tmp_path, feed):
    (tmp_path / "folder" / "games").mkdir(parents=True)
    (tmp_path / "folder" / "games" / "domains").write_text("games.example\n")
    (tmp_path / "list.txt").write_text("listed.example\ngames.example/play\n")
    (tmp_path / "clients.txt").write_text("pupil7\n192.0.2.9\n")
    daemon = serve(yaml.safe_dump({"feeds": [{"source": feed.url}]}))
    eventually(lambda: daemon.metric("verdictd_feed_loaded"))
    covered, served, app = set(), [], build_app(["check", "policy"])

    def command(*arguments):
        return CliRunner().invoke(app, [*map(str, arguments), "--state", str(daemon.state)])

    def verdicts(decisions):
        return [{**each, "id": None, "score": None, "scores": None} for each in decisions]

    @settings(max_examples=40, phases=[Phase.explicit, Phase.generate])
    @example(SURELY_VALID, ASKERS[0])
    @given(policies(feed.url), one_of(*ASKERS))
    def agrees(policy, asker):
        reloads = daemon.metric("verdictd_policy_reloads_total")
        (tmp_path / "next").write_text(yaml.safe_dump(policy))
        (tmp_path / "next").replace(daemon.policy)
        daemon.process.send_signal(signal.SIGHUP)
        is_valid = command("policy", "check", daemon.policy).exit_code == 0
        eventually(lambda: daemon.metric("verdictd_policy_reloads_total") > reloads)
        covered.update(fields_set_in(schema.PolicyFile.model_validate(policy)))
        eventually(lambda: daemon.metric("verdictd_policy_valid") == is_valid, 10)
        if is_valid:
            served.append(policy)
            options = [f"--{name}={value}" for name, value in asker.items()]
            checked = command("check", "--json", "--policy", daemon.policy, *options, *URLS).stdout
            expected = verdicts(map(json.loads, checked.splitlines()))
            batch = {"requests": [{"url": url, **asker} for url in URLS]}
            eventually(
                lambda: verdicts(daemon.post("/v1/decide/batch", batch).json()["decisions"]) == expected, 10
            )

    agrees()
    assert fields_of(schema.PolicyFile) - covered == set(), "`policies` must generate these keys too"
    assert any("tests" in policy and "'regex'" in repr(policy) for policy in served)
    assert (
        daemon.metric("verdictd_worker_restarts_total") == daemon.metric("verdictd_job_failures_total") == 0
    )
