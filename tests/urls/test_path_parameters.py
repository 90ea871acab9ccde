"""Path parameters such as `;jsessionid=` are stored nowhere, and hide a page from no list."""

import pytest

from tests.support.console import JUNIOR, Operator, school_policy, words

POLICY = """
blacklist: [a.example/bad/page, "a.example/doc;id=7", closed.example]
feeds: [{name: ads, source: ads.txt, category: ads}]
groups: [{name: all, clients: [192.0.2.1], whitelist: [a.example/doc, closed.example/open]}]
"""


@pytest.mark.parametrize(
    ("url", "verdict"),
    [
        ("a.example/bad;v=1/page;jsessionid=1", "BLOCK"),
        ("a.example/(S(abc))/bad/page", "BLOCK"),
        ("a.example/doc;id=7", "BLOCK"),
        ("a.example/doc;id=8", "ALLOW"),
        ("closed.example/open;jsessionid=1", "ALLOW"),
        ("closed.example/shut/..;x=1/open", "BLOCK"),
        ("closed.example/shut;x=/open", "BLOCK"),
        ("fed.example/ok", "ALLOW"),
        ("fed.example/ok;x=1", "ALLOW"),
        ("fed.example/;x=1/ok", "BLOCK"),
    ],
)
def test_lists(policy_of, url, verdict):
    asked = policy_of(POLICY, {"ads.txt": "||fed.example^\n@@||fed.example/ok\n"})
    assert asked.verdict(url, client="192.0.2.1") == verdict


def test_a_logged_page_holds_no_session_and_can_be_lifted(serve, tmp_path):
    daemon = serve(school_policy(tmp_path))
    operator, url = Operator(daemon), "https://maths.example/sums;jsessionid=S3CRET"
    sent = {"url": url, "label": "benign", "id": daemon.decide(url, client=JUNIOR)["id"]}
    assert daemon.post("/v1/feedback", [sent, {**sent, "id": None}]).status == 200
    assert "maths.example/sums " in words(operator.get("log"))
    assert "maths.example/sums" in daemon.get("/v1/audit").text
    operator.lift("https://maths.example/sums", client=JUNIOR, scope="page")
    assert daemon.decide(url, client=JUNIOR)["verdict"] == "ALLOW"
    assert daemon.decide("https://maths.example/other", client=JUNIOR)["verdict"] == "BLOCK"
    assert not any(b"S3CRET" in path.read_bytes() for path in daemon.state.rglob("*") if path.is_file())
