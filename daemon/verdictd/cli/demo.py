"""`verdictd demo` runs a daemon on made-up traffic."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from verdictd.base.errors import UserError
from verdictd.cli import options

_LISTEN_HELP = f"Default: {options.DEFAULT_LISTEN}, or a free port if that is taken."


def command(
    listen: Annotated[str | None, typer.Option("--listen", metavar="HOST:PORT", help=_LISTEN_HELP)] = None,
) -> None:
    """Try the console and metrics on made-up traffic. Touches no policy, state or database of yours."""
    import logging

    import uvloop

    from verdictd.base.logs import start_logging
    from verdictd.base.settings import Endpoint
    from verdictd.demo.run import claim, run_demo

    wanted = Endpoint.parse(listen or options.DEFAULT_LISTEN, "--listen")
    try:
        endpoint = claim(wanted)
    except UserError:
        if listen:
            raise
        endpoint = claim(wanted._replace(port=0))
    start_logging()
    logging.getLogger("verdictd").setLevel(logging.WARNING)
    print("Starting a demo. All its traffic, clients and labels are made up.", flush=True)
    with TemporaryDirectory(prefix="verdictd-demo-") as folder:
        uvloop.run(run_demo(Path(folder), endpoint))
