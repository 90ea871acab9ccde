"""The coordinator and a worker exchange these messages, over a socket pair that no other process holds."""

import asyncio
import pickle
import socket
from pathlib import Path
from typing import Any, NamedTuple, Self

from verdictd.base.settings import Settings


class WorkerSettings(NamedTuple):
    """A worker gets these first, and once."""

    settings: Settings
    #: The coordinator answers the relayed routes on this socket.
    relay: Path
    own_pages: frozenset[tuple[str, int]]


class Update(NamedTuple):
    """A worker decides with this from now on. The policy stays pickled, so that a thread can open it."""

    policy: bytes
    model: Path
    key: bytes


class Link:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    @classmethod
    async def over(cls, end: socket.socket) -> Self:
        return cls(*await asyncio.open_unix_connection(sock=end, limit=2**22))

    async def send(self, message: object) -> None:
        body = pickle.dumps(message)
        self._writer.write(len(body).to_bytes(8) + body)
        await self._writer.drain()

    async def receive(self) -> Any:
        """Raises `EOFError` or `OSError` once the other process has gone."""
        size = int.from_bytes(await self._reader.readexactly(8))
        return pickle.loads(await self._reader.readexactly(size))

    def close(self) -> None:
        self._writer.close()
