import json
import re

import pytest

from gatepost.pipeline.names import owner_of, public_name
from tests.support.harness import (
    ERAS,
    MODERN,
    audit_records,
    eventually,
    refusal,
    run,
    scripted,
    serve,
    text_of,
    upstream,
    write_config,
)
from tests.support.routes import about

AWKWARD = ["with.dot", "with_dot", "é", "x" * 100, "x" * 99 + "y"]


def named(name, *options):
    return upstream(scripted("--scheme", name, *options))


@pytest.mark.parametrize("era", ERAS)
def test_lists_are_merged_and_each_request_finds_its_owner(tmp_path, era):
    extra = [word for name in AWKWARD for word in ("--tool", name)]
    file = write_config(
        tmp_path, upstreams={"a": named("a", "--era", "legacy", *extra), "b": named("b", "--era", "modern")}
    )
    with serve(file) as gateway, gateway.client(era) as client, gateway.client(era, "/b") as only_b:
        eventually(lambda: {"a__echo", "b__echo"} <= client.tools().keys())  # a slow start is left out
        tools = client.tools()
        assert all(re.fullmatch(r"[ab]__[A-Za-z0-9_-]{1,61}", name) for name in tools)
        assert len(tools) == 2 * len(only_b.tools()) + len(AWKWARD)
        assert [about(client, f"{name}__about")["modern"] for name in "ab"] == [False, True]
        for name in AWKWARD:
            assert text_of(client.call(public_name("a", name), text=name)) == name
        assert [each["tool"] for each in audit_records() if each["event"] == "request"][
            -len(AWKWARD) :
        ] == AWKWARD
        assert {refusal(client.call(name))["code"] for name in ("echo", "c__echo", "a__absent")} == {
            "unknown_tool"
        }

        assert "Ada" in json.dumps(
            client.request("prompts/get", {"name": "b__hello", "arguments": {"who": "Ada"}})
        )
        completion = {
            "ref": {"type": "ref/prompt", "name": "a__hello"},
            "argument": {"name": "who", "value": "A"},
        }
        assert client.request("completion/complete", completion)["result"]["completion"]["values"] == [
            "Alice"
        ]
        assert [each["uri"] for each in client.request("resources/list")["result"]["resources"]] == [
            "a://static",
            "b://static",
        ]
        client.call(
            "b__raw", json_text='{"content":[{"type":"resource_link","uri":"linked://1","name":"l"}]}'
        )
        for uri, owner in {
            "a://static": "a",
            "b://static": "b",
            "b://item/7": "b",
            "linked://1": "b",
        }.items():
            assert (
                client.request("resources/read", {"uri": uri})["result"]["contents"][0]["text"]
                == f"{owner} holds {uri}"
            )
        assert "error" in client.request("resources/read", {"uri": "nobody://1"})


@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize("trouble", ["--needs", "--start-after"])
def test_a_dead_or_slow_upstream_costs_the_others_nothing_and_joins_later(tmp_path, era, trouble):
    ready = tmp_path / "ready"
    upstreams = {
        "late": named("late", trouble, ready),
        "fine": named("fine"),
        "absent": {"command": "no-such-program"},
    }
    with run("-c", write_config(tmp_path, upstreams=upstreams), revision=era) as client:
        if era == MODERN:
            client.start("subscriptions/listen", {"notifications": {"toolsListChanged": True}})
        eventually(lambda: "fine__echo" in client.tools())
        assert "late__echo" not in client.tools()
        assert text_of(client.call("fine__echo", text="hi")) == "hi"
        heard = len(client.heard("notifications/tools/list_changed"))
        ready.touch()
        eventually(lambda: len(client.heard("notifications/tools/list_changed")) > heard)
        eventually(lambda: "late__echo" in client.tools())


def test_public_names_lead_back_to_one_upstream():
    upstreams = ["a", "a_", "a__b", "a b", "a-b", "é", "u" * 64]
    names = {
        (each, tool): public_name(each, tool) for each in upstreams for tool in ["c", "_c", "b__c", *AWKWARD]
    }
    assert len(set(names.values())) == len(names)
    for (owner, _), name in names.items():
        assert owner_of(name, upstreams) == owner and re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name)
