"""These settings say how a daemon was asked to run."""

from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network
from pathlib import Path
from typing import NamedTuple, Self

from verdictd.base.errors import UserError
from verdictd.base.state_folder import StateFolder


class Endpoint(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str, option: str) -> Self:
        host, colon, port = text.strip().rpartition(":")
        if not (colon and port.isdecimal() and int(port) < 2**16):
            raise UserError(f"{option} must be HOST:PORT, such as 127.0.0.1:8470, not {text!r}")
        return cls(host.strip("[]") or "0.0.0.0", int(port))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Settings:
    state: StateFolder
    listen: Endpoint
    policy: Path | None = None
    model: str | None = None
    database: str | None = None
    #: These peers are answered besides loopback.
    allow_from: tuple[IPv4Network | IPv6Network, ...] = ()
    workers: int = 1
    pages_listen: Endpoint | None = None
    #: Browsers reach the pages at this address.
    pages_url: str | None = None
    #: This folder's templates replace the pages' own.
    templates: Path | None = None
    #: The console may be reached under these names, besides addresses and localhost.
    console_hosts: tuple[str, ...] = ()
    log_days: float = 30
    log_rows: int = 5_000_000
    #: Marks all that the daemon shows as made up.
    demo: bool = False
