"""A client of one era with a server of the other."""

import json

import pytest

from gatepost.wire import revisions
from tests.support.harness import (
    LEGACY,
    MODERN,
    audit_records,
    eventually,
    refusal,
    run,
    scripted,
    text_of,
    upstream,
    write_config,
)
from tests.support.routes import ANSWERS, FORM, SAMPLE, about, arrived, proxied, server, waiting_for
from tests.support.schemas import assert_valid

BRIDGES = [(LEGACY, "modern"), (MODERN, "legacy")]
TRANSPORTS = [("stdio", "stdio"), ("stdio", "http"), ("http", "stdio"), ("http", "http")]
CROSSINGS = [(*bridge, *transports) for bridge in BRIDGES for transports in TRANSPORTS]


@pytest.mark.parametrize(
    ("era", "server_era", "front", "behind"), [*CROSSINGS, (MODERN, "legacy", "http", "sse")]
)
def test_a_bridge_carries_calls_questions_logs_and_changes(tmp_path, era, server_era, front, behind):
    with (
        server(behind, "--era", server_era) as settings,
        proxied(tmp_path, front, settings, era, answers=ANSWERS) as client,
    ):
        hello = (client.request("server/discover") if client.modern else client.hello)["result"]
        assert (hello.get("serverInfo") or hello["_meta"][revisions.SERVER_INFO])["name"] == "scripted"
        assert hello["instructions"] == "Be kind."
        assert not {"tasks", "extensions"} & hello["capabilities"].keys()
        assert about(client)["modern"] == (server_era == "modern")
        for method, params in (
            ("elicitation/create", FORM),
            ("sampling/createMessage", SAMPLE),
            ("roots/list", {}),
        ):
            answered = client.call("ask", method=method, params=params, times=2)
            assert json.loads(text_of(answered)) == [ANSWERS[method]] * 2
            assert ("resultType" in answered["result"]) == client.modern
        missing = client.request("resources/read", {"uri": "test://missing"})
        assert missing["error"]["code"] == (-32602 if client.modern else -32002)

        if client.modern:
            client.call("log", data="nobody asked")
            wanted = {"toolsListChanged": True, "resourceSubscriptions": ["test://static"]}
            client.start("subscriptions/listen", {"notifications": wanted}, id="listen")
            assert (
                eventually(lambda: client.heard("notifications/subscriptions/acknowledged"))[0][
                    "notifications"
                ]
                == wanted
            )
        else:
            assert client.request("logging/setLevel", {"level": "warning"})["result"] == {}
            assert client.request("resources/subscribe", {"uri": "test://static"})["result"] == {}
        client.request(
            "tools/call", {"name": "log", "_meta": {revisions.LOG_LEVEL: "warning"} if client.modern else {}}
        )
        assert client.heard("notifications/message") == [{"level": "error", "data": "hello"}]
        client.call("touch", uri="test://other")
        client.call("touch", uri="test://static")
        client.call("change")
        tag = {"_meta": {revisions.SUBSCRIPTION: "listen"}} if client.modern else {}
        assert eventually(lambda: client.heard("notifications/tools/list_changed")) == [tag]
        assert client.heard("notifications/resources/updated") == [{"uri": "test://static", **tag}]


@pytest.mark.parametrize("probe", ["refuse", "exit", "ignore"])
def test_a_legacy_server_is_never_probed_on_the_connection_that_serves(tmp_path, probe):
    log = tmp_path / "log"
    with (
        server("stdio", "--era", "legacy", "--probe", probe, "--log", log) as settings,
        proxied(tmp_path, "stdio", settings, MODERN) as client,
    ):
        serving = about(client)["pid"]
    assert [each["pid"] != serving for each in arrived(log, "server/discover")] == [True]


@pytest.mark.parametrize("server_era", ["legacy", "modern"])
def test_rounds_are_one_call_with_one_charge(tmp_path, server_era):
    limits = {"limits": [{"rate": "1/hour"}]}
    with (
        server("stdio", "--era", server_era) as settings,
        proxied(tmp_path, "http", settings, MODERN, limits, answers=ANSWERS) as client,
    ):
        assert (
            len(json.loads(text_of(client.call("ask", method="elicitation/create", params=FORM, times=2))))
            == 2
        )
        assert refusal(client.call("echo"))["code"] == "rate_limited"
    rounds = [each for each in audit_records() if each.get("tool") == "ask" and each["event"] == "response"]
    assert [(each["round"], each["outcome"]) for each in rounds] == [
        (1, "input_required"),
        (2, "input_required"),
        (3, "ok"),
    ]
    assert len({each["call_id"] for each in rounds}) == 1


@pytest.mark.parametrize("server_era", ["legacy", "modern"])
def test_state_is_sealed_to_its_caller_and_arguments_and_good_once(tmp_path, server_era, two_keys):
    asking = {"name": "ask", "arguments": {"method": "elicitation/create", "params": FORM}}
    options = {"capabilities": {"elicitation": {}}}
    with (
        server("stdio", "--era", server_era) as settings,
        proxied(tmp_path, "http", settings, MODERN, two_keys, key="ann", **options) as ann,
        ann.gatepost.client(MODERN, key="bob", **options) as bob,
    ):
        asked = ann.request("tools/call", asking)["result"]
        answers = dict.fromkeys(asked["inputRequests"], ANSWERS["elicitation/create"])
        retry = {**asking, "requestState": asked["requestState"], "inputResponses": answers}
        for client, params in [
            (bob, retry),
            (ann, {**retry, "arguments": {**asking["arguments"], "times": 1}}),
            (ann, {**retry, "name": "echo"}),
            (ann, {**retry, "requestState": "[]"}),
            (ann, {**retry, "requestState": asked["requestState"].replace(".e", ".f", 1)}),
        ]:
            response = client.request("tools/call", params)
            assert (response["error"]["code"], refusal(response)["code"]) == (-32602, "invalid_state")
        assert "Ada" in text_of(ann.request("tools/call", retry))
        assert refusal(ann.request("tools/call", retry))["code"] == "invalid_state"


def test_on_a_shared_connection_a_question_goes_to_its_caller_or_to_nobody(tmp_path, two_keys):
    with (
        server("stdio") as settings,
        proxied(
            tmp_path,
            "http",
            {**settings, "isolation": "shared"},
            LEGACY,
            two_keys,
            key="ann",
            answers=ANSWERS,
        ) as ann,
        ann.gatepost.client(key="bob", answers=ANSWERS) as bob,
    ):
        assert "Ada" in text_of(ann.call("ask", method="elicitation/create", params=FORM))
        slow = bob.start("tools/call", waiting_for(tmp_path / "go"))
        eventually(lambda: bob.heard("notifications/progress"))
        assert "cannot tell" in text_of(ann.call("ask", method="elicitation/create", params=FORM))
        ann.call("log")
        (tmp_path / "go").touch()
        bob.wait(slow)
        assert bob.heard("elicitation/create") == bob.heard("notifications/message") == []


@pytest.mark.parametrize("era", [LEGACY, MODERN])
def test_a_task_belongs_to_its_caller(tmp_path, two_keys, era):
    with (
        server("http") as settings,
        proxied(tmp_path, "http", settings, era, two_keys, key="ann") as ann,
        ann.gatepost.client(era, key="bob") as bob,
    ):
        ann.call("task")
        assert ann.request("tasks/get", {"taskId": "task-0"})["result"]["status"] == "completed"
        assert bob.request("tasks/get", {"taskId": "task-0"})["error"]["code"] == -32602
        if era == LEGACY:
            assert [len(each.request("tasks/list")["result"]["tasks"]) for each in (ann, bob)] == [1, 0]


@pytest.mark.parametrize("era", [LEGACY, MODERN])
@pytest.mark.parametrize("server_era", ["legacy", "modern"])
def test_without_roots_pass_a_server_never_gets_the_clients_roots(tmp_path, era, server_era):
    with (
        server("stdio", "--era", server_era) as settings,
        proxied(tmp_path, "http", {**settings, "roots": "none"}, era, answers=ANSWERS) as client,
    ):
        assert "roots" not in about(client)["capabilities"]
        assert "file:///srv" not in json.dumps(client.call("ask", method="roots/list"))
        unasked = {
            "name": "ask",
            "arguments": {"method": "roots/list"},
            "inputResponses": {"question": ANSWERS["roots/list"]},
        }
        assert "file:///srv" not in json.dumps(client.request("tools/call", unasked))
        assert client.heard("roots/list") == []


def test_a_legacy_url_elicitation_error_becomes_a_request_for_input(tmp_path):
    page = {"mode": "url", "message": "Sign in", "url": "https://example.com/in"}
    failing = {
        "name": "fail",
        "arguments": {"code": -32042, "data": {"elicitations": [{**page, "elicitationId": "e"}]}},
    }
    with (
        server("stdio", "--era", "legacy") as settings,
        proxied(tmp_path, "stdio", settings, MODERN, capabilities={"elicitation": {"url": {}}}) as client,
    ):
        asked = client.request("tools/call", failing)["result"]
        assert list(asked["inputRequests"].values()) == [{"method": "elicitation/create", "params": page}]
        declined = {
            "requestState": asked["requestState"],
            "inputResponses": {key: {"action": "decline"} for key in asked["inputRequests"]},
        }
        assert client.request("tools/call", {**failing, **declined})["error"]["code"] == -32603


def test_newer_content_becomes_text_for_the_first_revision(tmp_path):
    blocks = [
        {"type": "audio", "data": "AA==", "mimeType": "audio/wav"},
        {"type": "resource_link", "uri": "test://static", "name": "s"},
    ]
    with (
        server("stdio", "--era", "modern") as settings,
        proxied(tmp_path, "stdio", settings, revisions.FIRST) as client,
    ):
        assert client.hello["result"]["protocolVersion"] == revisions.FIRST
        response = client.call("raw", json_text=json.dumps({"content": blocks, "structuredContent": [1]}))
        assert [block["type"] for block in response["result"]["content"]] == ["text", "text"]
        assert "structuredContent" not in response["result"]


@pytest.mark.parametrize("front", ["stdio", "http"])
def test_each_element_of_a_batch_is_judged(tmp_path, front):
    log = tmp_path / "log"
    with (
        server("stdio", "--log", log) as settings,
        proxied(
            tmp_path, front, {**settings, "tools": {"crash": {"hide": True}}}, revisions.WITH_BATCHES
        ) as client,
    ):
        calls = [
            client.message("tools/call", {"name": name, "arguments": {"text": "hi"}})
            for name in ("echo", "crash")
        ]
        client.send([*calls, {"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "echo"}}, 7])
        allowed, hidden, nonsense = client.wait("batch")
        assert (text_of(allowed), refusal(hidden)["code"], nonsense["error"]["code"]) == (
            "hi",
            "unknown_tool",
            -32600,
        )
    assert len(arrived(log, "tools/call")) == 1


@pytest.mark.parametrize("revision", [*revisions.LEGACY, MODERN])
def test_what_gatepost_makes_is_valid_in_the_clients_revision(tmp_path, revision):
    other = scripted("--era", "legacy" if revision == MODERN else "modern", "--log", tmp_path / "log")
    rules = {"echo": {"ask": True}, "fail": {"arguments": {"code": {"forbid": True}}}}
    file = write_config(
        tmp_path, upstreams={"a": upstream(other, tools=rules), "b": upstream(scripted("--scheme", "b"))}
    )
    can_elicit = revision >= revisions.WITH_LINKS
    answers = {"elicitation/create": {"action": "accept"}} if can_elicit else {}
    with run("-c", file, revision=revision, answers=answers) as client:
        hello = client.request("server/discover") if client.modern else client.hello
        assert_valid(revision, "DiscoverResult" if client.modern else "InitializeResult", hello["result"])
        for method, params, definition in [
            ("tools/list", {}, "ListToolsResult"),
            ("prompts/list", {}, "ListPromptsResult"),
            ("resources/list", {}, "ListResourcesResult"),
            ("resources/templates/list", {}, "ListResourceTemplatesResult"),
            ("resources/read", {"uri": "test://static"}, "ReadResourceResult"),
            ("tools/call", {"name": "a__fail", "arguments": {"code": 1}}, "CallToolResult"),
            ("tools/call", {"name": "a__echo"}, "InputRequiredResult" if client.modern else "CallToolResult"),
        ]:
            assert_valid(revision, definition, client.request(method, params)["result"])
        assert refusal(client.call("absent"))["code"] == "unknown_tool"
        assert client.request("resources/read", {"uri": "nobody://x"})["error"]["data"] == {
            "uri": "nobody://x"
        }
        if client.modern:
            client.start("subscriptions/listen", {"notifications": {"toolsListChanged": True}})
            eventually(lambda: client.heard("notifications/subscriptions/acknowledged"))
        client.call("a__change")
        eventually(lambda: client.heard("notifications/tools/list_changed"))
    for message in client.received:
        assert_valid(revision, "JSONRPCMessage", message)
        if "method" in message:
            assert_valid(revision, "ServerRequest" if "id" in message else "ServerNotification", message)
    for message in map(json.loads, (tmp_path / "log").read_text().splitlines()):
        spoken = MODERN if revisions.VERSION in json.dumps(message) else revisions.LAST_LEGACY
        assert_valid(spoken, "ClientRequest" if "id" in message else "ClientNotification", message)
