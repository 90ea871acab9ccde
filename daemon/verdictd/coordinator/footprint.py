"""Keeping the coordinator small, and out of the workers' way."""

import asyncio
import ctypes
import os
import platform
import sys
from concurrent.futures import ThreadPoolExecutor

_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8
#: Enough that calls which wait for a locked database can't leave a reload without a thread.
_THREADS = 256


def tread_lightly() -> None:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS, initializer=_give_way))
    if platform.libc_ver()[0] == "glibc":  # or each thread would keep a heap as large as its largest job
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, 2**18)


def _give_way() -> None:
    """On a shared core, decisions come before this thread. Linux keeps a priority for each."""
    if sys.platform == "linux":
        os.nice(5)
