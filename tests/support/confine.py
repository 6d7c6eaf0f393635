"""`confine.py legacy|modern COMMAND…` runs a stdio server, and refuses the other era's requests for it."""

import json
import subprocess
import sys

era, *command = sys.argv[1:]
server = subprocess.Popen(command, stdin=subprocess.PIPE)
for line in sys.stdin.buffer:
    message = json.loads(line)
    modern = "io.modelcontextprotocol/protocolVersion" in message.get("params", {}).get("_meta", {})
    if {"id", "method"} <= message.keys() and modern != (era == "modern"):
        error = {"code": -32601, "message": "Method not found"}
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "error": error}), flush=True)
    else:
        server.stdin.write(line)
        server.stdin.flush()
server.terminate()
