from collections import Counter

from verdictd.engine.deciding import decide
from verdictd.features.log.events import LogEvent
from verdictd.policy.requests import Request
from verdictd.worker.tally import Tally


def test_one_summary_spans_models_with_other_categories(policy_of):
    tally, requests = Tally(keeps_log=True), [Request("a.example"), Request("printer")]
    for model, categories in (("two", ("adult", "vaping")), ("three", ("gambling", "vaping", "adult"))):
        snapshot = policy_of("{}", scores={"a.example": {"vaping": 0.99}}, categories=categories).snapshot
        tally.add(decide(snapshot, requests, 7200), model, 7200, 0)
    summary = tally.summary()
    assert summary.counts == Counter(
        {("decisions", "BLOCK", "vaping", "model"): 2, ("decisions", "ALLOW", "none", "local"): 2}
    )
    [(text, repeats)] = summary.log.items()
    event = LogEvent.from_json(text)
    assert (event.category, round(event.score, 2), repeats) == ("vaping", 0.99, 2)
