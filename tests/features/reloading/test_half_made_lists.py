"""No way of writing a list, and no stuck file or worker, lets a listed host through or holds up an edit."""

import fcntl
import os
import resource
import signal
import threading
import time
from contextlib import ExitStack, contextmanager
from unittest.mock import Mock

import psutil
import pytest

from tests.support.daemon import RULES_ONLY, verdictd
from tests.support.load import steady_requests
from tests.support.needs import eventually
from verdictd.features.reloading.watching import open_files

POLICY = f"{RULES_ONLY}blacklist: [{{file: list.txt}}]\n"


def hosts(word, count):
    return "".join(f"{word}-{number}.example\n" for number in range(count))


def is_blocked(daemon, host):
    return daemon.decide(host)["verdict"] == "BLOCK"


def append(path, text):
    with path.open("a") as file:
        file.write(text)


@contextmanager
def growing(path, pause=0.02):
    done = threading.Event()

    def grow():
        with path.open("a") as file:
            while not done.wait(pause):
                print("appended.example", file=file, flush=True)

    thread = threading.Thread(target=grow)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def test_a_list_that_is_rewritten_slowly_is_never_loaded_part_way(serve, tmp_path):
    path = tmp_path / "list.txt"
    path.write_text("kept.example\nold.example\n")
    daemon = serve(POLICY)
    with steady_requests(daemon.port, "kept.example", 1) as outcomes:
        with path.open("w") as file:  # a writer that holds the file open may pause for long
            print(hosts("open", 200), file=file, flush=True)
            daemon.edit(POLICY + "whitelist: [edited.example]")
            assert daemon.decide("edited.example")["reason"] == "whitelist"
            daemon.process.send_signal(signal.SIGHUP)
            time.sleep(1.6)
            assert not is_blocked(daemon, "open-1.example")
            print("kept.example", file=file)
        eventually(lambda: is_blocked(daemon, "open-1.example"))
        assert not is_blocked(daemon, "old.example")

        path.write_text("first.example\n")  # as a script does, with `>` and then `>>`
        time.sleep(1.6)
        append(path, hosts("reopened", 200))
        time.sleep(1.6)
        append(path, "kept.example\n")
        eventually(lambda: is_blocked(daemon, "first.example"))
    assert set(outcomes) == {"BLOCK"}


def test_a_start_in_the_middle_of_a_save_keeps_the_earlier_version(serve, tmp_path):
    path = tmp_path / "list.txt"
    path.write_text("kept.example\n")
    daemon = serve(POLICY)
    daemon.stop()
    path.write_text("")
    with growing(path, 0.4):
        assert is_blocked(daemon.start(), "kept.example")
    eventually(lambda: is_blocked(daemon, "appended.example"))


def test_a_start_waits_for_writers_that_have_stalled(serve, tmp_path):
    whole = {
        "list.txt": hosts("listed", 100),
        "empty.txt": "other.example\n",
        "policy.yaml": f"{RULES_ONLY}blacklist:\n- file: list.txt\n- file: empty.txt\n- last.example\n",
    }
    for name, text in whole.items():
        (tmp_path / name).write_text(text)
    daemon = serve(whole["policy.yaml"])
    daemon.stop()
    with ExitStack() as stack:
        files = {name: stack.enter_context((tmp_path / name).open("w", buffering=1)) for name in whole}
        for name, file in files.items():
            file.writelines(whole[name].splitlines(keepends=True)[:-1])
        daemon.start()
        time.sleep(2)
        assert all(is_blocked(daemon, f"{name}.example") for name in ("listed-99", "other", "last"))
        assert "last.example" in (daemon.state / "last-good-policy.json").read_text()
    eventually(lambda: not any(is_blocked(daemon, f"{n}.example") for n in ("listed-99", "other", "last")))
    daemon.stop()
    (tmp_path / "list.txt").write_text("only.example")
    assert not is_blocked(daemon.start(), "listed-1.example")  # nobody has this one open


@pytest.mark.parametrize(
    ("text", "seems_open"), [("", True), ("a.example\nb.ex", True), ("a.example\n", False)]
)
def test_another_user_s_file_seems_open_if_it_ends_within_a_line(tmp_path, monkeypatch, text, seems_open):
    monkeypatch.setattr(fcntl, "fcntl", Mock(side_effect=PermissionError))
    (path := tmp_path / "list.txt").write_text(text)
    assert bool(open_files(path)) == seems_open
    os.utime(path, (0, 0))
    assert not open_files(path)


def test_a_growing_list_takes_effect_and_holds_up_no_edit(serve, tmp_path):
    (tmp_path / "list.txt").write_text(hosts("listed", 50_000))
    daemon = serve(POLICY)
    with growing(tmp_path / "list.txt"):
        eventually(lambda: is_blocked(daemon, "appended.example"))
        daemon.policy.write_text(POLICY + "whitelist: [edited.example]")
        eventually(lambda: daemon.decide("edited.example")["reason"] == "whitelist")
        assert is_blocked(daemon, "listed-49999.example")
    assert daemon.metric("verdictd_policy_reloads_total", result="refused") == 0


def test_a_stopped_worker_holds_up_neither_an_edit_nor_a_stop(serve):
    daemon = serve(RULES_ONLY, "--workers", 2)
    worker = psutil.Process(daemon.process.pid).children()[0]
    worker.suspend()
    daemon.policy.write_text(f"{RULES_ONLY}blacklist: [edited.example]")
    eventually(lambda: daemon.log.count("Serving policy") == 2)
    assert worker.status() == psutil.STATUS_STOPPED  # it was neither waited for nor given up on
    worker.resume()
    eventually(lambda: all(is_blocked(daemon, "edited.example") for _ in range(20)))
    worker.suspend()
    assert daemon.stop() == 0
    assert not worker.is_running()


def test_a_pipe_or_a_device_is_refused(serve, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    daemon = serve()
    for number, text in enumerate(
        ("groups: [{clients: [{file: pipe}]}]", "blacklist: [{file: pipe}]", "feeds: [{source: /dev/zero}]"),
        1,
    ):
        daemon.edit(text)
        assert daemon.log.count("not a regular file") == number
    daemon.edit("blacklist: [edited.example]")
    assert is_blocked(daemon, "edited.example")
    assert "pipe: not a regular file" in verdictd("policy", "check", tmp_path / "pipe", timeout=60).stderr


@pytest.mark.parametrize("count", [10, 50_000], ids=["compiled in memory", "refused"])
def test_an_edit_on_a_full_disk_is_served_and_kept_once_there_is_room(serve, tmp_path, count):
    (tmp_path / "list.txt").write_text(hosts("listed", count))
    daemon = serve(RULES_ONLY)
    eventually((daemon.state / "last-good-policy.json").exists)  # which is written just after the start
    process, unlimited = psutil.Process(daemon.process.pid), resource.RLIM_INFINITY
    process.rlimit(resource.RLIMIT_FSIZE, (0, unlimited))
    daemon.edit(POLICY)
    assert daemon.metric("verdictd_policy_valid") == (count == 10)
    process.rlimit(resource.RLIMIT_FSIZE, (unlimited, unlimited))
    eventually(lambda: is_blocked(daemon, "listed-1.example"))
    eventually(lambda: "list.txt" in (daemon.state / "last-good-policy.json").read_text())
    eventually(lambda: list(daemon.state.glob("tables/*.table")))
    daemon.stop()
    daemon.policy.write_text("blacklist: [")
    assert is_blocked(daemon.start(), "listed-1.example")
