"""What the import does with each thing that a squidGuard.conf can say."""

import gzip
from contextlib import suppress

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from tests.support.daemon import verdictd
from tests.support.squidguard import MONDAY, Switch
from verdictd.base.errors import UserError
from verdictd.policy.requests import Client
from verdictd.squidguard.importer import import_configuration

BAD = "dest bad {\ndomainlist bad/domains\n}\n"
LISTS = {"bad/domains": "bad.example\n"}


def acl(passed="!bad all", others=""):
    return f"acl {{\n{others}\ndefault {{\npass {passed}\nredirect http://blocked.example/?u=%u\n}}\n}}"


def blocks(switch, url="http://bad.example/", client="10.0.0.1", user="-", hour=9):
    return switch.verdictd_blocks([(MONDAY + hour * 3600, client, url, user)])[0]


def test_the_policy_is_valid_wherever_it_is_saved(tmp_path):
    (tmp_path / "etc/db/bad").mkdir(parents=True)
    (tmp_path / "etc/db/bad/domains").write_text("bad.example\n")
    (tmp_path / "etc/squidGuard.conf").write_text(f"dbhome db\n{BAD}{acl()}")
    done = verdictd("import", "squidguard", "etc/squidGuard.conf", cwd=tmp_path)
    assert done.returncode == 0
    assert (
        done.stderr == "etc/squidGuard.conf:9: left out: `redirect`: a refusal gets verdictd's block page\n"
    )
    assert yaml.safe_load(done.stdout) == {
        "mode": "monitor-model",
        "feeds": [{"name": "bad", "source": f"{tmp_path}/etc/db/bad/domains", "category": "bad"}],
    }
    (tmp_path / "policy.yaml").write_text(done.stdout)
    assert verdictd("policy", "check", tmp_path / "policy.yaml").returncode == 0


def test_lists_that_have_moved(tmp_path):
    (tmp_path / "copy/bad").mkdir(parents=True)
    (tmp_path / "copy/bad/domains").write_bytes(gzip.compress(b"bad.example\n"))
    (path := tmp_path / "squidGuard.conf").write_text(f"dbhome {tmp_path}/gone\n{BAD}{acl()}")
    policy, notes = import_configuration(path)
    assert "feeds" not in policy
    assert f"{path}:3: left out: `domainlist`: there is no file {tmp_path}/gone/bad/domains" in notes[0]
    assert f"{tmp_path}/copy/bad/domains" in import_configuration(path, tmp_path / "copy")[0]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: ("# Accès refusé\n" + text).encode("latin-1"),
        lambda text: text.replace(" {", "\n{").replace("dest ", "destination\t").encode(),
        lambda text: text.replace("{\n", "{ ").replace("all\n", "all ").replace("\n}", " }").encode(),
        lambda text: text.replace("!bad ", "! bad, # why {\n").encode(),
    ],
)
def test_layout_and_encoding_change_nothing(tmp_path, saved):
    switch = Switch(tmp_path, BAD + acl(), LISTS)
    switch.configuration.write_bytes(saved(switch.configuration.read_text()))
    assert import_configuration(switch.configuration)[0] == switch.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (acl("!nameless all"), ":6: no dest block is named `nameless`"),
        (acl("all", "ghosts {\npass none\n}"), ":4: no src block is named `ghosts`"),
        ("src a {\nwithin never\n}\n" + acl("all"), ":4: no time block is named `never`"),
        ("src a {\nip 10.0.0.300\n}\n" + acl("all"), ":4: '10.0.0.300' is no IP address"),
        ("src a {\nip 10.0.0.9-10.0.0.1\n}\n" + acl("all"), ":4: .* is no range"),
        ("time a {\nweekly xyz 08:00-09:00\n}\n" + acl("all"), ":4: 'xyz' is no day"),
        ("dest a {\n" + acl("all"), ":4: no block can start here"),
        ("acl {\n", ":3: this `{` is never closed"),
        ("}", ":3: this `}` closes nothing"),
        ("http_port 3128", "is this a squidGuard.conf"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        Switch(tmp_path, text)


@pytest.mark.parametrize(
    ("block", "line"),
    [
        *(
            ("src a {\n%s\n}", line)
            for line in ("domain school.example", "userquota 3600 60 daily", "continue")
        ),
        *(("src a {\n%s\n}", line) for line in ("execuserlist ls /home | sed 's/}//'", "log a.log")),
        ("src a {\n%s\n}", "ldapusersearch ldap://dc.example/?uid?sub?(uid=x)"),
        ("src a {\n%s\n}", "iplist missing"),
        *(
            ("time a {\n%s\n}", f"date {dates}")
            for dates in ("*.12.24-*.12.26", "*.02.30", "2027.13.01", "2027.05.02-2027.05.01", "soon")
        ),
        ("time a {\n%s\n}", "date 2027.12.31 22:00-02:00"),
        ("time a {\n%s\n}", "weekly * 22:00-06:00"),
        ("dest a {\n%s\n}", "redirect 302:http://a.example/#why"),
        ("dest a {\n%s\n}", "sparkle on"),
        ("%s\ns@(google\\..*/search.*q=.{1,})@\\1\\&safe=active@i\n}", "rew safe {"),
        ("%s", "syslog enable"),
        ("%s", "ldapbindpass s3cret#{"),
        ("src a {\nip 10.9.9.9\n}\nacl {\na {\n%s\n}\n}", "pass !dnsbl:list.example all"),
        ("time t {\nweekly * 08:00-09:00\n}\nacl {\n%s\npass none\n}\n}", "default within t {"),
    ],
)
def test_what_is_left_out_is_listed_by_line(tmp_path, block, line):
    switch = Switch(tmp_path, f"{block % line}\n{BAD}{acl()}", LISTS)
    assert switch.noted(switch.line_of(line), "left out"), switch.notes
    assert "s3cret" not in switch.text + "".join(switch.notes)
    assert blocks(switch)
    assert not blocks(switch, "http://good.example/")


def test_users_in_every_form(tmp_path):
    source = """src a {
        user "Ann Lee", school%5cbo
            cy
        userlist passwd
        userlist several
        ldapusersearch ldap://dc/?uid?sub?(&(uid=%s)(memberOf=CN=Year%207%2cOU=Groups))
    }\n"""
    lists = {**LISTS, "passwd": "di:x:1000:1000::/home/di:/bin/sh\n", "several": "ed, Flo # not gil\n"}
    switch = Switch(tmp_path, source + BAD + acl(others="a {\npass all\n}"), lists)
    assert [
        user
        for user in ("ann lee", "SCHOOL\\bo", "cy", "di", "ed", "flo", "gil")
        if blocks(switch, user=user)
    ] == ["gil"]
    assert switch.policy.groups.group_of(Client(groups=("Year 7",))).name == "a"


def test_a_condition_that_is_lost_does_not_widen_a_source(tmp_path):
    source = "src a {\nip 10.0.0.0/8\nexecuserlist list-admins\n}\n"
    assert blocks(Switch(tmp_path, source + BAD + acl(others="a {\npass all\n}"), LISTS))


def test_else_after_a_source(tmp_path):
    text = "time t {\nweekly m 08:00-16:00\n}\nsrc a within t {\nip 10.0.0.1\n} else {\nip 10.0.0.2\n}\n"
    switch = Switch(tmp_path, text + BAD + acl(others="a {\npass all\n}"), LISTS)
    verdicts = [blocks(switch, client=f"10.0.0.{number}", hour=hour) for number in (1, 2) for hour in (9, 17)]
    assert verdicts == [False, True, True, False]


def test_names_that_yaml_or_a_policy_would_trip_over(tmp_path):
    names = ["no", "No", "everyone-else", "a:", "x" * 80, "x" * 81, "*a", "adult", "porn"]
    text = "".join(
        f"src {n} {{\nuser {n}\n}}\ndest {n} {{\ndomainlist {i}\n}}\n" for i, n in enumerate(names)
    )
    rules = "".join(f"{name} {{\npass !{name} all\n}}\n" for name in names)
    switch = Switch(
        tmp_path, text + acl("all", rules), {str(i): f"s{i}.example\n" for i in range(len(names))}
    )
    for number, name in list(enumerate(names))[2:]:
        assert [i for i in range(len(names)) if blocks(switch, f"s{i}.example", user=name)] == [number]


def test_a_list_that_the_policy_would_refuse(tmp_path):
    switch = Switch(tmp_path, BAD + acl(), {"bad/domains": "<html>Not found</html>\n"})
    assert switch.noted(switch.line_of("domainlist"), "an HTML page")


def test_a_large_overlap_is_not_copied(tmp_path):
    lists = {"bad/domains": "".join(f"n{n}.blogs.example\n" for n in range(900)), "blogs": "blogs.example\n"}
    switch = Switch(tmp_path, BAD + "dest blogs {\ndomainlist blogs\n}\n" + acl("!bad blogs none"), lists)
    assert len(switch.text.splitlines()) < 25
    assert [blocks(switch, f"{name}.blogs.example") for name in ("n7", "fine")] == [True, False]


@pytest.mark.parametrize(
    "passed", ["!in-addr bad none", "!bad in-addr none", "in-addr !bad all", "!all", "bad", ""]
)
def test_addresses_and_ends_agree_with_squidguard(tmp_path, passed):
    switch = Switch(tmp_path, BAD + acl(passed), {"bad/domains": "bad.example\n8.8.4.4\n"})
    visits = [
        (MONDAY, "10.0.0.1", f"http://{h}/", "-") for h in ("bad.example", "a.example", "8.8.4.4", "9.9.9.9")
    ]
    assert switch.verdictd_blocks(visits) == switch.squidguard_blocks(visits)


@pytest.mark.parametrize(
    "expression",
    [
        r"\<sex\>",
        r"[-\?+=/_]ads?[-\?+=/_]",
        r"[]x]y",
        r"[\w]z",
        r"[[:digit:]]{3,}",
        r"^a{,2}\.",
        r"\.(exe|MSI)$",
        r"\Q",
    ],
)
def test_expressions_agree_with_squidguard(tmp_path, expression):
    switch = Switch(tmp_path, "dest bad {\nexpressionlist e\n}\n" + acl(), {"e": f"{expression}\n"})
    tails = ["sex", "essex", "?ad=1", "bads/", "]y", "wz", "az", "1234", "12", "a.msi", "q", "a%2eexe"]
    urls = [f"http://{host}.test/{tail}" for host in ("aa", "aaa") for tail in tails]
    visits = [(MONDAY, "10.0.0.1", url, "-") for url in urls]
    expected = switch.squidguard_blocks(visits)
    assert any(expected)
    assert switch.verdictd_blocks(visits) == expected


def test_an_expression_that_would_match_every_scheme(tmp_path):
    switch = Switch(tmp_path, "dest bad {\nexpressionlist e\n}\n" + acl(), {"e": "\n# proxies\nhttps?://\n"})
    assert switch.noted("e:3", "left out")
    assert not blocks(switch)


WORDS = [
    "{",
    "}",
    "\n",
    "src",
    "dest",
    "acl",
    "time",
    "else",
    "within",
    "pass",
    "!",
    "default",
    "a",
    "ip",
    '"',
]


@given(
    st.lists(st.sampled_from([*WORDS, "weekly", "user", "redirect", "dbhome", "acl { default { pass", "} }"]))
)
def test_any_text_is_imported_or_refused(tmp_path_factory, words):
    with suppress(UserError):
        text = " ".join(words)
        (path := tmp_path_factory.getbasetemp() / "any.conf").write_text(text)
        assert yaml.safe_load(import_configuration(path)[0])["mode"] == "monitor-model"
