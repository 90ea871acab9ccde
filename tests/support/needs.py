"""What some tests need from the machine. Without it they skip, except under CI, where they fail."""

import os
import shutil
import socket
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def missing(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def program(name):
    """The full path of an outside program."""
    folders = [os.environ["PATH"], "/usr/sbin", *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]
    found = shutil.which(name, path=os.pathsep.join(folders))
    if found is None:
        missing(f"{name} is not installed")
    return found


def outside_data(name):
    """A file that the project may not hold, such as `corpus/test.tsv.gz`, under $VERDICTD_TEST_DATA."""
    folder = os.environ.get("VERDICTD_TEST_DATA")
    if folder is None:
        pytest.skip(f"set VERDICTD_TEST_DATA to a folder that holds {name}")
    return Path(folder, name).resolve(strict=True)


def free_port():
    """A closed connection lingers on the port, so the kernel hands it to no other test for a minute."""
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection(listener.getsockname()),
    ):
        listener.accept()[0].close()
        return listener.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def eventually(condition, seconds=30):
    """The first true value of `condition()`. The wait is a bound on a hang, and measures nothing."""
    deadline, pause = time.monotonic() + seconds, 0.03
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still {value!r} after {seconds} seconds"
        time.sleep(pause := min(pause * 1.3, 0.25))
    return value
