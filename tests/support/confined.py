"""Runs a command under the system calls that the systemd unit allows, and with no netlink socket.

The unit of 0.1.0 forbids netlink, and an upgrade may leave it in place.
"""

import ctypes
import errno
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

_ALLOW, _FAIL, _EQUAL = 0x7FFF0000, 0x00050000, 4


def _calls(names):
    for name in names:
        if name.startswith("@"):
            listing = subprocess.check_output(["systemd-analyze", "syscall-filter", name], text=True)
            yield from _calls(re.findall(r"^ +([@\w-]+)$", listing, re.M))
        else:
            yield name


def confine(unit):
    allowed = set()
    for denies, names in re.findall(r"^SystemCallFilter=(~?)(.*)", unit, re.M):
        (allowed.difference_update if denies else allowed.update)(_calls(names.split()))
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(seccomp.seccomp_init(_FAIL | errno.EPERM))

    def allow(name, *conditions):
        number = seccomp.seccomp_syscall_resolve_name(name.encode())
        seccomp.seccomp_rule_add_array(rules, _ALLOW, number, len(conditions), *conditions or [None])

    for name in allowed - {"socket"}:
        allow(name)
    for family in (socket.AF_INET, socket.AF_INET6, socket.AF_UNIX):
        allow("socket", (ctypes.c_uint64 * 3)(_EQUAL << 32, family, 0))  # the first argument equals it
    assert seccomp.seccomp_load(rules) == 0


if __name__ == "__main__":
    confine((Path(__file__).parents[2] / "systemd/verdictd.service").read_text())
    os.execv(sys.argv[1], sys.argv[1:])
