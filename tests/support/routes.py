"""Every way from a client to the scripted server, direct or through Gatepost."""

import json
from contextlib import ExitStack, contextmanager

from tests.support import harness
from tests.support.harness import HttpClient, StdioClient, scripted, text_of, upstream, write_config

ANSWERS = {
    "elicitation/create": {"action": "accept", "content": {"name": "Ada"}, "x-unknown": 1},
    "sampling/createMessage": {"role": "assistant", "content": {"type": "text", "text": "Hi"}, "model": "m"},
    "roots/list": {"roots": [{"uri": "file:///srv"}]},
}
FORM = {"message": "Name?", "requestedSchema": {"type": "object", "properties": {"name": {"type": "string"}}}}
SAMPLE = {"messages": [{"role": "user", "content": {"type": "text", "text": "Say hi"}}], "maxTokens": 5}


@contextmanager
def server(transport, *options):
    """The upstream settings of a scripted server on `stdio`, `http`, `json` or `sse`."""
    if transport == "stdio":
        yield upstream(scripted(*options))
        return
    port = harness.free_port()
    flags = [] if transport == "http" else [f"--{transport}"]
    with harness.listening(scripted("--port", port, *flags, *options), port):
        yield {"url": f"http://127.0.0.1:{port}/mcp"}


def direct(settings, revision, **options):
    if "url" in settings:
        return HttpClient(settings["url"], revision, **options)
    return StdioClient([settings["command"], *settings["args"]], revision, banner=True, **options)


@contextmanager
def proxied(folder, transport, settings, revision, config=None, **options):
    """A client on `stdio` or `http`; its `.gatepost` is the process."""
    file = write_config(folder, upstreams={"one": {"roots": "pass", **settings}}, **(config or {}))
    with ExitStack() as stack:
        if transport == "stdio":
            client = stack.enter_context(harness.run("-c", file, revision=revision, **options))
            client.gatepost = client.process
        else:
            gateway = stack.enter_context(harness.serve(file))
            client = stack.enter_context(gateway.client(revision, **options))
            client.gatepost = gateway
        yield client


def waiting_for(file, token=None):
    """A call that reports progress once, and ends when `file` exists."""
    meta = {"progressToken": token or file.name}
    return {"name": "slow", "arguments": {"until": str(file), "steps": 1}, "_meta": meta}


def about(client, tool="about"):
    return json.loads(text_of(client.call(tool)))


def arrived(log, method):
    """The messages of that method in a scripted server's `--log`."""
    lines = log.read_text().split("\n")[:-1] if log.exists() else []
    return [each for each in map(json.loads, lines) if each.get("method") == method]
