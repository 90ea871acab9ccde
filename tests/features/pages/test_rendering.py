from itertools import product
from typing import get_args

import pytest

from verdictd.base.errors import UserError
from verdictd.engine.tickets import Ticket
from verdictd.features.pages.rendering import Notice, Pages

TICKET = Ticket(
    0,
    "http://a.example/b?c=secret",
    "192.0.2.1",
    "",
    "a.example",
    "pupils",
    "BLOCK",
    None,
    "model",
    False,
    "",
)


@pytest.mark.parametrize(
    ("verdict", "reason", "category", "words"),
    [
        ("BLOCK", "model", "phishing", "looks like a fake site"),
        ("WARN", "model", "malware", "might be a site that could harm"),
        ("BLOCK", "model", "vaping", "This looks like a site about “vaping”."),
        ("WARN", "model", "<self_harm>", "This might be a site about “&lt;self harm&gt;”."),
        ("BLOCK", "feed", "adult", "listed as a site that is only for adults"),
        ("BLOCK", "feed", "social_<networks>", "“social &lt;networks&gt;” list"),
        ("BLOCK", "blacklist", None, "have chosen to block it"),
        ("BLOCK", "default", None, "Only some sites"),
    ],
)
def test_a_page_says_why(verdict, reason, category, words):
    ticket = TICKET._replace(verdict=verdict, reason=reason, category=category)
    assert words in Pages(None).refusal(ticket, "sealed", "").body.decode()


def test_the_block_page_names_the_schedule_as_text():
    pages = Pages(None)
    exam, art, plain = (
        pages.refusal(TICKET._replace(schedule=name), "sealed", "").body.decode()
        for name in ("<i>Exam", "Art", "")
    )
    assert "&lt;i&gt;Exam" in exam
    assert "Art" in art
    assert "in force" not in plain


def test_each_notice_has_words_of_its_own():
    pages = Pages(None)
    assert len({pages.notice(notice, 200).body.decode() for notice in get_args(Notice)}) == len(
        get_args(Notice)
    )


def test_one_template_can_be_replaced(tmp_path):
    (tmp_path / "footer.html").write_text("Ask Ms Müller about {{ url }} ({{ group }})", encoding="utf-8-sig")
    page = Pages(tmp_path).refusal(TICKET._replace(category="adult"), None, "").body.decode()
    assert "<footer>Ask Ms Müller about http://a.example/b (pupils)" in page
    assert "This page is blocked" in page


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"fine\n{% if %}", r"block\.html:2: "),
        (b'{% include "gone.html" %}', "gone.html"),
        (b"{{ no.such.thing }}", "'no' is undefined"),
        (b"caf\xe9", "utf-8"),
    ],
)
def test_a_broken_template_is_refused_at_the_start(tmp_path, content, message):
    (tmp_path / "block.html").write_bytes(content)
    with pytest.raises(UserError, match=message):
        Pages(tmp_path)


@pytest.mark.parametrize("sealed", ["sealed", None])
@pytest.mark.parametrize("verdict", ["BLOCK", "WARN"])
def test_a_page_with_its_blanks_filled_is_the_page_rendered_whole(tmp_path, verdict, sealed):
    built_in, whole = Pages(None), Pages(tmp_path)
    for host, may_continue, base in product(["a.example", "x\"'&.example"], [False, True], ["", "/relayed/"]):
        ticket = TICKET._replace(
            url=f"http://{host}/", verdict=verdict, category="adult", may_continue=may_continue
        )
        assert built_in.refusal(ticket, sealed, base) == whole.refusal(ticket, sealed, base)
