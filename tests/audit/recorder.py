"""A server that starts at once, and appends the `n` of each call it receives to the file in argv[1]."""

import json
import sys

RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "recorder", "version": "1"},
    },
    "tools/list": {
        "tools": [{"name": "note", "description": "Take a note.", "inputSchema": {"type": "object"}}]
    },
    "tools/call": {"content": [{"type": "text", "text": "noted"}]},
}

with open(sys.argv[1], "a", buffering=1) as received:
    for line in sys.stdin:
        if not line.endswith("\n"):
            break
        message = json.loads(line)
        method = message.get("method")
        if method == "tools/call":
            received.write(f"{message['params']['arguments']['n']}\n")
        if "id" in message:
            unknown = {"error": {"code": -32601, "message": "no such method"}}
            reply = {"result": RESULTS[method]} if method in RESULTS else unknown
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
