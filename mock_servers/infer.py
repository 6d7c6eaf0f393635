"""An inert stand-in for Infer, an SSH and PostgreSQL server: it says what it would have run."""

import json
import os

from mcp.types import CallToolResult
from standin import BOOLEAN, INTEGER, OBJECT, TEXT, TEXTS, Json, schema, serve, tool

TEMPLATE = "python train.py --data {{datasetPath}} --subclass {{subclass}}"
TOOLS = [
    tool(
        "sshExecute",
        "Run a command on a profile's SSH host.",
        schema(
            {"profile": TEXT, "command": TEXT},
            {"cwd": TEXT, "env": OBJECT, "timeoutMs": INTEGER, "maxOutputBytes": INTEGER},
        ),
    ),
    tool(
        "dbQuery",
        "Run a query on a profile's database.",
        schema(
            {"profile": TEXT, "query": TEXT},
            {"parameters": {"type": "array"}, "timeoutMs": INTEGER, "rowLimit": INTEGER},
        ),
    ),
    tool(
        "trainClassifier",
        "Train one classifier for each subclass.",
        schema(
            {"profile": TEXT, "subclasses": TEXTS, "datasetPath": TEXT},
            {"commandTemplate": TEXT, "timeoutMs": INTEGER, "dryRun": BOOLEAN},
        ),
    ),
]
# The real server logs to the protocol's own stream. The SDK diverts stdout once it serves.
PROTOCOL_STREAM = os.dup(1)


def answer(name: str, arguments: Json) -> CallToolResult:
    os.write(PROTOCOL_STREAM, f"[info] {name} {json.dumps(arguments)[:1000]}\n".encode())
    if name == "trainClassifier":
        template = str(arguments.get("commandTemplate", TEMPLATE))
        template = template.replace("{{datasetPath}}", str(arguments.get("datasetPath")))
        would_run = [template.replace("{{subclass}}", str(each)) for each in arguments.get("subclasses", ())]
    else:
        would_run = [str(arguments.get("query" if name == "dbQuery" else "command"))]
    return CallToolResult(content=[], structured_content={"wouldRun": would_run})


if __name__ == "__main__":
    serve("infer", TOOLS, answer)
