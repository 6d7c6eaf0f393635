"""Other people's servers and clients, which .ci/run installs under .tools/."""

import sys
from pathlib import Path

from tests.support.needs import TOOLS, missing, program

NPM = TOOLS / "npm" / "node_modules"


def installed(path):
    return str(path) if path.exists() else missing(path.name)


def npm_command(name, *arguments):
    return [program("node"), installed(NPM / ".bin" / name), *map(str, arguments)]


def reference_server(*arguments, era=None):
    """The Python SDK's conformance server: with `--port`, or on stdio, where it can be confined to an era."""
    folder = installed(TOOLS / "mcp" / "examples" / "servers" / "everything-server")
    start = "main()" if arguments else "mcp.run()"
    code = f"import sys; sys.path.insert(0, {folder!r}); from mcp_everything_server.server import *; {start}"
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return (
        [sys.executable, "-S", str(Path(__file__).with_name("confine.py")), era, *command] if era else command
    )
