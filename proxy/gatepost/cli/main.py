"""The entry point: loads only the command that was asked for, and reports errors as one message."""

import importlib
import io
import os
import sys
from typing import Annotated

import typer

from gatepost import __version__, logs
from gatepost.errors import GatepostError
from gatepost.text import inert

# Each module's `app` holds these commands. Clients time out on a slow start, so `run` loads one.
MODULES = {
    "demo": ["demo"],
    "wrap": ["wrap", "unwrap"],
    "run": ["run"],
    "serve": ["serve"],
    "init": ["init"],
    "check": ["check"],
    "doctor": ["doctor"],
    "use": ["list", "call"],
    "scan": ["scan"],
    "console": ["console"],
    "login": ["login"],
    "pins": ["pins"],
    "policy": ["policy"],
    "approvals": ["approvals"],
    "labels": ["labels"],
    "audit": ["audit"],
    "keys": ["keys"],
}
GROUPS = {"pins", "policy", "approvals", "labels", "audit", "keys"}


def _show_version(asked: bool) -> None:
    if asked:
        print(f"gatepost {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Guard MCP servers: pinned tools, Rego policy, redaction, rate limits and a signed audit log.

    Example: gatepost run -- npx -y @modelcontextprotocol/server-filesystem ~/docs
    """


def build(wanted: str | None = None) -> typer.Typer:
    app = typer.Typer(
        name="gatepost",
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={
            "help_option_names": ["--help", "-h"],
            "max_content_width": 120,
            "color": False if os.environ.get("NO_COLOR") else None,  # None: on a terminal
        },
    )
    app.callback()(_root)
    for name in [name for name, commands in MODULES.items() if wanted in commands] or MODULES:
        module = importlib.import_module(f"gatepost.cli.{name}")
        app.add_typer(module.app, name=name if name in GROUPS else None)
    return app


def main() -> None:
    logs.start()
    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows a pipe has a code page, which lacks most text
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            build(sys.argv[1] if len(sys.argv) > 1 else None)(prog_name="gatepost")
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes stdout again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)  # never 0: what went unread may have been a finding
    except (GatepostError, OSError) as error:
        print("gatepost: " + inert(str(error), keep="\n"), file=sys.stderr)
        sys.exit(error.exit_code if isinstance(error, GatepostError) else 1)
