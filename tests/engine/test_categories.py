"""A model's categories are data: the engine treats one that it has never heard of like any other."""

import pickle
from dataclasses import replace

import pytest

from tests.support.policies import Asked, GivenScores
from verdictd.base.errors import UserError
from verdictd.engine.answers import answer, explain
from verdictd.engine.decisions import Served
from verdictd.engine.policy_tests import run_tests
from verdictd.engine.receipts import Receipts
from verdictd.engine.tickets import Ticket

NAMES = ("vaping", "adult")
SCORES = {"shop.example": {"vaping": 0.5}, "news.example": {"vaping": 0.3, "adult": 0.1}}
POLICY = """
categories:
  vaping: {block: 0.45, warn: 0.25, continue: false}
feeds: [{source: f, category: games}]
blacklist: [{entry: essays.example, category: cheating}]
groups:
  - {name: staff, clients: 192.0.2.1, categories: {vaping: {enabled: false}, games: {enabled: false}}}
tests: [{url: shop.example, verdict: BLOCK, category: vaping}]
"""


@pytest.fixture
def asked(policy_of):
    return policy_of(POLICY, {"f": "fed.example"}, SCORES, NAMES)


def test_a_policy_sets_thresholds_and_switches_for_any_category_of_the_model(asked):
    decision = asked.decision("shop.example")
    body = answer(decision, asked.snapshot, Receipts(b""), 0)
    assert (body["verdict"], body["category"], body["score"]) == ("BLOCK", "vaping", 0.5)
    assert body["scores"] == {"vaping": 0.5, "adult": 0}
    assert (
        explain(decision, asked.snapshot.model)[0]
        == "model: vaping scores 0.500 (warn at 0.25, block at 0.45)"
    )
    staff = asked.decision("news.example", "192.0.2.1")
    assert (staff.verdict, staff.score) == ("ALLOW", 0.1)
    assert Served.of(staff, "m", 0).enabled == ("adult", "cheating")
    assert asked.policy.categories == ("vaping", "adult", "cheating", "games")
    assert run_tests(asked.snapshot, 0) == []


def test_a_ticket_follows_the_category_s_own_warnings(asked):
    ticket = Ticket.of(asked.decision("news.example", "192.0.2.2"), asked.snapshot, Receipts(b""), 0)
    assert (ticket.verdict, ticket.category, ticket.may_continue) == ("WARN", "vaping", False)


def test_a_policy_follows_a_change_of_model_in_any_process(asked):
    policy, model = pickle.loads(pickle.dumps(asked.policy)), GivenScores(SCORES, NAMES[::-1])
    decision = Asked(replace(asked.snapshot, policy=policy, model=model)).decision("shop.example")
    assert (decision.category, decision.scores) == ("vaping", [0, 0.5])


def test_a_category_that_the_model_lacks_is_refused_unless_a_registered_model_has_it(asked):
    rolled_back = replace(asked.snapshot, model=GivenScores(SCORES))
    assert Asked(rolled_back).verdict("shop.example") == "ALLOW"
    with pytest.raises(UserError, match=r"policy.yaml:3: unknown key `vaping`: neither the model nor a feed"):
        run_tests(rolled_back, 0)
    [unused] = rolled_back.policy.check_categories({"vaping"})
    [not_run] = run_tests(rolled_back, 0, {"vaping"})
    assert unused.endswith(":3: `vaping` does nothing, since the serving model lacks that category")
    assert not_run.endswith(":8: test not run, since the serving model lacks `vaping`")


def test_a_slip_in_a_new_category_gets_its_hint(policy_of):
    with pytest.raises(UserError, match=r":2: unknown key `vapng`.*did you mean `vaping`"):
        policy_of("categories:\n  vapng: {}", categories=NAMES)
