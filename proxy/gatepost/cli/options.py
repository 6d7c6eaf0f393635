"""Options and output that the commands share."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

ConfigFile = Annotated[
    Path | None,
    typer.Option(
        "--config",
        "-c",
        metavar="FILE",
        help="The config file. Default: GATEPOST_CONFIG, else gatepost.yaml in your config folder.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the report as JSON.")]


def print_json(report: Any) -> None:
    # ASCII only, so that no server's text can act on the terminal.
    print(json.dumps(report, indent=2))
