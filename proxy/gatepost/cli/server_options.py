"""The options that name a server on the command line."""

import sys
from typing import Annotated

import typer

from gatepost.errors import UsageError

Name = Annotated[
    str | None,
    typer.Option(
        "--name", metavar="NAME", help="Its name in pins, rules and the log. Default: from the command."
    ),
]
Url = Annotated[
    str | None, typer.Option("--url", metavar="URL", help="A remote server, in place of a command.")
]
Headers = Annotated[
    list[str] | None,
    typer.Option(
        "--header", metavar="'NAME: VALUE'", help="Sent to --url. ${VAR} in the value is filled in."
    ),
]
HeaderVariables = Annotated[
    list[str] | None,
    typer.Option(
        "--header-env", metavar="NAME=VAR", help="Send --url a header whose value is that variable's."
    ),
]
Insecure = Annotated[
    bool, typer.Option("--insecure", help="Permit plain HTTP to a --url that is not loopback.")
]

Words = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[UPSTREAM | -- COMMAND...]",
        help="One of the config's upstreams, or a server's command. Default: all upstreams.",
        show_default=False,
    ),
]


def split_command(words: list[str]) -> tuple[list[str], list[str]]:
    """The words before and after `--`, which the option parser has taken out."""
    count = len(sys.argv) - sys.argv.index("--") - 1 if "--" in sys.argv else 0
    return words[: len(words) - count], words[len(words) - count :]


def upstream_or_command(words: list[str] | None) -> tuple[str | None, list[str]]:
    own, command = split_command(words or [])
    if len(own) > 1:
        raise UsageError("name one upstream, or put -- before a command")
    return (own[0] if own else None), command
