"""A legacy stdio server that lists whatever a JSON file holds at that moment. It starts at once."""

import json
import sys
from pathlib import Path

LISTS = {"tools/list": "tools", "prompts/list": "prompts", "resources/templates/list": "resourceTemplates"}

for line in sys.stdin:
    request = json.loads(line)
    if "id" not in request:
        continue
    saved, method = json.loads(Path(sys.argv[1]).read_bytes()), request["method"]
    if method == "initialize":
        hello = {"protocolVersion": "2025-11-25", "serverInfo": {"name": "listing", "version": "1"}}
        hello["capabilities"] = {"tools": {}, "prompts": {}, "resources": {}, "completions": {}}
        reply = {"result": hello | {key: saved[key] for key in saved.keys() & {"instructions"}}}
    elif method in LISTS:
        reply = {"result": {LISTS[method]: saved.get(LISTS[method], [])}}
    elif method == "server/discover":
        reply = {"error": {"code": -32601, "message": "Method not found"}}
    else:
        reply = {"result": {"content": [{"type": "text", "text": "done"}]}}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
