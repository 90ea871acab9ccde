"""This is the `verdictd` program. It imports only the command asked for, so that each starts quickly."""

import io
import os
import signal
import sys
from importlib import import_module

import typer

from verdictd.base.errors import UserError
from verdictd.base.text import printable

COMMANDS = (
    *("serve", "check", "policy", "squid-helper", "import", "feedback", "report"),
    *("train", "evaluate", "tune", "models", "tokens", "log", "state", "demo"),
)


def _show_version(asked: bool) -> None:
    if asked:
        print("verdictd", import_module("importlib.metadata").version("verdictd"))
        raise typer.Exit


def _program(
    version: bool = typer.Option(False, "--version", callback=_show_version, help="Show the version."),
) -> None:
    """Decide whether URLs are blocked, warned about or allowed, and measure how right that is."""


def build_app(names: list[str]) -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_program)
    for name in names:
        module = "import_" if name == "import" else name.replace("-", "_")
        command = import_module(f"verdictd.cli.{module}").command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def main() -> None:
    # Our matrices are small: BLAS threads would only spin beside the one that works.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    asked = [name for name in sys.argv[1:2] if name in COMMANDS]
    try:
        build_app(asked or list(COMMANDS))()
    except BrokenPipeError:
        os._exit(128 + signal.SIGPIPE)
    except UserError as error:
        sys.exit("\n".join(f"verdictd: {printable(line)}" for line in str(error).split("\n")))
    except OSError as error:
        sys.exit(f"verdictd: {f'{error.filename}: ' if error.filename else ''}{error.strerror or error}")
