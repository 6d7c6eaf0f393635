"""The same exchanges, direct and proxied, must read the same."""

import json

import pytest

from gatepost.wire import revisions
from tests.support.harness import ERAS, LEGACY, MODERN, eventually, text_of
from tests.support.routes import ANSWERS, FORM, SAMPLE, about, arrived, direct, proxied, server, waiting_for

AWKWARD = (
    '{"x-first":1,"content":[{"type":"text","text":"cut \\ud83d","x":null},{"type":"future","n":1.5}],'
    '"structuredContent":{"z":1,"a":123456789012345678901234567890},"_meta":{"com.example/k":[]}}'
)


def play(client):
    """What the client saw, as text, so that the order of keys counts."""
    seen = [client.request("server/discover") if client.modern else client.hello]
    cursor = {}
    while cursor is not None:
        seen.append(client.request("tools/list", cursor))
        cursor = {"cursor": result["nextCursor"]} if "nextCursor" in (result := seen[-1]["result"]) else None
    for method, params in [
        ("tools/list", {"cursor": "nonsense"}),
        ("prompts/list", {}),
        ("prompts/get", {"name": "hello", "arguments": {"who": "é"}}),
        ("resources/list", {}),
        ("resources/templates/list", {}),
        ("resources/read", {"uri": "test://item/1"}),
        ("resources/read", {"uri": "test://missing"}),
        (
            "completion/complete",
            {"ref": {"type": "ref/prompt", "name": "hello"}, "argument": {"name": "who", "value": "A"}},
        ),
        ("vendor/echo", {"b": [2**64], "a": None}),
        ("vendor/absent", {}),
        *([] if client.modern else [("ping", {}), ("logging/setLevel", {"level": "error"})]),
        ("tools/call", {"name": "slow", "arguments": {"steps": 3}, "_meta": {"progressToken": "mine"}}),
        ("tools/call", {"name": "log", "_meta": {revisions.LOG_LEVEL: "error"} if client.modern else {}}),
    ]:
        seen.append(client.request(method, params))
    seen += [
        client.call("odd", z=2**70),
        client.call("echo", z={"b": 1, "a": [1.25, "😀"]}, a=2**64),
        client.call("raw", json_text=AWKWARD),
        client.call("raw", json_text='{"structuredContent":{"only":true}}'),
        client.call("raw", json_text='{"content":[{"type":"text","text":"no"}],"isError":true}'),
        client.call("fail"),
        client.call("big", size=1_500_000),
        client.call("ask", method="elicitation/create", params=FORM, times=2),
        client.call("ask", method="sampling/createMessage", params=SAMPLE),
        client.call("ask", method="roots/list"),
        client.call("task"),
        client.request("tasks/get", {"taskId": "task-0"}),
        *(
            []
            if client.modern
            else [client.request("tasks/result", {"taskId": "task-0"}), client.request("tasks/list")]
        ),
    ]
    if client.modern:
        wanted = {"toolsListChanged": True, "resourceSubscriptions": ["test://static"]}
        client.start("subscriptions/listen", {"notifications": wanted}, id="listen")
        eventually(lambda: client.heard("notifications/subscriptions/acknowledged"))
    else:
        seen.append(client.request("resources/subscribe", {"uri": "test://static"}))
    seen += [client.call("touch", uri="test://static"), client.call("change")]
    heard = ["progress", "message", "subscriptions/acknowledged", "resources/updated", "tools/list_changed"]
    eventually(lambda: all(client.heard(f"notifications/{each}") for each in heard[3:]))
    seen += [client.heard(f"notifications/{each}") for each in heard]
    seen += [client.heard(method) for method in ANSWERS]
    return [json.dumps(without_status(each)) for each in seen]


def without_status(response):
    return {k: v for k, v in response.items() if k != "status"} if type(response) is dict else response


@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize("behind", ["stdio", "http", "json"])
@pytest.mark.parametrize("front", ["stdio", "http"])
def test_a_client_cannot_tell_that_gatepost_is_there(tmp_path, front, behind, era):
    with server(behind) as settings, direct(settings, era, answers=ANSWERS) as client:
        expected = play(client)
    with server(behind) as settings, proxied(tmp_path, front, settings, era, answers=ANSWERS) as client:
        assert play(client) == expected


@pytest.mark.parametrize(
    ("revision", "behind"), [(revisions.FIRST, "sse"), *((r, "stdio") for r in revisions.LEGACY[:3])]
)
def test_older_revisions_pass_unchanged(tmp_path, revision, behind):
    with server("stdio") as settings, direct(settings, revision, answers=ANSWERS) as client:
        expected = play(client)
    with server(behind) as settings, proxied(tmp_path, "http", settings, revision, answers=ANSWERS) as client:
        assert play(client) == expected


@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize("server_era", ["legacy", "modern"])
@pytest.mark.parametrize(("front", "behind"), [("stdio", "http"), ("http", "stdio")])
def test_a_cancellation_reaches_the_right_call(tmp_path, front, behind, server_era, era):
    first, second, log = tmp_path / "first", tmp_path / "second", tmp_path / "log"
    with (
        server(behind, "--era", server_era, "--log", log) as settings,
        proxied(tmp_path, front, settings, era) as client,
    ):
        ids = [client.start("tools/call", waiting_for(file)) for file in (first, second)]
        eventually(lambda: len(client.heard("notifications/progress")) == 2)
        client.cancel(ids[0])
        eventually(first.with_suffix(".cancelled").exists)
        second.touch()
        assert text_of(client.wait(ids[1])) == "done"
        assert not [each for each in client.received if each.get("id") == ids[0]]
        assert len(arrived(log, "tools/call")) == 2


@pytest.mark.parametrize("eras", [(LEGACY, LEGACY), (MODERN, MODERN), (LEGACY, MODERN)])
def test_two_clients_equal_ids_and_tokens_do_not_cross(tmp_path, eras):
    with (
        server("stdio") as settings,
        proxied(tmp_path, "http", {**settings, "isolation": "shared"}, eras[0]) as one,
        one.gatepost.client(eras[1]) as two,
    ):
        for client, file in ((one, "one"), (two, "two")):
            client.start("tools/call", waiting_for(tmp_path / file, "same"), id="same")
            eventually(lambda client=client: client.heard("notifications/progress"))
        one.cancel("same")
        eventually((tmp_path / "one.cancelled").exists)
        (tmp_path / "two").touch()
        assert text_of(two.wait("same")) == "done"
        for client in (one, two):
            assert client.heard("notifications/progress") == [{"progressToken": "same", "progress": 1}]
        assert about(one)["pid"] == about(two)["pid"]


@pytest.mark.parametrize(("front", "stream"), [("stdio", {}), ("http", {}), ("http", {"stream": False})])
def test_a_server_may_speak_before_its_handshake_and_ask_during_a_list(tmp_path, front, stream):
    with (
        server("stdio", "--eager") as settings,
        proxied(tmp_path, front, settings, LEGACY, answers=ANSWERS, **stream) as client,
    ):
        assert text_of(client.call("echo", text="first")) == "first"
        assert "odd" in client.tools()
        assert "result" in client.received[0]
        assert len(client.heard("roots/list")) == 2
        assert eventually(lambda: client.heard("notifications/message"))[0]["data"] == "before the handshake"


def test_banners_log_lines_and_a_full_stderr_break_nothing(tmp_path):
    with server("stdio") as settings, proxied(tmp_path, "stdio", settings, LEGACY) as client:
        assert text_of(client.call("noisy")) == "quiet again"
        client.gatepost.wait_for(r"\[one\] scripted server, ready\n(.|\n)*\[one\] calling noisy")


def test_a_response_that_needs_resuming_arrives(tmp_path):
    with server("http") as settings, proxied(tmp_path, "stdio", settings, LEGACY) as client:
        assert text_of(client.call("resume")) == "resumed"


@pytest.mark.parametrize("era", ERAS)
def test_headers_that_mirror_arguments_are_rebuilt(tmp_path, era):
    with server("http", "--era", "modern") as settings, proxied(tmp_path, "stdio", settings, era) as client:
        parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
        seen = json.loads(
            text_of(client.request("tools/call", {"name": "about", "_meta": {"traceparent": parent}}))
        )
        assert (seen["headers"]["mcp-name"], seen["headers"]["traceparent"]) == ("about", parent)
        assert client.call("odd", a="é")["result"]["x-region"] == "=?base64?w6k=?="
