"""Made-up decisions, and a quality service whose clock a test can set."""

from dataclasses import replace

import numpy as np

from benchmarks.traffic import CLASSES, Population
from verdictd.base.vocabulary import VERDICTS
from verdictd.engine.deciding import Snapshot, decide
from verdictd.engine.decisions import Decision
from verdictd.engine.receipts import Receipts
from verdictd.model.artefact import SHIPPED, load_model
from verdictd.policy.loader import load_policy
from verdictd.policy.profile import Profile
from verdictd.policy.requests import Client, Request, Ruling
from verdictd.quality.maths.observer import Observer
from verdictd.quality.service import QualityService
from verdictd.urls.canonical import parse_url

#: Noon, UTC, on 1 March 2027.
NOON = 1_803_902_400.0
DAY = 86_400

#: Every verdict comes from a list, so that the tests hold for any model.
POLICY = """
thresholds: {block: 1, warn: 1}
whitelist: [school.example]
blacklist:
  - {entry: casino.example, category: gambling}
  - {entry: lure.example, category: phishing}
  - games.example
groups:
  - {name: staff, clients: [192.0.2.1], categories: {adult: {enabled: false}}}
  - {name: trial, clients: [192.0.2.2], mode: monitor}
  - {name: infants, clients: [192.0.2.3], default: block}
"""


def made_up_population(size=6000):
    """Half of it is harmful. The scores are those of a fair model, which errs both ways."""
    random, profile = np.random.default_rng(0), Profile()
    actual = random.integers(1, len(CLASSES), size) * (np.arange(size) % 2)
    scores = random.beta(0.3, 12, (size, 4))
    columns = np.where(actual > 0, actual - 1, random.integers(4, size=size))
    scores[np.arange(size), columns] = np.where(
        (actual > 0) | (random.random(size) < 0.004), random.beta(1.2, 0.45, size), random.beta(0.5, 6, size)
    ).clip(max=0.999)
    decisions = []
    for number, row in enumerate(scores.tolist()):
        url, ruling = f"https://site-{number}.example/", Ruling(*profile.judge(row), "model")
        decisions.append(Decision(Request(url), parse_url(url), ruling.verdict, ruling, row, profile))
    return Population.of(decisions, [CLASSES[index] for index in actual])


class Replica:
    """One coordinator and one worker, in this process."""

    def __init__(self, database, folder, policy=POLICY, retention_days=30):
        self.now, self.shadow, self._path = NOON, None, folder / "policy.yaml"
        self.snapshot = Snapshot(load_policy(None), load_model(SHIPPED))
        self.edit(policy)
        self.receipts, self.observer = Receipts(b"k" * 32), Observer()
        self.quality = QualityService(
            database,
            lambda: self.snapshot,
            lambda: self.shadow,
            lambda: self.receipts,
            retention_days,
            lambda: self.now,
        )

    def edit(self, policy):
        self._path.write_text(policy)
        self.snapshot = replace(self.snapshot, policy=load_policy(self._path))

    def serve(self, urls, client=None):
        """The decisions' ids."""
        decisions = decide(self.snapshot, [Request(url, Client(client)) for url in urls], self.now)
        version, no_scores = self.snapshot.model.version, [np.nan] * len(self.snapshot.model.categories)
        verdicts = np.array([VERDICTS.index(each.ruling.verdict) for each in decisions], np.int8)
        scores = np.array([each.scores or no_scores for each in decisions])
        self.observer.observe(self.now, version, decisions, verdicts, scores)
        self.quality.absorb(self.observer.drain())
        return [self.receipts.issue(decision, version, self.now) for decision in decisions]

    async def label(self, *pairs):
        return await self.quality.accept([{"url": url, "label": label} for url, label in pairs])

    async def audit(self, limit, label_of):
        items = await self.quality.audit_items(limit)
        await self.quality.accept([{**item._asdict(), "label": label_of(item.url)} for item in items])
        return items

    async def figure(self, source="feedback", target="any", window="24h", level="block"):
        return (await self.quality.evidence(source, window)).levels[level].figures[target]

    def metric(self, name, **labels):
        samples = [sample for family in self.quality.collect() for sample in family.samples]
        found = [
            s.value for s in samples if s.name == f"verdictd_{name}" and labels.items() <= s.labels.items()
        ]
        assert len(found) <= 1
        return found[0] if found else None


def another_model():
    """The shipped one with its weights turned round, so that the two disagree."""
    model = load_model(SHIPPED)
    return replace(model, weights=model.weights._replace(table=model.weights.table[::-1].copy()))


def vaping_model():
    """Five categories, in another order. It calls vaping what the shipped model calls gambling."""
    model, columns = load_model(SHIPPED), [3, 0, 1, 2, 0]
    by_category = ("output", "site_terms", "tilt", "scale")
    weights = {name: getattr(model.weights, name)[..., columns].copy() for name in by_category}
    return replace(model, categories=("vaping", *model.categories), weights=model.weights._replace(**weights))
