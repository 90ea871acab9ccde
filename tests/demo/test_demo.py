import os
import re
import signal
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.console import Operator, words
from tests.support.daemon import VERDICTD, fetch
from tests.support.needs import eventually
from verdictd.demo.school import School
from verdictd.urls.canonical import parse_url


def test_every_name_is_reserved_and_has_a_label():
    school = School()
    for request in school.requests(5000):
        assert parse_url(request["url"]).host.endswith(".example")
        assert request["client"].startswith(("192.0.2.", "198.51.100."))
        assert school.label(request["url"]) != "unsure"


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGHUP])
def test_the_demo_is_alive_marked_and_leaves_nothing(tmp_path, stop):
    own = {"VERDICTD_STATE": tmp_path / "own", "VERDICTD_DATABASE": f"sqlite:///{tmp_path}/own.db"}
    output = tmp_path / "output"
    with output.open("w") as file:
        command = [VERDICTD, "demo", "--listen", "127.0.0.1:0"]
        process = subprocess.Popen(command, stdout=file, stderr=file, env={**os.environ, **own})
    try:
        eventually(lambda: "Ctrl-C" in output.read_text() or process.poll() is not None, 120)
        said = dict(re.findall(r"  (\w+) +(\S+)", output.read_text()))
        operator = Operator(SimpleNamespace(url=said["Console"].removesuffix("/console/")), said["Token"])
        for page in ("", "review", "reports", "log", "overrides", "quality", "models", "history", "nowhere"):
            reply = operator.get(page)
            assert "are made up" in words(reply)
            assert 'class="empty"' not in reply.text, page
        metrics = fetch(said["Metrics"]).text
        assert "\nverdictd_demo 1" in metrics
        for source in ("audit", "feedback"):
            assert re.search(rf'\nverdictd_precision{{category="any".*source="{source}".*}} [01]', metrics)
    finally:
        process.send_signal(stop)
        assert process.wait(60) == 0
    assert "Traceback" not in output.read_text()
    assert not Path(said["Policy"]).parent.exists()
    assert [*tmp_path.iterdir(), *Path(os.environ["XDG_STATE_HOME"]).iterdir()] == [output]
