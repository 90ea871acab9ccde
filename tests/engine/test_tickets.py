import pytest
from hypothesis import given
from hypothesis import strategies as st

from verdictd.engine.deciding import Snapshot, decide
from verdictd.engine.receipts import Receipts
from verdictd.engine.tickets import Ticket, Visitor, seal, unseal
from verdictd.model.artefact import SHIPPED, load_model
from verdictd.policy.loader import load_policy
from verdictd.policy.requests import Client, Request

KEY = b"k" * 32
VISITORS = st.builds(Visitor, st.integers(0, 2**32), st.text(), st.text())


@pytest.fixture(scope="module")
def ticket_for(tmp_path_factory):
    path = tmp_path_factory.mktemp("policy") / "policy.yaml"
    path.write_text("thresholds: {block: 1, warn: 0}")
    snapshot = Snapshot(load_policy(path), load_model(SHIPPED))
    return lambda url, *client: Ticket.of(
        decide(snapshot, [Request(url, Client(*client))], 0)[0], snapshot, Receipts(KEY), 0
    )


@given(VISITORS)
def test_a_seal_opens_with_its_own_key_and_kind_alone(visitor):
    sealed = seal(visitor, KEY)
    assert sealed.replace("-", "").replace("_", "").isalnum()
    assert unseal(Visitor, sealed, KEY) == visitor
    assert unseal(Visitor, sealed, b"x" * 32) is None
    assert unseal(Ticket, sealed, KEY) is None


@given(VISITORS, st.integers(0, 60), st.integers(0, 2), st.text(max_size=2))
def test_any_change_breaks_a_seal(visitor, place, dropped, added):
    sealed = seal(visitor, KEY)
    changed = sealed[:place] + added + sealed[place + dropped :]
    assert changed == sealed or unseal(Visitor, changed, KEY) is None


@pytest.mark.parametrize(
    ("asked", "back"),
    [
        ("https://ann:secret@a.example/b/?c=d#e", "https://a.example/b/?c=d"),
        ("a.example:443", "https://a.example/"),
        ("a.example/b", "http://a.example/b"),
        ("http://a.example//lure.example/", "http://a.example//lure.example/"),
        ("http://a.example/\r\nSet-Cookie: x", "http://a.example/Set-Cookie:%20x"),
        ("http://bücher.example/é", "http://xn--bcher-kva.example/%C3%A9"),
        ("http://a.example/b?" + "c" * 3000, "http://a.example/b"),
        ("http://a.example/" + "b" * 3000, "http://a.example/"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_the_way_back(ticket_for, asked, back):
    assert ticket_for(asked, "192.0.2.1").url == back


def test_no_pass_for_a_client_that_cannot_be_told_apart(ticket_for):
    assert ticket_for("a.example", "192.0.2.1").may_continue
    assert ticket_for("a.example", None, "ann").may_continue
    for who in ((), ("nonsense",), ("192.0.2.1", "a" * 300), ("192.0.2.1", "a\0b")):
        assert not ticket_for("a.example", *who).may_continue
