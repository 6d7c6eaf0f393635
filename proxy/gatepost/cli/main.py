"""The tree of commands, of which only the one that was asked for is loaded."""

import importlib
import os
from typing import Annotated

import typer

from gatepost import __version__

# Each module's `app` holds these commands.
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
