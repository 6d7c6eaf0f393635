"""What the stand-ins share. A stand-in has a real server's tool and argument names, and does nothing.

It checks no argument, runs no command, opens no connection and touches no file but `--events`, where
it records each call that reached it.
"""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anyio
import uvicorn
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

Json = dict[str, Any]
Answer = Callable[[str, Json], types.CallToolResult]

TEXT: Json = {"type": "string"}
TEXTS: Json = {"type": "array", "items": TEXT}
INTEGER: Json = {"type": "integer"}
BOOLEAN: Json = {"type": "boolean"}
OBJECT: Json = {"type": "object"}
READS = types.ToolAnnotations(read_only_hint=True)
ADDS = types.ToolAnnotations(read_only_hint=False, destructive_hint=False)
DESTROYS = types.ToolAnnotations(read_only_hint=False, destructive_hint=True)


def schema(required: Json, optional: Json | None = None) -> Json:
    return {"type": "object", "properties": required | (optional or {}), "required": list(required)}


def tool(
    name: str, description: str, arguments: Json, annotations: types.ToolAnnotations | None = None
) -> types.Tool:
    return types.Tool(name=name, description=description, input_schema=arguments, annotations=annotations)


def text_result(text: str, structured: Json | None = None) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], structured_content=structured)


def serve(name: str, tools: list[types.Tool], answer: Answer) -> None:
    """Like some real servers, it answers for a tool whether or not it lists it."""
    parser = argparse.ArgumentParser(description=f"An inert stand-in for {name}.")
    parser.add_argument("--events", type=Path, help="append each call to this JSONL file")
    parser.add_argument("--port", type=int, help="serve http://127.0.0.1:PORT/mcp, not stdio")
    options = parser.parse_args()

    async def list_tools(_context: object, _params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=tools)

    async def call_tool(_context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        arguments = params.arguments or {}
        if options.events:
            with options.events.open("a", encoding="utf-8") as events:
                print(json.dumps({"event": "call", "tool": params.name, "arguments": arguments}), file=events)
        return answer(params.name, arguments)

    server = Server(name, version="1.0.0", on_list_tools=list_tools, on_call_tool=call_tool)

    async def over_stdio() -> None:
        async with stdio_server() as (reading, writing):
            await server.run(reading, writing, server.create_initialization_options())

    if options.port:
        uvicorn.run(server.streamable_http_app(), host="127.0.0.1", port=options.port, log_level="warning")
    else:
        anyio.run(over_stdio)
