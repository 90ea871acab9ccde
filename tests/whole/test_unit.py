"""The daemon under the systemd unit's restrictions."""

import socket
import subprocess
import sys

import psutil

from tests.support import confined
from tests.support.daemon import VERDICTD
from tests.support.needs import free_port, program

CONFINED = [sys.executable, "-P", confined.__file__]


def test_the_restrictions_bite():
    program("systemd-analyze")
    for forbidden in ("os.setuid(os.getuid())", "socket.if_nameindex()"):
        command = [*CONFINED, sys.executable, "-c", f"import os, socket; {forbidden}"]
        assert "PermissionError" in subprocess.run(command, capture_output=True, text=True).stderr


def test_it_starts_compiles_stores_and_knows_its_own_pages(serve, tmp_path):
    program("systemd-analyze")
    launcher, port = tmp_path / "launcher", free_port()
    launcher.write_text(f'#!/bin/sh\nexec {" ".join(CONFINED)} {VERDICTD} "$@"\n')
    launcher.chmod(0o755)
    (tmp_path / "list").write_text("".join(f"host{n}.example\n" for n in range(100_000)))
    policy = "default: block\nblacklist: [{file: list}]"
    daemon = serve(policy, "--pages-listen", f"0.0.0.0:{port}", program=str(launcher))
    assert daemon.decide("host7.example")["reason"] == "blacklist"
    assert daemon.post("/v1/feedback", {"url": "a.example", "label": "benign"}).status == 200
    own = [a.address for each in psutil.net_if_addrs().values() for a in each if a.family == socket.AF_INET]
    daemon.edit(f"blacklist: [{', '.join(own)}]")
    for address in own:
        assert daemon.decide(f"http://{address}:{port}/page")["verdict"] == "ALLOW"
        assert daemon.decide(f"http://{address}:{port + 1}/")["verdict"] == "BLOCK"
    assert daemon.stop() == 0
