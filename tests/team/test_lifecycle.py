"""Reloading and stopping a gateway that is carrying calls."""

import json
import signal
import socket
from urllib.parse import urlsplit

import pytest

from tests.support.callers import key_auth, verdict
from tests.support.harness import (
    ERAS,
    MODERN,
    audit_records,
    eventually,
    gatepost,
    scripted,
    serve,
    text_of,
    upstream,
    write_config,
)
from tests.support.needs import posix

NOTES = {"notes": upstream(scripted())}


def held_call(client, until, tool="slow"):
    """The id of a call that has reached the server, and stays there until the file exists."""
    params = {"name": tool, "arguments": {"until": str(until), "steps": 1}, "_meta": {"progressToken": 1}}
    before, id = len(client.heard("notifications/progress")), client.start("tools/call", params)
    eventually(lambda: len(client.heard("notifications/progress")) > before)
    return id


def reloads():
    return [record["ok"] for record in audit_records() if record["event"] == "reload"]


@pytest.mark.parametrize("era", ERAS)
def test_an_edit_applies_without_dropping_a_call_even_to_a_server_that_it_replaces(tmp_path, era):
    with serve(write_config(tmp_path, upstreams=NOTES)) as gateway, gateway.client(era) as client:
        running, before = held_call(client, tmp_path / "go"), json.loads(text_of(client.call("about")))
        changed = upstream(scripted(), env={"ADDED": "1"}, tools={"raw": {"hide": True}})
        write_config(tmp_path, upstreams={"notes": changed})
        while not reloads():
            assert verdict(client.call("echo")) == "ok"
        assert verdict(client.call("raw", json_text="{}")) == "unknown_tool"
        after = json.loads(text_of(client.call("about")))
        assert set(after["variables"]) - set(before["variables"]) == {"ADDED"}
        (tmp_path / "go").touch()
        assert text_of(client.wait(running)) == "done"


@posix
def test_a_broken_edit_is_refused_and_sighup_reads_the_file_again(tmp_path):
    config = write_config(tmp_path, upstreams=NOTES, limits=[{"rate": "2/hour"}])
    with serve(config, "--log-format", "json") as gateway, gateway.client() as client:
        write_config(tmp_path, limitz=[])
        gateway.wait_for(r"refused.*gatepost.yaml:1.*limits")
        assert [verdict(client.call("echo")) for _ in range(3)] == ["ok", "ok", "rate_limited"]
        gateway.popen.send_signal(signal.SIGHUP)
        eventually(lambda: reloads() == [False, False])
        write_config(tmp_path, upstreams=NOTES, limits=[{"rate": "3/hour"}])
        gateway.wait_for("reloaded")
        assert [verdict(client.call("echo")) for _ in range(2)] == ["ok", "rate_limited"]
    assert {json.loads(line)["level"] for line in gateway.stderr.splitlines()} >= {"info", "error"}


def test_a_key_works_once_added_and_stops_once_deleted(tmp_path):
    config = write_config(tmp_path, upstreams=NOTES, auth=key_auth(ana=[]))
    with serve(config) as gateway:
        key = gatepost("keys", "add", "ci", "-c", config).stdout.strip()
        eventually(reloads)
        with gateway.client(key=key) as client:
            assert verdict(client.call("echo")) == "ok"
            write_config(tmp_path, upstreams=NOTES, auth=key_auth(ana=[]))
            eventually(lambda: verdict(client.call("echo")) == 401)


@pytest.mark.parametrize("left", [[], None])
def test_deleting_the_last_key_admits_nobody(tmp_path, two_keys, left):
    with (
        serve(write_config(tmp_path, upstreams=NOTES, **two_keys)) as gateway,
        gateway.client(key="ann") as client,
    ):
        write_config(tmp_path, upstreams=NOTES, auth={"keys": left})
        eventually(lambda: verdict(client.call("echo")) == 401)


@pytest.mark.parametrize("era", ERAS)
@posix
def test_sigterm_lets_calls_finish_and_then_closes_the_log(tmp_path, era):
    with serve(write_config(tmp_path, upstreams=NOTES)) as gateway, gateway.client(era) as client:
        running = held_call(client, tmp_path / "go")
        gateway.popen.terminate()

        def refuses_connections():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", urlsplit(gateway.url).port))

        eventually(refuses_connections)
        assert client.http.get(f"{gateway.admin}/readyz").status_code == 503
        (tmp_path / "go").touch()
        assert text_of(client.wait(running)) == "done"
        assert gateway.popen.wait() == 0
    assert gatepost("audit", "verify", "--strict").returncode == 0


@posix
def test_a_call_that_outlasts_the_drain_is_cancelled_and_logged(tmp_path):
    config = write_config(tmp_path, upstreams=NOTES, bounds={"drain": "1s"})
    with serve(config) as gateway, gateway.client(MODERN) as client:
        running = held_call(client, tmp_path / "never")
        assert gateway.stop() == 0
        assert verdict(client.wait(running)) == "upstream_unavailable"
    assert [record["outcome"] for record in audit_records() if record["event"] == "response"] == ["cancelled"]
