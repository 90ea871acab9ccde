"""Live quality covers a model's further categories and a list's own, whichever model serves by then."""

import csv
import json
from dataclasses import replace
from datetime import UTC

import pytest

from tests.support.console import Operator, words
from tests.support.daemon import verdictd
from tests.support.needs import eventually
from tests.support.quality import DAY, Replica, vaping_model
from verdictd.base.errors import UserError
from verdictd.model.artefact import save_model
from verdictd.quality.document import document
from verdictd.quality.maths.figures import MOST_CATEGORIES
from verdictd.quality.report import Report, write_report
from verdictd.quality.tables.shadow import shadow_evidence, shadow_trials

GAMES = """
feeds: [{name: arcade, source: games.txt, category: games}]
blacklist: [{entry: lure.example, category: phishing}]
groups: [{name: staff, clients: [192.0.2.1], categories: {games: {enabled: false}}}]
"""
#: The shipped model calls the first gambling, and `vaping_model` calls it vaping.
SHOP, LIBRARY = "best-online-casino-slots-bonus.com", "www.town-library.org"


def pages(host, label, count):
    return [f"https://{host}/{label}/{number}" for number in range(count)]


def named_label(url):
    return url.split("/")[3]


def with_ids(urls, ids):
    return [{"url": url, "label": named_label(url), "id": id_} for url, id_ in zip(urls, ids, strict=True)]


@pytest.fixture
def replica(database, tmp_path):
    (tmp_path / "games.txt").write_text("arcade.example\n")
    return Replica(database, tmp_path, GAMES)


async def test_a_feed_s_own_category_has_figures_and_leaves_any_alone(replica):
    urls = pages("arcade.example", "games", 6) + pages("arcade.example", "benign", 2)
    urls += pages(LIBRARY, "games", 3) + pages(LIBRARY, "benign", 4) + pages("lure.example", "phishing", 5)
    await replica.quality.accept(with_ids(urls, replica.serve(urls)))
    await replica.audit(100, named_label)
    for source in ("feedback", "audit"):
        assert (await replica.figure(source, "games")).counts == pytest.approx((6, 2, 3, 9))
        assert (await replica.figure(source, "any")).counts == pytest.approx((5, 0, 0, 4))
        where = {"source": source, "window": "1h"}
        assert replica.metric("precision", category="games", level="block", **where) == pytest.approx(0.75)
        assert replica.metric("labels", standing="counted", **where) == 20


async def test_a_game_is_no_miss_for_a_client_who_may_play(replica):
    urls = pages("arcade.example", "games", 2)
    await replica.quality.accept(with_ids(urls, replica.serve(urls, "192.0.2.1")))
    await replica.audit(100, named_label)
    for source in ("feedback", "audit"):
        assert (await replica.quality.evidence(source, "1h")).labels_by("shown_status") == {"category_off": 2}


async def test_rows_of_two_models_mix_across_a_promotion_and_a_rollback(replica, database, tmp_path):
    shipped = replica.snapshot
    urls = pages(SHOP, "gambling", 3) + pages(LIBRARY, "benign", 4)
    sent = with_ids(urls, replica.serve(urls))
    replica.snapshot = replace(shipped, model=vaping_model())
    urls = pages(SHOP, "vaping", 6) + pages(SHOP, "benign", 2) + pages(LIBRARY, "vaping", 1)
    sent += with_ids(urls, replica.serve(urls))
    promoted, replica.snapshot = replica.snapshot, shipped

    # What the later model decided can still be called by its name, though nothing else can.
    with pytest.raises(
        UserError, match="must be one of benign, phishing, malware, adult, gambling, games, un"
    ):
        await replica.label((SHOP, "vaping"))
    await replica.quality.accept(sent)
    await replica.audit(100, named_label)
    with database.read() as connection:
        assert "vaping" in replica.quality.audit_labels(connection)

    for replica.snapshot in (shipped, promoted):
        for source in ("feedback", "audit"):
            assert (await replica.figure(source, "vaping")).counts == pytest.approx((6, 2, 1, 7))
            assert (await replica.figure(source, "gambling")).counts == pytest.approx((3, 0, 0, 13))
            assert (await replica.figure(source, "any")).counts == pytest.approx((9, 2, 1, 4))
            _, labelled = await replica.quality.evidence_and_scores(source, "1h")
            vaping, gambling = labelled.curve("vaping"), labelled.curve("gambling")
            assert (vaping.positives, vaping.negatives) == pytest.approx((7, 2))  # only one model scored it
            assert (gambling.roc_auc, gambling.negatives) == pytest.approx((1, 13))
        readings, model = replica.quality.readings, replica.snapshot.model
        readings.read_traffic(model, 0, replica.now)
        readings.read_areas(model, replica.now)
        assert [*readings.drift.psi] == [*model.categories, "any", "verdicts"]
        found = document(readings, replica.quality.labels)
        assert [*found["audit"]["1h"]["areas"]] == [*model.categories, "any"]
        rows = dict(zip(found["classes"], found["feedback"]["1h"]["block"]["confusion"], strict=True))
        assert rows["benign"][found["classes"].index("vaping")] == 2

    with database.read() as connection:
        report = Report.read(connection, replica.now - DAY, replica.now + DAY, UTC)
    page, figures, errors, _ = write_report(report, UTC, tmp_path / "report.html")
    assert '<th scope="row">vaping</th>' in page.read_text()
    lines = csv.DictReader(figures.read_text().splitlines())
    assert {n["labels"] for n in lines if (n["category"], n["figure"]) == ("vaping", "precision")} == {"8"}
    assert f"{SHOP}/benign/0,benign,BLOCK,vaping" in errors.read_text()


async def test_a_shadow_with_other_categories_is_judged_under_each_client_s_settings(database, tmp_path):
    vapers = "groups: [{name: staff, clients: [192.0.2.1], categories: {vaping: {enabled: false}}}]"
    (tmp_path / "vapes.txt").write_text("vapes.example\n")
    replica = Replica(
        database, tmp_path, f"{vapers}\nfeeds: [{{name: v, source: vapes.txt, category: vaping}}]"
    )
    replica.shadow = vaping_model()
    replica.serve(pages(SHOP, "gambling", 3))
    replica.serve(pages(SHOP, "gambling", 1), "192.0.2.1")
    await replica.audit(100, named_label)
    replica.quality.readings.read_shadow(replica.snapshot, replica.shadow, replica.now)
    shadow = replica.quality.readings.shadow
    assert shadow.no_longer_blocked == 0.25
    assert [counts.fp for counts in shadow.trials["audit"].counts("vaping")] == pytest.approx([0, 4])
    which = {"model": "candidate", "level": "block"}
    assert replica.metric("shadow_precision", category="vaping", **which) == 0
    assert replica.metric("shadow_recall", category="any", **which) == 1


async def test_past_the_limit_the_most_labelled_categories_have_figures(database, tmp_path):
    names = [f"c{number:02}" for number in range(40)]
    entries = ", ".join(f"{{entry: {name}.example, category: {name}}}" for name in names)
    replica = Replica(database, tmp_path, f"blacklist: [{entries}]")
    await replica.label(*((f"{name}.example", name) for name in names), ("c39.example/a", "c38"))
    evidence = await replica.quality.evidence("feedback", "1h")
    assert (len(evidence.categories), evidence.categories[-2:]) == (MOST_CATEGORIES, ("c38", "c39"))
    assert (await replica.figure(target="c39")).counts == (1, 1, 0, 39)
    assert replica.metric("confusion", actual="c38", predicted="c39", level="warn", window="1h") == 1
    assert replica.metric("confusion", actual="c39", predicted="c38") is None


def test_a_daemon_samples_labels_and_shows_both_kinds(serve, tmp_path):
    (tmp_path / "games.txt").write_text("arcade.example\n")
    save_model(vaping_model(), tmp_path / "vaping.safetensors")
    daemon = serve(GAMES, "--model", tmp_path / "vaping.safetensors")
    urls = pages(SHOP, "vaping", 30) + pages(SHOP, "benign", 10) + pages(LIBRARY, "benign", 5)
    urls += (
        pages("arcade.example", "games", 27) + pages("arcade.example", "benign", 3) + ["http://nas/benign"]
    )
    daemon.post("/v1/decide/batch", {"requests": [{"url": url} for url in urls]})
    items = daemon.get("/v1/audit").json()["items"]
    labels = [{**item, "label": named_label(item["url"])} for item in items]
    assert daemon.post("/v1/feedback", labels).json() == {"accepted": len(urls)}
    where = {"source": "audit", "window": "1h"}
    for category, precision in {"vaping": 0.75, "games": 0.9, "any": 0.75}.items():
        found = daemon.metric("verdictd_precision", category=category, level="block", **where)
        assert found == pytest.approx(precision)
    eventually(lambda: daemon.metric("verdictd_roc_auc", category="vaping", **where))
    eventually(lambda: daemon.metric("verdictd_drift_psi", signal="vaping") is not None)
    assert {"vaping", "games"} < {*daemon.get("/v1/quality").json()["labels"]}

    operator = Operator(daemon)
    page = words(operator.get("quality", category="vaping", threshold=1))
    assert "Games 90.0%" in page
    assert "feed arcade: games 90.0%" in page
    assert "30 harmful requests no longer blocked" in page
    daemon.decide(SHOP)
    assert all(f'value="{name}"' in operator.get("review").text for name in ("vaping", "games"))
    assert verdictd("report", "--state", daemon.state, "--out", tmp_path / "report").returncode == 0


def test_a_comparison_that_names_no_categories_is_of_the_standard_four(database):
    cells = {"block": [[row == column for column in range(5)] for row in range(5)]}
    trials = json.dumps({"audit": {"labels": 5, "active": cells, "candidate": cells}})
    with database.write() as connection:
        connection.execute(shadow_trials.insert().values(version="b", active="a", at=0, trials=trials))
        assert shadow_evidence(connection, "b").trials["audit"].counts("gambling")[0] == (1, 0, 0, 4)
