import json

import jsonschema
import pytest
import yaml

from tests.support.needs import ROOT
from verdictd.base.errors import UserError
from verdictd.engine.policy_tests import run_tests
from verdictd.policy.schema import editor_schema

BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]\n" for n in range(1, 12)
)


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("# only a comment\n", 1, "is empty; write {}"),
        ("- a.example", 1, "the file needs keys and values"),
        ("\nblaclist: []", 2, "unknown key `blaclist`; did you mean `blacklist`?"),
        ("groups:\n  - name: a\nschedules: []", 3, "unknown key `schedules` in this place"),
        ("mode: enforce\n\nMode: monitor", 3, "repeated key `mode`, first set on line 1"),
        ("whitelist: []\nallowlist: []", 2, "repeated key: `allowlist` is `whitelist`"),
        ("thresholds:\n  block: 85", 2, "`block` must be a number from 0 to 1, not '85'"),
        ("thresholds:\n  warn: nan", 2, "`warn` must be a number from 0 to 1"),
        ("thresholds:\n  warn:", 2, "`warn` must be a number from 0 to 1"),
        ("categories:\n  adult: {block: 0.5, warn: 0.7}", 2, "`warn` (0.7) is above `block` (0.5)"),
        ("categories:\n  gamblng: {}", 2, "did you mean `gambling`?"),
        ("blacklist:\n  - a.example\n  - {file: gone.txt}", 3, "gone.txt: no such file"),
        ("blacklist:\n  -\n  - a.example b.example", 3, "one entry at a time"),
        ("blacklist:\n  - a.example,b.example", 2, "put one entry in each item"),
        ("blacklist:\n  - a*.example", 2, "`*` may stand only at the start"),
        ("blacklist:\n  - 192.0.2.0/33", 2, "no IP address or range"),
        ("blacklist:\n  - {category: adult}", 2, "needs exactly one of"),
        ("blacklist:\n  - regex: '(?=a)'", 2, "the regex is refused"),
        ("blacklist:\n  - {entry: a.example, until: 2027-13-45}", 2, "is no date"),
        ("blacklist:\n  - {entry: a.example, until: 01/02/2027}", 2, "either number could be the month"),
        ("blacklist: [a.example,\n  b.example\n", 1, "not valid YAML"),
        ("blacklist:\n\t- a.example", 2, "not tabs"),
        ("thresholds:\n  block: 0.9\n\twarn: 0.5", 3, "indented with a tab"),
        ("groups:\r\n  - name: a\r\n\r\n  \tclients: []\r\n", 4, "indented with a tab"),
        ("blacklist:\n  - a.example\n    \t- b.example", 3, "indented with a tab"),
        ("\tmode: enforce", 1, "indented with a tab"),
        ("```yaml\nmode: enforce\n```\n", 1, "Markdown code fence"),
        ("~~~\n{}\n~~~\n", 1, "Markdown code fence"),
        ("Here is your policy:\n\n```yaml\nmode: enforce\n```", 3, "Markdown code fence"),
        ("blacklist: [a.example]\n```", 2, "Markdown code fence"),
        ("blacklist:\n- a.example\n  ```", 3, "Markdown code fence"),
        ("blacklist: []\n---\nwhitelist: [a.example]", 3, "a second YAML document"),
        ("mode: enforce\n\0", 2, "save the file as UTF-8"),
        (b"groups:\n  - clients: [user:zo\xeb]", 2, "is not UTF-8"),
        ("groups:\n  - clients: 'user:a, user:b'", 2, "is no single name"),
        ("blacklist:\n  - a.example/\n    b.example/", 2, "one entry at a time"),
        ("mode: off", 1, "`mode` must be 'enforce', 'monitor-model' or 'monitor'"),
        ("timezone: Berlin", 1, "is no time zone"),
        ("default_group: kid\ngroups: [{name: kids}]", 1, "did you mean `kids`?"),
        ("groups:\n  - name: a\n  - name: A", 3, "the name `A` is taken"),
        ("groups:\n  - clients:\n      - pupil7", 3, "is no client"),
        ("groups:\n  - schedules:\n      - {days: [frday]}", 3, "'frday' is no day"),
        ("groups:\n  - schedules:\n      - {from: 25:00}", 3, "is no time of day"),
        ("feeds:\n  - {name: f}", 2, "`source` is missing"),
        ("feeds:\n  - source: http://127.0.0.1:1/\n    refresh: 12", 3, "is no duration"),
        ("tests:\n  - {url: a.example, verdict: BLOCK, client: nobody}", 2, "is no client"),
        pytest.param(BOMB, 6, "once aliases are expanded", id="alias bomb"),
        pytest.param("a: " + "[" * 50 + "]" * 50, 1, "nested deeper", id="nesting"),
        ("a: &a [*a]", 1, "names no anchor"),
    ],
)
def test_a_fault_is_named_with_its_line(policy_of, tmp_path, text, line, cause):
    with pytest.raises(UserError) as refusal:
        policy_of(text)
    assert str(refusal.value).startswith(f"{tmp_path}/policy.yaml:{line}: ")
    assert cause in str(refusal.value)


def test_likely_slips_get_a_warning(policy_of):
    text = (
        "blacklist: [facebook, .zip]\nfeeds: [{source: f, category: gamblng}, {source: f, category: gaming}]"
    )
    first, second = policy_of(text, {"f": "a.example"}).policy.warnings
    assert ":1: `facebook` covers only that host" in first
    assert second.endswith(":2: `gamblng` becomes a category of its own; did you mean `gambling`?")


def test_the_last_date_means_never(policy_of):
    policy = "timezone: Asia/Tokyo\nblacklist: [{entry: a.example, until: 9999-12-31}]\ndefault_group: g\n"
    policy += "groups: [{name: g, schedules: {days: fri}}]\n"
    asked = policy_of(policy + "tests: [{url: b.example, at: 9999-12-31T23:59:59Z, verdict: ALLOW}]")
    assert (asked.verdict("a.example"), run_tests(asked.snapshot, 0)) == ("BLOCK", [])


def test_the_size_limit_is_named(policy_of):
    with pytest.raises(UserError, match="limit of 4 MiB"):
        policy_of("{}" + " " * 2**22)


AS_TYPED = """\ufeffTimezone: europe/berlin\r
Thresholds:\r
  block: 0,9\r
  warn:\xa01e-1\r
whitelist:\r
blocklist:\r
  - \u201cquoted.example\u201d\r
  - *.wild.example   # not an alias\r
  -\r
  - &shared {entry: old.example, until: 30.06.2027}\r
groups:\r
  - &base\r
    name: 7\r
    clients: 1:2:3:4:5:6:7:8\r
    schedules:\r
      - {days: Mon-FRIDAY, from: 22:00, to: 6am, default: Block}\r
  - {<<: *base, name: no, clients: [2001:db8::/32], whitelist: [*shared, *.also.example]}\r
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
def test_a_policy_as_people_type_it(policy_of, encoding):
    asked = policy_of(AS_TYPED.encode(encoding))
    treatment = asked.policy.top_level.treatments["adult"]
    assert (treatment.block, treatment.warn) == (0.9, 0.1)
    assert asked.verdict("quoted.example") == "BLOCK"
    assert asked.decision("a.wild.example").ruling.rule == "*.wild.example"
    assert [asked.verdict("old.example", at=f"2027-06-30T{t}Z") for t in ("21:59", "22:00")] == [
        "BLOCK",
        "ALLOW",
    ]
    for client, group in (("1:2:3:4:5:6:7:8", "7"), ("2001:db8::1", "no")):
        decision = asked.decision("a.example", client, at="2027-01-09T05:59+01:00")
        assert (decision.profile.group, decision.ruling.reason) == (group, "default")


def test_the_version_follows_the_content(policy_of):
    versions = [policy_of("blacklist: [{file: f}]", {"f": f"{n}.example"}).policy.version for n in "aba"]
    assert versions[0] == versions[2] != versions[1]


def test_the_published_schema_is_current_and_fits_the_examples():
    assert (ROOT / "policies/policy.schema.json").read_text() == editor_schema()
    validator = jsonschema.Draft202012Validator(json.loads(editor_schema()))
    for path in (ROOT / "policies").glob("*.yaml"):
        validator.validate(json.loads(json.dumps(yaml.safe_load(path.read_text()), default=str)))
    assert not validator.is_valid({"blaclist": []})
    assert not validator.is_valid({"thresholds": {"block": 2}})
