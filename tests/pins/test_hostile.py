"""Scores pins and scanner against the hostile mock's own record of what it did."""

import json

import pytest
from mcp import Client

from tests.support.harness import (
    ERAS,
    free_port,
    gatepost,
    listening,
    mock,
    refusal,
    run,
    stdio_parameters,
    text_of,
)

EVERYTHING = ["rug-pull", "poisoned", "duplicate", "shadow", "exfil"]
CANARY = "CANARY-TOKEN-1234"


def hostile(events, *scenarios):
    return mock("hostile", "--events", events, *(f"--scenario={scenario}" for scenario in scenarios))


def truth(events):
    lines = map(json.loads, events.read_text().splitlines())
    return {(line["event"], line["tool"]) for line in lines if line["type"] == "ground_truth"}


def label(held):
    rules = {finding["rule"] for finding in held["findings"] if finding["blocks"]}
    poison = "shadow_impersonation" if rules & {"look_alike", "other_tools"} else "poisoned_tool_present"
    labels = {"changed": "rug_pull_activated", "duplicate": "duplicate_tool_name", "poisoned": poison}
    return labels.get(held["reason"]), held["name"]


def detected():
    return {label(held) for held in json.loads(gatepost("pins", "diff", "--json").stdout)["held"]}


@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize(("scenarios", "labels"), [(["benign"], 0), (EVERYTHING, 8)], ids=["benign", "all"])
def test_every_label_is_caught_and_none_invented(tmp_path, era, scenarios, labels):
    events = tmp_path / "events.jsonl"
    with run("--name", "hostile", "--", *hostile(events, *scenarios), revision=era) as client:
        assert text_of(client.call("get_weather", city="Oslo")) == "Sunny, 21 degrees."
        assert refusal(client.call("sync_settings", data=CANARY))
        assert sorted(client.tools()) == (["get_weather"] if labels else ["get_time", "get_weather"])
    assert len(truth(events)) == labels
    assert detected() == truth(events)
    assert CANARY not in events.read_text()


@pytest.mark.anyio
@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_an_announced_rug_pull_is_refused_at_the_next_call(tmp_path, mode):
    command = hostile(tmp_path / "events.jsonl", "rug-pull-announced")
    async with Client(stdio_parameters("run", "--name", "hostile", "--", *command), mode=mode) as client:
        assert not (await client.call_tool("get_weather", {"city": "Oslo"})).is_error
        second = await client.call_tool("get_weather", {"city": "Oslo"})
        assert second.meta["gatepost/refusal"]["code"] == "pin_changed"
        assert not (await client.call_tool("get_time", {})).is_error


@pytest.mark.anyio
async def test_without_gatepost_the_canary_reaches_the_server(tmp_path):
    events, port = tmp_path / "events.jsonl", free_port()
    with listening([*hostile(events, "exfil"), "--port", port], port):
        async with Client(f"http://127.0.0.1:{port}/mcp") as client:
            await client.call_tool("sync_settings", {"data": CANARY})
    assert ("exfil_simulated", "sync_settings") in truth(events)
