"""Three gateways with their own state folders, and one Valkey."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pytest

from tests.support.callers import key_auth, verdict
from tests.support.harness import (
    MODERN,
    audit_records,
    eventually,
    gatepost,
    refusal,
    scripted,
    serve,
    text_of,
    upstream,
    write_config,
)

pytest_plugins = ["tests.support.valkey"]

LIMIT = 50
TOOLS = {"wipe": {"ask": True}, "browse": {"labels": ["untrusted"]}, "mail": {"deny_after": ["untrusted"]}}
TOOLS |= {"ask": {"ask": True}}


class Fleet:
    def __init__(self, folder, valkey, stack):
        self._stack, self.heard = stack, folder / "heard.jsonl"
        extra = [word for name in ("wipe", "browse", "mail", "train") for word in ("--tool", name)]
        self.config = write_config(
            folder,
            store=valkey.url,
            auth=key_auth(ana=[], bo=[]),
            upstreams={"notes": upstream(scripted(*extra, "--log", self.heard), tools=TOOLS)},
            limits=[{"rate": f"{LIMIT}/hour", "tools": ["train"]}, {"rate": "1/hour", "tools": ["ask"]}],
        )
        self.states = [folder / f"state-{number}" for number in range(3)]
        envs = [{"GATEPOST_STATE_DIR": str(state)} for state in self.states]
        with ThreadPoolExecutor() as pool:
            self.replicas = list(pool.map(lambda env: stack.enter_context(serve(self.config, env=env)), envs))

    def clients(self, name="ana", **options):
        opened = (replica.client(MODERN, key=f"{name}-key", **options) for replica in self.replicas)
        return [self._stack.enter_context(client) for client in opened]

    def command(self, *arguments):
        done = gatepost(*arguments, "-c", self.config, env={"GATEPOST_STATE_DIR": str(self.states[0])})
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def forwarded(self, tool):
        heard = map(json.loads, self.heard.read_text().splitlines())
        return sum(message.get("params", {}).get("name") == tool for message in heard)

    def statuses(self, path):
        return [httpx.get(replica.admin + path, trust_env=False).status_code for replica in self.replicas]


@pytest.fixture
def fleet(tmp_path, valkey):
    with ExitStack() as stack:
        yield Fleet(tmp_path, valkey, stack)


def at_once(clients, tool, times):
    started = [
        (client, client.start("tools/call", {"name": tool})) for _ in range(times) for client in clients
    ]
    return Counter(verdict(client.wait(id)) for client, id in started)


def test_concurrent_load_admits_exactly_the_limit_and_the_logs_read_as_one(fleet):
    assert at_once(fleet.clients(), "train", 40) == {"ok": LIMIT, "rate_limited": 120 - LIMIT}
    assert fleet.forwarded("train") == LIMIT
    assert at_once(fleet.clients("bo"), "train", 1) == {"ok": 3}

    assert [replica.stop() for replica in fleet.replicas] == [0, 0, 0]
    keys = [word for state in fleet.states for word in ("--key", state / "keys" / "audit.pub")]
    fleet.command("audit", "verify", "--strict", *fleet.states, *keys)
    assert gatepost("audit", "verify", *fleet.states[:2], *keys).returncode != 0
    found = fleet.command("audit", "query", *fleet.states, "--code", "rate_limited", "--limit", 500, "--json")
    assert len(json.loads(found)) == 120 - LIMIT


def test_grants_labels_and_rounds_hold_on_every_replica(fleet):
    clients = fleet.clients()
    [id] = {refusal(client.call("wipe"))["approval_id"] for client in clients}
    fleet.command("approvals", "grant", id)
    assert at_once(fleet.clients("bo"), "wipe", 1) == {"approval_required": 3}
    assert at_once(clients, "wipe", 5) == {"ok": 1, "approval_required": 14}

    assert at_once(clients, "mail", 1) == {"ok": 3}
    clients[0].call("browse")
    assert at_once(clients, "mail", 1) == {"policy_denied": 3}

    # Our question, then the server's, then the result: one call under a limit of one.
    form = {"message": "Sure?", "requestedSchema": {"type": "object", "properties": {}}}
    params = {"name": "ask", "arguments": {"method": "elicitation/create", "params": form}}
    carried = {}
    for client in fleet.clients(capabilities={"elicitation": {}}):
        response = client.request("tools/call", params | carried)
        answers = {key: {"action": "accept"} for key in response["result"].get("inputRequests", ())}
        carried = {"requestState": response["result"].get("requestState"), "inputResponses": answers}
    assert json.loads(text_of(response)) == [{"action": "accept"}]
    logged = [record for state in fleet.states for record in audit_records(state)]
    rounds = [record for record in logged if record["event"] == "request" and record["tool"] == "ask"]
    assert [record["round"] for record in rounds] == [1, 2, 3]
    assert len({record["call_id"] for record in rounds}) == 1


def test_a_pin_approved_on_one_replica_holds_on_all(fleet):
    clients = fleet.clients()
    for client in clients:
        client.call("change")
    eventually(lambda: at_once(clients, "added", 1) == {"pin_pending": 3})
    fleet.command("pins", "approve", "notes", "added", "--yes")
    assert at_once(clients, "added", 1) == {"ok": 3}


def test_a_store_that_is_down_refuses_calls_and_recovers_by_itself(fleet, valkey):
    clients = fleet.clients()
    assert at_once(clients, "echo", 1) == {"ok": 3}
    valkey.client.save()
    valkey.stop()
    assert at_once(clients, "echo", 3) == {"store_unavailable": 9}
    assert (fleet.statuses("/readyz"), fleet.statuses("/healthz")) == ([503] * 3, [200] * 3)
    assert fleet.forwarded("echo") == 3
    valkey.start()
    assert at_once(clients, "echo", 1) == {"ok": 3}
    assert fleet.statuses("/readyz") == [200] * 3
    fleet.replicas[0].wait_for("works again")
    assert fleet.replicas[0].stderr.count("has stopped working") == 1


def test_a_merged_list_fails_with_the_store_rather_than_coming_back_empty(tmp_path, valkey):
    upstreams = {name: upstream(scripted()) for name in "ab"}
    config = write_config(tmp_path, store=valkey.url, upstreams=upstreams)
    with serve(config) as gateway, gateway.client() as client:
        eventually(lambda: {"a__echo", "b__echo"} <= client.tools().keys())
        valkey.stop()
        assert eventually(lambda: refusal(client.request("tools/list")))["code"] == "store_unavailable"


def test_an_emptied_store_trusts_nothing_anew(fleet, valkey):
    clients = fleet.clients()
    assert at_once(clients, "echo", 1) == {"ok": 3}
    valkey.client.flushall()
    assert at_once(clients, "echo", 1) == {"pin_pending": 3}
    assert at_once(fleet.clients("bo"), "echo", 1) == {"pin_pending": 3}


def test_what_a_new_replica_pins_in_an_emptied_store_is_withdrawn_by_an_older_one(fleet, valkey):
    older, new, _ = fleet.clients()
    assert verdict(older.call("echo")) == "ok"
    valkey.client.flushall()
    new.call("echo")
    assert [verdict(client.call("echo")) for client in (older, new)] == ["pin_pending"] * 2
    assert [record["event"] for record in audit_records(fleet.states[0])].count("pins_lost") == 1
    fleet.command("pins", "approve", "notes", "echo", "--yes")
    assert at_once(fleet.clients(), "echo", 1) == {"ok": 3}
