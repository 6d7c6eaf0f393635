"""Unusual messages that must meet the same guards as the usual ones."""

import json

import pytest

from tests.support.harness import LEGACY, MODERN, refusal, run, scripted, text_of, upstream
from tests.support.routes import ANSWERS, FORM, SAMPLE, proxied, server

SAMPLING = {"method": "sampling/createMessage", "params": SAMPLE}


def policy(folder, rules):
    (folder / "rules.rego").write_text(f"package gatepost\n{rules}\n")
    return {"policy": {"paths": ["rules.rego"], "default": "allow"}}


@pytest.mark.parametrize(
    "questions",
    [
        {"q": SAMPLING},
        [SAMPLING],
        {"q": {"method": "elicitation/create", "params": FORM, "Method": "sampling/createMessage"}},
    ],
)
def test_a_question_is_judged_in_any_shape(tmp_path, questions):
    rules = policy(tmp_path, 'deny contains "no" if input.method == "sampling/createMessage"')
    with proxied(tmp_path, "stdio", upstream(scripted()), MODERN, rules) as client:
        result = json.dumps({"resultType": "input_required", "inputRequests": questions})
        assert refusal(client.call("raw", json_text=result))["code"] == "policy_denied"


def test_a_modern_client_is_not_asked_in_a_mode_that_it_lacks(tmp_path):
    settings = upstream(scripted("--era", "legacy"), isolation="shared")
    with proxied(tmp_path, "stdio", settings, MODERN, answers=ANSWERS) as client:
        page = {"mode": "url", "message": "Go", "url": "https://example.com", "elicitationId": "1"}
        [answer] = json.loads(text_of(client.call("ask", method="elicitation/create", params=page)))
        assert answer["error"]["code"] == -32601


def test_bad_arguments_do_not_tell_a_hidden_tool_from_an_absent_one(tmp_path):
    settings = upstream(scripted(), tools={"echo": {"hide": True}})
    with proxied(tmp_path, "stdio", settings, LEGACY) as client:
        hidden, absent = (refusal(client.call(name, text="\ud83d")) for name in ("echo", "absent"))
        assert (hidden["code"], hidden["reasons"]) == (absent["code"], absent["reasons"])


def test_a_hidden_template_stays_hidden_when_the_server_has_forgotten_its_session(tmp_path):
    rules = policy(tmp_path, 'hide contains "no" if input.name == "test://item/{id}"')
    with server("http") as settings, proxied(tmp_path, "stdio", settings, LEGACY, rules) as client:
        with proxied(tmp_path, "stdio", settings, LEGACY, rules) as other:
            assert "result" in client.request("ping")
            other.call("forget")
        assert refusal(client.request("resources/read", {"uri": "test://item/1"}))["code"] == "unknown_tool"


def test_a_message_with_nan_fails_under_its_own_id():
    with run("--", *scripted(), answers={"sampling/createMessage": {"cost": float("nan")}}) as client:
        assert client.call("echo", text=float("nan"))["error"]["code"] == -32700
        client.start("tools/call", {"name": "ask", "arguments": SAMPLING}, id="asking")
        assert "-32700" in text_of(client.wait("asking"))
        assert text_of(client.call("echo", text="next")) == "next"
