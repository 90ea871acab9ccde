"""As installed: from a wheel, from a git URL, by the Dockerfile's commands, under systemd."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.support.daemon import fetch
from tests.support.needs import ROOT, eventually, free_port, program


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture
def source(tmp_path):
    """What a build needs, away from the checkout."""
    shutil.copytree(ROOT / "daemon", tmp_path / "src/daemon", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path / "src")
    return tmp_path / "src"


def assert_serves(command, environment, folder, check=None):
    port = free_port()
    environment = {**os.environ, **environment, "VERDICTD_LISTEN": f"127.0.0.1:{port}"}
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, env=environment, cwd=folder, stderr=log) as daemon,
    ):
        try:
            eventually(lambda: "Listening" in (folder / "log").read_text() or daemon.poll() is not None, 90)
            assert daemon.poll() is None, (folder / "log").read_text()
            assert (
                fetch(f"http://127.0.0.1:{port}/v1/decide", {"url": "a.example:443"}).json()["reason"]
                == "model"
            )
            for path in ("/metrics", "/openapi.json", "/console/sign-in"):
                assert fetch(f"http://127.0.0.1:{port}{path}").status == 200
            if check:
                run(*check, env=environment)
        finally:
            daemon.terminate()
    assert daemon.returncode == 0
    if check:
        assert subprocess.run(check, env=environment, capture_output=True).returncode == 1


def test_from_a_wheel_and_from_a_git_url_with_no_training_library(source, tmp_path):
    pip = sys.executable, "-m", "pip", "--python", tmp_path / "venv/bin/python"
    verdictd = tmp_path / "venv/bin/verdictd"
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path / "dist", source)
    run(*pip, "install", "--no-compile", *tmp_path.glob("dist/*.whl"))
    assert not re.search("scikit|scipy|matplotlib", run(*pip, "list").stdout)
    assert_serves([verdictd, "serve"], {}, tmp_path)
    assert "squid-helper" in run(verdictd, "--help").stdout

    run(*pip, "uninstall", "--yes", "verdictd")
    git = [program("git"), "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], ["commit", "-m", "test"]):
        run(*git, *step)
    run(*pip, "install", "--no-compile", f"git+file://{source}")
    assert_serves([verdictd, "serve"], {}, tmp_path)


def test_the_dockerfile_s_own_commands(source, tmp_path):
    """No Docker engine is needed: its absolute paths are moved into a temporary folder."""
    text = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
    text = re.sub(r"/(opt|etc|var/lib)/verdictd", rf"{tmp_path}\g<0>", text)

    def instructions(name):
        return re.findall(rf"^{name} +(.*)", text, re.M)

    assert instructions("USER") == ["10001:10001"]
    uncompiled = os.environ | {"PIP_COMPILE": "false"}  # compiling every library takes most of the time
    run("sh", "-c", instructions("RUN")[0].replace("python", sys.executable, 1), cwd=source, env=uncompiled)
    policy, copy = instructions("COPY")[-1].split()
    run("install", "-D", ROOT / policy, copy)
    environment = dict(line.replace("$PATH", os.environ["PATH"]).split("=") for line in instructions("ENV"))
    command = json.loads(instructions("ENTRYPOINT")[0]) + json.loads(instructions("CMD")[0])
    assert_serves(
        command, environment, tmp_path, json.loads(instructions("HEALTHCHECK")[0].partition("CMD")[2])
    )


def test_the_systemd_unit_is_sound_and_hardened():
    analyze, unit = program("systemd-analyze"), ROOT / "systemd/verdictd.service"
    assert "verdictd" not in run(analyze, "verify", unit).stderr
    run(analyze, "security", "--offline=true", "--threshold=20", unit)
