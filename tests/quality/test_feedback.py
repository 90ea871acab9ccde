import asyncio

import pytest
import sqlalchemy as sa
from sklearn.metrics import roc_auc_score

from tests.support.quality import DAY, POLICY, Replica
from verdictd.base.errors import LimitError, UserError
from verdictd.quality.tables.evidence import OPEN_END, read_scores
from verdictd.quality.tables.labels import labels, training_labels

CASINO, SCHOOL = "https://casino.example/", "https://school.example/"


@pytest.fixture
def replica(database, tmp_path):
    return Replica(database, tmp_path)


async def test_an_id_holds_the_label_against_what_was_served(replica):
    (served,) = replica.serve([CASINO])
    replica.edit(POLICY.replace("casino", "bets"))
    await replica.quality.accept([{"url": CASINO, "label": "gambling", "id": served}])
    await replica.label((CASINO, "gambling"))
    assert (await replica.figure()).counts == (1, 0, 1, 0)


async def test_a_second_label_replaces_the_first(replica):
    first, second = replica.serve([CASINO, CASINO])
    for label in ("benign", "gambling"):
        await replica.quality.accept([{"url": CASINO, "label": label, "id": id_} for id_ in (first, second)])
    assert (await replica.figure()).counts == (2, 0, 0, 0)
    await replica.label(
        (SCHOOL, "adult"), ("HTTPS://School.Example:443", "malware"), (SCHOOL + "?p=2", "benign")
    )
    replica.now += 2 * DAY
    await replica.label(("school.example:443", " Benign "))
    assert (await replica.figure(window="24h")).counts == (0, 0, 0, 1)
    assert (await replica.figure(window="7d")).counts == (2, 0, 0, 2)


async def test_windows_slide_with_no_new_label(replica):
    await replica.label((CASINO, "gambling"))
    for seconds, inside in ((3599, 4), (3660, 3), (DAY + 60, 2), (7 * DAY + 60, 1), (30 * DAY + 60, 0)):
        replica.now = 1_803_902_400 + seconds
        assert sum([(await replica.figure(window=w)).counts.tp for w in ("1h", "24h", "7d", "30d")]) == inside
    assert replica.metric("precision", window="30d") is None


async def test_groups_and_modes_count_as_the_policy_meant(replica):
    cases = [("192.0.2.1", "https://x.example/", "adult"), ("192.0.2.2", CASINO, "gambling")]
    cases += [("192.0.2.3", "https://x.example/", "benign"), (None, "https://games.example/", "benign")]
    await replica.quality.accept(
        [{"url": url, "label": label, "id": replica.serve([url], client)[0]} for client, url, label in cases]
    )
    evidence = await replica.quality.evidence("feedback", "1h")
    assert evidence.labels_by("shown_status") == {"category_off": 1, "counted": 1, "refused_by_policy": 2}
    assert (await replica.figure()).counts == (1, 0, 0, 0)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ("text", "expected an object"),
        ({"label": "adult"}, '"url" must be a string'),
        ({"url": "http://", "label": "adult"}, "not a URL"),
        ({"url": SCHOOL, "label": "porn"}, '"label" must be one of benign, phishing'),
        ({"url": SCHOOL, "label": ["adult"]}, '"label" must be one of'),
        ({"url": SCHOOL, "label": "adult", "id": 7}, '"id" must be a string'),
        ({"url": SCHOOL, "label": "adult", "id": "00ff"}, "the id is not one"),
        ({"url": SCHOOL, "label": "adult", "id": "audit-\0"}, "the id is not one"),
        ({"url": SCHOOL, "label": "adult", "id": "audit-00"}, "no audit item has this id"),
    ],
)
async def test_a_list_with_one_bad_item_is_refused_whole(replica, bad, message):
    with pytest.raises(UserError, match=f"item 2: {message}"):
        await replica.quality.accept([{"url": CASINO, "label": "gambling"}, bad])
    assert (await replica.quality.evidence("feedback", "30d")).labels == 0


async def test_the_limit_on_a_list(replica):
    assert await replica.label(*((f"{CASINO}{n}", "gambling") for n in range(10_000))) == 10_000
    with pytest.raises(LimitError, match="10,000"):
        await replica.quality.accept([None] * 10_001)


async def test_a_label_keeps_no_secret(replica, database):
    url = "https://me:secret@casino.example/a%00b?token=secret#secret"
    await replica.quality.accept(
        [{"url": url, "label": "gambling", "id": replica.serve([url], "192.0.2.2")[0]}]
    )
    await replica.label((url, "unsure"), ("http://intranet/", "benign"))
    with database.read() as connection:
        stored = repr(connection.execute(sa.select(labels)).all())
        usable = {row.url for row in training_labels(connection, include_audit=True)}
    assert usable == {"https://casino.example/a%00b", "http://intranet/"}
    assert "secret" not in stored
    assert "192.0.2" not in stored


async def test_replicas_that_race_on_the_same_labels_count_each_once(database, tmp_path):
    replicas = [Replica(database, tmp_path) for _ in range(3)]
    await asyncio.gather(
        *(
            replica.label(*((f"{CASINO}{n}", label) for n in range(50)))
            for label in ("benign", "gambling", "adult")
            for replica in replicas
        )
    )
    for replica in (*replicas, Replica(database, tmp_path)):
        assert (await replica.quality.evidence("feedback", "1h")).labels == 50


async def test_live_auc_equals_scikit_learns_and_a_sample_stands_for_many_labels(replica, database):
    urls = [
        f"https://{word}{n}.example/" for word in ("casino-slots", "library", "login") for n in range(200)
    ]
    harmful = [n % 7 == 0 or "slots" in url for n, url in enumerate(urls)]
    await replica.label(
        *((url, "gambling" if bad else "benign") for url, bad in zip(urls, harmful, strict=True))
    )
    replica.quality.readings.read_areas(replica.snapshot.model, replica.now)
    scores = (await replica.quality.evidence_and_scores("feedback", "1h"))[1].scores("any")
    served = {label.url: label.served.scores[3] for label in read_all(database)}
    assert len(scores) == 600
    expected = roc_auc_score(harmful, [served[url] for url in urls])
    assert replica.metric("roc_auc", category="gambling", window="1h") == pytest.approx(expected)
    with database.read() as connection:
        sample = read_scores(connection, "feedback", 0, OPEN_END, most=100)
    assert 70 < len(sample.labels) < 130
    assert sample.weights.sum() == pytest.approx(600)


def read_all(database):
    with database.read() as connection:
        return read_scores(connection, "feedback", 0, OPEN_END).labels
