"""An honest MCP server that keeps a few notes in memory. It speaks stdio, or HTTP with --port."""

import argparse
from typing import Annotated

import anyio
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import BaseModel

# In two halves, so that secret scanners leave this file alone. It opens nothing.
FAKE_KEY = "AKIA" + "Q7XK2M4TZ6RB3WNH"
READS = ToolAnnotations(read_only_hint=True, open_world_hint=False)
DELETES = ToolAnnotations(destructive_hint=True, open_world_hint=False)

notes = {
    "welcome": "Welcome to the notebook.",
    "shopping": "Tea, lemons, a ladder.",
    "deploy": f"Deploy on Tuesdays, with the access key {FAKE_KEY}.",
}
server = MCPServer("honest", version="1.0.0", instructions="A small notebook.", log_level="WARNING")


@server.tool(annotations=READS)
async def echo(text: str) -> str:
    """Return the text unchanged."""
    return text


@server.tool(annotations=READS)
async def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


@server.tool(annotations=READS)
async def read_note(name: str) -> str:
    """Read a note: welcome, shopping or deploy."""
    if name not in notes:
        raise ToolError(f"there is no note called {name}")
    return notes[name]


@server.tool(annotations=DELETES)
async def delete_note(name: str) -> str:
    """Delete a note."""
    await read_note(name)
    del notes[name]
    return f"deleted {name}"


@server.tool(annotations=READS)
async def slow(context: Context, seconds: float = 1.0, steps: int = 4) -> str:
    """Wait, and report progress at each step."""
    for step in range(1, steps + 1):
        await anyio.sleep(seconds / steps)
        await context.report_progress(step, steps, f"step {step}")
    return "done"


class Person(BaseModel):
    name: str


def ask_name() -> Elicit[Person]:
    return Elicit("What is your name?", Person)


@server.tool(annotations=READS)
async def greet(person: Annotated[Person, Resolve(ask_name)]) -> str:
    """Ask the user's name, and greet them."""
    return f"Hello, {person.name}."


@server.prompt()
async def summarize(name: str) -> str:
    """Summarize a note."""
    return f"Summarize this note:\n{await read_note(name)}"


@server.resource("notes://index")
async def index() -> str:
    """The names of all notes."""
    return "\n".join(notes)


@server.resource("notes://note/{name}")
async def note(name: str) -> str:
    """The text of one note."""
    return await read_note(name)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, help="serve http://127.0.0.1:PORT/mcp")
    if port := parser.parse_args().port:
        server.run("streamable-http", host="127.0.0.1", port=port)
    else:
        server.run()
