"""Calls that go through the guards side by side are each judged, charged and logged as if alone."""

import asyncio
import random
from collections import Counter

import pytest

from gatepost.config.load import load_config
from gatepost.pipeline.call import LOCAL, Call
from gatepost.pipeline.chain import Chain, Step
from gatepost.pipeline.convoy import MOST
from gatepost.pipeline.guard import Guard
from gatepost.wire import revisions
from tests.support.harness import audit_records, refusal, scripted, text_of, upstream
from tests.support.routes import arrived, proxied

KEY = "ghp_" + "a1B2c3D4e5F6" * 3


class Noting(Guard):
    costly = True

    def __init__(self, name, notes):
        self.name, self.notes = name, notes

    async def on_request(self, call):
        async def undo():
            self.notes.append((f"undo {self.name}", call.name))

        self.notes.append((self.name, call.name))
        call.undo.append(undo)

    def on_end(self, call):
        self.notes.append((f"end {self.name}", call.name))


class Sending(Step):
    async def send(self, call):
        call.forwarded = True
        await asyncio.sleep(0)
        call.response = {"result": {"of": call.name}}


def start(count):
    notes, chain = [], Chain(load_config(None))
    chain.install(chain.config, [Noting("one", notes), Noting("two", notes)])
    calls = [Call("tools/call", {}, LOCAL, "u", str(n)) for n in range(count)]
    return notes, calls, [asyncio.create_task(chain.run(call, Sending())) for call in calls]


@pytest.mark.anyio
async def test_two_calls_wait_for_nothing_and_the_next_take_each_guard_together(monkeypatch):
    monkeypatch.setattr("gatepost.pipeline.convoy.CLOSE_BEHIND", 600)
    notes, _, tasks = start(5)
    await asyncio.sleep(0)
    assert notes == [("one", "0"), ("two", "0"), ("one", "1"), ("two", "1")]
    await asyncio.gather(*tasks)
    assert [note for note in notes[4:] if note[0] in ("one", "two")] == [
        (guard, name) for guard in ("one", "two") for name in "234"
    ]


@pytest.mark.anyio
async def test_a_steady_stream_of_newcomers_does_not_hold_a_convoy_back(monkeypatch):
    monkeypatch.setattr("gatepost.pipeline.convoy.CLOSE_BEHIND", 600)
    chain, passed, tasks = Chain(load_config(None)), [], []
    chain.install(chain.config, [])

    class Staying(Step):
        async def send(self, call):
            passed.append(call)
            await asyncio.Event().wait()

    for _ in range(2 * MOST):
        tasks.append(asyncio.create_task(chain.run(Call("tools/call", {}, LOCAL, "u", "t"), Staying())))
        await asyncio.sleep(0)
    assert len(passed) >= MOST
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)


@pytest.mark.anyio
@pytest.mark.parametrize("turns", range(1, 14))
async def test_a_call_cancelled_at_any_step_ends_once_and_keeps_a_charge_only_if_forwarded(
    monkeypatch, turns
):
    monkeypatch.setattr("gatepost.pipeline.convoy.CLOSE_BEHIND", 600)
    notes, calls, tasks = start(6)
    for _ in range(turns):
        await asyncio.sleep(0)
    tasks.pop(3).cancel()
    assert [each["result"]["of"] for each in await asyncio.gather(*tasks)] == list("01245")
    await asyncio.sleep(0)
    own = Counter(what for what, name in notes if name == "3")
    assert own["end one"] == 1
    assert own["undo one"] == (0 if calls[3].forwarded else own["one"])


@pytest.mark.parametrize("front", ["stdio", "http"])
def test_each_call_of_a_burst_gets_its_own_verdict(tmp_path, front):
    log, chance = tmp_path / "log", random.Random(front)
    rules = {"crash": {"hide": True}, "echo": {"arguments": {"n": {"max": 5}}}}
    settings, limits = upstream(scripted("--log", log), tools=rules), {"limits": [{"rate": "40/hour"}]}
    asked = [(chance.choice(["echo"] * 5 + ["crash"]), chance.randrange(8)) for _ in range(120)]
    with proxied(tmp_path, front, settings, revisions.WITH_BATCHES, limits) as client:
        client.tools()
        calls = [
            client.message("tools/call", {"name": name, "arguments": {"n": n, "text": f"{index} {KEY}"}})
            for index, (name, n) in enumerate(asked)
        ]
        client.send(calls)
        answers = client.wait("batch")
    codes = [refusal(answer) and refusal(answer)["code"] for answer in answers]
    for index, ((name, n), code) in enumerate(zip(asked, codes, strict=True)):
        assert code in (
            ["unknown_tool"] if name == "crash" else ["policy_denied"] if n > 5 else [None, "rate_limited"]
        )
        assert code or text_of(answers[index]).startswith(f"{index} [REDACTED:")
    assert codes.count(None) == len(arrived(log, "tools/call")) == 40
    for event in ("request", "response"):
        assert Counter(each["code"] for each in audit_records() if each["event"] == event) == Counter(codes)


@pytest.mark.parametrize("limits", [[], [{"rate": "100/hour"}]])
@pytest.mark.parametrize(
    ("rule", "code"), [("deny_after", "policy_denied"), ("ask_after", "approval_required")]
)
def test_a_label_that_one_call_of_a_burst_earns_stops_the_rest(tmp_path, limits, rule, code):
    log = tmp_path / "log"
    settings = upstream(scripted("--log", log), tools={"echo": {"labels": ["used"], rule: ["used"]}})
    with proxied(tmp_path, "stdio", settings, revisions.WITH_BATCHES, {"limits": limits}) as client:
        client.tools()
        call = {"name": "echo", "arguments": {"text": "x"}}
        client.send([client.message("tools/call", call) for _ in range(8)])
        answers = client.wait("batch")
    assert Counter(refusal(answer) and refusal(answer)["code"] for answer in answers) == {None: 1, code: 7}
    assert len(arrived(log, "tools/call")) == 1


class Preparing(Sending):
    def __init__(self):
        self.prepared = []

    async def prepare(self, call):
        self.prepared.append(call)


@pytest.mark.anyio
async def test_once_a_convoy_has_departed_each_of_its_calls_has_asked_for_its_server(monkeypatch):
    monkeypatch.setattr("gatepost.pipeline.convoy.CLOSE_BEHIND", 600)
    chain, step = Chain(load_config(None)), Preparing()
    chain.install(chain.config, [])
    calls = [Call("tools/call", {}, LOCAL, "u", "t") for _ in range(6)]
    tasks = [asyncio.create_task(chain.run(call, step)) for call in calls]
    await asyncio.sleep(0)
    assert step.prepared != calls
    await chain.convoys.departed()
    assert step.prepared == calls
    await asyncio.gather(*tasks)


@pytest.mark.anyio
async def test_a_later_round_finds_its_call_before_a_cancellation_can_come(monkeypatch):
    """Else the call that is parked at the server would never hear of the cancellation."""
    monkeypatch.setattr("gatepost.pipeline.convoy.CLOSE_BEHIND", 600)
    chain, step = Chain(load_config(None)), Preparing()
    chain.install(chain.config, [])
    calls = [Call("tools/call", {"requestState": "s"}, LOCAL, "u", "t") for _ in range(6)]
    tasks = [asyncio.create_task(chain.run(call, step)) for call in calls]
    await asyncio.sleep(0)
    assert step.prepared == calls
    await asyncio.gather(*tasks)
