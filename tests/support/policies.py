"""Policies written to a temporary folder and asked in process."""

from datetime import datetime

import numpy as np
import pytest
import yaml

from verdictd.base.state_folder import StateFolder
from verdictd.base.vocabulary import STANDARD_CATEGORIES
from verdictd.engine.deciding import Snapshot, decide
from verdictd.policy.loader import load_policy
from verdictd.policy.requests import Client, Request


class GivenScores:
    """Stands where a model does, so that a test can say what each host scores. Any other scores 0."""

    version = "given"

    def __init__(self, by_host, categories=STANDARD_CATEGORIES):
        self._by_host, self.categories = by_host, categories

    def score(self, urls):
        rows = [[self._by_host.get(url.host, {}).get(name, 0.0) for name in self.categories] for url in urls]
        return np.array(rows).reshape(len(urls), len(self.categories))

    def explain(self, url, category):
        return []


class Asked:
    def __init__(self, snapshot):
        self.snapshot, self.policy = snapshot, snapshot.policy

    def decision(self, url, client=None, user=None, groups=(), at="2027-01-04T12:00:00Z"):
        request = Request(url, Client(client, user, tuple(groups)))
        return decide(self.snapshot, [request], datetime.fromisoformat(at).timestamp())[0]

    def verdict(self, url, **asker):
        return self.decision(url, **asker).verdict


@pytest.fixture
def policy_of(tmp_path):
    """`policy_of(text or data, files, scores)` saves the policy and the files beside it, and loads it."""

    def load(policy, files=None, scores=None, categories=STANDARD_CATEGORIES):
        text = policy if isinstance(policy, str | bytes) else yaml.safe_dump(policy)
        for name, content in {"policy.yaml": text, **(files or {})}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        loaded = load_policy(tmp_path / "policy.yaml", StateFolder(tmp_path / "state"))
        loaded.for_model(categories).check_categories()
        return Asked(Snapshot(loaded, GivenScores(scores or {}, categories)))

    return load
