import pytest
import sqlalchemy as sa

from tests.support.quality import DAY, Replica, another_model
from verdictd.base.errors import DatabaseUnavailableError, UserError
from verdictd.quality.maths.sampling import CAPACITIES
from verdictd.quality.tables.audit import audit_sample, count_waiting
from verdictd.quality.tables.labels import training_labels
from verdictd.quality.tables.shadow import shadow_evidence
from verdictd.store.database import Database
from verdictd.urls.canonical import parse_url


def pages(host, label, count):
    return [f"https://{host}/{label}/{number}" for number in range(count)]


def named_label(url):
    return url.split("/")[3]


@pytest.fixture
def replica(database, tmp_path):
    return Replica(database, tmp_path)


async def test_a_fully_labelled_sample_of_two_replicas_gives_the_exact_counts(replica, database, tmp_path):
    other = Replica(database, tmp_path)
    replica.serve(pages("casino.example", "gambling", 30) + pages("news.example", "benign", 50))
    other.serve(
        pages("casino.example", "benign", 10) + pages("news.example", "adult", 5) + ["printer/benign"]
    )
    other.quality.flush()
    assert len(await replica.audit(1000, named_label)) == 96
    assert (await other.figure("audit")).counts == pytest.approx((30, 10, 5, 51))
    assert await other.quality.audit_items(10) == []
    assert (await other.quality.evidence("feedback", "30d")).labels == 0
    with database.read() as connection:
        assert [len(list(training_labels(connection, audit))) for audit in (False, True)] == [0, 96]


async def test_a_few_labels_stand_for_all_traffic_and_the_sample_stays_bounded(replica, database):
    for _ in range(10):
        replica.serve(pages("casino.example", "gambling", 30) + pages("news.example", "benign", 2000))
        replica.quality.flush()
    first = await replica.quality.audit_items(1)
    assert (await replica.audit(60, named_label))[:1] == first
    figure = await replica.figure("audit")
    assert figure.counts == pytest.approx((300, 0, 0, 20_000))
    assert figure.recall.low < 0.5 < figure.precision.low
    with database.read() as connection:
        assert count_waiting(connection, 0) < CAPACITIES.sum()


async def test_windows_go_by_when_the_decision_was_made(replica):
    replica.serve(pages("casino.example", "benign", 4))
    replica.quality.flush()
    replica.now += 2 * DAY
    replica.serve(pages("casino.example", "gambling", 3))
    await replica.audit(100, named_label)
    assert (await replica.figure("audit", window="1h")).counts == pytest.approx((3, 0, 0, 0))
    assert (await replica.figure("audit", window="7d")).counts == pytest.approx((3, 4, 0, 0))


async def test_an_item_that_was_handed_out_can_be_labelled_after_a_flood_and_relabelled(replica):
    replica.serve(["https://me:secret@school.example/benign?secret"], "192.0.2.1")
    (item,) = await replica.quality.audit_items(5)
    assert item.url == "https://school.example/benign"
    replica.serve([item.url] * 20_000)
    replica.quality.flush()
    with pytest.raises(UserError, match="another URL"):
        await replica.quality.accept([{"id": item.id, "url": "https://school.example/", "label": "adult"}])
    for label in ("unsure", "benign"):
        await replica.quality.accept([{**item._asdict(), "label": label}])
        assert (await replica.quality.evidence("audit", "1h")).labels_by("label") == {label: 1}


async def test_unlabelled_items_go_with_the_log_and_labelled_ones_stay(database, tmp_path):
    replica = Replica(database, tmp_path, retention_days=2)
    replica.serve(pages("casino.example", "gambling", 10))
    await replica.audit(4, named_label)
    replica.now += 3 * DAY
    replica.quality.prune()
    assert await replica.quality.audit_items(10) == []
    assert (await replica.figure("audit", window="7d")).counts.tp == pytest.approx(10)
    with database.read() as connection:
        assert len(connection.execute(sa.select(audit_sample)).all()) == 4


async def test_a_clock_that_was_ahead_does_not_stop_the_windows(replica):
    for step, label in ((400 * DAY, "benign"), (-400 * DAY, "benign"), (DAY, "gambling")):
        replica.now += step
        replica.serve(pages("casino.example", label, 5))
        replica.quality.flush()
    await replica.audit(100, named_label)
    assert (await replica.figure("audit", window="1h")).counts == pytest.approx((5, 0, 0, 0))


async def test_what_was_seen_while_the_database_was_away_is_counted_once_it_is_back(tmp_path):
    database = Database(f"sqlite:///{tmp_path}/away/verdictd.db")
    replica = Replica(database, tmp_path)
    for _ in range(3):
        replica.serve(pages("casino.example", "gambling", 7))
        with pytest.raises(DatabaseUnavailableError):
            replica.quality.flush()
    assert replica.metric("quality_checked_timestamp_seconds") == 0
    (tmp_path / "away").mkdir()
    database.migrate()
    await replica.audit(100, named_label)
    assert (await replica.figure("audit")).counts.tp == pytest.approx(21)
    database.close()


async def test_the_shadow_is_compared_on_traffic_and_on_labels(database, tmp_path):
    replica = Replica(database, tmp_path, "thresholds: {block: 0.2, warn: 0.1}")
    replica.shadow = another_model()
    words = {"gambling": "casino-slots-bonus", "benign": "town-library"}
    urls = [f"https://{word}{n}.com/{label}" for label, word in words.items() for n in range(40)]
    replica.serve(urls)
    replica.quality.flush()
    await replica.audit(100, named_label)
    replica.quality.readings.read_shadow(replica.snapshot, replica.shadow, replica.now)
    with database.read() as connection:
        evidence = shadow_evidence(connection, replica.shadow.version)
        assert shadow_evidence(connection, replica.snapshot.model.version) is None
    active, candidate = (
        [replica.snapshot.policy.top_level.judge(row)[0] for row in model.score(list(map(parse_url, urls)))]
        for model in (replica.snapshot.model, replica.shadow)
    )
    changed = sum(a != c for a, c in zip(active, candidate, strict=True))
    assert changed > 0
    assert (evidence.compared, evidence.disagreement) == (80, changed / 80)
    assert replica.metric("shadow_disagreement") == changed / 80
    for model, verdicts in (("active", active), ("candidate", candidate)):
        recall = replica.metric("shadow_recall", model=model, category="any", level="block", source="audit")
        assert recall == pytest.approx(verdicts[:40].count("BLOCK") / 40)


async def test_a_url_at_the_limit_stops_neither_the_audit_nor_the_shadow(replica):
    url = "https://casino.example/" + "é" * 30_000
    replica.now, replica.shadow = 4e9, another_model()
    replica.serve([url])
    (item,) = await replica.audit(1, lambda _: "gambling")
    await replica.label((url, "gambling"), ("casino.example", "gambling"))
    replica.quality.readings.read_shadow(replica.snapshot, replica.shadow, replica.now)
    assert len(item.url) == 2048
    assert [replica.metric("shadow_labels", source=source) for source in ("audit", "feedback")] == [1, 1]


async def test_with_no_log_no_url_is_sampled(database, tmp_path):
    replica = Replica(database, tmp_path, retention_days=0)
    replica.serve(["casino.example"])
    replica.quality.flush()
    with database.read() as connection:
        assert count_waiting(connection, 0) == 0
