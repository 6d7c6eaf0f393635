"""Other people's servers and clients, which .ci/run installs under .tools/."""

import sys

from tests.support.needs import TOOLS, missing, program

NPM = TOOLS / "npm" / "node_modules"


def installed(path):
    return str(path) if path.exists() else missing(path.name)


def npm_command(name, *arguments):
    return [program("node"), installed(NPM / ".bin" / name), *map(str, arguments)]


def reference_server(*arguments):
    """The Python SDK's conformance server: on stdio, or with `--port`."""
    folder = installed(TOOLS / "mcp" / "examples" / "servers" / "everything-server")
    start = "main()" if arguments else "mcp.run()"
    code = f"import sys; sys.path.insert(0, {folder!r}); from mcp_everything_server.server import *; {start}"
    return [sys.executable, "-c", code, *map(str, arguments)]
