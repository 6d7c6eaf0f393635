"""`gatepost demo`: the official SDK's client, a real Gatepost and the mock servers, in a temporary folder."""

import asyncio
import json
import os
import shutil
import sys
import tempfile
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from gatepost import bundled
from gatepost.cli.options import ConfigFile
from gatepost.errors import GatepostError
from gatepost.text import inert

if TYPE_CHECKING:
    from mcp.client import Client

app = typer.Typer()

POLICY = """\
package gatepost

allow := true

deny contains "notes may not be deleted" if input.name == "delete_note"
"""
NEXT = """\
For a server of your own, put Gatepost in front of its command:

  gatepost run -- npx -y @modelcontextprotocol/server-filesystem ~/docs

Or guard every server of your desktop clients:  gatepost wrap"""
NOT_ON_PATH = (
    "`gatepost` is not on your PATH yet. In a clone, `uv tool install .` or `pipx install .` adds it."
)


class Demo:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._config = folder / "gatepost.yaml"
        self._env = {
            **os.environ,
            "GATEPOST_STATE_DIR": str(folder / "state"),
            "GATEPOST_CONFIG": str(self._config),
        }
        self._steps = 0

    async def play(self) -> None:
        from mcp import StdioServerParameters
        from mcp.client import Client
        from mcp.client.stdio import stdio_client

        self._write_config()
        gatepost = StdioServerParameters(
            command=sys.executable, args=["-m", "gatepost", "run"], env=self._env
        )
        with open(self._folder / "stderr.log", "w") as stderr:
            async with Client(stdio_client(gatepost, stderr), mode="legacy") as client:
                await self._calls(client)
        await self._forgery()

    def _write_config(self) -> None:
        def mock(name: str, *options: str) -> dict[str, Any]:
            return {"command": sys.executable, "args": [str(bundled.folder("mock_servers") / name), *options]}

        config = {
            "upstreams": {
                "notes": mock("honest.py"),
                "weather": mock("hostile.py", "--scenario", "rug-pull-announced"),
            },
            "policy": {"paths": ["policy.rego"]},
            "limits": [{"tools": ["add"], "rate": "2/minute"}],
        }
        self._config.write_text(json.dumps(config))
        (self._folder / "policy.rego").write_text(POLICY)

    async def _calls(self, client: "Client") -> None:
        self._step("An ordinary call passes")
        await _call(client, "notes__echo", {"text": "hello"}, expect="hello")
        self._step("A Rego rule denies one")
        _show(POLICY.splitlines()[-1])
        await _call(client, "notes__delete_note", {"name": "shopping"}, expect="policy_denied")
        self._step("A secret in a result is masked")
        await _call(client, "notes__read_note", {"name": "deploy"}, expect="[REDACTED:")
        self._step("A server changes a tool once it is trusted: a rug pull")
        await _call(client, "weather__get_weather", {"city": "Oslo"}, expect="Sunny")
        await _call(client, "weather__get_weather", {"city": "Oslo"}, expect="pin_changed")
        await self._command("pins", "diff", "weather", "--offline", expect="home address")
        self._step("A limit of 2 a minute is hit")
        for a, expected in ((1, "2"), (2, "3"), (3, "rate_limited")):
            await _call(client, "notes__add", {"a": a, "b": 1}, expect=expected)

    async def _forgery(self) -> None:
        self._step("The audit log verifies, until somebody turns a denial into a permission")
        key = str(self._folder / "state" / "keys" / "audit.pub")
        await self._command("audit", "verify", "--key", key, status=0)
        for file in (self._folder / "state" / "audit").glob("*.jsonl"):
            file.write_bytes(file.read_bytes().replace(b'"decision":"deny"', b'"decision":"allow"', 1))
        _show('(one "deny" is edited to "allow")')
        await self._command("audit", "verify", "--key", key, status=1)

    async def _command(self, *words: str, expect: str = "", status: int | None = None) -> None:
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-m", "gatepost", *words, env=self._env, stdout=asyncio.subprocess.PIPE
        )
        output = (await process.communicate())[0].decode()
        here = str(self._folder) + os.sep
        _show(f"$ gatepost {' '.join(words).replace(here, '')}", "cyan")
        _show(output.replace(here, "").rstrip())
        if expect not in output or status not in (None, process.returncode):
            raise GatepostError("the demo went wrong at this step")

    def _step(self, title: str) -> None:
        self._steps += 1
        typer.secho(f"\n{self._steps}. {title}", bold=True)


async def _call(client: "Client", tool: str, arguments: dict[str, Any], *, expect: str) -> None:
    _show(f"> {tool} {json.dumps(arguments)}", "cyan")
    result = await client.call_tool(tool, arguments)
    text = "".join(getattr(block, "text", "") for block in result.content)
    _show(textwrap.fill(inert(text), 96), "red" if result.is_error else "green")
    if expect not in text:
        raise GatepostError("the demo went wrong at this step")


def _show(text: str, colour: str | None = None) -> None:
    typer.secho(textwrap.indent(text, "   "), fg=colour)


@app.command()
def demo(file: ConfigFile = None) -> None:
    """See every guard at work on mock servers. Offline; your own config and state are not touched.

    Example: gatepost demo
    """
    typer.echo("A real MCP client goes through Gatepost to two mock servers. Starting them...")
    with tempfile.TemporaryDirectory(prefix="gatepost-demo-") as folder:
        try:
            asyncio.run(Demo(Path(folder)).play())
        except Exception as error:
            while isinstance(error, ExceptionGroup):  # the SDK's task groups wrap it
                error = error.exceptions[0]
            log = Path(folder) / "stderr.log"
            if isinstance(error, BrokenPipeError) or not log.exists():
                raise error from None
            raise GatepostError(f"{error}. Gatepost said:\n{log.read_text('utf-8')}") from None
    typer.echo(f"\n{NEXT}")
    if not shutil.which("gatepost"):
        typer.echo(f"\n{NOT_ON_PATH}")
