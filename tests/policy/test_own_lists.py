import pytest

from verdictd.engine.policy_tests import broken_tests, tunnel_warnings


@pytest.mark.parametrize(
    ("winner", "loser", "url"),
    [
        ("b.a.example", "a.example/x/y", "b.a.example/x/y"),
        ("a.example/x/y", "a.example/x", "a.example/x/y/z"),
        ("a.example/x?p=1", "a.example/x", "a.example/x?p=1"),
        ("a.example:8443", "a.example", "a.example:8443"),
        ("www.a.example", "a.example", "www.a.example"),
        ("www.a.example", "a.example", "a.example"),
        ("a.example/x", "www.a.example", "a.example/x"),
        ("192.0.2.0/25", "192.0.2.0/24", "192.0.2.9"),
        ("192.0.2.9", "192.0.2.8/31", "192.0.2.9"),
        ("a.example", ".example", "a.example"),
        ("a.example", {"regex": "example/x"}, "a.example/x"),
    ],
)
def test_the_more_specific_entry_wins_on_either_list(policy_of, winner, loser, url):
    assert policy_of({"whitelist": [winner], "blacklist": [loser]}).verdict(url) == "ALLOW"
    assert policy_of({"whitelist": [loser], "blacklist": [winner]}).verdict(url) == "BLOCK"
    assert policy_of({"blacklist": [loser]}).verdict(url) == "BLOCK"


def test_on_a_tie_the_inner_place_wins(policy_of):
    schedule = {"days": "tue", "blacklist": [{"file": "f"}]}
    group = {"name": "g", "clients": "192.0.2.1", "whitelist": "a.example", "schedules": [schedule]}
    asked = policy_of(
        {"timezone": "UTC", "blacklist": [{"file": "f"}], "groups": [group]}, {"f": "a.example"}
    )
    askers = {}, {"client": "192.0.2.1"}, {"client": "192.0.2.1", "at": "2027-01-05T12:00Z"}
    assert [asked.verdict("a.example", **asker) for asker in askers] == ["BLOCK", "ALLOW", "BLOCK"]
    assert asked.policy.warnings == ()


@pytest.mark.parametrize(("white", "white_line"), [("A.example", "policy.yaml:1"), ("{file: w}", "w:2")])
@pytest.mark.parametrize(("black", "black_line"), [("*.a.example", "policy.yaml:2"), ("{file: b}", "b:3")])
def test_a_tie_in_one_place_blocks_and_points_at_both(
    policy_of, tmp_path, white, white_line, black, black_line
):
    files = {"w": "w.example\na.example\n", "b": "\nwww.a.example\na.example\n"}
    asked = policy_of(f"whitelist: [{white}]\nblacklist: [{black}]", files)
    assert asked.verdict("x.a.example") == "BLOCK"
    [warning] = asked.policy.warnings
    assert warning.startswith(
        f"{tmp_path}/{white_line}: whitelists the same entry that {tmp_path}/{black_line}"
    )


def test_an_expired_entry_gives_way(policy_of):
    asked = policy_of(
        "whitelist: [{entry: b.a.example, until: 2027-06-30T16:00:00Z}]\nblacklist: [a.example]"
    )
    assert [asked.verdict("b.a.example", at=f"2027-06-30T{t}Z") for t in ("15:59:59", "16:00")] == [
        "ALLOW",
        "BLOCK",
    ]


def test_exceptions_hold_within_their_own_list(policy_of):
    first = "||a.example^\n@@||ok.a.example^\n||bad.ok.a.example^$important\n@@||b.example^\n"
    for policy in ("feeds: [{source: '1'}, {source: '2'}]", "blacklist: [{file: '1'}, {file: '2'}]"):
        asked = policy_of(policy, {"1": first, "2": "b.example"})
        hosts = "a.example", "ok.a.example", "bad.ok.a.example", "b.example"
        assert [asked.verdict(host) for host in hosts] == ["BLOCK", "ALLOW", "BLOCK", "BLOCK"]
    assert policy_of("default: block\nwhitelist: [{file: '1'}]").verdict("b.example") == "ALLOW"


@pytest.mark.parametrize(
    ("regex", "url", "verdict"),
    [
        (r"^ads\d+\.", "https://ADS7.a.example/", "BLOCK"),
        (r"^https://ads", "ads.example:443", "BLOCK"),
        (r"\.exe$", "a.example/%53etup.EXE", "BLOCK"),
        (r"q=poker", "a.example/?q=%70oker%ff", "BLOCK"),
        pytest.param(r"(a+)+$", "b.example/" + "a" * 60000 + "b", "ALLOW", id="linear time"),
    ],
)
def test_regex_entries(policy_of, regex, url, verdict):
    assert policy_of({"blacklist": [{"regex": regex}]}).verdict(url) == verdict


def test_overrides_are_whitelist_entries_of_one_group(policy_of):
    overrides = (
        "whitelist: [{entry: a.example, group: kids}, {entry: b.example, group: default}, c.example,\n"
    )
    overrides += "  {entry: d.example, group: gone}]"
    policy = "blacklist: [.example]\ngroups: [{name: kids, clients: 192.0.2.1}]"
    asked = policy_of(policy, {"state/overrides.yaml": overrides})
    for client, expected in (("192.0.2.1", "ac"), (None, "bc")):
        assert (
            "".join(n for n in "abcd" if asked.verdict(f"{n}.example", client=client) == "ALLOW") == expected
        )
    assert "overrides.yaml:2: does nothing" in asked.policy.warnings[0]


def test_a_path_that_cannot_open_a_tunnel_is_pointed_out(policy_of, tmp_path):
    policy = "whitelist: [wiki.example/help, open.example/x, {file: w}]\nblacklist: [wiki.example]\n"
    policy += "groups: [{blacklist: [docs.example]}]"
    warnings = tunnel_warnings(policy_of(policy, {"w": "\ndocs.example/a"}).snapshot, 0)
    assert [warning.partition(" can't open the HTTPS tunnel")[0] for warning in warnings] == [
        f"{tmp_path}/policy.yaml:1: `wiki.example/help`",
        f"{tmp_path}/w:2: `docs.example/a`",
    ]


def test_a_test_that_fails_already_is_not_held_against_a_feed(policy_of):
    policy = (
        "feeds: [{source: f}]\ntests: [{url: a.example, verdict: BLOCK}, {url: b.example, verdict: ALLOW}]"
    )
    before, harmless, harmful = (policy_of(policy, {"f": f"{name}.example"}).snapshot for name in "xyb")
    assert broken_tests(before, harmless, 0) == []
    [failure] = broken_tests(before, harmful, 0)
    assert "b.example should be ALLOW" in failure
