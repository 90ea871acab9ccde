"""Tells systemd how the daemon is doing. It does nothing where there is no systemd."""

import asyncio
import os
import socket
from contextlib import suppress


def notify(*states: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.setblocking(False)
            sender.sendto("\n".join(states).encode(), "\0" + address[1:] if address[0] == "@" else address)


async def keep_watchdog_fed() -> None:
    """Runs on the event loop, so that a loop which hangs gets the daemon restarted."""
    limit = os.environ.get("WATCHDOG_USEC", "")
    if limit.isdecimal() and int(limit) and os.environ.get("WATCHDOG_PID", "") in ("", str(os.getpid())):
        while True:
            notify("WATCHDOG=1")
            await asyncio.sleep(int(limit) / 3e6)
