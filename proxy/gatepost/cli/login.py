"""`gatepost login`: sign in to a remote server in the browser, and keep its tokens."""

import sys
import threading
import webbrowser
from typing import Annotated

import typer
from msgspec.structs import replace

from gatepost.cli.loop import run_async
from gatepost.cli.options import ConfigFile
from gatepost.config.files import state_folder
from gatepost.config.load import check_url, load_config
from gatepost.config.model import Config, Upstream
from gatepost.config.naming import check_name
from gatepost.errors import UsageError
from gatepost.text import inert
from gatepost.upstream.tokens import TokenFile

app = typer.Typer()


@app.command()
def login(
    name: Annotated[str, typer.Argument(metavar="UPSTREAM", help="The server's name.")],
    url: Annotated[
        str | None, typer.Option(help="The server's URL, where `run --url` gives it and the config does not.")
    ] = None,
    port: Annotated[
        int,
        typer.Option(min=0, max=65535, help="The loopback port that the browser returns to; 0 picks one."),
    ] = 0,
    browser: Annotated[bool, typer.Option(help="Open the link, as well as printing it.")] = True,
    forget: Annotated[bool, typer.Option("--forget", help="Delete the stored tokens instead.")] = False,
    config_file: ConfigFile = None,
) -> None:
    """Sign in to a remote server in the browser. Running gateways use the tokens at once.

    Example: gatepost login tracker --url https://tracker.example.com/mcp
    """
    config = load_config(config_file)
    upstream = _remote(config, name, url)
    file = TokenFile(state_folder(config), name, upstream)
    run_async(_forget(name, file) if forget else _sign_in(name, upstream, file, port, browser))


def _remote(config: Config, name: str, url: str | None) -> Upstream:
    check_name(name)
    upstream = config.upstreams.get(name, Upstream())
    if url:
        check_url(url, upstream.insecure)
        return replace(upstream, url=url)
    if upstream.command:
        raise UsageError(f"{name} is a local command, which takes its credentials from `env`")
    if not upstream.url:
        remote = ", ".join(name for name, upstream in config.upstreams.items() if upstream.url)
        raise UsageError(
            f"the config has no URL for {name}: pass --url{remote and f', or name one of {remote}'}"
        )
    return upstream


async def _sign_in(name: str, upstream: Upstream, file: TokenFile, port: int, browser: bool) -> None:
    from gatepost.upstream.oauth import OAuthClient

    client = OAuthClient(name, upstream)
    issuer = (await client.discover()).authorization_server.issuer

    async def show(link: str) -> None:
        print(f"Sign in to {name} at {inert(issuer)} by opening\n  {link}", file=sys.stderr, flush=True)
        if browser:  # some browsers do not return until they are closed
            threading.Thread(target=webbrowser.open, args=(link,), daemon=True).start()

    token = await client.sign_in(issuer, port, show)
    async with file.locked():
        file.write(token)
    print(f"Signed in to {name}. The tokens are in {file.path}")


async def _forget(name: str, file: TokenFile) -> None:
    async with file.locked():
        had = file.path.exists()
        file.path.unlink(missing_ok=True)
    print(f"Deleted the tokens for {name}." if had else f"There are no tokens for {name}.")
