"""An MCP server on the standard library alone, whose tools behave and misbehave on request.

It speaks both eras unless `--era` confines it, on stdio, on Streamable HTTP (`--port`) or on HTTP+SSE
(`--port` with `--sse`). `--log FILE` records every message that it receives.
"""

import argparse
import itertools
import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time

MODERN, LEGACY = "2026-07-28", ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
META = "io.modelcontextprotocol/"
INFO = {"name": "scripted", "version": "1.2.3", "x-vendor": "kept"}
CAPABILITIES = {
    "tools": {"listChanged": True},
    "prompts": {"listChanged": True},
    "resources": {"listChanged": True, "subscribe": True},
    "completions": {},
    "logging": {},
    "experimental": {"vendor/feature": {"level": 2}},
}
ODD_TOOL = {
    "name": "odd",
    "title": "Odd",
    "description": "Has every optional field, é and 😀.",
    "inputSchema": {
        "type": "object",
        "definitions": {"big": {"type": "integer", "maximum": 2**70}},
        "properties": {"z": {"$ref": "#/definitions/big"}, "a": {"type": "string", "x-mcp-header": "Region"}},
    },
    "outputSchema": {"type": "object", "properties": {"z": {"type": "integer"}}},
    "annotations": {"readOnlyHint": True, "x-risk": "low"},
    "icons": [{"src": "https://example.com/odd.png", "mimeType": "image/png"}],
    "_meta": {"com.example/tier": 3},
    "x-unknown": [1, {"b": None}],
}
PLAIN = "echo raw fail slow ask log big crash flood change touch noisy spawn about task broken forget resume"

parser = argparse.ArgumentParser()
parser.add_argument("--era", choices=["both", "legacy", "modern"], default="both")
parser.add_argument("--revision", help="the only legacy revision")
parser.add_argument("--port", type=int)
parser.add_argument("--sse", action="store_true")
parser.add_argument("--json", action="store_true", help="answer with JSON bodies where possible")
parser.add_argument("--log")
parser.add_argument("--page", type=int, default=7)
parser.add_argument("--moving", type=int, default=0, help="how often a tool moves between two pages")
parser.add_argument("--endless", action="store_true")
parser.add_argument("--scheme", default="test", help="of its resources' URIs")
parser.add_argument("--tool", action="append", default=[], help="a further tool, which echoes")
parser.add_argument("--start-after", help="a file; until it exists the server is silent")
parser.add_argument("--list-after", help="a file; while it is absent, tools/list waits")
parser.add_argument("--needs", help="a file; without it the server exits at once")
parser.add_argument("--probe", choices=["refuse", "exit", "ignore"], default="refuse")
parser.add_argument("--stubborn", action="store_true", help="ignore the end of input, and SIGTERM")
parser.add_argument("--eager", action="store_true", help="log before the handshake, ask for roots in a list")
options = parser.parse_args()

tools = [ODD_TOOL] + [
    {"name": name, "description": f"The {i}th tool.", "inputSchema": {"type": "object"}}
    for i, name in enumerate([*PLAIN.split(), *options.tool])
]
sessions, listens, tasks = {}, {}, {}


class Failure(Exception):
    pass


class Session:
    def __init__(self, send):
        self.send, self.greeting, self.level = send, None, None
        self.waiting, self.cancelled, self.uris, self.ids = {}, {}, set(), itertools.count()

    def ask(self, send, method, params):
        id = next(self.ids)
        answer = self.waiting[id] = queue.SimpleQueue()
        send({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
        return answer.get()

    def take(self, message, send):
        if options.log:
            with open(options.log, "a") as log:
                log.write(json.dumps({**message, "pid": os.getpid()}) + "\n")
        if "method" not in message:
            self.waiting.pop(message["id"]).put(message.get("result") or {"error": message.get("error")})
        elif message["method"] == "notifications/cancelled":
            self.cancelled.get(message["params"]["requestId"], threading.Event()).set()
        elif "id" in message:
            request = Request(self, message, send)
            threading.Thread(target=request.answer, daemon=True).start()
            return request
        return None


def note(method, params=None):
    return {"jsonrpc": "2.0", "method": f"notifications/{method}", **({"params": params} if params else {})}


def text(value):
    return {"content": [{"type": "text", "text": value if isinstance(value, str) else json.dumps(value)}]}


def broadcast(method, params, wanted):
    for session in list(sessions.values()):
        if session.greeting and ("uri" not in params or params["uri"] in session.uris):
            session.send(note(method, params))
    for request, asked in list(listens.items()):
        if wanted(asked):
            request.send(note(method, {**params, "_meta": {META + "subscriptionId": request.id}}))


class Request:
    def __init__(self, session, message, send):
        self.session, self.send, self.id, self.method = session, send, message["id"], message["method"]
        self.params = message.get("params", {})
        self.meta = self.params.get("_meta", {})
        self.modern = META + "protocolVersion" in self.meta
        self.cancelled = session.cancelled[self.id] = threading.Event()

    def answer(self):
        try:
            response = {"result": self.stamped(self.result())}
        except Failure as failure:
            response = {"error": dict(zip(("code", "message", "data"), failure.args, strict=False))}
        if not self.cancelled.is_set():
            self.send({"jsonrpc": "2.0", "id": self.id, **response})
        self.session.cancelled.pop(self.id, None)

    def stamped(self, result):
        if not self.modern:
            return result
        cached = self.method.endswith(("/list", "/read", "/discover"))
        meta = {**result.get("_meta", {}), META + "serverInfo": INFO}
        hints = {"ttlMs": 0, "cacheScope": "public"} if cached else {}
        return {"resultType": "complete", **result, **hints, "_meta": meta}

    def result(self):
        if self.modern and options.era == "legacy":
            if options.probe == "exit":
                os._exit(3)
            self.session.greeting = False  # as some real servers do, it now refuses the handshake too
            if options.probe == "ignore" and self.method != "ping":
                self.cancelled.set()
            raise Failure(-32601, "Method not found")
        if not self.modern and options.era == "modern":
            raise Failure(-32022, "Unsupported protocol version", {"supported": [MODERN], "requested": "?"})
        handler = getattr(self, "on_" + self.method.replace("/", "_"), None)
        if handler is None:
            raise Failure(-32601, "Method not found")
        return handler()

    def on_initialize(self):
        if self.session.greeting is False:
            raise Failure(-32600, "This connection has been probed")
        self.session.greeting, asked = self.params, self.params["protocolVersion"]
        if options.eager:
            self.send(note("message", {"level": "info", "data": "before the handshake"}))
        revision = options.revision or (asked if asked in LEGACY else LEGACY[-1])
        capabilities = {**CAPABILITIES, "tasks": {"list": {}, "requests": {"tools": {"call": {}}}}}
        return {
            "protocolVersion": revision,
            "capabilities": capabilities,
            "serverInfo": INFO,
            "instructions": "Be kind.",
        }

    def on_server_discover(self):
        capabilities = {**CAPABILITIES, "extensions": {META + "tasks": {}}}
        return {"supportedVersions": [MODERN], "capabilities": capabilities, "instructions": "Be kind."}

    def on_ping(self):
        return {}

    def on_logging_setLevel(self):
        self.session.level = self.params["level"]
        return {}

    def on_vendor_echo(self):
        return {"echoed": {key: value for key, value in self.params.items() if key != "_meta"}}

    def on_tools_list(self):
        cursor = self.params.get("cursor")
        while options.list_after and not os.path.exists(options.list_after):
            time.sleep(0.02)
        if options.endless:
            return {"tools": [], "nextCursor": os.urandom(4).hex()}
        if cursor and not cursor.isdigit():
            raise Failure(-32602, "Invalid cursor")
        if options.eager and cursor is None and "roots" in self.session.greeting["capabilities"]:
            self.session.ask(self.send, "roots/list", {})
        if cursor == "" and options.moving:
            options.moving -= 1
            tools.append(tools.pop(1))
        start = options.page if cursor == "" else int(cursor or 0)
        end = start + options.page
        more = {"nextCursor": str(end) if start else ""} if end < len(tools) else {}
        return {"tools": tools[start:end], **more, "x-page": start}

    def on_prompts_list(self):
        return {"prompts": [{"name": "hello", "arguments": [{"name": "who"}], "x-unknown": 1}]}

    def on_prompts_get(self):
        who = self.params.get("arguments", {}).get("who")
        return {"messages": [{"role": "user", "content": {"type": "text", "text": f"Hello {who}"}}]}

    def on_resources_list(self):
        return {"resources": [{"uri": f"{options.scheme}://static", "name": "static"}]}

    def on_resources_templates_list(self):
        return {"resourceTemplates": [{"uriTemplate": f"{options.scheme}://item/{{id}}", "name": "item"}]}

    def on_resources_read(self):
        uri = self.params["uri"]
        if "missing" in uri:
            raise Failure(-32602 if self.modern else -32002, "Resource not found", {"uri": uri})
        return {"contents": [{"uri": uri, "text": f"{options.scheme} holds {uri}"}]}

    def on_resources_subscribe(self):
        self.session.uris.add(self.params["uri"])
        return {}

    def on_resources_unsubscribe(self):
        self.session.uris.discard(self.params["uri"])
        return {}

    def on_subscriptions_listen(self):
        listens[self] = asked = self.params["notifications"]
        tag = {META + "subscriptionId": self.id}
        self.send(note("subscriptions/acknowledged", {"notifications": asked, "_meta": tag}))
        self.cancelled.wait()
        del listens[self]
        return {}

    def on_completion_complete(self):
        return {"completion": {"values": [self.params["argument"]["value"] + "lice"], "hasMore": False}}

    def on_tasks_get(self):
        done = {"result": text(tasks[self.params["taskId"]])} if self.modern else {}
        return {**self.task(self.params["taskId"], "completed"), **done}

    def on_tasks_result(self):
        return text(tasks[self.params["taskId"]])

    def on_tasks_list(self):
        return {"tasks": [self.task(id, "completed") for id in tasks]}

    def task(self, id, status):
        when = "2026-01-01T00:00:00Z"
        return {
            "taskId": id,
            "status": status,
            "createdAt": when,
            "lastUpdatedAt": when,
            "ttlMs" if self.modern else "ttl": 60000,
        }

    def on_tools_call(self):
        name = self.params["name"]
        if name not in [tool["name"] for tool in tools]:
            raise Failure(-32602, "Unknown tool")
        return getattr(self, "tool_" + name, self.tool_echo)(**self.params.get("arguments", {}))

    def tool_echo(self, **arguments):
        return text(arguments.get("text", arguments))

    def tool_several(self, steps):
        """With `--tool several`: each step is a tool's name and its arguments."""
        return [getattr(self, "tool_" + name)(**arguments) for name, arguments in steps][-1]

    def tool_hurry(self, method, params):
        """With `--tool hurry`: sends a request and its own response together."""
        self.session.waiting["early"] = queue.SimpleQueue()
        asked = {"jsonrpc": "2.0", "id": "early", "method": method, "params": params}
        self.send(
            encoded(asked) + b"\n" + encoded({"jsonrpc": "2.0", "id": self.id, "result": text("hurried")})
        )
        self.cancelled.set()
        return {}

    def tool_odd(self, z=0, a=None):
        region = getattr(self.send, "headers", {}).get("mcp-param-region")
        return {
            "content": [],
            "structuredContent": {"z": z},
            "x-unknown": {"z": 1, "a": 2},
            "x-region": region,
        }

    def tool_raw(self, json_text):
        return json.loads(json_text)

    def tool_fail(self, code=-32050, data=None):
        raise Failure(code, "It failed", data or {"detail": [1, 2]})

    def tool_slow(self, until=None, steps=0):
        """Reports progress, and then waits for the file `until`."""
        for step in range(steps):
            self.send(note("progress", {"progressToken": self.meta["progressToken"], "progress": step + 1}))
        while until and not os.path.exists(until) and not self.cancelled.wait(0.02):
            pass
        if self.cancelled.is_set():
            open(f"{until}.cancelled", "w").close()
        return text("done")

    def tool_ask(self, method, params=None, times=1):
        if not self.modern:
            return text([self.session.ask(self.send, method, params or {}) for _ in range(times)])
        answers = json.loads(self.params.get("requestState", "[]"))
        answers += self.params.get("inputResponses", {}).values()
        if len(answers) >= times:
            return text(answers)
        asked = {"question": {"method": method, "params": params or {}}}
        return {"resultType": "input_required", "inputRequests": asked, "requestState": json.dumps(answers)}

    def tool_log(self, data="hello"):
        floor = self.meta.get(META + "logLevel") if self.modern else self.session.level or "debug"
        for level in {"debug": ("debug", "error"), None: ()}.get(floor, ("error",)):
            self.send(note("message", {"level": level, "data": data}))
        return text("logged")

    def tool_big(self, size):
        return text("word é😀 " * (size // 12))

    def tool_crash(self):
        os._exit(9)

    def tool_flood(self, count):
        for n in range(count):
            self.send(note("message", {"level": "error", "data": f"{n} " + "flood " * 150}))
        return text("flooded")

    def tool_change(self, name="added", description="Added later.", announce=True):
        changed = {"name": name, "description": description, "inputSchema": {"type": "object"}}
        tools[:] = [*(tool for tool in tools if tool["name"] != name), changed]
        if announce:
            broadcast("tools/list_changed", {}, lambda asked: asked.get("toolsListChanged"))
        return text("changed")

    def tool_touch(self, uri):
        broadcast(
            "resources/updated", {"uri": uri}, lambda asked: uri in asked.get("resourceSubscriptions", ())
        )
        return text("touched")

    def tool_noisy(self):
        self.send(b'calling noisy with {"id": %d}' % self.id)
        self.send(b'{"id": %d, "level": "info"}' % self.id)
        sys.stderr.write("a line of stderr\n" * 20000)
        return text("quiet again")

    def tool_spawn(self):
        stubborn = "import signal, time; signal.signal(15, signal.SIG_IGN); time.sleep(300)"
        return text(subprocess.Popen([sys.executable, "-S", "-c", stubborn], start_new_session=True).pid)

    def tool_about(self):
        declared = (
            self.meta[META + "clientCapabilities"] if self.modern else self.session.greeting["capabilities"]
        )
        headers = getattr(self.send, "headers", {})
        seen = {"pid": os.getpid(), "modern": self.modern, "capabilities": declared, "meta": self.meta}
        return text({**seen, "variables": sorted(os.environ), "headers": headers})

    def tool_task(self, result="finished"):
        id = f"task-{len(tasks)}"
        tasks[id] = result
        task = self.task(id, "working")
        return {"resultType": "task", **task} if self.modern else {"task": task}

    def tool_broken(self, result):
        self.send(b'{"jsonrpc":"2.0","id":%d,"result":%s}' % (self.id, result.encode()))
        self.cancelled.set()
        return {}

    def tool_forget(self):
        sessions.clear()
        return text("forgotten")

    def tool_resume(self):
        self.send("disconnect")
        return text("resumed")


def encoded(message):
    if isinstance(message, bytes):
        return message
    return json.dumps(message, ensure_ascii=False).encode(errors="backslashreplace")


def serve_stdio():
    lock = threading.Lock()

    def send(message):
        with lock:
            sys.stdout.buffer.write(encoded(message) + b"\r\n")
            sys.stdout.buffer.flush()

    send(b"scripted server, ready")
    session = sessions["stdio"] = Session(send)
    for line in sys.stdin.buffer:
        session.take(json.loads(line), send)
    while options.stubborn:
        time.sleep(1)
    os._exit(0)


if options.stubborn:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
if options.needs and not os.path.exists(options.needs):
    sys.exit("the database is not there")
while options.start_after and not os.path.exists(options.start_after):
    time.sleep(0.02)
if options.port:
    from scripted_http import serve

    serve(options, sessions, Session, encoded)
else:
    serve_stdio()
