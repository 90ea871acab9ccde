"""Pinning to a core, timing, and driving wrk."""

import json
import os
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from tests.support.daemon import RunningDaemon
from tests.support.needs import program

*_, SERVER_CORE = CORES = sorted(os.sched_getaffinity(0))
CLIENT_CORE = CORES[0]


class Row(NamedTuple):
    work: str
    ours: str
    peer: str = ""
    ratio: float | None = None


@contextmanager
def on_cores(*cores):
    """What is started inside keeps to these cores, and so do its children."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


@contextmanager
def daemon_on(cores, folder, policy_text="{}", *options):
    with on_cores(*cores):
        daemon = RunningDaemon(folder, policy_text, options).start()
    try:
        yield daemon
    finally:
        daemon.stop()


def timed(work, *arguments, **options):
    started = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - started


def command_seconds(command, stdin=os.devnull, stdout=os.devnull):
    """On one core, from start to exit."""
    with on_cores(SERVER_CORE), Path(stdin).open() as source, Path(stdout).open("w") as sink:
        quiet = {"stdout": sink, "stderr": subprocess.DEVNULL}
        return timed(subprocess.run, command, stdin=source, check=True, **quiet)


class Load(NamedTuple):
    requests: int
    #: These got a status of 400 or more.
    refused: int
    rate: float
    #: In microseconds.
    p50: float
    p99: float
    longest: float


def wrk(url, urls_file, *, connections, seconds, kind="one", skip=0):
    """Sends the file's URLs in order, from line `skip` on, in the `kind` of request that wrk.lua names."""
    command = [program("wrk"), "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "30s"]
    command += ["-s", Path(__file__).with_name("wrk.lua"), url, "--", urls_file, kind, str(skip)]
    with on_cores(CLIENT_CORE):
        figures = json.loads(subprocess.run(command, capture_output=True, check=True).stdout.splitlines()[-1])
    is_cut = figures.pop("cut") and kind != "proxied"  # a proxy may close a connection when it likes
    assert not figures.pop("errors") + is_cut, f"some requests to {url} failed"
    return Load(**figures)


def round_trip_p99(url, urls):
    """In microseconds, each request counted once. wrk also counts those that a stall kept it from sending."""
    head = b"POST /v1/decide HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n%s"
    requests = [head % (len(body), body) for body in (json.dumps({"url": each}).encode() for each in urls)]
    taken = []
    with on_cores(CLIENT_CORE), socket.create_connection(("127.0.0.1", urlsplit(url).port)) as client:
        for request in requests:
            started = time.perf_counter()
            client.sendall(request)
            reply = client.recv(2**16)
            taken.append(time.perf_counter() - started)
            assert reply.startswith(b"HTTP/1.1 ")
    return sorted(taken)[len(taken) * 99 // 100] * 1e6
