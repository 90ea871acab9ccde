import csv
import subprocess
import sys

import pytest

from tests.support.daemon import verdictd
from tests.support.quality import DAY, NOON, Replica
from verdictd.base.state_folder import StateFolder
from verdictd.store.database import Database
from verdictd.store.history import history

PERIOD = ("--from", "2027-03-01", "--to", "2027-03-07", "--timezone", "Europe/Berlin")


def table(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
async def state(tmp_path):
    with Database.opened(StateFolder(tmp_path / "state")) as database:
        replica = Replica(database, tmp_path)
        # The week before, the period's last evening, and just past its end in Berlin.
        for at, wrong in ((NOON - DAY, 20), (NOON + 6.45 * DAY, 10), (NOON + 6.46 * DAY, 40)):
            replica.now = at
            urls = [f"https://casino.example/{at}/<b>{n}" for n in range(40)]
            await replica.label(*((url, "benign" if n < wrong else "gambling") for n, url in enumerate(urls)))
            replica.serve(urls[:12])
            await replica.audit(100, lambda _: "gambling")
        with database.write() as connection:
            connection.execute(
                history.insert().values(at=NOON, actor="=1+1", kind="model", summary="<i>new</i>")
            )
    return tmp_path / "state"


def test_a_report_holds_the_period_and_the_one_before(state, tmp_path):
    done = verdictd("report", *PERIOD, "--state", state, cwd=tmp_path)
    page, figures, errors, changes = (tmp_path / name for name in done.stdout.split())
    assert page.name == "report-2027-03-01-to-2027-03-07.html"
    rows = {(r["source"], r["level"], r["category"], r["figure"]): r for r in table(figures)}
    precision = rows["feedback", "block", "gambling", "precision"]
    assert (precision["value"], precision["labels"], precision["previous_value"]) == ("0.75", "40", "0.5")
    assert float(precision["low"]) < 0.75 < float(precision["high"])
    thin = rows["audit", "block", "gambling", "precision"]
    assert (thin["value"], thin["labels_needed"], thin["note"]) == (
        "",
        "18",
        "too few labels: 18 more needed",
    )
    assert [(row["verdict"], row["label"]) for row in table(errors)] == [("BLOCK", "benign")] * 10
    assert [(row["at"], row["actor"]) for row in table(changes)] == [("2027-03-01T13:00:00+01:00", "'=1+1")]
    html = page.read_text()
    assert all(
        text in html for text in ("75.0%", "too few labels: 18 more needed", "&lt;i&gt;new", "12 decisions")
    )
    assert "href" not in html


def test_it_needs_no_training_library(state, tmp_path):
    script = "import sys; sys.modules.update(dict.fromkeys(['scipy', 'sklearn', 'matplotlib']))\n"
    script += "from verdictd.cli.main import main; main()"
    subprocess.run(
        [sys.executable, "-c", script, "report", "--state", state, "--out", tmp_path / "a/b.html"], check=True
    )
    assert "too few labels" in (tmp_path / "a" / "b.csv").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--from", "2027-03-07", "--to", "2027-03-01"), "--from must be before --to"),
        (("--from", "03/04/2027"), "either number could be the month"),
        (("--to", "soon"), "is no date"),
        (("--from", "0100-01-01"), "between the years"),
        (("--timezone", "Mars"), "no time zone"),
        ((), "holds no database"),
    ],
)
def test_a_mistake_gets_one_message(options, message, tmp_path):
    done = verdictd("report", *options, cwd=tmp_path)
    assert (done.returncode, message in done.stderr) == (1, True)
