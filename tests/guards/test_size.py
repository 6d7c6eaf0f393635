import pytest

from gatepost.config.model import Config, Upstream
from gatepost.guards.size import SizeGuard
from gatepost.pipeline.call import LOCAL, Call
from gatepost.pipeline.refusal import Refusal

pytestmark = pytest.mark.anyio

guard = SizeGuard(Config(upstreams={"small": Upstream(max_result=20), "free": Upstream()}))


async def capped(response, method="tools/call", upstream="small"):
    call = Call(method, {}, LOCAL, upstream, response=response)
    await guard.on_result(call)
    return call.response


def text(words):
    return {"type": "text", "text": words}


async def test_what_fits_is_untouched():
    exact = {"result": {"content": [text("x" * 20)], "structuredContent": {"a": "x" * 12}}}
    assert await capped(exact) is exact
    long = {"result": {"content": [text("x" * 99)]}}
    assert await capped(long, upstream="free") is long
    assert await capped(long, "tools/list") is long


async def test_text_is_cut_between_characters_with_one_note():
    image = {"type": "image", "data": "AAAA"}
    blocks = [text("x" * 11), text("\ud83d" + "😀" * 9), text("more"), image]
    first, second, last = (await capped({"result": {"content": blocks}}))["result"]["content"]
    assert (first, last) == (blocks[0], image)
    assert second["text"].startswith("\ud83d😀\n[REDACTED:too-long] Gatepost cut this result at 20 bytes")
    assert blocks[1] == text("\ud83d" + "😀" * 9)


@pytest.mark.parametrize(
    ("method", "response"),
    [
        ("resources/read", {"result": {"contents": [{"uri": "a", "text": "y" * 99}]}}),
        ("prompts/get", {"result": {"messages": [{"role": "user", "content": text("y" * 99)}]}}),
        ("tools/call", {"result": {"content": [{"type": "resource", "resource": {"text": "y" * 99}}]}}),
        ("tasks/get", {"result": {"taskId": "t", "result": {"content": [text("y" * 99)]}}}),
        ("tools/call", {"error": {"code": 1, "message": "y" * 99}}),
    ],
)
async def test_text_is_cut_in_every_kind_of_result(method, response):
    shown = str(await capped(response, method))
    assert "'" + "y" * 20 + "\\n[REDACTED:too-long]" in shown


@pytest.mark.parametrize(
    "result",
    [
        {"structuredContent": {"a": "x" * 13}},
        {"content": [{"type": "image", "data": "A" * 24}]},
        {"contents": [{"uri": "a", "blob": "A" * 24}]},
    ],
)
async def test_what_cannot_be_cut_is_refused(result):
    with pytest.raises(Refusal, match=r"upstreams\.small\.max_result") as refused:
        await capped({"result": result})
    assert refused.value.code == "too_large"
