"""`gatepost keys`: make the API keys with which callers sign in."""

import hashlib
import os
import re
import secrets
import sys
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import asdict, replace

from gatepost.cli.options import AsJson, ConfigFile, print_json
from gatepost.config.apikeys import KeyFile, entry, locked
from gatepost.config.load import default_config_file, named_config_file, stray_config_notice
from gatepost.config.model import ApiKey
from gatepost.errors import UsageError
from gatepost.logs import log

app = typer.Typer(help="Make API keys for callers of `gatepost serve`.", no_args_is_help=True)

PREFIX = "gpk_"  # so that secret scanners, ours among them, can recognise a key


@app.command()
def add(
    id: Annotated[str, typer.Argument(metavar="ID", help="The caller's name; policies see key:ID.")],
    role: Annotated[list[str] | None, typer.Option(help="A role of the caller. Repeat it for more.")] = None,
    rotate: Annotated[
        bool, typer.Option("--rotate", help="Give an existing ID a second key, by default with its roles.")
    ] = False,
    write: Annotated[bool, typer.Option(help="Add the entry to the config, rather than print it.")] = True,
    as_json: AsJson = False,
    config_file: ConfigFile = None,
) -> None:
    """Make a key, print it once, and keep only its hash in the config.

    Example: gatepost keys add ci --role reader
    """
    if not re.fullmatch(r"\w[\w.@+-]{0,99}", id):
        raise UsageError("an ID has up to 100 letters, digits and . _ @ + -, such as ci or ana@example.com")
    for name in role or ():
        if not name.strip() or not name.isprintable() or "," in name or "${" in name:
            raise UsageError("give each role its own --role, as in: --role reader --role admin")
    secret = PREFIX + secrets.token_hex(24)
    key = ApiKey(id=id, sha256=hashlib.sha256(secret.encode()).hexdigest(), roles=tuple(role or ()))
    file = _target(config_file) if write else None
    if file:
        key, note = _store(file, key, rotate)
    else:
        note = f"Put this under auth.keys in the config:\n  - {entry(key)}"
    if as_json:
        print_json({**asdict(key), "key": secret, "file": file and str(file)})
    else:
        print(f"{note}\nThe key is shown only now. Send it as: Authorization: Bearer KEY", file=sys.stderr)
        print(secret)


def _target(config_file: Path | None) -> Path:
    if notice := stray_config_notice(config_file):
        log.warning("%s", notice)
    named = named_config_file(config_file)
    if named and not os.path.lexists(named):
        raise UsageError(f"{named} does not exist. Correct the name, or write the file with `gatepost init`.")
    return named or default_config_file()


def _store(file: Path, key: ApiKey, rotate: bool) -> tuple[ApiKey, str]:
    with locked(file):
        config = KeyFile(file)
        old = config.named(key.id)
        if old and not rotate:
            raise old.error(f"{key.id} has a key already. Choose another ID, or add --rotate.")
        if rotate and not old:
            raise UsageError(f"{file} has no key for {key.id} to rotate. Check the ID, or drop --rotate.")
        if old and not key.roles and "roles" in old.entries:
            key = replace(key, roles=tuple(str(node.value) for node in old.entries["roles"].items))
        config.add(key)
    note = f"Added key:{key.id} to {file}."
    if old:
        note += f" The old key works until you delete its entry, on line {old.line}."
    elif not config.has_auth:
        note += " From now on every HTTP caller must sign in."
    return key, note
