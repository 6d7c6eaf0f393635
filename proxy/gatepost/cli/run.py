"""`gatepost run`: a stdio proxy for the client that starts it."""

import asyncio
import sys

import typer

from gatepost import logs
from gatepost.app import open_gateway
from gatepost.cli import server_options as given
from gatepost.cli.options import ConfigFile, run_async
from gatepost.cli.signals import on_signal, stop_requested
from gatepost.config.model import Config
from gatepost.downstream.stdio import StdioServer
from gatepost.pipeline.router import Router
from gatepost.upkeep import Upkeep

app = typer.Typer()

# Clients that send SIGTERM follow it with SIGKILL in about two seconds.
DRAIN = 1.0


@app.command()
def run(
    words: given.Words = None,
    file: ConfigFile = None,
    name: given.Name = None,
    url: given.Url = None,
    header: given.Headers = None,
    header_env: given.HeaderVariables = None,
    insecure: given.Insecure = False,
) -> None:
    """Guard a server over stdio. It is a command, a URL, or the config's upstreams.

    Example: gatepost run -- npx -y @modelcontextprotocol/server-filesystem ~/docs
    """
    is_bare_command = words and len(words) > 1 and "--" not in sys.argv
    only, command = (None, words or []) if is_bare_command else given.upstream_or_command(words)
    choice = given.Choice(file, command, url, name, header or (), header_env or (), insecure, only)
    config = choice.load()
    choice.check_commands(config)
    logs.use_json(config.log_format == "json")
    if sys.stdin.isatty():
        logs.log.info("waiting for an MCP client on stdin. To try a server by hand, see `gatepost list`.")
    logs.never_block()
    run_async(_run(choice, config))


async def _run(choice: given.Choice, config: Config) -> None:
    stop = stop_requested()
    async with open_gateway(config, inherited=choice.inherited) as gateway:
        upkeep = Upkeep(gateway, choice.load)
        on_signal(["SIGHUP"], upkeep.hangup.set)
        await gateway.arm(config)
        server = StdioServer(Router(gateway.hub))
        tasks = [asyncio.create_task(work) for work in (server.serve(), stop.wait(), upkeep.run())]
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in tasks:
            task.cancel()
        await server.drain(DRAIN if stop.is_set() else 0)
        await server.close()
        for task in done:
            task.result()
