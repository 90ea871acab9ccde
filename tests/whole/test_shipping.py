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


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """What a build needs, away from the checkout."""
    folder = tmp_path_factory.mktemp("src")
    shutil.copytree(ROOT / "daemon", folder / "daemon", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    return folder


def instructions(name, image):
    """No Docker engine is needed: the Dockerfile's absolute paths are moved into a temporary folder."""
    text = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
    return re.findall(rf"^{name} +(.*)", re.sub(r"/(opt|etc|var/lib)/verdictd", rf"{image}\g<0>", text), re.M)


@pytest.fixture(scope="module")
def image(source, tmp_path_factory):
    """The folder in which the Dockerfile's own command has installed verdictd and its libraries."""
    folder = tmp_path_factory.mktemp("image")
    command = instructions("RUN", folder)[0].replace("python", sys.executable, 1)
    run("sh", "-c", command, cwd=source, env=os.environ | {"PIP_COMPILE": "false"})
    return folder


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


def test_from_a_wheel_and_from_a_git_url_with_no_training_library(source, image, tmp_path):
    pip = tmp_path / "venv/bin/python", "-m", "pip"
    verdictd = tmp_path / "venv/bin/verdictd"
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    # The image's libraries need not be fetched again.
    shutil.copytree(image / "opt/verdictd/lib", tmp_path / "venv/lib", dirs_exist_ok=True)
    run(*pip, "uninstall", "--yes", "verdictd", "psycopg", "psycopg-binary")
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


def test_the_dockerfile_s_own_commands(image, tmp_path):
    assert instructions("USER", image) == ["10001:10001"]
    policy, copy = instructions("COPY", image)[-1].split()
    run("install", "-D", ROOT / policy, copy)
    environment = dict(
        line.replace("$PATH", os.environ["PATH"]).split("=") for line in instructions("ENV", image)
    )
    command = json.loads(instructions("ENTRYPOINT", image)[0]) + json.loads(instructions("CMD", image)[0])
    assert_serves(
        command, environment, tmp_path, json.loads(instructions("HEALTHCHECK", image)[0].partition("CMD")[2])
    )


def test_the_systemd_unit_is_sound_and_hardened():
    analyze, unit = program("systemd-analyze"), ROOT / "systemd/verdictd.service"
    assert "verdictd" not in run(analyze, "verify", unit).stderr
    run(analyze, "security", "--offline=true", "--threshold=20", unit)
