"""`verdictd serve` runs the daemon."""

import os
import signal
from pathlib import Path
from typing import Annotated

from verdictd.cli import options
from verdictd.cli.options import setting


def command(
    policy: options.Policy = None,
    state: options.State = None,
    model: options.Model = None,
    listen: Annotated[
        str, setting("listen", "HOST:PORT", "For proxies and operators.")
    ] = options.DEFAULT_LISTEN,
    pages_listen: Annotated[str | None, setting("pages-listen", "HOST:PORT", "For filtered users.")] = None,
    pages_url: Annotated[
        str | None, setting("pages-url", "URL", "The pages, as browsers reach them.")
    ] = None,
    templates: Annotated[
        Path | None, setting("templates", "DIR", "Replaces page templates.", exists=True, file_okay=False)
    ] = None,
    allow_from: Annotated[list[str] | None, setting("allow-from", "CIDR", "Answer these peers too.")] = None,
    console_host: Annotated[
        list[str] | None, setting("console-host", "NAME", "A host name that leads to the console.")
    ] = None,
    workers: Annotated[int, setting("workers", "N", "Processes that decide.", min=1, max=256)] = 1,
    database: options.Database = None,
    log_days: Annotated[float, setting("log-days", "DAYS", "Keep the log this long.", min=0, max=3650)] = 30,
    log_rows: Annotated[
        int, setting("log-rows", "N", "Keep at most this many rows of the log.", min=1)
    ] = 5_000_000,
) -> None:
    """Run the daemon."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until there is a policy to reload

    import uvloop

    from verdictd.base.logs import start_logging
    from verdictd.base.settings import Endpoint, Settings
    from verdictd.base.state_folder import StateFolder
    from verdictd.coordinator.sockets import claimed
    from verdictd.lists.entries import parse_network

    settings = Settings(
        state=StateFolder.at(state),
        listen=Endpoint.parse(listen, "--listen"),
        policy=policy and policy.absolute(),
        model=model,
        database=database,
        allow_from=tuple(map(parse_network, _each(allow_from))),
        workers=workers,
        pages_listen=Endpoint.parse(pages_listen, "--pages-listen") if pages_listen else None,
        pages_url=pages_url,
        templates=templates and templates.absolute(),
        console_hosts=tuple(_each(console_host)),
        log_days=log_days,
        log_rows=log_rows,
    )
    start_logging()

    async def run() -> None:
        with claimed(settings) as listeners:
            from verdictd.coordinator.main import serve

            await serve(settings, listeners)
        os._exit(0)  # Python would wait for each thread that is still compiling a list or downloading one

    uvloop.run(run())


def _each(values: list[str] | None) -> list[str]:
    """An option may be repeated, or hold several values with commas."""
    return ",".join(values or ()).replace(",", " ").split()
