import pickle
import socket
import subprocess
import sys

import psutil
import pytest

from tests.support.needs import program
from verdictd.base.settings import Endpoint, Settings
from verdictd.base.state_folder import StateFolder
from verdictd.features.pages.address import own_places


def places(tmp_path, host, url=None):
    return own_places(Settings(StateFolder(tmp_path), Endpoint("", 0), pages_url=url), Endpoint(host, 81))


def test_one_address_is_one_place(tmp_path):
    assert places(tmp_path, "192.0.2.1") == {("192.0.2.1", 81)}
    assert places(tmp_path, "2001:db8::1", "https://Filter.example/x/") == {
        ("[2001:db8::1]", 81),
        ("filter.example", 443),
    }


def test_every_address_is_known_without_netlink(tmp_path, monkeypatch):
    families = {socket.AF_INET: "{}", socket.AF_INET6: "[{}]"}
    addresses = [a for each in psutil.net_if_addrs().values() for a in each if a.family in families]
    monkeypatch.delattr(socket, "if_nameindex")
    own = pickle.loads(pickle.dumps(places(tmp_path, "::")))  # as a worker gets them
    for each in addresses:
        host = families[each.family].format(each.address.partition("%")[0])
        assert (host, 81) in own
        assert (host, 82) not in own
    assert ("localhost", 81) in own
    assert ("203.0.113.77", 81) not in own


_ADD_ADDRESSES = """
import pickle, subprocess, sys, time
own = pickle.load(sys.stdin.buffer)
added = {"192.0.2.1": "192.0.2.1/24", "192.0.2.7": "192.0.2.7/24", "[2001:db8::7]": "2001:db8::7/64"}
print(sum((host, 81) in own for host in added))
for command in ["link set lo up", *(f"address add {each} dev lo" for each in added.values())]:
    subprocess.run([sys.argv[1], *command.split()], check=True)
time.sleep(1)
print(sum((host, 81) in own for host in added))
"""


def test_secondary_addresses_and_those_that_come_after_the_start(tmp_path):
    apart = [program("unshare"), "--map-root-user", "--net"]
    if subprocess.run([*apart, "true"], capture_output=True).returncode:
        pytest.skip("this user may not make a network namespace")
    command = [*apart, sys.executable, "-c", _ADD_ADDRESSES, program("ip")]
    done = subprocess.run(command, input=pickle.dumps(places(tmp_path, "::")), capture_output=True)
    assert done.stdout.split() == [b"0", b"3"], done.stderr
