import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from verdictd.base.errors import UserError
from verdictd.lists.dialects import SIMPLE_LINES, read_line
from verdictd.lists.entries import Entry
from verdictd.lists.table import AT, BELOW, EXCEPTION, IMPORTANT


@pytest.mark.parametrize(
    ("line", "entries"),
    [
        *(
            (line, [])
            for line in ("", " \t", "# a.example", "! Title", "; note", "// note", "[Adblock Plus]", ",;")
        ),
        *(
            (line, ["a.example"])
            for line in (
                *(
                    " A.Example. ",
                    "*.a.example",
                    ".a.example",
                    "https://a.example/",
                    "a.example/*",
                    '"a.example"',
                ),
                *("a.example;;", "a.example # why", "a.example#why", "a.example ; why", "a.example\t// why"),
                *("0.0.0.0 a.example", "::1\ta.example", "0 a.example", "127.0.0.1 localhost a.example"),
                *(
                    "||a.example^",
                    "||a.example^|",
                    "||a.example",
                    "||a.example^$all",
                    "||a.example^$document",
                ),
                *(
                    "address=/a.example/",
                    "address=/.a.example/0.0.0.0",
                    "address=/a.example/#",
                    "local=/a.example/",
                ),
            )
        ),
        *((f"a.example{gap}Seen in May.{gap}adult", ["a.example"]) for gap in ",;\t"),
        ("server=/a.example/b.example/", ["a.example", "b.example"]),
        ("||a.example/Bad/x.exe^$all", ["a.example/bad/x.exe"]),
        ("http://a.example/my%20files/a,b;c", ["a.example/my files/a,b;c"]),
        ("https://a.example/,seen in May", ["a.example"]),
        ("https://a.example/x\tseen in May", ["a.example/x"]),
        ("https://a.example/x,Phishing,Ann", ["a.example/x"]),
        ('"https://a.example/x,y";"seen"', ["a.example/x,y"]),
        ("198.51.100.0/24,spam", ["198.51.100.0/24"]),
        ("a.example:80", ["a.example:80"]),
        ("https://a.example:443/x?b=2&a=%31", ["a.example:443/x?a=1&b=2"]),
        ("192.0.2.77/24 ; SBL1", ["192.0.2.0/24"]),
        ("192.0.2.0/255.255.255.0", ["192.0.2.0/24"]),
        ("192.0.2.9/32", ["192.0.2.9"]),
        ("192.0.2.9/bin.sh", ["192.0.2.9/bin.sh"]),
        ("http://192.0.2.9/8", ["192.0.2.9/8"]),
        ("::ffff:192.0.2.0/120", ["192.0.2.0/24"]),
        ("2001:0db8:0:0:0:0:0:1", ["[2001:db8::1]"]),
        ("2001:db8::/32", ["2001:db8::/32"]),
    ],
)
def test_lines_that_are_read(line, entries):
    assert [str(entry) for entry, _ in read_line(line)] == entries


@pytest.mark.parametrize(
    "line",
    [
        *(
            "intranet",
            "*.intranet",
            "||intranet^",
            "address=/#/0.0.0.0",
        ),
        *("||a.example^$third-party", "||a.example^$important,script", "a.example$script", "||ads.a."),
        *(
            "||a*.example^",
            "/ads[0-9]/",
            "|https://a.example/x|",
            "a.example#@#.ad",
            "a.example,b.example##.ad",
        ),
        *("a.example/*/ads", "a.example/#/lure", "a.example,b.example", "Blocked sites", "me@a.example"),
        *(
            "8.8.8.8 a.example",
            "address=/a.example/8.8.8.8",
            "server=/a.example/192.0.2.1",
            "192.168",
            "2027",
        ),
    ],
)
def test_lines_that_are_skipped(line):
    with pytest.raises(UserError):
        read_line(line)


@pytest.mark.parametrize(
    "line",
    [
        "203.0.113.5/1",
        "a.example/x seen by Ann",
        "a.example/ b.example/",
        "192.0.2.0/24 spam",
        "0 a.example" + " a" * 9,
    ],
)
def test_lines_that_are_not_guessed_at(line):
    with pytest.raises(UserError):
        read_line(line)


def test_a_number_after_an_address_is_a_path_where_the_dialect_says_so():
    for [(entry, _)] in (read_line("||192.0.2.0/24^"), read_line("192.0.2.0/24", is_url=True)):
        assert entry == Entry("192.0.2.0", segments=("24",))


def test_flags():
    lines = ("||a.example^$important", "@@||a.example^", "server=/a.example/#")
    assert [read_line(line)[0][1] for line in lines] == [IMPORTANT, EXCEPTION, EXCEPTION | AT | BELOW]


STARTS = ["", "", "0.0.0.0 ", "127.0.0.1\t", "||", "*.", "@@||", " "]
LABELS = ["www", "a", "b-", "_", "0", "0x1", "example", "xn--a", "localhost", "localdomain", "A"]


@settings(max_examples=1500)
@given(
    st.sampled_from(STARTS),
    st.lists(st.sampled_from(LABELS), max_size=4),
    st.sampled_from(["", "", "^", "."]),
)
def test_the_quick_reading_agrees_with_the_full_one(start, labels, end):
    line = start + ".".join(labels) + end
    www, name, other = SIMPLE_LINES.fullmatch(f"{line}\n".encode()).groups()
    if name:
        assert read_line(line) == [(Entry(name.decode(), bool(www)), 0)]
    else:
        assert other == line.encode()
