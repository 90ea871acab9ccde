"""`verdictd squid-helper` passes Squid's questions to a daemon."""

from typing import Annotated, Literal

import typer

from verdictd.cli import options


def command(
    daemon: options.Daemon = options.DEFAULT_DAEMON,
    on_error: Annotated[
        Literal["block", "allow"],
        typer.Option(case_sensitive=False, help="What to do while the daemon doesn't answer."),
    ] = "block",
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", min=0.05, max=600, help="How long to wait for the daemon.")
    ] = 10,
    groups: Annotated[
        bool, typer.Option("--groups", help="The user, as %#un, is followed by directory groups.")
    ] = False,
    server_name: Annotated[
        bool, typer.Option("--server-name", help="Each line starts with %ssl::>sni; judge that name.")
    ] = False,
    underscore_notes: Annotated[
        bool, typer.Option("--underscore-notes", help="End each note's name with _, as Squid 6 wants.")
    ] = False,
) -> None:
    """Answer Squid's external_acl_type lines (%#>ru %>a, then optionally %ul). OK refuses."""
    from verdictd.squid_helper.connection import DaemonConnection
    from verdictd.squid_helper.helper import Helper

    query = "&".join(["groups"] * groups + ["server-name"] * server_name)
    route = f"/v1/auth/squid?{query}".removesuffix("?")
    connection = DaemonConnection(daemon, route, timeout)
    Helper(connection, blocks_on_error=on_error == "block", underscores_notes=underscore_notes).run()
